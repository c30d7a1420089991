"""The files of an audit: its findings, the picture with both sets of names, and the renumbered mask."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from spinemark.auditing.findings import Agreement, Finding, audit_labelling
from spinemark.auditing.labelling import Labelling
from spinemark.auditing.renumbering import corrected_levels, corrected_values
from spinemark.core.spine import Status
from spinemark.errors import LabelError
from spinemark.reading.documents import read_json
from spinemark.reading.names import NIFTI_SUFFIXES, has_suffix
from spinemark.reading.schemes import label_table_in
from spinemark.writing.inputs import EncoderInputs, Unwritable

_FREE_TEXT_FIELDS = ("data_type", "db_name", "aux_file", "intent_name")
"""Converters can write a patient's name or ID here or in an extension, and masks often keep that header."""


@dataclass(frozen=True)
class StoredAudit:
    """The layout of `<stem>_audit.json`."""

    verdict: Agreement
    summary: str
    findings: tuple[Finding, ...]
    status: Status
    """Of our own result."""
    labels: Labelling


def load_audit(path: Path) -> StoredAudit:
    """Read an audit's JSON file. Raises `LabelError` if it is damaged."""
    try:
        return msgspec.convert(read_json(path), StoredAudit)
    except msgspec.ValidationError as error:
        raise LabelError(f"The audit {path} is damaged: {error}.") from error


def encode_audit(inputs: EncoderInputs) -> bytes:
    """The verdict and the findings as JSON, with the labels that they are about."""
    labelling = inputs.cache.labelling
    assert labelling
    report = audit_labelling(inputs.spine, labelling)
    stored = StoredAudit(**vars(report), status=inputs.spine.status, labels=labelling)
    return msgspec.json.format(msgspec.json.encode(stored)) + b"\n"


def encode_audit_picture(inputs: EncoderInputs) -> bytes:
    """The result's picture, with the other tool's labels and the findings."""
    from spinemark.writing.picture import encode_png

    labelling = inputs.cache.labelling
    assert labelling
    report = audit_labelling(inputs.spine, labelling)
    remarks = [f"Audit: {report.verdict}. {report.summary}", *(each.message for each in report.findings)]
    return encode_png(inputs, labelling.vertebrae, remarks)


def encode_renumbered(inputs: EncoderInputs) -> bytes:
    """A copy of a mask that is only shifted, with our levels. NIfTI keeps its geometry and other labels."""
    import nibabel

    from spinemark.writing import volumes

    spine, source = inputs.spine, inputs.labels
    assert source and source.path
    mask = source.mask
    names = mask and corrected_levels(spine, source.labelling, list(mask.levels.values()))
    if not (mask and names):
        raise Unwritable("")
    try:
        new_value_of = corrected_values(mask, names)
    except LabelError as error:
        raise Unwritable(f"The mask is only shifted, but gets no renumbered copy: {error}.") from error
    if not has_suffix(source.path, NIFTI_SUFFIXES):
        return volumes.encode_labels(new_value_of[mask.voxels].astype(np.uint8), mask.grid, spine)
    image: nibabel.Nifti1Image = nibabel.load(source.path)  # type: ignore[assignment]
    voxels = np.asarray(image.dataobj).copy("K")
    for plane in voxels.T:
        is_label = (plane > 0) & (plane < len(new_value_of))
        plane[is_label] = new_value_of[np.rint(plane[is_label]).astype(int)]
    copy = nibabel.Nifti1Image(voxels, None, image.header, dtype=voxels.dtype)
    for field in _FREE_TEXT_FIELDS:
        copy.header[field] = ""
    copy.header.extensions[:] = [each for each in copy.header.extensions if label_table_in(each.content)]
    return volumes.encode_image(copy, spine)
