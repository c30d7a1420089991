"""A simulation must move the labels exactly as it moves the anatomy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinemark.cases import Case, deformities, implants, variants, views
from spinemark.cases.augment import augmented
from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.core.scan import Grid, Scan
from spinemark.geometry.resampling import sample

LEVELS = ("T10", "T11", "T12", "L1", "L2", "L3", "L4", "L5", "S1")


@pytest.fixture(scope="module")
def beads():
    """A string of bright balls, one at each label."""
    centers = np.array([(0.0, 0.2 * (n - 4) ** 2, -30 * n) for n in range(len(LEVELS))])
    grid = Grid.spanning(np.array([(-75, -60, -270), (75, 75, 30)]), 3)
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    voxels = 600 * (np.linalg.norm(points[..., None, :] - centers, axis=-1).min(axis=-1) < 8).astype(np.int16)
    labels = Labels(tuple(map(LabelledVertebra, LEVELS, centers)))
    return Case("beads", "beads", Scan(voxels, grid.voxel_to_lps, "CT"), labels)


def on_beads(case):
    return (sample(case.scan, case.labels.centers_lps) > 450).all()


SIMULATIONS = {
    "screws": lambda case, rng: implants.with_screws(case, rng, 2, 4),
    "scoliosis": lambda case, rng: deformities.with_scoliosis(case, rng, 50),
    "thick slices": lambda case, rng: views.with_thick_slices(case, 5),
    "narrow field of view": lambda case, rng: views.narrowed(case, 100),
    "five vertebrae": lambda case, rng: views.shortened(case, 2, 5),
}


@pytest.mark.parametrize("name", SIMULATIONS)
def test_labels_follow_each_simulation(beads, name):
    simulated = SIMULATIONS[name](beads, np.random.default_rng(1))
    assert len(simulated.labels.levels) == (5 if name == "five vertebrae" else len(LEVELS))
    assert not np.array_equal(simulated.scan.voxels, beads.scan.voxels)
    assert on_beads(simulated) or name == "screws"


def test_scoliosis_tilts_the_end_vertebrae_by_the_cobb_angle(beads):
    steps = np.diff(
        deformities.with_scoliosis(beads, np.random.default_rng(0), 50).labels.centers_lps, axis=0
    )
    assert np.ptp(np.degrees(np.arctan2(steps[:, 0], -steps[:, 2]))) == pytest.approx(50, abs=5)


def test_a_compression_fracture_lowers_the_body_and_draws_its_neighbours_in(beads):
    simulated = deformities.with_compression_fracture(beads, 4, 0.4)
    assert on_beads(simulated)
    assert simulated.labels.centers_lps[3, 2] < beads.labels.centers_lps[3, 2] - 3
    assert sample(simulated.scan, simulated.labels.centers_lps[[4]] + (0, 0, 6.5)) < 200


@pytest.mark.parametrize(
    ("simulate", "level", "expected"),
    [
        (variants.with_level_repeated, "T11", "T10 T11 T12 T13 L1 L2 L3 L4 L5 S1"),
        (variants.with_level_repeated, "L3", "T10 T11 T12 L1 L2 L3 L4 L5 L6 S1"),
        (variants.with_level_dropped, "T11", "T10 T11 L1 L2 L3 L4 L5 S1"),
        (variants.with_level_dropped, "L3", "T10 T11 T12 L1 L2 L3 L4 S1"),
    ],
)
def test_a_vertebra_more_or_fewer_renumbers_its_region(beads, simulate, level, expected):
    simulated = simulate(beads, level)
    assert " ".join(simulated.labels.levels) == expected
    assert on_beads(simulated)
    assert -np.diff(simulated.labels.centers_lps[:, 2]) == pytest.approx(30)


def test_screws_are_metal_and_leave_other_levels_alone(beads):
    simulated = implants.with_screws(beads, np.random.default_rng(0), 0, 3)
    assert simulated.scan.voxels.max() > 2000
    assert np.array_equal(simulated.scan.voxels[..., :40], beads.scan.voxels[..., :40])


def test_a_rotated_case_keeps_its_labels_on_the_anatomy(beads):
    assert on_beads(views.transformed(beads, 0.8 * views.rotation((20, -10, 30))))


@settings(max_examples=10)
@given(st.integers(0, 9999), st.sampled_from(["CT", "MR"]))
def test_any_augmentation_is_a_valid_case_and_repeats_with_its_seed(beads, seed, modality):
    case = replace(beads, scan=Scan(beads.scan.voxels, beads.scan.voxel_to_lps, modality))
    first, second = (augmented(case, np.random.default_rng(seed)) for _ in range(2))
    assert np.array_equal(first.scan.voxels, second.scan.voxels)
    assert np.isfinite(first.scan.voxels).all()
    assert first.scan.grid.contains(first.labels.centers_lps).all()
