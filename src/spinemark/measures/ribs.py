"""The length of the last ribs. A stub rib leaves it open where the thoracic spine ends."""

import numpy as np
import scipy

from spinemark.core.observations import Pose
from spinemark.core.scan import Scan
from spinemark.geometry.field_of_view import in_field_of_view
from spinemark.geometry.frames import VertebralFrame
from spinemark.geometry.resampling import around, coarsened, sample
from spinemark.measures.attenuation import METAL_HU

NEAR_LAST_RIB = ("T11", "T12", "T13", "L1", "L2")
"""The levels that are measured: enough for a numbering that is off by one."""
FULL_RIB_MM = 60
"""A rib that reaches this far from the midline is certainly no stub."""
_STANDARD_GAP_MM = 31.0
"""From T12 to L1. All lengths in this module are for a spine of that size."""
_MAX_RELATIVE_SIZE = 1.05
"""Ribs are no longer in a patient whose vertebral bodies are tall for their build."""
_RIB_POSITION_MM = (18, 40)
"""How far inferior and posterior to the body's centre a rib lies, where it passes a stub's length."""
_STEP_MM = 2


def rib_reach_mm(scan: Scan, frame: VertebralFrame, pose: Pose) -> tuple[float, float] | None:
    """How far from the midline a vertebra's ribs or transverse processes reach.

    Args:
        scan: A CT.
        frame: The vertebra's frame, from `centerline_frames`.
        pose: For the patient's size.

    Returns:
        The reach on the right and on the left, at an adult's size. None beside metal, or if the field of
        view is too narrow to hold a full rib.
    """
    scale = min(frame.size_mm / pose.size / _STANDARD_GAP_MM, _MAX_RELATIVE_SIZE) * pose.size
    axes = scale * frame.axes
    rib_ends = np.array([(*_RIB_POSITION_MM, side * FULL_RIB_MM) for side in (-1, 1)])
    if not in_field_of_view(scan, frame.center_lps + rib_ends @ axes).all():
        return None

    inferior, posterior, left = np.mgrid[-16:46:_STEP_MM, 0:64:_STEP_MM, -66:67:_STEP_MM]
    points_lps = frame.center_lps + np.stack([inferior, posterior, left], axis=-1) @ axes
    hu = sample(coarsened(around(scan, points_lps), _STEP_MM * scale), points_lps)
    if hu.max() > METAL_HU:
        return None

    # The threshold follows the vertebra's own cortex, so that it suits osteoporotic bone too.
    in_vertebra = (np.abs(left) < 20) & (posterior < 44)
    bone_threshold_hu = np.clip(0.45 * np.percentile(hu[in_vertebra], 95), 115, 180)
    lateral_bone = (hu > bone_threshold_hu) & (np.abs(left) >= 28)
    # Follow the bone outward from where a rib or a transverse process leaves this vertebra.
    at_root = (np.abs(left) <= 34) & (np.abs(inferior) <= 12) & (posterior >= 16) & (posterior <= 46)
    in_ribs = scipy.ndimage.binary_propagation(lateral_bone & at_root, np.ones((3, 3, 3)), lateral_bone)
    return float(-left[in_ribs].min(initial=0)), float(left[in_ribs].max(initial=0))
