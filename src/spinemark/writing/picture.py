"""The picture of a result: its marked views and its measures, under the status and the reasons."""

import io
import re
from collections.abc import Collection, Sequence

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.core.masks import BodyMask
from spinemark.core.scan import Modality, Scan
from spinemark.core.spine import Spine, Status, level_range
from spinemark.measures.curves import coronal_cobb_lines, sagittal_cobb_lines
from spinemark.writing.curved_reformat import render_reformats
from spinemark.writing.inputs import EncoderInputs
from spinemark.writing.measure_tables import disc_table, vertebra_table
from spinemark.writing.pen import AMBER, GREEN, GREY, INK, PINK, RED, WHITE, Colour, Pen, wrapped
from spinemark.writing.reformats import PNG_CHUNK, Contour, Reformats
from spinemark.writing.view_marks import ViewMarks, is_partial

_STATUS_COLOURS = {Status.OK: GREEN, Status.REVIEW: AMBER, Status.NO_SPINE: RED, Status.REJECTED: RED}
_MARGIN_PX, _LINE_PX, _LEGEND_LINE_PX, _NARROWEST_PX = 14, 20, 16, 520
_HEADING_SIZE, _TEXT_SIZE, _TITLE_SIZE, _LEGEND_SIZE = 17, 15, 13, 12
_LONGEST_NAME = 24
_GENERIC_NAME = re.compile(
    r"(data|dicom(dir)?|dcm|exports?|files|images?|input|scans?|series|study|s[et]0*\d)?", re.IGNORECASE
)
"""What exports call the folder of every patient's images. It would tell no picture from another."""


def draw(
    spine: Spine, scan: Scan, labels: Labels | None = None, masks: Collection[BodyMask] = ()
) -> Image.Image:
    """The result's picture, with the contours of any `masks` and marks for any true `labels`."""
    marks = labels.vertebrae if labels else ()
    centers = [np.array(vertebra.center) for vertebra in spine] or [mark.center_lps for mark in marks]
    reformats = render_reformats(scan, np.reshape(centers, (-1, 3)), masks, spine.observations.pose)
    return annotate(spine, reformats, marks)


def encode_png(
    inputs: EncoderInputs, labels: Sequence[LabelledVertebra] = (), remarks: Sequence[str] = ()
) -> bytes:
    """The `png` format. `labels` and `remarks` are as for `annotate`."""
    spine, reformats = inputs.spine, inputs.cache.reformats
    assert reformats
    info = PngImagePlugin.PngInfo()
    info.add_text("Description", f"Status {spine.status}. Levels: {' '.join(spine.tags) or 'none'}.")
    info.add(PNG_CHUNK, reformats.encode())
    content = io.BytesIO()
    annotate(spine, reformats, labels, remarks).save(content, "PNG", pnginfo=info, compress_level=1)
    return content.getvalue()


def annotate(
    spine: Spine, reformats: Reformats, labels: Sequence[LabelledVertebra] = (), remarks: Sequence[str] = ()
) -> Image.Image:
    """Draw the whole picture: a heading, remarks, the marked views and a legend.

    Args:
        spine: The result to show.
        reformats: The views to draw on.
        labels: Another source's vertebrae, to mark with crosses.
        remarks: Sentences to put above the result's own.
    """
    views_width, views_height = reformats.size
    contours = _current_contours(spine, reformats)
    vertebrae, discs = vertebra_table(spine), disc_table(spine)
    content_width = vertebrae.width + views_width + discs.width
    width = max(content_width + 2 * _MARGIN_PX, _NARROWEST_PX)
    text_width = width - 2 * _MARGIN_PX
    texts = [*((text, PINK) for text in remarks), *_remarks(spine)]
    lines = [(line, colour) for text, colour in texts for line in wrapped(text, _TEXT_SIZE, text_width)]
    legend = wrapped(_legend(spine, labels, bool(contours)), _LEGEND_SIZE, text_width)

    left = (width - content_width) // 2 + vertebrae.width
    top = 2 * _MARGIN_PX + (len(lines) + 2) * _LINE_PX + 4
    legend_top = top + views_height + _MARGIN_PX
    picture = Image.new("RGB", (width, legend_top + len(legend) * _LEGEND_LINE_PX), INK)
    pen = Pen(picture)
    _draw_heading(pen, spine)
    for n, (line, colour) in enumerate(lines):
        pen.text((_MARGIN_PX, _MARGIN_PX + 38 + n * _LINE_PX), line, _TEXT_SIZE, colour, rim=False)
    for n, line in enumerate(legend):
        pen.text((_MARGIN_PX, legend_top + n * _LEGEND_LINE_PX), line, _LEGEND_SIZE, GREY, rim=False)

    vertebrae.draw(pen, (left - vertebrae.width, top), views_height, reformats.views[0])
    discs.draw(pen, (left + views_width, top), views_height, reformats.views[0])
    greys = JpegImagePlugin.JpegImageFile(io.BytesIO(reformats.jpeg)).convert("RGB")
    for view in reformats.views:
        pen.text((left + view.left, top - 11), view.title, _TITLE_SIZE, GREY, rim=False)
        panel = greys.crop((view.left, 0, view.left + view.width, views_height))
        ViewMarks(panel, view, spine).draw(contours, labels)
        picture.paste(panel, (left + view.left, top))
    return picture


def _draw_heading(pen: Pen, spine: Spine) -> None:
    status, y = spine.status.replace("_", " ").upper(), _MARGIN_PX + 10
    pen.tag((_MARGIN_PX, y), status, _HEADING_SIZE, _STATUS_COLOURS[spine.status], solid=True)
    start = _MARGIN_PX + pen.tag_size(status, _HEADING_SIZE)[0] + 10
    pen.text((start, y), _heading(spine), _HEADING_SIZE, WHITE, rim=False)


def _heading(spine: Spine) -> str:
    name = " ".join((spine.scan.name or "").split())
    if _GENERIC_NAME.fullmatch(name):
        name = spine.modality.value
    name = name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"
    return f"{name}: {spine.extent}"


def _remarks(spine: Spine) -> list[tuple[str, Colour]]:
    remarks: list[tuple[str, Colour]] = [(reason, AMBER) for reason in spine.reasons]
    if spine.status is Status.REVIEW and spine.alternatives:
        other = spine.alternatives[0]
        changes = [
            (tag, new) for tag, new in zip(spine.tags, other.levels, strict=True) if new and new != tag
        ]
        how = f", in which the body marked {changes[0][0]} is {changes[0][1]}" if changes else ""
        remarks.append((f"Runner-up ({other.probability:.0%}): {level_range(other.levels)}{how}.", WHITE))
    if angles := str(spine.angles):
        remarks.append((f"Recumbent: {angles}.", WHITE))
    if spine.corrected and spine.status is not Status.REJECTED:
        remarks.append((f"A user has {'accepted' if spine.reviewed else 'corrected'} this result.", WHITE))
    return remarks + [(note, WHITE) for note in (spine.assumption, *spine.notes) if note]


def _legend(spine: Spine, labels: Sequence[LabelledVertebra], has_contours: bool) -> str:
    measures = [vertebra.measures for vertebra in spine]
    is_ct = spine.modality is Modality.CT
    parts = [
        (f"{spine.modality}, method {spine.method}.", True),
        ("Curved planar reformats.", len(spine) > 1),
        ("Ribs: maximum intensity projection behind the vertebral bodies.", is_ct and bool(measures)),
        ("Cyan and violet: the masks of the vertebrae, in turn. Yellow: the spinal canal.", has_contours),
        ("Ring: cut by the field of view, or interpolated.", any(map(is_partial, spine))),
        ("Grade: Genant's, from 0 (no fracture) to 3.", bool(measures)),
        ("Red: a fracture.", any(each.deformity_grade for each in measures)),
        (
            "Blue: the ROI for trabecular attenuation.",
            any(each.trabecular_hu is not None for each in measures),
        ),
        (
            "An HU with ? does not stand for the patient's bone density.",
            any(each.has_flagged_attenuation for each in measures),
        ),
        ("Lengths are in mm. Canal: its AP diameter.", not is_ct and bool(measures)),
        (
            "Dashed: the endplates that give the angles.",
            bool(sagittal_cobb_lines(spine) + coronal_cobb_lines(spine)),
        ),
        ("Pink crosses: the labels.", bool(labels)),
    ]
    return " ".join(text for text, applies in parts if applies)


def _current_contours(spine: Spine, reformats: Reformats) -> list[Contour]:
    """Without those of bodies that have been removed, moved or named S2 since the views were made."""
    centers = {vertebra.id: vertebra.center for vertebra in spine if not vertebra.measures.mask_note}
    return [contour for contour in reformats.contours if centers.get(contour.body) == contour.center]
