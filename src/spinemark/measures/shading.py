"""Evening out the shading of a cone-beam or shifted CT, so that the detector can find its spine."""

import numpy as np
import scipy

from spinemark.core.scan import AIR_HU, Modality, Scan
from spinemark.geometry.resampling import coarsened, oriented

_DETECTION_VOXEL_MM, _FIELD_VOXEL_MM = 1.5, 6.0
_FIELD_SIGMA_MM = 40
"""Shading varies over a longer distance than this, and organs over a shorter one."""
_TISSUE_HU = (-500, 400)
_USUAL_MEAN_HU, _NORMAL_MEAN_HU = 10, (-110, 130)
"""The local mean of tissue in a calibrated scan: usually, and from pure fat to an enhanced liver."""
_MIN_SHADED_FRACTION = 0.15
"""Of the tissue. Less may be no more than the surroundings of metal or of a contrast bolus."""


def without_shading(scan: Scan) -> Scan | None:
    """A copy of a CT in which tissue reads about as it should, or None if it does so already.

    The values are good enough to find vertebrae in, but not to measure.
    """
    if scan.modality is not Modality.CT:
        return None
    fine = coarsened(oriented(scan), _DETECTION_VOXEL_MM)
    coarse = coarsened(fine, _FIELD_VOXEL_MM)
    is_tissue = (coarse.voxels > _TISSUE_HU[0]) & (coarse.voxels < _TISSUE_HU[1])
    sums, weights = (
        scipy.ndimage.gaussian_filter(array, _FIELD_SIGMA_MM / coarse.grid.spacing_mm, output=np.float32)
        for array in (coarse.voxels * is_tissue, is_tissue.astype(np.float32))
    )
    mean_hu = sums / np.maximum(weights, 1e-6)
    is_shaded = is_tissue & ((mean_hu < _NORMAL_MEAN_HU[0]) | (mean_hu > _NORMAL_MEAN_HU[1]))
    if np.count_nonzero(is_shaded) <= _MIN_SHADED_FRACTION * np.count_nonzero(is_tissue):
        return None
    zoom = np.divide(fine.grid.shape, coarse.grid.shape)
    gain = scipy.ndimage.zoom((_USUAL_MEAN_HU - AIR_HU) / (mean_hu - AIR_HU), zoom, order=1, mode="nearest")
    return fine.with_voxels((fine.voxels - np.float32(AIR_HU)) * gain + np.float32(AIR_HU))
