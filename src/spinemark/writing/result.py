"""The result file: a whole `Spine` as JSON, and back."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from spinemark.core.doubts import Doubt, Scope
from spinemark.core.files import atomic_write, checksum
from spinemark.core.spine import Spine, Status, tags_of
from spinemark.errors import CorrectionError, LabelError, ScanError
from spinemark.numbering import edit_requests, resolve
from spinemark.numbering.differences import ListedPoint, edits_between, listed_points
from spinemark.reading.documents import read_json
from spinemark.writing import migration
from spinemark.writing.document import FORMAT, Result, Stored, StoredScan

_CHECKSUM_KEY = b',\n  "checksum": '
_IMPOSSIBLE_LEVELS = Doubt(
    "edited_by_hand",
    Scope.BODY,
    "The file was edited by hand into names that no spine can have. A correction will undo that.",
)


def to_json(spine: Spine, origin: str | None = None, files: dict[str, str] | None = None) -> dict[str, Any]:
    """The result as plain JSON values."""
    about_scan = tuple(doubt.text for doubt in spine.doubts if doubt.scope is Scope.SCAN)
    result = Result(
        format=FORMAT,
        reasons=spine.reasons,
        assumption=spine.assumption,
        modality=spine.modality,
        method=spine.method,
        model=spine.model,
        scan=StoredScan(**vars(spine.scan), warnings=about_scan),
        measures=spine.measures,
        origin=origin,
        files=files or {},
        **vars(spine),
    )
    document = msgspec.json.decode(msgspec.json.encode(result))
    del document["checksum"]
    for vertebra in document["vertebrae"]:
        del vertebra["measures"]
        for key in ("corners", "series", "outline"):
            if vertebra[key] is None:
                del vertebra[key]
        if "outline" in vertebra:
            vertebra["outline"] = {plane: points for plane, points in vertebra["outline"].items() if points}
    document["edits"] = [{k: v for k, v in edit.items() if v is not None} for edit in document["edits"]]
    return document


def encode_result(spine: Spine, origin: str | None = None, files: dict[str, str] | None = None) -> bytes:
    """The content of a result file. It ends in the checksum of the rest. `Stored` explains the arguments."""
    entries = [f'  "{key}": {one_item_a_line(value)}' for key, value in to_json(spine, origin, files).items()]
    return _with_checksum(("{\n" + ",\n".join(entries)).encode())


def one_item_a_line(value: object) -> str:
    """JSON in which each vertebra, disc and so on has a line, which is easy to read and to edit."""
    if isinstance(value, dict) and value:
        return (
            "{"
            + ",".join(f"\n    {json.dumps(key)}: {json.dumps(item)}" for key, item in value.items())
            + "\n  }"
        )
    if isinstance(value, list) and value:
        return "[" + ",".join(f"\n    {json.dumps(item)}" for item in value) + "\n  ]"
    return json.dumps(value)


def save_result(spine: Spine, path: str | PathLike[str]) -> None:
    """Write a result alone to exactly `path`, replacing what is there. Raises `OutputError` if it cannot."""
    with atomic_write(Path(path)) as partial:
        partial.write_bytes(encode_result(spine))


def load_result(path: str | PathLike[str]) -> Spine:
    """Read a result of any release.

    A level or a centre that was changed in the file by hand counts as an edit. So does a deleted vertebra.

    Raises:
        LabelError: The file is no result, is damaged, or is of a newer format.
    """
    return load_stored(Path(path)).spine


def load_stored(path: Path) -> Stored:
    """As `load_result`, with what the file says of its scan's path and of the files made from it."""
    document = read_json(path)
    if not isinstance(document, dict) or not isinstance(document.get("format"), int | float):
        raise LabelError(f"{path} is not a spinemark result. Make one with `spinemark locate`.")
    if document["format"] > FORMAT:
        raise LabelError(f"The result {path} has format {document['format']}: upgrade spinemark to read it.")
    _normalise_letter_case(document)
    try:
        stored = (
            migration.migrate_result(document, path)
            if document["format"] == 1
            else _from_document(document, path)
        )
        _check_consistency(stored.spine)
    except (ValueError, ScanError) as error:
        raise LabelError(f"The result {path} is damaged: {str(error).rstrip('.')}.") from error
    return replace(stored, spine=_with_hand_edits(stored.spine)) if stored.edited else stored


def _with_checksum(body: bytes) -> bytes:
    return b'%s%s"%s"\n}\n' % (body, _CHECKSUM_KEY, checksum(body).encode())


def _normalise_letter_case(document: dict[str, Any]) -> None:
    """Of the status and the levels, which people type into a result. The schema reports any other fault."""
    with suppress(KeyError, TypeError, AttributeError):
        document["status"] = document["status"].strip().lower()
        for vertebra in document["vertebrae"]:
            vertebra["level"] = vertebra["level"] and vertebra["level"].strip().upper()


def _from_document(document: dict[str, Any], path: Path) -> Stored:
    result, content = msgspec.convert(document, Result), path.read_bytes()
    tags = tags_of([vertebra.level for vertebra in result.vertebrae])
    vertebrae = [
        replace(v, measures=result.measures.get(tag, {}))
        for v, tag in zip(result.vertebrae, tags, strict=True)
    ]
    spine = Spine(
        result.observations,
        result.edits,
        result.status,
        result.doubts,
        tuple(vertebrae),
        result.discs,
        result.alternatives,
        result.corrections,
        result.reviewed,
        result.notes,
        result.angles,
        result.counted_from,
        result.named_from,
    )
    edited = content != _with_checksum(content.rpartition(_CHECKSUM_KEY)[0])
    return Stored(spine, result.origin, result.files, edited)


def _check_consistency(spine: Spine) -> None:
    """Raise for the faults that the schema cannot express."""
    spine.scan.grid  # noqa: B018 (it refuses a geometry without volume)
    for level in spine.levels:
        if spine.levels.count(level) > 1:
            raise ValueError(f"two vertebrae are called {level}")


def _with_hand_edits(typed: Spine) -> Spine:
    """A result whose file was changed by hand. Its status is always resolved, and never taken as typed."""
    try:
        expected = resolve(typed.observations, typed.edits)
        spine = _with_typed_bodies(expected, typed)
    except CorrectionError:
        is_rejected = any(doubt.code == "rejected" for doubt in typed.doubts)
        status = Status.REJECTED if is_rejected else Status.REVIEW
        return replace(typed, status=status, doubts=(*typed.doubts, _IMPOSSIBLE_LEVELS), alternatives=())
    if typed.status is expected.status:
        return spine
    if typed.status is Status.REJECTED:
        return edit_requests.reject(spine, "The status was typed into the file.")
    note = (
        f"The file says {typed.status}, but a status cannot be typed in. Use renumber --accept or --reject."
    )
    return replace(spine, notes=(*spine.notes, note))


def _with_typed_bodies(expected: Spine, typed: Spine) -> Spine:
    """Bodies that were moved, added, removed or renamed in the file, as the edits that say the same."""
    points = [ListedPoint(tag, vertebra.center) for tag, vertebra in zip(typed.tags, typed, strict=True)]
    request = edits_between(listed_points(expected), points)
    if request == edit_requests.EditRequest():
        return replace(typed, status=expected.status, doubts=expected.doubts, reviewed=expected.reviewed)
    spine = edit_requests.apply_edits(expected, request)
    if spine.levels != typed.levels:
        names = {v.id: own.level for v, own in zip(spine, typed, strict=True) if own.level}
        spine = edit_requests.apply_edits(spine, edit_requests.EditRequest(names=names))
    return spine
