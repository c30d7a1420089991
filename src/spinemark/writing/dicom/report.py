"""The `sr` format: a measurement report (TID 1500) of coded 3D points, their measures and the angles."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage

from spinemark.core.scan import Modality
from spinemark.core.spine import Spine, Vertebra
from spinemark.writing.dicom import concepts
from spinemark.writing.dicom.instances import (
    MANUFACTURER,
    NewInstance,
    displayed_level,
    encode_instance,
    require_uid,
    uid_of,
)
from spinemark.writing.inputs import EncoderInputs, SourceImages

_PROCEDURES = {
    Modality.CT: hd.sr.CodedConcept("25045-6", "LN", "CT unspecified body region"),
    Modality.MR: hd.sr.CodedConcept("25056-3", "LN", "MRI unspecified body region"),
}
_EVALUATIONS = hd.sr.CodedConcept("C0034375", "UMLS", "Qualitative Evaluations")
_SOURCE = hd.sr.CodedConcept("260753009", "SCT", "Source")
_SERIES_NUMBER = 9001


def encode_report(inputs: EncoderInputs) -> bytes:
    """An unverified Comprehensive 3D SR."""
    source = inputs.cache.source_images
    assert source
    require_uid(all(image.instance_uid for image in source.references), "SOPInstanceUID", "sr")
    require_uid(source.frame_of_reference_uid, "FrameOfReferenceUID", "sr")
    return encode_instance(inputs, "sr", partial(_report, source=source), cited=source)


def _report(instance: NewInstance, source: SourceImages) -> Dataset:
    spine, frame_of_reference = instance.spine, source.frame_of_reference_uid
    images = [instance.placeholder_for(image) for image in source.references]
    tagged = zip(spine.tags, spine, strict=True)
    points = [_point_group(tag, vertebra, spine, frame_of_reference) for tag, vertebra in tagged]

    device = hd.sr.DeviceObserverIdentifyingAttributes(uid_of(MANUFACTURER), name=MANUFACTURER)
    # highdicom insists on a measurement group, and OHIF fails on one without a place. So it is taken out.
    empty_group = hd.sr.MeasurementsAndQualitativeEvaluations(hd.sr.TrackingIdentifier(uid_of(), "None"))
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
        _PROCEDURES[spine.modality],
        points or [empty_group],
        title=codes.DCM.ImagingMeasurementReport,
    )
    parts = content[0].ContentSequence
    measurements = parts.pop()
    parts.append(_library(images, frame_of_reference))
    if points:
        parts.append(measurements)
        if angles := [item for angle in concepts.angles_of(spine) for item in angle]:
            parts.append(_container(codes.DCM.DerivedImagingMeasurements, angles))
    parts.append(_container(_EVALUATIONS, [_comment(text) for text in instance.remarks]))
    # highdicom refuses a private SOP class, so the true classes are put in afterwards.
    report = hd.sr.Comprehensive3DSR(
        evidence=[
            instance.placeholder_for(replace(each, class_uid=CTImageStorage)) for each in source.references
        ],
        content=content,
        is_complete=True,
        is_final=False,
        is_verified=False,
        previous_versions=[instance.placeholder_for(instance.previous)] if instance.previous else None,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(concepts.OWN_SCHEME, MANUFACTURER)],
        **instance.series_attributes(_SERIES_NUMBER, "report"),
    )
    classes = {image.instance_uid: image.class_uid for image in source.references}
    for study in report.CurrentRequestedProcedureEvidenceSequence:
        for series in study.ReferencedSeriesSequence:
            for cited in series.ReferencedSOPSequence:
                cited.ReferencedSOPClassUID = classes[cited.ReferencedSOPInstanceUID]
    return report


def _point_group(
    tag: str, vertebra: Vertebra, spine: Spine, frame_of_reference: str
) -> hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    status = concepts.own_code("status", "Status"), concepts.own_code(spine.status, spine.status)
    point = np.array([vertebra.center])
    group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        # A body keeps its UID when it is renamed or moved.
        hd.sr.TrackingIdentifier(uid_of(spine.scan.fingerprint, spine.model, vertebra.id), tag),
        referenced_region=hd.sr.ImageRegion3D("POINT", point, frame_of_reference),
        finding_type=concepts.VERTEBRA,
        finding_sites=[concepts.site_of(vertebra.level)],
        measurements=list(concepts.measurements_of(vertebra, spine)),
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(*status)],
    )
    # OHIF looks for the point inside the first number, and for the name in the first comment.
    for number in [item for item in group[0].ContentSequence if item.ValueType == "NUM"][:1]:
        number.ContentSequence = [hd.sr.CoordinatesForMeasurement3D("POINT", point, frame_of_reference)]
    group[0].ContentSequence.append(_comment(displayed_level(tag, spine)))
    if note := vertebra.measures.trabecular_note:
        group[0].ContentSequence.append(_comment(f"Attenuation: {note}"))
    return group


def _library(images: Sequence[Dataset], frame_of_reference: str) -> hd.sr.ContainerContentItem:
    frame = hd.sr.UIDRefContentItem(codes.DCM.FrameOfReferenceUID, frame_of_reference, "HAS ACQ CONTEXT")
    entries = [
        hd.sr.ImageContentItem(_SOURCE, image.SOPClassUID, image.SOPInstanceUID, relationship_type="CONTAINS")
        for image in images
    ]
    group = _container(codes.DCM.ImageLibraryGroup, [frame, *entries])
    return _container(codes.DCM.ImageLibrary, [group])


def _comment(text: str) -> hd.sr.TextContentItem:
    return hd.sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS")


def _container(name: hd.sr.CodedConcept, items: Sequence[hd.sr.ContentItem]) -> hd.sr.ContainerContentItem:
    container = hd.sr.ContainerContentItem(name, relationship_type="CONTAINS")
    container.ContentSequence = hd.sr.ContentSequence(items)
    return container
