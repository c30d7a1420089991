"""The result file: a whole `Spine` as JSON, and back."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from spinemark.anatomy import REGULAR_LEVELS, parse_level
from spinemark.errors import LabelError, ScanError
from spinemark.files import whole_file
from spinemark.reading.documents import read_json
from spinemark.scan import Grid, Modality
from spinemark.spine import Alternative, Correction, Evidence, Point, ScanRecord, Spine, Status, Vertebra
from spinemark.writing.seal import Seal, sealed

FORMAT = 1
_CERTAIN = 1e6  # Stands for an infinite log-likelihood, which JSON cannot hold.
_T = TypeVar("_T")


def to_json(spine: Spine) -> dict[str, Any]:
    """The result as plain JSON values."""
    document = {
        "format": FORMAT,
        "status": spine.status,
        "reasons": spine.reasons,
        "modality": spine.modality,
        "method": spine.method,
        "model": spine.model,
        "scan": asdict(spine.scan),
        "vertebrae": [_vertebra_to_json(vertebra) for vertebra in spine],
        "discs": [asdict(disc) for disc in spine.discs],
        "alternatives": [asdict(alternative) for alternative in spine.alternatives],
        "measures": {tag: dict(measures) for tag, measures in spine.measures.items()},
        "corrections": [asdict(correction) for correction in spine.corrections],
        "evidence": [asdict(vertebra.evidence) for vertebra in spine],
    }
    text = json.dumps(document, default=lambda value: value.tolist())
    return json.loads(text, parse_constant={"Infinity": _CERTAIN, "-Infinity": -_CERTAIN}.get)


def encode_result(spine: Spine, seal: Seal) -> bytes:
    """The result file's content, with a line for each vertebra, disc and so on."""
    lines = []
    for key, value in (to_json(spine) | {"seal": str(seal)}).items():
        text = json.dumps(value)
        if value and isinstance(value, list | dict):
            items = (
                [{name: value[name]} for name in value] if isinstance(value, dict) else [[v] for v in value]
            )
            text = text[0] + ",".join(f"\n    {json.dumps(item)[1:-1]}" for item in items) + f"\n  {text[-1]}"
        lines.append(f'  "{key}": {text}')
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def save_result(spine: Spine, path: str | PathLike[str]) -> None:
    """Write the result to exactly `path`, replacing what is there."""
    with whole_file(Path(path)) as partial:
        partial.write_bytes(sealed(encode_result(spine, Seal.of(spine))))


def load_result(path: str | PathLike[str]) -> Spine:
    """The spine that a result file holds."""
    document = read_json(Path(path))
    if not isinstance(document, dict) or not isinstance(document.get("format"), int | float):
        raise LabelError(f"{path} is not a spinemark result. Make one with `spinemark locate`.")
    if document["format"] > FORMAT:
        raise LabelError(f"The result {path} has format {document['format']}: upgrade spinemark to read it.")
    try:
        return _spine_from_json(document)
    except KeyError as error:
        raise LabelError(f"The result {path} is damaged: {error} is missing.") from error
    except (TypeError, ValueError, OverflowError, ScanError) as error:
        raise LabelError(f"The result {path} is damaged: {str(error).rstrip('.')}.") from error


def _vertebra_to_json(vertebra: Vertebra) -> dict[str, Any]:
    keys = ["level", "center", "voxel", "probability", "at_edge", *(["corners"] if vertebra.corners else [])]
    return {key: getattr(vertebra, key) for key in keys}


def _spine_from_json(document: dict[str, Any]) -> Spine:
    bodies, measures = _a(list, document["vertebrae"]), _a(dict, document["measures"])
    evidence = _a(list, document["evidence"], len(bodies))
    spine = Spine(
        Status(_a(str, document["status"]).strip().lower()),
        _texts(document["reasons"]),
        Modality(document["modality"]),
        _a(str, document["method"]),
        _a(str, document["model"]),
        _record_from_json(_a(dict, document["scan"])),
        tuple(
            _vertebra_from_json(body, seen, measures.get(_level(_a(dict, body)["level"]) or f"#{n}", {}))
            for n, (body, seen) in enumerate(zip(bodies, evidence, strict=True), 1)
        ),
        tuple(
            Alternative(tuple(map(_level, _a(list, a["levels"], len(bodies)))), _number(a["probability"]))
            for a in _a(list, document["alternatives"])
        ),
        tuple(
            Correction(parse_level(_a(str, c["level"])), _level(c["was"]), _point(c["center"]))
            for c in _a(list, document["corrections"])
        ),
    )
    for level in spine.levels:
        if spine.levels.count(level) > 1:
            raise ValueError(f"two vertebrae are called {level}")
    return spine


def _record_from_json(record: dict[str, Any]) -> ScanRecord:
    affine = tuple(tuple(map(_number, row)) for row in _a(list, record["voxel_to_lps"]))
    return ScanRecord(
        None if record.get("name") is None else _a(str, record["name"]),
        _a(str, record["fingerprint"]),
        Grid(tuple(map(_number, record["shape"])), affine).shape,  # type: ignore[arg-type]
        affine,
        None if record.get("series") is None else _a(str, record["series"]),
        _texts(record["warnings"]),
    )


def _vertebra_from_json(body: dict[str, Any], seen: dict[str, Any], measures: dict[str, Any]) -> Vertebra:
    evidence = Evidence(
        _number(seen["presence"]),
        tuple(map(_number, _a(list, seen["levels"], len(REGULAR_LEVELS)))),
        _a(bool, seen["inferred"]),
        _point(seen["disc_below"]) if seen.get("disc_below") else None,
    )
    return Vertebra(
        _level(body["level"]),
        _point(body["center"]),
        _point(body["voxel"]),
        _number(body["probability"]),
        _a(bool, body["at_edge"]),
        evidence,
        tuple(map(_point, _a(list, body["corners"], 4))) if body.get("corners") else None,
        _a(dict, measures),
    )


def _a(kind: type[_T], value: Any, length: int | None = None) -> _T:
    """`value`, if it is of that kind and length."""
    if not isinstance(value, kind) or (length is not None and len(value) != length):  # type: ignore[arg-type]
        raise TypeError(f"{value!r:.40} should be a {kind.__name__}{f' of {length}' if length else ''}")
    return value


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise TypeError(f"{value!r:.40} should be a number")
    return float(value)


def _point(value: Any) -> Point:
    x, y, z = map(_number, _a(list, value, 3))
    return x, y, z


def _level(value: Any) -> str | None:
    return None if value is None else parse_level(_a(str, value))


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(_a(str, text) for text in _a(list, value))
