"""CT, coarse to fine: find the centreline, normalise the pose, then detect in the straightened spine."""

from typing import NamedTuple

import numpy as np

from spinemark.core.candidates import Candidates
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.observations import Pose
from spinemark.core.scan import Grid, Scan
from spinemark.geometry.centerline import Centerline
from spinemark.geometry.resampling import coarsened, sample
from spinemark.methods.net import decoding, layout
from spinemark.methods.net.column import Column, find_column
from spinemark.methods.net.decoding import log_softmax
from spinemark.methods.net.evidence import level_evidence
from spinemark.networks.model_file import Model
from spinemark.networks.runtime import Network, cell_positions

_END_MARGIN_MM = 44.0
"""The tube extends this far beyond each end of the centreline."""
_CLUSTER_RADIUS_MM = 5.0
"""Votes this close along the spine are for the same vertebral body."""
_MAX_OFF_LINE_MM = 8.0
"""If a centre lies further from the centreline, the spine is straightened again."""
_MAX_OUTSIDE_MM = 2.5
"""A centre up to this far outside the image may truly be inside. It is moved to the edge."""
_CONFIDENT_LOG_ODDS = 2.0
"""About 88% for or against. The flipped input seldom overturns that, and costs a sixth of a scan's time."""
_MAX_POSE_ITERATIONS = 3
_ROLL_TOLERANCE_DEGREES, _LOG_SIZE_TOLERANCE = 12, 0.1
"""The column network learns its levels mostly from poses this close to a supine median adult's."""
_SIZE_RANGE = (0.45, 1.6)
"""A little wider than the sizes in training. It also bounds the memory that the column network takes."""
_PRONE_DEGREES = 135
"""From this roll on, a rotated patient cannot be told from a header that flips anterior and posterior."""
_SECOND_SPINE = Doubt(
    "second_spine", Scope.BODY, "A second spine seems to be in the field of view, and is left out."
)
_METAL_HU = 2200
"""At the tube's 2 mm, the densest cortical bone stays below this, and a pedicle screw does not."""
_METAL = Doubt(
    "metal",
    Scope.COUNT,
    "There is metal, cement or undiluted contrast in or beside the spine. "
    "Its streaks may hide a landmark or a vertebral body.",
)


class _PoseEstimate(NamedTuple):
    """The last run of the column network."""

    column: Column
    input_pose: Pose
    """The pose that was removed from the scan before that run, and so defines the column's coordinates."""
    pose: Pose
    """The patient's pose, with that run's correction."""


class _Detections(NamedTuple):
    """The vertebral bodies along a centreline, superior to inferior."""

    centers: np.ndarray
    """(n, 3) in the supine frame."""
    presence: np.ndarray
    """(n,) log odds."""
    outputs: np.ndarray
    """(n, channels) the tube network's mean output in each."""
    landmarks: np.ndarray | None
    """(n, 6) logits. None from a model of format 1."""
    has_metal: np.ndarray
    """(n,) whether there is metal in the cross-sections through each."""


class CtDetector:
    """A `Detector` that runs the column network and the tube network."""

    def __init__(self, model: Model, threads: int) -> None:
        self._column_network = Network(model, "column", threads)
        self._tube_network = Network(model, "tube", threads)
        self._threads = threads

    def detect(self, scan: Scan) -> Candidates:
        """Return the candidates in a CT, with level evidence, landmarks and the patient's pose."""
        downsampled = coarsened(scan, layout.TUBE_SPACING_MM, self._threads)
        estimate = self._estimate_pose(downsampled)
        if estimate is None:
            return Candidates.none()
        column, input_pose, pose = estimate
        if pose.size > np.exp(-2 * _LOG_SIZE_TOLERANCE):
            supine = pose.supine(downsampled)
        else:  # A small patient's detail would be lost at an adult's spacing, so magnify first.
            supine = coarsened(pose.supine(scan), layout.TUBE_SPACING_MM, self._threads)
        field_of_view = pose.supine(scan).grid
        supine_to_lps = np.linalg.inv(pose.lps_to_supine)
        supine_to_column = input_pose.lps_to_supine @ supine_to_lps

        line = Centerline(column.points_lps @ np.linalg.inv(supine_to_column).T, 10)
        bodies = self._detect_along(line, supine, field_of_view)
        likely_centers = bodies.centers[bodies.presence > 0]
        if len(likely_centers) > 1 and _distances_mm(line, likely_centers).max() > _MAX_OFF_LINE_MM:
            # A line through the centres themselves follows a curve that the first line cut short.
            bodies = self._detect_along(Centerline(likely_centers, 8), supine, field_of_view)
        if not len(bodies.centers):
            return Candidates.none()

        evidence = level_evidence(
            log_softmax(bodies.outputs[:, layout.LEVEL]),
            column.level_evidence(bodies.centers @ supine_to_column.T),
            bodies.presence,
            bodies.landmarks,
        )
        doubts = list(decoding.flip_doubts(bodies.outputs, bodies.presence))
        if abs(pose.roll_degrees) >= _PRONE_DEGREES:
            doubts.append(decoding.MIRRORED)
        if column.has_second_spine:
            doubts.append(_SECOND_SPINE)
        return Candidates(
            centers_lps=bodies.centers @ supine_to_lps.T,
            presence=bodies.presence,
            level_evidence=evidence,
            landmarks=bodies.landmarks,
            pose=pose,
            doubts=tuple(doubts),
            doubts_if_chosen=dict.fromkeys(np.flatnonzero(bodies.has_metal).tolist(), (_METAL,)),
        )

    def _estimate_pose(self, scan: Scan) -> _PoseEstimate | None:
        """Run the column network, remove the pose that it finds, and repeat until little is left.

        So any size and roll of one patient give nearly the same input. None means that no spine was found.
        """
        estimate, pose = None, Pose()
        for _ in range(_MAX_POSE_ITERATIONS):
            column = find_column(pose.supine(scan), self._column_network)
            if column is None:
                break
            residual = column.pose()
            roll_degrees = (pose.roll_degrees + residual.roll_degrees + 180) % 360 - 180
            size = float(np.clip(pose.size * residual.size, *_SIZE_RANGE))
            estimate = _PoseEstimate(column, pose, Pose(round(roll_degrees, 1), round(size, 3)))
            pose = estimate.pose
            if (
                abs(residual.roll_degrees) < _ROLL_TOLERANCE_DEGREES
                and abs(np.log(residual.size)) < _LOG_SIZE_TOLERANCE
            ):
                break
        return estimate

    def _detect_along(self, line: Centerline, scan: Scan, field_of_view: Grid) -> _Detections:
        """Run the tube network along a centreline. Average with the flipped input when a logit is near 0."""
        cell_mm = layout.TUBE_SPACING_MM * layout.TUBE_STRIDE
        cell_count = int((line.length_mm + 2 * _END_MARGIN_MM) / cell_mm)
        arcs_mm = layout.TUBE_SPACING_MM * np.arange(cell_count * layout.TUBE_STRIDE) - _END_MARGIN_MM
        hu = sample(scan, layout.tube_points(line.at(arcs_mm), line.axes(arcs_mm)), self._threads)
        tube, cell_has_metal = layout.normalise_ct(hu), hu.reshape(cell_count, -1).max(axis=1) > _METAL_HU
        outputs = [output[0] for output in self._tube_network(tube[None, None])]
        detections = _decode(line, field_of_view, cell_has_metal, *outputs)
        if _is_confident(detections):
            return detections
        averaged = [(one + other) / 2 for one, other in zip(outputs, self._run_flipped(tube), strict=True)]
        return _decode(line, field_of_view, cell_has_metal, *averaged)

    def _run_flipped(self, tube: np.ndarray) -> list[np.ndarray]:
        """Run the tube network with left and right swapped, and swap its outputs back."""
        cells, *landmark_outputs = (output[0] for output in self._tube_network(tube[None, None, ..., ::-1]))
        left_offset_channel = layout.OFFSET.stop - 1
        cells[left_offset_channel] *= -1
        for landmarks in landmark_outputs:  # A model of format 1 has none.
            landmarks[layout.RIBS] = landmarks[layout.RIBS][::-1].copy()
        return [cells, *landmark_outputs]


def _distances_mm(line: Centerline, points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - line.at(line.arcs_of(points)), axis=1)


def _decode(
    line: Centerline,
    field_of_view: Grid,
    cell_has_metal: np.ndarray,
    cells: np.ndarray,
    landmark_cells: np.ndarray | None = None,
) -> _Detections:
    """Turn the tube network's two outputs, each (channels, cells), into detections."""
    arcs_mm = layout.TUBE_SPACING_MM * cell_positions(cells.shape[1], layout.TUBE_STRIDE) - _END_MARGIN_MM
    is_voter = cells[layout.BODY] > decoding.MIN_VOTE_LOGIT
    voters, arcs_mm = cells.T[is_voter], arcs_mm[is_voter]
    offsets_mm = layout.OFFSET_UNIT_MM * voters[:, layout.OFFSET]
    votes = line.at(arcs_mm) + (offsets_mm[:, None] @ line.axes(arcs_mm))[:, 0]
    vote_arcs_mm = arcs_mm + offsets_mm[:, 0]
    weights, peak_logits = decoding.cluster_votes(
        vote_arcs_mm[:, None] / _CLUSTER_RADIUS_MM, voters[:, layout.BODY]
    )

    centers = weights @ votes
    order = np.argsort(weights @ vote_arcs_mm)
    kept = order[field_of_view.depth_mm(centers[order]).min(axis=1) > -_MAX_OUTSIDE_MM]
    # The image ends half a voxel beyond the outer voxels' centres. This stays just inside.
    indices = np.clip(field_of_view.to_voxel(centers[kept]), -0.4, np.subtract(field_of_view.shape, 0.6))
    landmarks = None
    if landmark_cells is not None:
        # The last column, for the body's shape, stays 0: in CT the sacral alae identify S1.
        landmarks = np.pad(weights[kept] @ landmark_cells.T[is_voter], ((0, 0), (0, 1)))
    presence = decoding.presence(peak_logits[kept])
    has_metal = weights[kept] @ cell_has_metal[is_voter] > 0
    return _Detections(field_of_view.to_lps(indices), presence, weights[kept] @ voters, landmarks, has_metal)


def _is_confident(detections: _Detections) -> bool:
    """Tell whether no body and no landmark has a logit near 0. Never so without landmarks, in format 1."""
    if detections.landmarks is None:
        return False
    log_odds = np.append(detections.presence, detections.landmarks[:, : layout.LANDMARKS])
    return bool((np.abs(log_odds) >= _CONFIDENT_LOG_ODDS).all())
