from dataclasses import replace

import numpy as np
import pytest

from spinemark import Locator, calibrate_file
from spinemark.cases.phantom import ct_phantom
from spinemark.core.anatomy import REGULAR_LEVELS
from spinemark.core.labels import Labels
from spinemark.errors import ModelError, UsageError
from spinemark.methods.forest.regression.detector import RegressionDetector
from spinemark.methods.forest.regression.refinement import cross_correlation
from spinemark.methods.forest.regression.training import fitting
from spinemark.methods.forest.regression.training.extrapolation import extrapolate_centers
from spinemark.methods.forest.regression.training.shape_appearance import fit_shape_appearance
from spinemark.metrics import score
from spinemark.networks.model_file import SHIPPED
from spinemark.networks.roles import FitOptions
from tests.support.beads import bead_manifest


@pytest.fixture(scope="module")
def case():
    return ct_phantom(first="L2", last="L5", spacing_mm=3, width_mm=120)


@pytest.fixture(scope="module")
def model(case):
    return fitting.fit([case], FitOptions(effort=0.02))


def test_a_forest_trained_on_one_scan_is_saved_loaded_and_names_it(case, model, tmp_path):
    model.save(tmp_path / "mine.npz")
    assert score(
        Locator(model=tmp_path / "mine.npz", segment=False).locate(case.scan), case.labels
    ).wholly_right


def test_levels_outside_the_field_of_view_are_extrapolated_from_the_labelled_ones(case):
    centers = extrapolate_centers(case.labels)
    assert len(centers) == len(REGULAR_LEVELS)
    np.testing.assert_allclose(centers[case.labels.classes], case.labels.centers_lps)
    gaps_mm = np.linalg.norm(np.diff(centers, axis=0), axis=1)
    assert (np.diff(centers[:, 2]) < 0).all()
    assert 8 < gaps_mm.min() < gaps_mm.max() < 45


@pytest.mark.parametrize("seed", range(3))
def test_the_hidden_markov_model_moves_displaced_predictions_to_the_vertebral_bodies(case, seed):
    votes, classes = extrapolate_centers(case.labels), case.labels.classes
    votes += np.random.default_rng(seed).choice([-8, 8], votes.shape)
    centers, _ = fit_shape_appearance([case]).refine(case.scan, range(classes[0], classes[-1] + 1), votes)
    assert np.linalg.norm(centers - case.labels.centers_lps, axis=1).max() < 4


@pytest.mark.parametrize("seed", range(3))
def test_the_correlation_is_pearsons_under_the_window(seed):
    rng = np.random.default_rng(seed)
    template = rng.normal(3, 1, rng.integers(2, 6, 3))
    # So strong a contrast leaves the noise floor no part.
    patch = rng.normal(0, 1e5, template.shape + rng.integers(0, 4, 3)).astype(np.float32)
    profiles = [rng.dirichlet([5] * length) for length in template.shape]
    window = np.einsum("i,j,k->ijk", *profiles).ravel()
    blocks = np.lib.stride_tricks.sliding_window_view(patch, template.shape)
    expected = np.empty(blocks.shape[:3])
    for index in np.ndindex(expected.shape):
        covariance = np.cov(blocks[index].ravel(), template.ravel(), aweights=window)
        expected[index] = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    np.testing.assert_allclose(cross_correlation(patch, template, profiles), expected, atol=1e-4)


def test_a_scan_without_labels_is_skipped_on_any_number_of_threads(case):
    cases = [case, replace(case, patient="no spine", labels=Labels(()))]
    one, three = (fitting.fit(cases, FitOptions(seed=5, effort=1e-4, threads=n)) for n in (1, 3))
    for name, array in one.arrays.items():
        np.testing.assert_array_equal(array, three.arrays[name])


@pytest.mark.parametrize("name", ["votes.0.tests", "votes.0.steps", "votes.0.spreads", "templates"])
def test_a_model_whose_arrays_are_inconsistent_is_refused(model, name):
    with pytest.raises(ModelError, match="damaged"):
        RegressionDetector(replace(model, arrays={**model.arrays, name: model.arrays[name][:2]}), 1)


def test_calibrating_gives_it_figures_and_no_confidence(model, tmp_path):
    manifest = bead_manifest(tmp_path, ("valid",))
    model.save(tmp_path / "mine.npz")
    scored = calibrate_file(tmp_path / "mine.npz", manifest)
    assert (scored.calibration, scored.card["figures"][0]["scans"]) == (None, 1)
    assert "never says `ok`" in (tmp_path / "mine.md").read_text()
    with pytest.raises(UsageError, match="needs no calibration"):
        calibrate_file(SHIPPED / "outline-ct.npz", manifest, tmp_path / "outline.npz")
