"""The `sr` format: a DICOM measurement report (TID 1500) of coded 3D points."""

import io
import itertools
import uuid
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, config
from pydicom.sr.codedict import codes

from spinemark.scan import Modality, Scan
from spinemark.spine import Spine, Vertebra
from spinemark.writing.formats import Unwritable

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
_CITED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_PATIENT_AND_STUDY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_SERIES_NUMBER = 9001
_VERSION = version("spinemark")


def encode_report(spine: Spine, scan: Scan | None, earlier: Path | None) -> bytes:
    """An unverified report in the scan's study. It cites an earlier one, which can stand in for the scan."""
    previous: Any = hd.sr.srread(earlier) if earlier else None
    groups = previous.content.get_planar_roi_measurement_groups() if previous else []
    if scan and scan.source.dicom:
        headers = [image.header for image in scan.source.dicom.slices]
        for keyword in (*_CITED, "FrameOfReferenceUID"):
            if not all(header.get(keyword) for header in headers):
                raise Unwritable(
                    f"No report was written: sr needs the series' {keyword}, which its headers lack."
                )
        study, frame_of_reference = headers[0], headers[0].FrameOfReferenceUID
        cited = [[header.get(keyword) for keyword in _CITED] for header in headers]
    elif groups or (previous and not spine.vertebrae):
        study, frame_of_reference = previous, groups[0].roi.frame_of_reference_uid if groups else ""
        cited = [list(uids) for uids in previous.get_evidence()]
    else:
        raise Unwritable("The report is removed: its new points need the DICOM series, which --scan gives.")

    # The patient's attributes are copied unchecked and last. Checks would refuse what anonymisers leave,
    # and would print the values in their warnings.
    with config.disable_value_validation():
        report = _report(
            spine,
            [_stand_in(uids) for uids in dict.fromkeys(map(tuple, cited))],
            frame_of_reference,
            previous,
        )
        report.copy_patient_and_study_information(study)
        report.add_new("SoftwareVersions", "LO", _VERSION)
        content = io.BytesIO()
        report.save_as(content)
    return content.getvalue()


def _stand_in(uids: Sequence[str]) -> Dataset:
    """The header of a cited image, with no patient in it."""
    image = Dataset()
    for keyword, uid in itertools.zip_longest((*_CITED, *_PATIENT_AND_STUDY), uids):
        setattr(image, keyword, uid)
    return image


def _report(
    spine: Spine, images: list[Dataset], frame_of_reference: str, previous: Dataset | None
) -> hd.SOPClass:
    device = hd.sr.DeviceObserverIdentifyingAttributes(_uid("spinemark", _VERSION), name="spinemark")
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
    return hd.sr.Comprehensive3DSR(
        evidence=images,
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


def _point_group(
    tag: str, vertebra: Vertebra, frame_of_reference: str, spine: Spine
) -> hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    certainty = hd.sr.Measurement(
        codes.DCM.CertaintyOfFinding, round(100 * vertebra.probability, 1), codes.UCUM.Percent
    )
    return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(_uid(spine.scan.fingerprint, spine.model, str(vertebra.id)), tag),
        referenced_region=hd.sr.ImageRegion3D("POINT", np.array([vertebra.center]), frame_of_reference),
        finding_sites=[hd.sr.FindingSite(_SITES.get(tag, _VERTEBRA))],
        measurements=[certainty] if vertebra.level else None,
    )


def _status_group(spine: Spine) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    """A group without a region, since a report on a scan with no spine must have one too."""
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(_uid(spine.scan.fingerprint, "status"), "Numbering")
    )
    for text in [f"Status: {spine.status}", *spine.reasons]:
        group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS"))
    return group


def _uid(*words: str) -> str:
    """The same UID for the same words, so that a body keeps its identity when it is renamed or moved."""
    return hd.UID.from_uuid(str(uuid.uuid5(uuid.NAMESPACE_OID, " ".join(words))))
