"""Rebuilding a result's ledger and cache from its files.

Releases 0.1.0 and 0.2.0 kept neither, and a result can be copied without the hidden folder.
"""

import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from spinemark.core.dicom_images import ImagePlane
from spinemark.core.spine import Status
from spinemark.errors import LabelError
from spinemark.reading.tables import read_table
from spinemark.storage.ledger import Ledger, WrittenFile
from spinemark.storage.result_files import ResultFiles
from spinemark.writing import registry
from spinemark.writing.inputs import AxialImage, ImageReference, InstanceVersion, ScanCache, SourceImages
from spinemark.writing.keys import OutputKeys
from spinemark.writing.options import OutputOptions
from spinemark.writing.reformats import Reformats
from spinemark.writing.registry import Needs, Output


def load_state(files: ResultFiles) -> tuple[Ledger, ScanCache]:
    """The ledger and the cache of a stem: as stored, or else as far as its files tell them."""
    if files.stored is None:
        return Ledger(), ScanCache()
    cache = files.read_cache() if files.ledger else None
    if files.ledger and cache:
        return files.ledger, cache
    outputs = files.outputs
    cache, versions = ScanCache(), {}
    for output in outputs:
        if files.is_ours(output.suffix):
            with suppress(LabelError, KeyError, ValueError, zlib.error):
                path = files.path(output.suffix)
                if output.kind.sop_class:
                    cache, versions[output.suffix] = _from_dicom_object(cache, output, path)
                else:
                    cache = _from_file(cache, output, path)
    return files.ledger or _recover_ledger(files, outputs, cache, versions), cache


def _recover_ledger(
    files: ResultFiles, outputs: list[Output], cache: ScanCache, versions: dict[str, InstanceVersion]
) -> Ledger:
    assert files.stored
    written_for = files.result_copy() or files.stored
    if written_for.files != files.stored.files:
        written_for = files.stored
    spine, written = written_for.spine, {}
    keys = OutputKeys(spine, cache)
    current = list(registry.outputs_for(spine, _options_for(outputs, cache), cache))
    for output in outputs:
        # Files that are cheap to write are left stale. The others fit the result that lists them.
        is_costly = output.kind.sop_class or output.kind.needs & (Needs.SCAN | Needs.LABEL_FILE | Needs.MASKS)
        fits = output in current and not written_for.edited and spine.status is not Status.REJECTED
        key = keys.of(output) if is_costly and fits else ""
        written[output.suffix] = WrittenFile(files.stored.files[output.suffix], key, spine.status)
    return Ledger(spine.scan.fingerprint, _options_for(outputs, cache), files=written, versions=versions)


def _options_for(outputs: list[Output], cache: ScanCache) -> OutputOptions:
    """Options that ask for the outputs. Of audited labels only the file's name is known."""
    formats = [output.kind.name for output in outputs if output.kind.is_format]
    return OutputOptions(
        tuple(dict.fromkeys(formats)),
        tuple(output.target for output in outputs if output.kind is registry.EXTRACT),
        tuple(output.target for output in outputs if output.kind is registry.ALIGNED),
        labels=cache.labelling.file if cache.labelling else None,
    )


def _from_file(cache: ScanCache, output: Output, path: Path) -> ScanCache:
    if Needs.REFORMATS in output.kind.needs:
        return replace(cache, reformats=Reformats.read(path))
    if output.kind is registry.SLICES:
        return replace(
            cache, axial_images=tuple(_axial_image(row.cells) for row in read_table(path, ("level", "x")))
        )
    if output.kind is registry.AUDIT:
        from spinemark.writing.audits import load_audit

        return replace(cache, labelling=load_audit(path).labels)
    return cache


def _axial_image(cells: dict[str, str]) -> AxialImage:
    from spinemark.writing.slices import MIDDLE_COLUMNS, NORMAL_COLUMNS

    fields: dict[str, Any] = {name: value or None for name, value in cells.items()}
    for name, columns in (("middle_lps", MIDDLE_COLUMNS), ("normal", NORMAL_COLUMNS)):
        fields[name] = [cells[column] for column in columns] if cells["x"] else None
    return msgspec.convert(fields, AxialImage, strict=False)


def _from_dicom_object(cache: ScanCache, output: Output, path: Path) -> tuple[ScanCache, InstanceVersion]:
    from spinemark.writing.dicom import study

    header = study.read_header(path.read_bytes())
    cache = replace(cache, study_digest=study.study_digest(header))
    if output.kind is registry.REPORT:
        cache = replace(cache, source_images=_images_cited_by(header))
    elif output.kind is registry.CAPTURE:
        cache = replace(cache, reformats=Reformats.decode(study.cache_copy_in(header)))
    elif output.kind is registry.PRESENTATION:
        planes = msgspec.json.decode(
            zlib.decompress(study.cache_copy_in(header)), type=tuple[ImagePlane, ...]
        )
        cache = replace(cache, series_planes=(cache.series_planes or {}) | {output.target: planes})
    return cache, study.version_of(header)


def _images_cited_by(header: Any) -> SourceImages:
    from highdicom.sr import Comprehensive3DSR
    from highdicom.sr.utils import find_content_items
    from pydicom.sr.codedict import codes

    report = Comprehensive3DSR.from_dataset(header)
    references = [ImageReference(*map(str, uids[1:])) for uids in report.get_evidence()]
    frame_uids = [each.value for each in report.iterall() if each.keyword == "ReferencedFrameOfReferenceUID"]
    frame_uids += [
        item.UID for item in find_content_items(report, codes.DCM.FrameOfReferenceUID, recursive=True)
    ]
    return SourceImages(tuple(references), str(frame_uids[0]) if frame_uids else "")
