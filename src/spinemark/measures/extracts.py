"""The part of a scan that holds a level or a range of them, and which of several wishes is in view."""

import re

import numpy as np

from spinemark.anatomy import LEVELS, parse_level
from spinemark.dicom_images import StudyImage
from spinemark.errors import UsageError
from spinemark.measures.body import body_axis
from spinemark.measures.levels import Levels
from spinemark.measures.slices import SUPERIOR, slice_axis, slice_through
from spinemark.scan import Modality, Scan
from spinemark.spine import Spine

ALL = "all"


def parse_range(text: str) -> tuple[str, ...]:
    """`L3` as one level, or `T12-L2` as the upper and the lower end of a range."""
    ends = re.split("[-–]", text)
    if len(ends) > 2:
        raise UsageError(f"{text!r} is neither a level, such as L3, nor a range, such as T12-L2.")
    return tuple(sorted(map(parse_level, ends), key=LEVELS.index))


def is_range(levels: str) -> bool:
    return "-" in levels


def parse_wish(text: str) -> str:
    """`L3`, `T12-L2`, `L3|T12` for the first that is in view, or `all`, in one spelling."""
    if text.strip().lower() == ALL:
        return ALL
    return "|".join(dict.fromkeys("-".join(parse_range(choice)) for choice in text.split("|")))


def extracts_in(spine: Spine, wish: str) -> list[str]:
    """The levels or ranges that a wish comes to. Where none of its choices is in view, its first."""
    wish = parse_wish(wish)
    if wish == ALL:
        return list(spine.levels)
    choices = wish.split("|")
    return [choices[rank_in(spine, wish) % len(choices)]]


def rank_in(spine: Spine, wish: str) -> int:
    """The place of a wish's first choice that is in view, or the number of choices if none is."""
    wish, seen = parse_wish(wish), {vertebra.level for vertebra in spine if not vertebra.inferred}
    if wish == ALL:
        return 0 if spine.levels else 1
    in_view = [seen.issuperset(parse_range(choice)) for choice in wish.split("|")]
    return [*in_view, True].index(True)


def is_in_view(spine: Spine, wish: str) -> bool:
    return rank_in(spine, wish) <= wish.count("|")


def extract(spine: Spine, scan: Scan, levels: str) -> Scan:
    """The slice through a level, or the whole slices that hold a range, from disc to disc.

    In MR that is the study's axial image at the level, if it has one. The voxels keep their values and their
    places in the patient. Raises KeyError for a level that is not in view.
    """
    if parse_wish(levels) == ALL:
        raise UsageError("One call gives one extract. For all, call it for each of the spine's levels.")
    (levels,) = extracts_in(spine, levels)
    ends = [spine.vertebrae.index(spine[level]) for level in parse_range(levels)]
    points = [np.array(vertebra.center) for vertebra in spine.vertebrae[min(ends) : max(ends) + 1]]
    if len(ends) > 1:
        axis = scan.grid.axis_across(SUPERIOR)
        # Half a gap reaches the disc's middle. The rest takes in the rim of a tilted endplate.
        points += [
            points[0] + 0.65 * body_axis(spine, min(ends)),
            points[-1] - 0.65 * body_axis(spine, max(ends)),
        ]
    elif image := _axial_mr_at(spine, scan, levels):
        from spinemark.reading.dicom.study import read_image

        return read_image(image)
    else:
        axis = slice_axis(scan.grid, scan.modality)
    indices = scan.grid.nearest_voxels(points)[:, axis]
    first, last = indices.min(), indices.max()
    affine = scan.voxel_to_lps.copy()
    affine[:, 3] += first * affine[:, axis]
    if first == last:  # One slice needs no shear, which many readers refuse.
        normal = np.linalg.inv(affine[:3, :3])[axis]
        affine[:3, axis] = normal / (normal @ normal)
    return scan.with_voxels(scan.voxels[(slice(None),) * axis + (slice(first, last + 1),)], affine)


def original_image(spine: Spine, scan: Scan, level: str) -> StudyImage | None:
    """The DICOM image that a level's extract shows."""
    if axial := _axial_mr_at(spine, scan, level):
        return axial
    place = slice_through(spine[level].center, scan)
    wanted = place.get("instance_uid"), place.get("frame")
    images = scan.source.dicom.study_images if scan.source.dicom else ()
    return next((image for image in images if (image.instance_uid, image.frame) == wanted), None)


def _axial_mr_at(spine: Spine, scan: Scan, level: str) -> StudyImage | None:
    """Of the images that cross the body, the one that passes nearest to its centre."""
    if scan.modality is not Modality.MR or scan.source.dicom is None:
        return None
    levels, center = Levels(spine), spine[level].center
    crossing = [
        image
        for image in scan.source.dicom.study_images
        if image.is_axial and image.is_anatomy and image.same_frame
        if levels.at(image.middle_lps, image.normal) == level
    ]
    return min(crossing, key=lambda image: abs((center - image.middle_lps) @ image.normal), default=None)
