"""Straightened sagittal views of two spines, in which each matched vertebra lies on the same row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image

from spinemark.comparing.comparison import Comparison
from spinemark.comparing.registration import applied
from spinemark.comparing.vertebra_images import is_better_fixed
from spinemark.core.scan import Modality, Scan
from spinemark.core.spine import Spine
from spinemark.geometry.centerline import unit
from spinemark.geometry.frames import VertebralFrame, vertebral_frames
from spinemark.geometry.resampling import sample
from spinemark.writing.curved_reformat import grey_window, into_stack

ANTERIOR_MM, POSTERIOR_MM, BEYOND_ENDS_MM = 45.0, 70.0, 25.0
_UNMATCHED_SHOWN = 2
"""At each end of the matched run."""
_RIGID_SHARE = 0.3
"""So much of the way to the next centre, a view follows one vertebra alone. The disc takes up the rest."""
_SAMPLING_MM = 0.7


@dataclass(frozen=True, eq=False)
class StraightenedSpine:
    """Where the vertebrae of one spine lie in its view."""

    frames: dict[int, VertebralFrame]
    """By the vertebra's index in its spine, head to foot."""
    rows_mm: dict[int, float]
    """How far down the view each centre lies."""

    def project(self, index: int, points_lps: np.ndarray) -> np.ndarray:
        """Points (n, 3) of one vertebra as mm (n, 2) from the view's left and top edges."""
        frame = self.frames[index]
        return (points_lps - frame.center_lps) @ frame.axes[[1, 0]].T + (ANTERIOR_MM, self.rows_mm[index])

    def render(self, scan: Scan, height_mm: float, px_per_mm: float) -> Image.Image:
        """The view in grey, as RGB."""
        extent_mm = np.array([ANTERIOR_MM + POSTERIOR_MM, height_mm])
        width, height = np.rint(extent_mm * px_per_mm).astype(int).tolist()
        if not self.frames:
            return Image.new("RGB", (width, height))
        across_mm, down_mm = map(_sample_positions_mm, extent_mm)
        rows_mm = np.array(list(self.rows_mm.values()))
        centers = np.array([frame.center_lps for frame in self.frames.values()])
        axes = np.array([frame.axes for frame in self.frames.values()])
        position = np.interp(down_mm, rows_mm, np.arange(len(rows_mm)))
        distances = np.abs(position[:, None] - np.arange(len(rows_mm)))
        weights = np.clip((1 - _RIGID_SHARE - distances) / (1 - 2 * _RIGID_SHARE), 0, 1)
        on_axis = weights @ centers + (weights * (down_mm[:, None] - rows_mm)) @ axes[:, 0]
        points_lps = on_axis[:, None] + (across_mm - ANTERIOR_MM)[:, None] * (weights @ axes[:, 1])[:, None]
        if scan.modality is Modality.MR:
            across_slices = np.linalg.inv(scan.voxel_to_lps)[scan.grid.axis_across(0), :3]
            points_lps = into_stack(points_lps, scan, unit(across_slices))
        values = sample(scan, points_lps)
        black, white = grey_window(values, scan, centers, ribs=False)
        greys = np.clip(np.nan_to_num((values - black) / (white - black)), 0, 1) * 255
        greys[(down_mm < rows_mm[0] - BEYOND_ENDS_MM) | (down_mm > rows_mm[-1] + BEYOND_ENDS_MM)] = 0
        return (
            Image.fromarray(greys.astype(np.uint8))
            .resize((width, height), Image.Resampling.BICUBIC)
            .convert("RGB")
        )


def _sample_positions_mm(length_mm: float) -> np.ndarray:
    """The middles of the equal steps, of about `_SAMPLING_MM`, that fill a length."""
    count = int(length_mm / _SAMPLING_MM)
    return (np.arange(count) + 0.5) * length_mm / count


def straightened(comparison: Comparison, earlier: Scan, later: Scan) -> list[StraightenedSpine]:
    """The earlier and the later spine. A matched vertebra is cut in the same plane in both."""
    spines = comparison.earlier, comparison.later
    frames = [_frames(spine, scan) for spine, scan in zip(spines, (earlier, later), strict=True)]
    if not comparison.pairs:
        return [StraightenedSpine(each, _rows_mm(each, BEYOND_ENDS_MM)) for each in frames]

    ids = [[vertebra.id for vertebra in spine] for spine in spines]
    matched = [(ids[0].index(pair.earlier_id), ids[1].index(pair.later_id)) for pair in comparison.pairs]
    # The plane must lie in the thinner of two stacks.
    leader = int(is_better_fixed(later, earlier))
    for pair, indices in zip(comparison.pairs, matched, strict=True):
        matrix = np.array(pair.later_to_earlier) if leader else np.linalg.inv(pair.later_to_earlier)
        frame = frames[leader][indices[leader]]
        moved = VertebralFrame(
            applied(matrix, frame.center_lps), frame.axes @ matrix[:3, :3].T, frame.size_mm
        )
        frames[1 - leader][indices[1 - leader]] = moved

    shown = [
        {n: frame for n, frame in each.items() if first - _UNMATCHED_SHOWN <= n <= last + _UNMATCHED_SHOWN}
        for each, first, last in zip(frames, matched[0], matched[-1], strict=True)
    ]
    own_rows = [_rows_mm(each, 0.0) for each in shown]
    top_mm = BEYOND_ENDS_MM + max(rows[first] for rows, first in zip(own_rows, matched[0], strict=True))
    shared_mm = np.array([own_rows[0][index] for index, _ in matched]) - own_rows[0][matched[0][0]] + top_mm
    views = []
    for each, rows, indices in zip(shown, own_rows, zip(*matched, strict=True), strict=True):
        # Beyond the matched run, `interp` keeps the shift of its end.
        shifts_mm = np.interp(list(rows), indices, shared_mm - [rows[index] for index in indices])
        views.append(
            StraightenedSpine(each, {n: rows[n] + mm for n, mm in zip(rows, shifts_mm, strict=True)})
        )
    return views


def _frames(spine: Spine, scan: Scan) -> dict[int, VertebralFrame]:
    return dict(enumerate(vertebral_frames(scan, spine.centers_lps, spine.observations.pose)))


def _rows_mm(frames: dict[int, VertebralFrame], first_mm: float) -> dict[int, float]:
    centers = np.reshape([frame.center_lps for frame in frames.values()], (-1, 3))
    gaps_mm = np.linalg.norm(np.diff(centers, axis=0, prepend=centers[:1]), axis=1)
    return dict(zip(frames, (first_mm + gaps_mm.cumsum()).tolist(), strict=True))
