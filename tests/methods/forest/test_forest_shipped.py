"""The shipped forests: with the numbering chain, as published, and the paper's baseline."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from spinemark import Locator
from spinemark.cases import load_case, views
from spinemark.cases.phantom import ct_phantom
from spinemark.core.scan import Modality, Scan
from spinemark.core.spine import Status
from spinemark.methods.forest.bodies import MAX_CANDIDATES
from spinemark.metrics import figures, score
from spinemark.reading.manifest import read_manifest

METHODS = ("forest", "forest-paper", "regression")
SHAPE = (60, 60, 70)
SPINELESS = {
    "air": lambda rng: np.full(SHAPE, -1000),
    "water": lambda rng: np.zeros(SHAPE),
    "solid bone": lambda rng: np.full(SHAPE, 250),
    "uniform noise": lambda rng: rng.uniform(-1000, 1500, SHAPE),
    "noisy water": lambda rng: rng.normal(0, 300, SHAPE),
    "blobs": lambda rng: 100 + 4000 * gaussian_filter(rng.normal(size=SHAPE), 2),
    "a rod of bone": lambda rng: np.select(
        [np.hypot(*np.indices(SHAPE)[:2] - 30) < radius for radius in (4, 6, 26)], [100, 1000, 40], -1000
    ),
    "one voxel": lambda rng: np.full((1, 1, 1), 300),
}


@pytest.fixture(scope="module")
def locators():
    return {method: Locator(method, threads=1, segment=False) for method in METHODS}


@pytest.fixture(scope="module")
def scan():
    return ct_phantom(first="L1", last="L5", width_mm=160).scan


@pytest.mark.parametrize("name", SPINELESS)
def test_no_spine_is_found_where_there_is_none(locators, name):
    voxels = SPINELESS[name](np.random.default_rng(0)).astype(np.float32)
    # A template matches a blob or a rod as well as it does a deformed spine, so the baseline cannot tell.
    for method in METHODS[:2] if name in ("blobs", "a rod of bone") else METHODS:
        spine = locators[method].locate(Scan(voxels, np.diag([2.5, 2.5, 2.5, 1]), "CT"))
        assert spine.status is Status.NO_SPINE


@pytest.mark.parametrize("name", ["lidc-idri-0002", "hcc-005"])
def test_the_baseline_finds_a_spine_in_a_prone_or_rotated_patient(locators, data, name):
    case = load_case(next(row for row in read_manifest(data / "ct.csv") if row.case == name))
    lowest_four = views.shortened(case, len(case.labels.vertebrae) - 4, 4)
    for view, degrees in ((case, 180), (lowest_four, 60)):
        rotated = views.transformed(view, views.rotation((0, 0, degrees)))
        assert len(locators["regression"].detect(rotated.scan)) > 0


@pytest.mark.parametrize("method", ["forest-paper", "regression"])
def test_the_papers_two_methods_never_say_ok(locators, scan, method):
    spine = locators[method].locate(scan)
    assert spine.status is Status.REVIEW
    assert "unchained" in [doubt.code for doubt in spine.doubts]


def test_the_papers_method_does_without_the_body_forest(locators, scan):
    model = locators["forest"].model_for(Modality.CT)
    arrays = {name: array for name, array in model.arrays.items() if not name.startswith("bodies")}
    assert len(arrays) < len(model.arrays)
    alone = Locator("forest-paper", replace(model, arrays=arrays), threads=1).detect(scan)
    np.testing.assert_array_equal(alone.centers_lps, locators["forest-paper"].detect(scan).centers_lps)


def test_candidates_are_few_separate_and_superior_to_inferior(locators, scan):
    centers = locators["forest"].detect(scan).centers_lps
    assert 5 <= len(centers) <= MAX_CANDIDATES
    assert (np.diff(centers[:, 2]) <= 0).all()
    assert np.sort(np.linalg.norm(centers[:, None] - centers, axis=2))[:, 1].min() > 5


@pytest.mark.parametrize("method", METHODS)
def test_threads_and_axis_order_change_nothing(locators, scan, method):
    transposed = scan.with_voxels(scan.voxels.transpose(2, 0, 1).copy(), scan.voxel_to_lps[:, [2, 0, 1, 3]])
    first, second = locators[method].detect(scan), Locator(method, threads=3).detect(transposed)
    assert len(first) > 0
    np.testing.assert_allclose(first.centers_lps, second.centers_lps, atol=1e-6)
    np.testing.assert_allclose(first.level_evidence, second.level_evidence, atol=1e-6)


def test_a_model_that_states_no_score_at_even_odds_keeps_that_of_its_release(locators, scan):
    model = locators["forest"].model_for(Modality.CT)
    settings = {name: value for name, value in model.settings.items() if name != "score_at_even_odds"}
    unstated, as_released, shipped = (
        Locator("forest", replace(model, settings=each), threads=1).detect(scan).presence
        for each in (settings, settings | {"score_at_even_odds": 0.19}, model.settings)
    )
    np.testing.assert_array_equal(unstated, as_released)
    assert unstated.sum() < shipped.sum()


@pytest.mark.parametrize(
    ("method", "min_rate", "max_median_mm"),
    [("forest", 0.93, 3), ("forest-paper", 0.85, 7), ("regression", 0.85, 4)],
)
def test_the_shipped_models_still_name_their_own_scans(locators, data, method, min_rate, max_median_mm):
    """They were trained on every scan, so this guards only the code. Their cards give their accuracy."""
    cases = map(load_case, read_manifest(data / "ct.csv")[::20])
    found = figures([score(locators[method].locate(case.scan), case.labels) for case in cases])
    assert found["identification_rate"] >= min_rate
    assert found["median_mm"] <= max_median_mm
