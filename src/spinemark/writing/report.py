"""The `sr` format: a DICOM measurement report (TID 1500) of coded 3D points."""

import io
import uuid
from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset, dcmread
from pydicom.sr.codedict import codes

from spinemark import __version__
from spinemark.errors import OutputError
from spinemark.scan import Modality, Scan
from spinemark.spine import Spine, Status, Vertebra
from spinemark.writing.seal import Seal

# DICOM has codes for these levels. For T13, L6 and S2 it has none, and the name goes as text.
_SNOMED = {
    "cervical": "14806007 39976000 113205007 5329002 36978003 36054005 87391001",
    "thoracic": "64864005 53733008 1626008 73071006 56401006 45296009 62487009 11068009 82687006 7610001 "
    "12989004 23215003",
    "lumbar": "66794005 14293000 36470004 11994002 49668003",
    "sacral": "65985001",
}
_SITES = {
    f"{region[0].upper()}{n}": hd.sr.CodedConcept(code, "SCT", f"{region[0].upper()}{n} vertebra")
    for region, numbers in _SNOMED.items()
    for n, code in enumerate(numbers.split(), 1)
}
_VERTEBRA = hd.sr.CodedConcept("51282000", "SCT", "Vertebra")
_PROCEDURES = {
    Modality.CT: hd.sr.CodedConcept("25045-6", "LN", "CT unspecified body region"),
    Modality.MR: hd.sr.CodedConcept("25056-3", "LN", "MRI unspecified body region"),
}
_REFERENCES = (
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "SOPClassUID",
    "SOPInstanceUID",
    "FrameOfReferenceUID",
)
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_SERIES_NUMBER = 9001


def check_references(images: Sequence[Dataset]) -> None:
    """Refuse a series that a report could not point at."""
    for keyword in _REFERENCES:
        if not all(image.get(keyword) for image in images):
            raise OutputError(f"The format sr needs the series' {keyword}, which its headers lack.")


def encode_report(spine: Spine, seal: Seal, source: Scan | Path) -> bytes:
    """An unverified report in the scan's study, made from the scan or from an earlier report on it."""
    previous = None
    if isinstance(source, Scan):
        headers = [image.header for image in source.source.dicom.slices] if source.source.dicom else []
        images = list({header.SOPInstanceUID: header for header in headers}.values())
        frame_of_reference = images[0].FrameOfReferenceUID
    else:
        previous = dcmread(source)
        images, frame_of_reference = _images_cited_by(previous)
    try:
        report = _report(spine, seal, images, frame_of_reference, previous)
        content = io.BytesIO()
        report.save_as(content)
    except (AttributeError, TypeError, ValueError) as error:
        # The library's own message may quote the patient's name or a date.
        raise OutputError(
            "The format sr cannot be written: the study's headers are not valid DICOM."
        ) from error
    return content.getvalue()


def _report(
    spine: Spine, seal: Seal, images: list[Dataset], frame_of_reference: str, previous: Dataset | None
) -> Dataset:
    first = Dataset()
    first.update(images[0])
    for keyword in _MAY_BE_EMPTY:  # Anonymisers drop these, but a report must have them.
        first.setdefault(keyword, None)
    device = hd.sr.DeviceObserverIdentifyingAttributes(_uid("spinemark", __version__), name="spinemark")
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
        _PROCEDURES[spine.modality],
        [
            _point_group(tag, vertebra, frame_of_reference, spine)
            for tag, vertebra in zip(spine.tags, spine, strict=True)
        ]
        + [_status_group(spine)],
        title=codes.DCM.ImagingMeasurementReport,
    )
    report = hd.sr.Comprehensive3DSR(
        evidence=[first, *images[1:]],
        content=content,
        series_instance_uid=previous.SeriesInstanceUID if previous else hd.UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=hd.UID(),
        instance_number=previous.InstanceNumber + 1 if previous else 1,
        manufacturer="spinemark",
        is_complete=True,
        is_final=False,
        is_verified=False,
        previous_versions=[previous] if previous else None,
        series_description=f"spinemark vertebrae, status {spine.status}",
        specific_character_set="ISO_IR 192",
    )
    report.SoftwareVersions = [__version__, str(seal)]
    return report


def _point_group(
    tag: str, vertebra: Vertebra, frame_of_reference: str, spine: Spine
) -> hd.sr.ContentSequence:
    certainty = hd.sr.Measurement(
        codes.DCM.CertaintyOfFinding, round(100 * vertebra.probability, 1), codes.UCUM.Percent
    )
    return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(_uid(spine.scan.fingerprint, str(vertebra.center)), tag),
        referenced_region=hd.sr.ImageRegion3D("POINT", np.array([vertebra.center]), frame_of_reference),
        finding_sites=[hd.sr.FindingSite(_SITES.get(tag, _VERTEBRA))],
        measurements=[certainty] if vertebra.level else None,
    )


def _status_group(spine: Spine) -> hd.sr.ContentSequence:
    """A group without a region, since a report on a scan with no spine must have one too."""
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(_uid(spine.scan.fingerprint, "status"), "Numbering")
    )
    advice = [] if spine.status is Status.NO_SPINE else ["The names are a program's, and unverified."]
    for text in [f"Status: {spine.status}", *spine.reasons, *advice]:
        group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS"))
    return group


def _images_cited_by(report: Dataset) -> tuple[list[Dataset], str]:
    """Stand-ins for the headers that a report was made from, and their frame of reference."""
    images = []
    for series in report.PertinentOtherEvidenceSequence[0].ReferencedSeriesSequence:
        for reference in series.ReferencedSOPSequence:
            image = Dataset()
            image.update(report)
            image.SeriesInstanceUID = series.SeriesInstanceUID
            image.SOPClassUID = reference.ReferencedSOPClassUID
            image.SOPInstanceUID = reference.ReferencedSOPInstanceUID
            images.append(image)
    frames = (
        element.value for element in report.iterall() if element.keyword == "ReferencedFrameOfReferenceUID"
    )
    return images, next(frames, "")


def _uid(*words: str) -> str:
    """The same UID for the same words, so that a body keeps its identity when it is renamed."""
    return hd.UID.from_uuid(str(uuid.uuid5(uuid.NAMESPACE_OID, " ".join(words))))
