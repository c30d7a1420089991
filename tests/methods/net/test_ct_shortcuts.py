"""The CT detector's shortcuts: it skips the flipped input when it is confident, and crops the air."""

import numpy as np
import pytest

from spinemark.cases.phantom import ct_phantom
from spinemark.core.scan import AIR_HU
from spinemark.methods.net import ct
from spinemark.networks.model_file import SHIPPED, Model


@pytest.fixture(scope="module")
def scan():
    return ct_phantom(first="L1", spacing_mm=3).scan


@pytest.fixture(scope="module")
def detector():
    return ct.CtDetector(Model.load(SHIPPED / "net-ct.npz"), 1)


def test_averaging_with_the_flipped_input_hardly_moves_the_centres(detector, scan, monkeypatch):
    monkeypatch.setattr(ct, "_CONFIDENT_LOG_ODDS", 0)
    single = detector.detect(scan)
    monkeypatch.setattr(ct, "_CONFIDENT_LOG_ODDS", np.inf)
    averaged = detector.detect(scan)
    assert len(single) == len(averaged) >= 6
    assert 0 < np.linalg.norm(single.centers_lps - averaged.centers_lps, axis=1).max() < 2


@pytest.mark.parametrize(
    ("presence", "rib", "is_confident"), [(8, -6, True), (-4, 6, True), (1, -6, False), (8, -0.5, False)]
)
def test_a_body_or_landmark_logit_near_zero_is_not_confident(presence, rib, is_confident):
    landmarks = np.array([[-6, -6, -6, 6, 6, 0], [-6, -6, -6, rib, 6, 0]])
    detections = ct._Detections(
        np.zeros((2, 3)), np.array([8, presence]), np.zeros((2, 0)), landmarks, np.zeros(2, bool)
    )
    assert ct._is_confident(detections) is is_confident


def test_air_around_the_patient_changes_nothing(detector, scan):
    affine = scan.voxel_to_lps.copy()
    affine[:3, 3] = scan.grid.to_lps([-24, -24, 0])
    wide = scan.with_voxels(np.pad(scan.voxels, [(24, 40), (24, 8), (0, 0)], constant_values=AIR_HU), affine)
    np.testing.assert_allclose(detector.detect(wide).centers_lps, detector.detect(scan).centers_lps, atol=1)
