"""Sagittal MR: a 2D network runs on every slice, and its cells vote for bodies, discs and arches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spinemark.core.anatomy import LUMBAR, REGULAR_LEVELS, SACRAL, SQUARE_S1_TAPER
from spinemark.core.candidates import Candidates
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.observations import Pose
from spinemark.core.scan import Scan
from spinemark.geometry.resampling import oriented, rescaled
from spinemark.methods.net import decoding, layout
from spinemark.methods.net.decoding import log_softmax
from spinemark.networks.model_file import Model
from spinemark.networks.runtime import Network, padded

_EVIDENCE_WEIGHT = 0.3
"""Neighbouring vertebrae's level evidence is far from independent, so the chain gets only a fraction."""
_CLUSTER_RADII_MM = np.array([25.0, 9.0, 7.0])
"""Votes this close along L, P and S are for the same body or disc, in an adult."""
_MAX_VOTES, _MAX_CANDIDATES = 12_000, 60
"""Enough for a whole spine in a stack of 15 slices."""
_MAX_HELD_VOTERS = 10 * _MAX_VOTES
"""So many take about 20 MB. Beyond that, those too weak to count are dropped."""
_PADDING_PIXELS = 8
_CHILD_SIZE = 0.65
"""A child's cervical spine is finer than the network resolves. The second pass assumes this size."""
_LUMBAR_GAP_MM = 35.8
"""From one lumbar vertebra's centre to the next, in the median adult."""
_SMALL_SIZE = 0.8
"""In a smaller spine, which one adult in fifty has, the network misjudges how thin a disc is."""
_CONFIDENT_PRESENCE, _MIN_CONFIDENT_BODIES = 6.0, 3
"""Nearly every vertebral body of an adult reaches this presence, so that adults need only one pass."""
_MAX_CHILD_STACK_M3 = 0.1
"""A small child's whole body fits in this. Magnified, a larger stack would take over 160 MB."""
_TAPER_PER_LOGIT = 0.05
"""About the network's error in a taper."""
_ABSENT_LOGIT = -20.0
_MIN_ARCH_PRESENCE = 2.0
"""Nearly every lumbar arch reaches this. Fainter ones are often parts of a neighbour's."""
_MIN_TRANSITIONAL_LOGIT = -1.0
"""A probability of 27%, which one ordinary lumbar spine in a hundred reaches."""
_TRANSITIONAL = Doubt(
    "transitional",
    Scope.COUNT,
    "There is a square body over a thin, full-length disc at the lumbosacral junction: "
    "it may be a transitional vertebra, which some would call L5 and others S1.",
)


class _Detections(NamedTuple):
    """Vertebral bodies, discs or arches, superior to inferior."""

    centers_lps: np.ndarray
    """(n, 3)."""
    presence: np.ndarray
    """(n,) log odds."""
    outputs: np.ndarray
    """(n, channels) the network's mean output in each."""


class _Voters:
    """The cells that vote for one kind of structure, gathered slice by slice.

    The network's whole output for a 3D volume would take gigabytes, and few of its cells vote.
    """

    def __init__(self, logit_channel: int, offset_channels: slice) -> None:
        self.logit_channel, self.offset_channels = logit_channel, offset_channels
        self._indices: list[np.ndarray] = []
        self._outputs: list[np.ndarray] = []

    def add(self, slice_index: int, cells: np.ndarray) -> None:
        """Keep the voters of one slice's output, indexed [posterior, superior, channel]."""
        is_voter = cells[..., self.logit_channel] > decoding.MIN_VOTE_LOGIT
        self._indices.append(np.insert(np.argwhere(is_voter), 0, slice_index, axis=1))
        self._outputs.append(cells[is_voter])
        if sum(map(len, self._indices)) > _MAX_HELD_VOTERS:
            indices, outputs = self.strongest()
            self._indices, self._outputs = [indices], [outputs]

    def strongest(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices (n, 3) and the outputs (n, channels) of those that count, the strongest first."""
        indices, outputs = np.concatenate(self._indices), np.concatenate(self._outputs)
        order = np.argsort(-outputs[:, self.logit_channel])[:_MAX_VOTES]
        return indices[order], outputs[order]


class MrDetector:
    """A `Detector` that runs the slice network."""

    def __init__(self, model: Model, threads: int) -> None:
        self._network = Network(model, "slice", threads)

    def detect(self, scan: Scan) -> Candidates:
        """Return the candidates in a sagittal MR, with level evidence, landmarks, boxes and discs."""
        stack = oriented(scan)
        as_adult = self._detect_at_size(stack, 1.0)
        volume_m3 = np.prod(stack.grid.spacing_mm * stack.grid.shape / 1000)
        if volume_m3 > _MAX_CHILD_STACK_M3:
            return as_adult
        if _is_confident(as_adult):
            size = _lumbar_size(as_adult)
            return as_adult if size > _SMALL_SIZE else self._detect_at_size(stack, max(size, _CHILD_SIZE))
        as_child = self._detect_at_size(stack, _CHILD_SIZE)
        return as_child if _is_confident(as_child) and _shows_more(as_child, as_adult) else as_adult

    def _detect_at_size(self, stack: Scan, size: float) -> Candidates:
        """Detect in a patient of this relative size, who is magnified to an adult's."""
        step_mm = size * layout.SLICE_STEP_MM if stack.grid.shape[0] > 1 else stack.grid.spacing_mm[0]
        pixel_mm = size * layout.SLICE_PIXEL_MM
        stack = rescaled(stack, (step_mm, pixel_mm, pixel_mm))
        body_voters = _Voters(layout.BODY, layout.OFFSET)
        disc_voters = _Voters(layout.DISC, layout.DISC_OFFSET)
        arch_voters = _Voters(layout.ARCH, layout.ARCH_OFFSET)
        for index, cells in enumerate(self._run_network(stack)):
            for voters in (body_voters, disc_voters, arch_voters):
                voters.add(index, cells)
        # Rows in LPS: across the slices, posterior and superior, each as long as 1 mm is to the network.
        axes = size * stack.voxel_to_lps[:3, :3].T / stack.grid.spacing_mm[:, None]

        bodies = _decode(stack, body_voters, axes)
        if not len(bodies.centers_lps):
            return Candidates.none()
        discs, arches = _decode(stack, disc_voters, axes), _decode(stack, arch_voters, axes)
        return Candidates(
            centers_lps=bodies.centers_lps,
            presence=bodies.presence,
            level_evidence=_EVIDENCE_WEIGHT * log_softmax(bodies.outputs[:, layout.LEVEL]),
            landmarks=_landmarks(bodies.outputs),
            corners_lps=_box_corners(bodies.centers_lps, bodies.outputs[:, layout.BOX], axes),
            discs_lps=discs.centers_lps[discs.presence > 0],
            arches_lps=arches.centers_lps[arches.presence > _MIN_ARCH_PRESENCE],
            pose=Pose(size=size),
            doubts=decoding.flip_doubts(bodies.outputs, bodies.presence),
            doubts_if_chosen=dict.fromkeys(_transitional_bodies(bodies.outputs), (_TRANSITIONAL,)),
        )

    def _run_network(self, stack: Scan) -> Iterator[np.ndarray]:
        """Yield the network's output for each slice, indexed [posterior, superior, channel].

        The stack's voxels are overwritten, since a copy would be as large as the scan.
        """
        voxels = np.maximum(stack.voxels, 0, out=stack.voxels)
        voxels /= max(layout.mr_reference_intensity(voxels), 1e-30)
        # An outer slice stands in for its own missing neighbour.
        for triplet in np.clip(np.arange(len(voxels))[:, None] + (-1, 0, 1), 0, len(voxels) - 1):
            slices = np.pad(voxels[triplet], ((0, 0), (_PADDING_PIXELS,) * 2, (_PADDING_PIXELS,) * 2))
            slices = padded(slices, (1, layout.SLICE_SHAPE_MULTIPLE, layout.SLICE_SHAPE_MULTIPLE), 0)
            outputs = [output[0] for output in self._network(slices[None])]
            # An earlier release's model lacks the last channels. It sees no arch, and no transitional body.
            missing = layout.ARCH_OFFSET.stop - sum(map(len, outputs))
            outputs.append(np.full((missing, *outputs[0].shape[1:]), _ABSENT_LOGIT, np.float32))
            yield np.moveaxis(np.concatenate(outputs), 0, -1)


def _is_confident(candidates: Candidates) -> bool:
    return int(np.count_nonzero(candidates.presence >= _CONFIDENT_PRESENCE)) >= _MIN_CONFIDENT_BODIES


def _lumbar_size(candidates: Candidates) -> float:
    """The patient's size against the median adult's, or 1 if too few bodies look lumbar to tell."""
    looks_lumbar = np.isin(np.take(REGULAR_LEVELS, candidates.level_evidence.argmax(axis=1)), LUMBAR)
    centers_lps = candidates.centers_lps[looks_lumbar & (candidates.presence > decoding.PROBABLE_PRESENCE)]
    if len(centers_lps) < _MIN_CONFIDENT_BODIES:
        return 1.0
    return round(float(np.median(np.linalg.norm(np.diff(centers_lps, axis=0), axis=1))) / _LUMBAR_GAP_MM, 2)


def _shows_more(as_child: Candidates, as_adult: Candidates) -> bool:
    """Whether magnifying has revealed a body or a landmark. An adult's neck, magnified, looks lumbar."""
    assert as_child.landmarks is not None
    is_probable = as_child.presence > decoding.PROBABLE_PRESENCE
    has_landmark = (as_child.landmarks[is_probable][:, [layout.DENS, layout.SACRUM]] > 0).any()
    return bool(has_landmark or is_probable.sum() > (as_adult.presence > decoding.PROBABLE_PRESENCE).sum())


def _decode(stack: Scan, voters: _Voters, axes: np.ndarray) -> _Detections:
    """Cluster the votes for one kind of structure."""
    indices, outputs = voters.strongest()
    pixels = layout.SLICE_STRIDE * (indices[:, 1:] + 0.5) - 0.5 - _PADDING_PIXELS
    offsets = outputs[:, voters.offset_channels]
    if stack.grid.shape[0] == 1:  # Only a slice with neighbours can tell on which side the centre lies.
        offsets = offsets[:, -2:]
    votes = stack.grid.to_lps(np.column_stack([indices[:, 0], pixels]))
    votes += layout.OFFSET_UNIT_MM * offsets @ axes[-offsets.shape[1] :]

    size = np.linalg.norm(axes[0])
    weights, peak_logits = decoding.cluster_votes(
        votes / (size * _CLUSTER_RADII_MM), outputs[:, voters.logit_channel], _MAX_CANDIDATES
    )
    order = np.argsort(-(weights @ votes)[:, 2])
    # A centre may lie beside the stack, but not beyond the slices' edges.
    kept = order[(stack.grid.depth_mm(weights[order] @ votes)[:, 1:] > 0).all(axis=1)]
    return _Detections(weights[kept] @ votes, decoding.presence(peak_logits[kept]), weights[kept] @ outputs)


def _log_odds_of(levels: tuple[str, ...], outputs: np.ndarray) -> np.ndarray:
    """For each body, the log odds (n,) that its appearance is that of one of the levels."""
    logits, is_chosen = outputs[:, layout.LEVEL], np.isin(REGULAR_LEVELS, levels)
    log_for = np.logaddexp.reduce(logits[:, is_chosen], axis=1)
    return log_for - np.logaddexp.reduce(logits[:, ~is_chosen], axis=1)


def _transitional_bodies(outputs: np.ndarray) -> list[int]:
    """The indices of the bodies that look like a lumbosacral transitional vertebra."""
    is_lumbosacral = _log_odds_of(("L5", *SACRAL), outputs) > 0
    looks_transitional = outputs[:, layout.TRANSITIONAL] > _MIN_TRANSITIONAL_LOGIT
    return np.flatnonzero(is_lumbosacral & looks_transitional).tolist()


def _landmarks(outputs: np.ndarray) -> np.ndarray:
    """Return logits (n, 6) in the order of `Landmarks`. Sagittal MR shows no ribs, so theirs are 0."""
    dens, sacrum = _log_odds_of(("C2",), outputs), _log_odds_of(SACRAL, outputs)
    unknown = np.zeros(len(outputs))
    tapers = outputs[:, layout.TAPER]  # A model of format 1 gives none.
    square = np.where(tapers > _ABSENT_LOGIT / 2, (tapers - SQUARE_S1_TAPER) / _TAPER_PER_LOGIT, 0)
    return np.stack([dens, unknown, sacrum, unknown, unknown, square], axis=1)


def _box_corners(centers_lps: np.ndarray, boxes: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Turn the `BOX` channels (n, 3) into corners (n, 4, 3), in the order of `Candidates.corners_lps`."""
    heights, widths = layout.BOX_UNIT_MM * np.exp(boxes[:, :2].T)[..., None]
    cos, sin = np.cos(boxes[:, 2:]), np.sin(boxes[:, 2:])
    posterior = widths / 2 * (cos * axes[1] + sin * axes[2])
    superior = heights / 2 * (cos * axes[2] - sin * axes[1])
    offsets = [superior - posterior, superior + posterior, posterior - superior, -posterior - superior]
    return centers_lps[:, None] + np.stack(offsets, axis=1)
