"""Training samples for the tube network."""

from collections.abc import Sequence

import numpy as np

from spinemark.cases import Case, views
from spinemark.cases.diseases import CT_WORKING_MM
from spinemark.core.anatomy import class_index, region
from spinemark.core.labels import Labels
from spinemark.geometry.centerline import Centerline, local_gaps_mm
from spinemark.methods.net import layout
from spinemark.methods.net.training import sampling
from spinemark.methods.net.training.ct_acquisition import FieldOfView, simulate_acquisition
from spinemark.methods.net.training.ct_pool import CasePool
from spinemark.networks.training.sampling import Example

_SECTIONS = 80
"""A sample's length, in cross-sections."""
_OFF_SPINE_PROBABILITY = 0.03
"""Of a tube running beside the spine, as a negative."""
_RUDIMENTARY_RIBS_PROBABILITY = 0.2
_SPLICE_PROBABILITY = 0.15
"""Of a level being repeated or dropped, so that the network gains nothing by counting from a neighbour."""
_MIN_VISIBLE_DEPTH_MM, _MAX_HIDDEN_DEPTH_MM = -1, -4.0
"""Labelled centres are accurate to about 4 mm, so one between these depths is neither inside nor outside."""
_LABELLED_RADIUS_PER_GAP, _REGRESSION_RADIUS_PER_GAP, _LANDMARK_RADIUS_PER_GAP = 0.6, 0.4, 0.25
"""How far along the spine from a centre the body logit, the offset and level, and landmarks are trained."""
_RIB_NECK_MM = (0, 20, 26)
"""From a vertebral body's centre to the neck of its left rib: inferior, posterior and left."""
_MUSCLE_HU = 55


class TubeSampler:
    """A `Sampler` of straightened spine, along a centreline as inaccurate as the column network's."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._pool = CasePool([views.narrowed(case, 260, 95, 110) for case in cases], CT_WORKING_MM)

    def __call__(self, rng: np.random.Generator) -> Example:
        simulated, vertebra = self._pool.draw(rng)
        case, flips = simulated.case, sampling.random_flips(rng)
        centers, levels = case.labels.centers_lps, case.labels.levels
        field_of_view = FieldOfView.random(centers[vertebra], case.scan.grid, rng)

        off_spine = rng.random() < _OFF_SPINE_PROBABILITY
        path = centers + rng.normal(0, rng.uniform(0.5, 3.5), centers.shape) + rng.normal(0, 1.5, 3)
        if off_spine:
            path += (rng.choice([-1, 1]) * rng.uniform(50, 80), rng.uniform(-50, 20), 0)
        elif field_of_view.depth_mm(centers)[vertebra] < 8 and rng.random() < 0.5:
            # Where the field of view cuts the bodies, the centreline drifts anteriorly, as far as the aorta.
            path += rng.random() * np.array([rng.uniform(0, 25), -28, 0])
        zoom = simulated.random_zoom(rng)
        line = Centerline(path, rng.uniform(6, 16))
        origins, axes = _random_sections(line, centers, vertebra, zoom, flips, rng)

        hu = simulate_acquisition(case, layout.tube_points(origins, axes), field_of_view, rng)
        if "L1" in levels[1:] and rng.random() < _RUDIMENTARY_RIBS_PROBABILITY:
            _shorten_ribs(hu, origins, axes, centers[levels.index("L1") - 1], rng)
        cell_origins, cell_axes = _mean_by_cell(origins), _mean_by_cell(axes)
        targets = _targets(case.labels, cell_origins, cell_axes, field_of_view, flips, off_spine)
        return {"input": layout.normalise_ct(hu)[None], **targets}


def _mean_by_cell(by_section: np.ndarray) -> np.ndarray:
    return by_section.reshape(-1, layout.TUBE_STRIDE, *by_section.shape[1:]).mean(axis=1)


def _targets(
    labels: Labels,
    origins: np.ndarray,
    axes: np.ndarray,
    field_of_view: FieldOfView,
    flips: np.ndarray,
    off_spine: bool,
) -> Example:
    """Return the targets of cells with origins (n, 3) and axes (n, 3, 3), from the nearest vertebra."""
    centers, levels = labels.centers_lps, np.array(labels.levels)
    all_offsets = (centers - origins[:, None]) @ np.linalg.inv(axes)
    # Distance along the spine counts most, since the centreline itself may be off to one side.
    nearest = np.linalg.norm(all_offsets * (1, 0.3, 0.3), axis=2).argmin(axis=1)
    offsets = all_offsets[np.arange(len(nearest)), nearest]
    gaps = local_gaps_mm(centers)[nearest] / np.linalg.norm(axes[:, 0], axis=1)
    distances = np.abs(offsets[:, 0])

    depths_mm = field_of_view.depth_mm(centers)[nearest]
    is_visible = (depths_mm > _MIN_VISIBLE_DEPTH_MM) & (not off_spine)
    is_hidden = (depths_mm < _MAX_HIDDEN_DEPTH_MM) | off_spine
    # Further from every centre, a cell may lie in an unlabelled vertebra, unless the spine ends there.
    at_spine_end = np.isin(levels[nearest], ("C1", "S2"))
    is_labelled = (distances < _LABELLED_RADIUS_PER_GAP * gaps) | at_spine_end | off_spine
    in_body = is_visible & (distances < _REGRESSION_RADIUS_PER_GAP * gaps)
    in_unflipped_body = in_body & ~flips.any()

    rib_offsets = np.array([np.multiply(_RIB_NECK_MM, (1, 1, side)) @ axes for side in (-1, 1)])
    landmark_is_visible = np.ones((layout.LANDMARKS, len(nearest)), bool)
    landmark_is_visible[layout.RIBS] = field_of_view.depth_mm(centers[nearest] + rib_offsets) > 0
    at_center = in_unflipped_body & (distances < _LANDMARK_RADIUS_PER_GAP * gaps)
    return {
        "body": sampling.soft_mask(distances, sampling.BODY_RADIUS_PER_GAP * gaps) * is_visible,
        "body_weight": is_labelled * (is_visible + 0.5 * is_hidden),
        "offset": offsets.T / layout.OFFSET_UNIT_MM,
        "offset_weight": in_body[None],
        "flips": np.tile(flips[:, None], len(in_body)),
        "flips_weight": np.tile(in_body, (2, 1)),
        "level": labels.classes[nearest],
        "level_weight": in_unflipped_body,
        "landmarks": np.array([_landmarks_of(level) for level in levels])[nearest].T,
        "landmarks_weight": landmark_is_visible & at_center,
    }


def _landmarks_of(level: str) -> np.ndarray:
    landmarks = np.zeros(layout.LANDMARKS, bool)
    landmarks[layout.DENS] = class_index(level) == class_index("C2")
    landmarks[layout.FIRST_RIB] = level == "T1"
    landmarks[layout.SACRUM] = region(level) == "sacral"
    landmarks[layout.RIBS] = region(level) == "thoracic"
    return landmarks


def _random_sections(
    line: Centerline,
    centers: np.ndarray,
    vertebra: int,
    zoom: float,
    flips: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return origins (n, 3) and axes (n, 3, 3) of sections around a vertebra, randomly scaled and rotated."""
    inferior_sign, posterior_sign = np.where(flips, -1, 1)
    stretch = zoom * np.exp(rng.normal(0, 0.05)) * inferior_sign
    center_arcs = line.arcs_of(centers)
    arcs = stretch * layout.TUBE_SPACING_MM * (np.arange(_SECTIONS) - _SECTIONS / 2)
    arcs += center_arcs[vertebra] + rng.uniform(-35, 35)
    if len(centers) > 3 and rng.random() < _SPLICE_PROBABILITY:
        spliced = int(np.clip(vertebra, 1, len(centers) - 2))
        gap_mm = (center_arcs[spliced + 1] - center_arcs[spliced - 1]) / 2
        added_levels = rng.choice([-1, 1])
        # The splice lies at a disc, and between two output cells.
        is_below = (arcs > center_arcs[spliced] + added_levels * gap_mm / 2)[:: layout.TUBE_STRIDE]
        arcs -= added_levels * gap_mm * np.repeat(is_below, layout.TUBE_STRIDE)

    # The sections are rotated by a constant, plus a sine wave along the spine.
    axes = line.axes(arcs)
    wave = np.sin(arcs / rng.uniform(35, 90) + rng.uniform(0, 7))[:, None]
    std_degrees = np.array([14, 16, 8]) if rng.random() < 0.25 else np.array([5, 4, 7])
    rotations = views.rotation(rng.normal(0, std_degrees) * wave + rng.normal(0, std_degrees / 2))
    signs = np.array([posterior_sign, rng.choice([-1, 1])])
    in_plane_scales = zoom * signs * np.exp(rng.normal(0, 0.04, 2))
    axes[:, 1:] = (rotations @ axes)[:, 1:] * in_plane_scales[:, None]
    axes[:, 0] *= stretch
    return line.at(arcs), axes


def _shorten_ribs(
    hu: np.ndarray, origins: np.ndarray, axes: np.ndarray, center_lps: np.ndarray, rng: np.random.Generator
) -> None:
    """Make one vertebra's ribs rudimentary, in place, so that a rib is known by its joint, not its length."""
    below_mm = ((origins - center_lps) * axes[:, 0]).sum(axis=1) / np.linalg.norm(axes[:, 0], axis=1)
    right_end_mm, left_end_mm = rng.uniform(30, 50) + rng.normal(0, 3, 2)
    in_sections = (below_mm > -8) & (below_mm < 34)
    in_rows = layout.TUBE_POSTERIOR_MM > 8
    in_columns = (-right_end_mm > layout.TUBE_LEFT_MM) | (left_end_mm < layout.TUBE_LEFT_MM)
    erased = in_sections[:, None, None] & in_rows[:, None] & in_columns
    hu[erased] = np.minimum(hu[erased], rng.normal(_MUSCLE_HU, 15, erased.sum()))
