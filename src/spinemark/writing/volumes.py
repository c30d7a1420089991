"""NIfTI outputs: the label map, and slices or crops of the scan."""

import io

import nibabel
import numpy as np
from isal import igzip

from spinemark.core.anatomy import VERSE_NUMBERS
from spinemark.core.scan import LPS_TO_RAS, Grid, Scan
from spinemark.core.spine import Spine
from spinemark.geometry.resampling import resampled
from spinemark.writing.inputs import EncoderInputs

BALL_RADIUS_MM = 5.0
_MAX_RADIUS_OVER_GAP = 0.45
"""Under half the distance between two centres, so that their balls never touch."""
_SAME_PLACE_MM = 0.1
"""Cosines that were rounded make a shear too, which moves no corner as far."""


def encode_labelmap(inputs: EncoderInputs) -> bytes:
    """The input's grid, without any shear, with a ball of its VerSe number at each named centre."""
    spine = inputs.spine
    grid = spine.scan.grid.squared()
    voxels = np.zeros(grid.shape, np.uint8, order="F")
    centers = np.array([spine[level].center for level in spine.levels])
    for level, center in zip(spine.levels, centers, strict=True):
        gaps = np.linalg.norm(centers - center, axis=1)
        radius_mm = np.min(_MAX_RADIUS_OVER_GAP * gaps[gaps > 0], initial=BALL_RADIUS_MM)
        voxels[tuple(_ball(grid, center, radius_mm).T)] = VERSE_NUMBERS[level]
    return encode_labels(voxels, grid, spine)


def encode_labels(voxels: np.ndarray, grid: Grid, spine: Spine) -> bytes:
    """A label image on a grid without shear, as a `.nii.gz` file."""
    return _encode_nifti(voxels, grid, spine, intent="label")


def encode_scan(part: Scan, spine: Spine) -> bytes:
    """Part of a scan as a `.nii.gz` file.

    ITK refuses a shear, so the slices of a tilted gantry are shifted into line, each in its own plane.
    """
    grid, voxels = part.grid.squared(), part.voxels
    if np.abs(grid.corners_lps - part.grid.corners_lps).max() > _SAME_PLACE_MM:
        values = resampled(part, grid).voxels
        voxels = values if voxels.dtype.kind != "i" else np.rint(values).astype(voxels.dtype)
    return _encode_nifti(voxels, grid, spine)


def _encode_nifti(voxels: np.ndarray, grid: Grid, spine: Spine, intent: str = "none") -> bytes:
    affine = LPS_TO_RAS @ grid.voxel_to_lps
    image = nibabel.Nifti1Image(voxels, affine, dtype=voxels.dtype)
    image.set_sform(affine, "scanner")
    image.set_qform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.header.set_intent(intent)
    return encode_image(image, spine)


def with_status(content: bytes, spine: Spine) -> bytes:
    """One of our `.nii.gz` files, with the status that the spine has now."""
    return encode_image(nibabel.Nifti1Image.from_bytes(igzip.decompress(content)), spine)


def encode_image(image: nibabel.Nifti1Image, spine: Spine) -> bytes:
    """An image as a `.nii.gz` file whose description gives the result's status."""
    image.header["descrip"] = f"spinemark status {spine.status}"
    content = io.BytesIO()
    with igzip.GzipFile(fileobj=content, mode="wb", mtime=0) as stream:
        image.to_stream(stream)
    return content.getvalue()


def _ball(grid: Grid, center: np.ndarray, radius_mm: float) -> np.ndarray:
    """The indices (n, 3) of the voxels in a ball and, however thick the slices, of the nearest one."""
    nearest = grid.nearest_voxels(center)
    reach = np.ceil(radius_mm * np.linalg.norm(np.linalg.inv(grid.voxel_to_lps[:3, :3]), axis=1)).astype(int)
    low, high = np.maximum(nearest - reach, 0), np.minimum(nearest + reach + 1, grid.shape)
    box = low + np.argwhere(np.ones(high - low, bool))
    return np.vstack([box[np.linalg.norm(grid.to_lps(box) - center, axis=1) <= radius_mm], nearest])
