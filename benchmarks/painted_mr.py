"""A sagittal MR painted from a CT, with the patient's own bones.

`cases.repainting` draws the same schematic body for everyone, which leaves nothing to tell two bones apart.
Here marrow, discs and canal come from the segmenter's masks, with their errors, and only the tissue around
them from the HU.
"""

from functools import cache

import numpy as np
from scipy import ndimage

from spinemark.core.masks import LOG_ODDS_STEP, BodyMask
from spinemark.core.observations import Pose
from spinemark.core.scan import Grid, Modality, Scan
from spinemark.geometry.frames import vertebral_frames
from spinemark.geometry.resampling import resampled
from spinemark.networks.roles import Role
from spinemark.pipeline.models import ModelSet

SIGNALS = {
    "T1": (1.0, 0.3, 0.55, 0.28, 0.12),
    "T2": (0.85, 0.18, 0.38, 0.4, 1.0),
    "STIR": (0.12, 0.25, 0.2, 0.5, 1.0),
}
"""Of fat, muscle, marrow, disc and the fluid in the canal."""
SPACING_MM, MARGIN_MM = (2.0, 1.1, 1.1), np.array([(-28, -50, -40), (28, 90, 40)])
CORTEX = 0.04


def painted_mr(case, rng):
    """The scan of a CT case as an MR of a random sequence, in thin slices and without noise."""
    centers, corners = case.labels.centers_lps, case.scan.grid.corners_lps
    bounds = np.array([centers.min(axis=0), centers.max(axis=0)]) + MARGIN_MM
    grid = Grid.spanning(np.clip(bounds, corners.min(axis=0), corners.max(axis=0)), SPACING_MM)
    hu = resampled(case.scan, grid).voxels
    frames = dict(enumerate(vertebral_frames(case.scan, centers, Pose())))
    masks = [mask for mask in _segmenter().segment(case.scan, frames).values() if isinstance(mask, BodyMask)]

    def share(name):
        """How much of each voxel one structure of the masks fills."""
        fields = filter(None, (getattr(mask, name) for mask in masks))
        scans = (
            Scan(1 / (1 + np.exp(-LOG_ODDS_STEP * f.values)), f.grid.voxel_to_lps, Modality.MR)
            for f in fields
        )
        return np.clip(sum((resampled(scan, grid).voxels for scan in scans), np.zeros(grid.shape)), 0, 1)

    def mottled(signal, spread, length_mm):
        texture = ndimage.gaussian_filter(rng.standard_normal(grid.shape), length_mm / grid.spacing_mm)
        return signal * (1 + spread * texture / texture.std())

    sequence = rng.choice(list(SIGNALS), p=(0.4, 0.45, 0.15))
    fat, muscle, marrow, disc, fluid = SIGNALS[sequence] * rng.uniform(0.8, 1.2, 5)
    values = np.interp(hu, (-700, -110, -70, 30, 200, 400), (0, fat, fat, muscle, muscle, CORTEX))
    values += share("canal") * (fluid - values)
    values += share("disc") * (mottled(disc, 0.3, 5) - values)
    # The cortex is a dark rim on the bone's surface, and whatever is dense within it.
    bone = share("vertebra")
    is_marrow = ndimage.minimum_filter(bone, (1, 2, 2)) * np.interp(hu, (400, 800), (1, 0))
    values += ndimage.maximum_filter(bone, (1, 2, 2)) * (CORTEX - values)
    values += is_marrow * (mottled(marrow, 0.12, 2) - values)
    return Scan(values.astype(np.float32), grid.voxel_to_lps, Modality.MR)


@cache
def _segmenter():
    return ModelSet(threads=1).runner(Role.SEGMENTER, Modality.CT)
