"""Whether the last rib is only a stub, which leaves it open where the thoracic spine ends."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from spinemark.centerline import Centerline, local_gaps_mm
from spinemark.resampling import around, coarsened, sample
from spinemark.scan import Scan

# In mm for a spine whose T12-L1 gap is 31 mm. A transverse process of L1 reaches 30 to 44 mm from the
# midline, and a short but true last rib more than 50.
_USUAL_GAP_MM = 31.0
_STUB_BELOW_MM = 51
_PROCESS_UP_TO_MM = 46
_PAST_STUB_MM = 60
_METAL_HU = 2500


def stub_ribs(scan: Scan, names: Sequence[str], centers_lps: np.ndarray) -> list[str]:
    """The levels of a CT that bear something too short for a last rib and too long for a lumbar process."""
    last_ribbed = next((name for name in ("T13", "T12") if name in names), None)
    line, sizes = Centerline(centers_lps), np.clip(local_gaps_mm(centers_lps) / _USUAL_GAP_MM, 0.6, 1.05)
    found = []
    for name, center, axes, size in zip(
        names, centers_lps, line.axes(line.arcs_of(centers_lps)), sizes, strict=True
    ):
        reaches = _reaches_mm(scan, center, size * axes) if name in (last_ribbed, "L1") else None
        if reaches is None:
            continue
        too_long = min(reaches) > _PROCESS_UP_TO_MM and max(reaches) < _PAST_STUB_MM
        if too_long if name == "L1" else max(reaches) < _STUB_BELOW_MM:
            found.append(name)
    return found


def _reaches_mm(scan: Scan, center: np.ndarray, axes: np.ndarray) -> list[float] | None:
    """How far from the midline the bone on each side of a vertebra runs. None if it cannot be seen."""
    if not scan.grid.contains(
        center + np.array([(18, 40, side * _PAST_STUB_MM) for side in (-1, 1)]) @ axes
    ).all():
        return None
    down, back, left = np.meshgrid(
        np.arange(-16, 46, 2), np.arange(0, 64, 2), np.arange(-66, 67, 2), indexing="ij"
    )
    points = center + np.stack([down, back, left], axis=-1) @ axes
    hu = sample(coarsened(around(scan, points), 2), points)
    if hu.max() > _METAL_HU:
        return None
    bone_hu = np.clip(0.45 * np.percentile(hu[(np.abs(left) < 20) & (back < 44)], 95), 115, 180)
    bone = (hu > bone_hu) & (np.abs(left) >= 28)
    roots = (np.abs(left) <= 34) & (np.abs(down) <= 12) & (back >= 16) & (back <= 46)
    ribs = left[ndimage.binary_propagation(bone & roots, np.ones((3, 3, 3)), bone)]
    return [float(-ribs.min(initial=0)), float(ribs.max(initial=0))]
