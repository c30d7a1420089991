"""CT, coarse to fine: find the column, then look at a straightened tube round it."""

import numpy as np

from spinemark.candidates import Candidates
from spinemark.centerline import Centerline
from spinemark.methods.net import layout, runtime
from spinemark.methods.net.column import find_column
from spinemark.model import Model
from spinemark.resampling import coarsened, sample
from spinemark.scan import Grid, Scan

TUBE_EVIDENCE_WEIGHT = 0.3
COLUMN_EVIDENCE_WEIGHT = 0.15
"""Neighbours' evidence is far from independent, so the chain gets only a share of it."""
_BEYOND_ENDS_MM = 44.0
_VOTE_REACH_MM = 5.0
_ASTRAY_MM = 8.0
_OUTSIDE_MM = 2.5
"""A centre so far outside the image may truly be inside. It is moved to the edge."""


class CtDetector:
    def __init__(self, model: Model, threads: int) -> None:
        self._column = runtime.Network(model, "column", threads)
        self._tube = runtime.Network(model, "tube", threads)

    def detect(self, scan: Scan) -> Candidates:
        fine = coarsened(scan, layout.TUBE_MM)
        column = find_column(fine, self._column)
        if column is None:
            return Candidates.none(scan.grid)
        line = Centerline(column.points_lps, 10)
        centers, presence, bodies = self._bodies(fine, scan.grid, line)
        likely = centers[presence > 0]
        if (
            len(likely) > 1
            and np.linalg.norm(likely - line.at(line.arcs_of(likely)), axis=1).max() > _ASTRAY_MM
        ):
            # A second look, along the bodies themselves, straightens a bend that the first line cut short.
            centers, presence, bodies = self._bodies(fine, scan.grid, Centerline(likely, 8))
        if not len(centers):
            return Candidates.none(scan.grid)
        evidence = TUBE_EVIDENCE_WEIGHT * runtime.log_softmax(bodies[:, layout.LEVEL])
        evidence += COLUMN_EVIDENCE_WEIGHT * column.level_evidence(centers)
        return Candidates(
            centers, presence, evidence, scan.grid, warnings=runtime.flip_warnings(bodies, presence)
        )

    def _bodies(self, scan: Scan, view: Grid, line: Centerline) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centres, presence and network outputs of the bodies along a line, head to foot."""
        cell_mm = layout.TUBE_MM * layout.TUBE_STRIDE
        count = int((line.length_mm + 2 * _BEYOND_ENDS_MM) / cell_mm)
        arcs = layout.TUBE_MM * np.arange(count * layout.TUBE_STRIDE) - _BEYOND_ENDS_MM
        tube = layout.ct_input(sample(scan, layout.tube_points(line.at(arcs), line.axes(arcs))))
        plain, mirrored = self._tube(np.array([tube, tube[..., ::-1]])[:, None])[0]
        mirrored[layout.OFFSET.stop - 1] *= -1
        cells = ((plain + mirrored) / 2).T

        arcs = layout.TUBE_MM * layout.cell_positions(count, layout.TUBE_STRIDE) - _BEYOND_ENDS_MM
        voting = cells[:, layout.BODY] > runtime.LEAST_LOGIT
        cells, arcs = cells[voting], arcs[voting]
        offsets = layout.OFFSET_UNIT_MM * cells[:, layout.OFFSET]
        votes, along = line.at(arcs) + (offsets[:, None] @ line.axes(arcs))[:, 0], arcs + offsets[:, 0]
        weights, best = runtime.elect(along[:, None] / _VOTE_REACH_MM, cells[:, layout.BODY])

        centers, order = weights @ votes, np.argsort(weights @ along)
        order = order[view.depth_mm(centers[order]).min(axis=1) > -_OUTSIDE_MM]
        inside = view.to_lps(np.clip(view.to_voxel(centers[order]), -0.4, np.subtract(view.shape, 0.6)))
        return inside, runtime.presence(best[order]), weights[order] @ cells
