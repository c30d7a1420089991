"""The `pr` format: a presentation state for each series, which writes the levels on its own images."""

import textwrap
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import highdicom as hd
import msgspec
import numpy as np
from pydicom import Dataset
from pydicom.uid import UID, CTImageStorage
from pydicom.valuerep import format_number_as_ds

from spinemark import __version__
from spinemark.core.dicom_images import ImagePlane
from spinemark.core.spine import Spine
from spinemark.measures.levels import SliceLevels
from spinemark.writing.dicom.instances import (
    MANUFACTURER,
    RESEARCH_NOTICE,
    NewInstance,
    displayed_level,
    encode_instance,
    reference_item,
)
from spinemark.writing.dicom.study import BONE_WINDOW_HU
from spinemark.writing.inputs import EncoderInputs, ImageReference, Unwritable

_SERIES_NUMBER = 9003
_REACH_MM = 25.0
"""A sagittal image this far from a body's centre still shows its pedicle and its foramen."""
_NAME_BOX_MM = (24.0, 10.0)
_BANNER = (0.02, 0.2, 0.3, 0.45)
_AXIAL_NAME = (0.35, 0.12, 0.65, 0.18)
"""Boxes as shares of the view, clear of the spine, and of the corners, which viewers fill with their own."""
_BANNER_LETTERS = 20


def encode_presentation(inputs: EncoderInputs) -> bytes:
    """The Grayscale Softcopy Presentation State for one series."""
    planes = (inputs.cache.series_planes or {}).get(inputs.target)
    if not planes:
        raise Unwritable("No pr was written: the series' images lack the UIDs by which it must cite them.")
    listed = msgspec.json.encode(planes)
    build = partial(_state, planes=planes)
    return encode_instance(inputs, "pr", build, cache_copy=zlib.compress(listed), cited=listed)


def _state(instance: NewInstance, planes: Sequence[ImagePlane]) -> Dataset:
    # highdicom refuses a private SOP class, and a series of several multi-frame files. So it is given one
    # plain image of the right size, and the true references are put in afterwards.
    first = planes[0]
    stand_in = instance.placeholder_for(ImageReference(first.series_uid, first.instance_uid, CTImageStorage))
    stand_in.Columns, stand_in.Rows = first.size
    stand_in.SamplesPerPixel = 1
    layer = hd.pr.GraphicLayer("SPINEMARK", 1, "Vertebral levels")
    remarks = [MANUFACTURER, RESEARCH_NOTICE, instance.status_text, *instance.version_text]
    banner = "\r\n".join(line for remark in remarks for line in textwrap.wrap(remark, _BANNER_LETTERS))
    banner_text, levels = _fixed_text(banner, _BANNER), SliceLevels(instance.spine)
    state = hd.pr.GrayscaleSoftcopyPresentationState(
        [stand_in],
        manufacturer_model_name=MANUFACTURER,
        device_serial_number=__version__,
        content_label=f"LEVELS_{instance.spine.status.upper()}"[:16],
        content_description=f"Research result, status {instance.spine.status}, version {instance.number}",
        graphic_annotations=[hd.pr.GraphicAnnotation([stand_in], layer, text_objects=[banner_text])],
        graphic_layers=[layer],
        presentation_lut_transformation=hd.PresentationLUTTransformation(
            "INVERSE" if first.display.inverted else "IDENTITY"
        ),
        **instance.series_attributes(_SERIES_NUMBER, "levels"),
    )
    state.GraphicAnnotationSequence = [
        _annotation(plane, layer, [banner_text, *_level_texts(instance.spine, levels, plane)])
        for plane in planes
    ]
    state.ReferencedSeriesSequence = list(_referenced_series(planes))
    state.update(_modality_lut(first))
    state.SoftcopyVOILUTSequence = list(_windows(planes))
    state.BodyPartExamined = "SPINE"
    area = state.DisplayedAreaSelectionSequence[0]
    del area.PresentationPixelAspectRatio, area.PixelOriginInterpretation
    area.PresentationPixelSpacing = [format_number_as_ds(mm) for mm in first.pixel_mm[::-1]]
    return state


def _annotation(plane: ImagePlane, layer: hd.pr.GraphicLayer, texts: list[hd.pr.TextObject]) -> Dataset:
    """One image's texts. highdicom's own class would search the standard's tables again for each image."""
    item = Dataset()
    item.ReferencedImageSequence = [_reference(plane)]
    item.GraphicLayer, item.TextObjectSequence = layer.GraphicLayer, texts
    return item


def _referenced_series(planes: Sequence[ImagePlane]) -> Iterator[Dataset]:
    """Each file once, under the series that its header gives."""
    files: dict[str, dict[str, ImagePlane]] = defaultdict(dict)
    for plane in planes:
        files[plane.series_uid].setdefault(plane.instance_uid, replace(plane, frame=None))
    for series_uid, images in files.items():
        item = Dataset()
        item.SeriesInstanceUID = series_uid
        item.ReferencedImageSequence = list(map(_reference, images.values()))
        yield item


def _modality_lut(plane: ImagePlane) -> Dataset:
    """The image's rescale or table. A viewer ignores the image's own."""
    display, module = plane.display, Dataset()
    unit = "HU" if "CT" in UID(plane.class_uid).name else "US"
    if display.lut is None:
        return hd.ModalityLUTTransformation(display.intercept, display.slope, unit)
    first, count = display.lut.first_stored_value, len(display.lut.entries) // 2
    table = Dataset()
    table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [count % 2**16, first, 16])
    table.add_new("LUTData", "OW", display.lut.entries)
    table.ModalityLUTType = "US" if display.intercept else unit
    module.ModalityLUTSequence = [table]
    return module


def _level_texts(spine: Spine, levels: SliceLevels, plane: ImagePlane) -> Iterator[hd.pr.TextObject]:
    if plane.is_axial:
        if level := levels.at(plane.middle_lps, plane.normal):
            yield _fixed_text(displayed_level(level, spine), _AXIAL_NAME)
        return
    lps_to_pixel, half = np.linalg.inv(plane.pixel_to_lps), np.divide(_NAME_BOX_MM, plane.pixel_mm) / 2
    for vertebra in spine:
        column, row, steps, _ = lps_to_pixel @ (*vertebra.center, 1)
        at = np.array([column, row]) + 0.5  # Here the first pixel's corner is 0, not its centre.
        is_on_image = abs(steps) * plane.step_mm <= _REACH_MM and ((at > 0) & (at < plane.size)).all()
        if vertebra.level and is_on_image:
            box = np.clip([at - half, at + half], 0, plane.size).ravel().tolist()
            yield hd.pr.TextObject(
                displayed_level(vertebra.level, spine),
                "PIXEL",
                tuple(box),
                tuple(at.tolist()),
                "CENTER",
                False,
            )


def _fixed_text(text: str, box: tuple[float, float, float, float]) -> hd.pr.TextObject:
    """Text that keeps its place in the viewport, however the image is zoomed."""
    return hd.pr.TextObject(text, "DISPLAY", box, text_justification="CENTER")


def _windows(planes: Sequence[ImagePlane]) -> Iterator[Dataset]:
    """Each image's own window, in the units of the first: a presentation state has one rescale for all."""
    common, users = planes[0].display, defaultdict(list)
    common_intercept = 0.0 if common.lut else common.intercept  # A state has a table or a rescale.
    for plane in planes:
        own, (center, width) = plane.display, plane.display.window or BONE_WINDOW_HU
        gain = common.slope / own.slope
        window = (center - own.intercept) * gain + common_intercept, max(abs(width * gain), 1.0)
        users[window, own.is_sigmoid].append(plane)
    for (window, is_sigmoid), shown in users.items():
        item = Dataset()
        item.WindowCenter, item.WindowWidth = map(format_number_as_ds, window)
        if is_sigmoid:
            item.VOILUTFunction = "SIGMOID"
        if len(users) > 1:
            item.ReferencedImageSequence = list(map(_reference, shown))
        yield item


def _reference(plane: ImagePlane) -> Dataset:
    return reference_item(plane.class_uid, plane.instance_uid, plane.frame)
