"""The `seg` format: a binary DICOM Segmentation, whose frames lie on the source images."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.valuerep import DSfloat

from spinemark import __version__
from spinemark.core.spine import Spine
from spinemark.writing.dicom.instances import (
    MANUFACTURER,
    NewInstance,
    encode_instance,
    reference_item,
    require_uid,
    uid_of,
)
from spinemark.writing.inputs import EncoderInputs, ImageReference, SourceStack, StackImage
from spinemark.writing.named_masks import (
    Segment,
    Structure,
    cached_masks,
    composed,
    segment_image,
    segments_of,
)

_SERIES_NUMBER = 9004
_NO_SEGMENT = Segment(Structure.VERTEBRA, "No vertebra is given", (128, 128, 128))
"""DICOM wants a segment even of a rejected result, whose object must still replace the earlier one."""


def encode_segmentation(inputs: EncoderInputs) -> bytes:
    """The masks on one series. Stitched MR has an object for each station."""
    assert inputs.cache.source_stacks
    stack = inputs.cache.source_stacks[inputs.target]
    require_uid(all(image.reference.instance_uid for image in stack.images), "SOPInstanceUID", "seg")
    require_uid(stack.frame_of_reference_uid, "FrameOfReferenceUID", "seg")
    return encode_instance(inputs, "seg", partial(_segmentation, inputs=inputs, stack=stack), cited=stack)


def _segmentation(instance: NewInstance, inputs: EncoderInputs, stack: SourceStack) -> Dataset:
    spine, grid = instance.spine, stack.array.grid
    segmentation = composed(spine, cached_masks(spine, inputs.cache), grid, inputs.threads)
    segments = segments_of(spine, segmentation)
    numbers = segment_image(segmentation, {segment: n for n, segment in enumerate(segments, 1)})
    images = stack.images if segments else stack.images[:1]
    # Unevenly spaced images take the nearest plane of the grid.
    planes = grid.nearest_voxels([image.position_lps for image in images])[:, 2]
    stand_ins = [_stand_in(instance, stack, image) for image in images]

    dataset = hd.seg.Segmentation(
        stand_ins,
        numbers.T[planes],
        hd.seg.SegmentationTypeValues.BINARY,
        [_description(n, segment, spine) for n, segment in enumerate(segments or [_NO_SEGMENT], 1)],
        omit_empty_frames=bool(segments),
        manufacturer_model_name=MANUFACTURER,
        device_serial_number=__version__,
        content_label="SPINE",
        content_description=instance.status_text,
        **instance.series_attributes(_SERIES_NUMBER, "masks"),
    )
    _cite(dataset, {each.SOPInstanceUID: image for each, image in zip(stand_ins, images, strict=True)})
    # highdicom draws this UID at random.
    for item in (*dataset.DimensionOrganizationSequence, *dataset.DimensionIndexSequence):
        item.DimensionOrganizationUID = uid_of(instance.instance_uid, "dimensions")
    dataset.BodyPartExamined = "SPINE"
    dataset.ImageComments = " ".join(instance.remarks)
    if previous := instance.previous:
        replaced = reference_item(previous.class_uid, previous.instance_uid)
        replaced.PurposeOfReferenceCodeSequence = [hd.sr.CodedConcept.from_code(codes.DCM.ReplacedReport)]
        dataset.ReferencedInstanceSequence = [replaced]
    return dataset


def _description(number: int, segment: Segment, spine: Spine) -> hd.seg.SegmentDescription:
    code, meaning = segment.code
    algorithm = hd.AlgorithmIdentificationSequence(
        MANUFACTURER, codes.DCM.ArtificialIntelligence, __version__
    )
    # A vertebra has the UID that it has in the report, and keeps it when it is renamed or moved.
    which = () if segment.structure is Structure.VERTEBRA else (segment.structure.name,)
    return hd.seg.SegmentDescription(
        number,
        segment.shown_name(spine.status),
        codes.SCT.AnatomicalStructure,
        hd.sr.CodedConcept(code, "SCT", meaning),
        hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm,
        tracking_uid=uid_of(spine.scan.fingerprint, spine.model, segment.body, *which),
        tracking_id=segment.name,
        display_color=hd.color.CIELabColor.from_rgb(*segment.colour),
    )


def _stand_in(instance: NewInstance, stack: SourceStack, image: StackImage) -> Dataset:
    """A single-frame header with an image's geometry. highdicom takes no other mix of frames and series."""
    grid = stack.array.grid
    own_uid = uid_of(image.reference.instance_uid, image.frame)
    header = instance.placeholder_for(ImageReference(uid_of(), own_uid, uid.CTImageStorage))
    header.Modality, header.FrameOfReferenceUID = instance.spine.modality.value, stack.frame_of_reference_uid
    header.Columns, header.Rows = grid.shape[:2]
    header.ImagePositionPatient = _decimals(image.position_lps)
    header.ImageOrientationPatient = _decimals((grid.voxel_to_lps[:3, :2] / grid.spacing_mm[:2]).T.ravel())
    header.PixelSpacing = _decimals(grid.spacing_mm[1::-1])
    header.SliceThickness = _decimals([stack.thickness_mm])[0]
    return header


def _cite(dataset: Dataset, images: dict[str, StackImage]) -> None:
    """Make a segmentation cite the real images, which are given by the UIDs of their stand-ins."""
    sources = [
        frame.DerivationImageSequence[0].SourceImageSequence[0]
        for frame in dataset.PerFrameFunctionalGroupsSequence
    ]
    # The frames of one image share an item.
    for source in {id(each): each for each in sources}.values():
        image = images[source.ReferencedSOPInstanceUID]
        source.update(reference_item(image.reference.class_uid, image.reference.instance_uid, image.frame))

    by_series = defaultdict(list)
    for cited in dict.fromkeys(image.reference for image in images.values()):
        by_series[cited.series_uid].append(reference_item(cited.class_uid, cited.instance_uid))
    dataset.SourceImageSequence = [item for items in by_series.values() for item in items]
    dataset.ReferencedSeriesSequence = [Dataset() for _ in by_series]
    for series, (series_uid, items) in zip(dataset.ReferencedSeriesSequence, by_series.items(), strict=True):
        series.SeriesInstanceUID, series.ReferencedInstanceSequence = series_uid, items


def _decimals(values: Sequence[float] | np.ndarray) -> list[DSfloat]:
    return [DSfloat(round(float(value), 9), auto_format=True) for value in values]
