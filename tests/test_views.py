"""Simulated views that could cause a confident wrong name. The real scans here are all from `valid`."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest

import spinemark
from spinemark.cases import load_case, variants, views
from spinemark.core.scan import Scan
from spinemark.geometry.resampling import oriented
from spinemark.reading.manifest import read_manifest
from tests.support import dicom


@pytest.fixture(scope="module")
def locator():
    return spinemark.Locator(threads=1, segment=False)


@pytest.fixture(scope="module")
def real(data):
    entries = {entry.case: entry for name in ("ct.csv", "mr.csv") for entry in read_manifest(data / name)}
    return lambda name: load_case(entries[name])


@pytest.fixture(scope="module")
def phantom():
    return spinemark.ct_phantom(first="T10", last="S1", width_mm=200)


def doubt_codes(spine):
    return {doubt.code for doubt in spine.doubts}


def is_right(spine, case):
    """No name is wrong, and every labelled body but one at either end is identified."""
    scored = spinemark.score(spine, case.labels)
    return not scored.misnamed and all(vertebra.identified for vertebra in scored.vertebrae[1:-1])


def z_of(case, level):
    return case.labels.centers_lps[case.labels.levels.index(level), 2]


def cropped_between(case, low=-np.inf, high=np.inf):
    return views.cropped(case, (-np.inf, -np.inf, low), (np.inf, np.inf, high))


def voxel_positions(scan):
    """The LPS coordinates of every voxel, (3, *shape)."""
    return np.moveaxis(scan.grid.to_lps(np.moveaxis(np.indices(scan.grid.shape), 0, -1)), -1, 0)


@pytest.mark.parametrize("name", ["nlst-101287", "lidc-idri-0003"])
def test_a_truncated_end_vertebra_is_not_a_landmark(locator, real, name):
    case = real(name)
    for view in (
        cropped_between(case, z_of(case, "T8") - 10, z_of(case, "T1") + 2),
        cropped_between(case, z_of(case, "T12") - 3, z_of(case, "T4") + 10),
    ):
        assert "no_landmark" in doubt_codes(locator.locate(view.scan))
    sliver = cropped_between(case, z_of(case, "T8") - 10, z_of(case, "T1") + 13)
    spine = locator.locate(sliver.scan)
    assert is_right(spine, sliver) or spine.status == "review"


@pytest.mark.parametrize("padding", [-1024, -2000, 0])
def test_a_body_cut_by_a_circular_field_of_view_is_at_the_edge_without_attenuation(locator, phantom, padding):
    left, posterior, _ = voxel_positions(phantom.scan)
    x, y, _ = phantom.labels.centers_lps[phantom.labels.levels.index("T11")]
    outside = np.hypot(left - x, posterior - y + 102) > 110
    spine = locator.locate(phantom.scan.with_voxels(np.where(outside, padding, phantom.scan.voxels)))
    cut = min(spine, key=lambda vertebra: abs(vertebra.center[2] - z_of(phantom, "T11")))
    assert (cut.at_edge, cut.measures["trabecular_hu"]) == (True, None)
    assert not all(vertebra.at_edge for vertebra in spine)


@pytest.mark.parametrize("name", ["r01-001", "totalseg-aorta"])
@pytest.mark.parametrize("behind_mm", [-12, 0])
def test_the_aorta_is_not_taken_for_the_bodies_that_the_view_cuts_off(locator, real, name, behind_mm):
    case = real(name)
    posterior = np.median(case.labels.centers_lps[:, 1]) + behind_mm
    spine = locator.locate(views.cropped(case, [-np.inf] * 3, (np.inf, posterior, np.inf)).scan)
    for vertebra in spine:
        off_mm = np.linalg.norm(case.labels.centers_lps - vertebra.center, axis=1).min()
        assert off_mm < 15 or vertebra.at_edge or vertebra.inferred


@pytest.mark.parametrize("name", ["hcc-007", "r01-001", "openkbp-184"])
@pytest.mark.parametrize("size", [0.6, 1.25])
def test_scaling_changes_no_name(locator, real, name, size):
    case = views.transformed(real(name), size * np.eye(3))
    spine = locator.locate(case.scan)
    assert is_right(spine, case)
    assert ("odd_size" in doubt_codes(spine)) == (size < 1)


@pytest.mark.parametrize(
    ("name", "degrees"), [("hcc-007", 30), ("hcc-007", 60), ("r01-001", 90), ("openkbp-184", 90)]
)
def test_a_rotated_patient_keeps_the_names_and_gets_a_note(locator, real, name, degrees):
    case = views.transformed(real(name), views.rotation((0, 0, degrees)))
    spine = locator.locate(case.scan)
    assert is_right(spine, case)
    assert spine.observations.pose.roll_degrees == pytest.approx(-degrees, abs=12)
    assert "stub_rib" not in doubt_codes(spine)
    assert degrees < 45 or "turned" in spine.notes[0]


def test_a_prone_patient_keeps_the_names_but_may_be_mirrored(locator, phantom):
    case = views.transformed(phantom, views.rotation((0, 0, 180)))
    spine = locator.locate(case.scan)
    assert is_right(spine, case)
    assert "mirrored" in doubt_codes(spine)


@pytest.mark.parametrize("seed", range(2))
def test_screws_that_hide_the_last_rib_shift_no_name_unflagged(locator, real, seed):
    case = real("hcc-007")
    x, y, z = voxel_positions(case.scan)
    voxels, rng = case.scan.voxels.astype("f4"), np.random.default_rng(seed)
    for left, posterior, superior in case.labels.centers_lps[-5:]:
        for across in (x - left - 14, x - left + 14):
            rays = np.sin(17 * np.arctan2(y - posterior - 20, across) + 6 * rng.random())
            voxels += (
                700 * rays * np.exp(-np.hypot(y - posterior - 20, across) / 60) * (abs(z - superior) < 6)
            )
            voxels[(across**2 + (z - superior) ** 2 < 14) & (y > posterior - 8) & (y < posterior + 48)] = 3000
    spine = locator.locate(case.scan.with_voxels(voxels))
    assert len(spine) == len(case.labels.levels)
    assert is_right(spine, case) or (spine.status, spine.alternatives[0].levels) == (
        "review",
        case.labels.levels,
    )


def test_a_rudimentary_rib_is_flagged_without_the_sacrum(locator, phantom):
    left, _, superior = voxel_positions(phantom.scan)
    aside = np.abs(left - phantom.labels.centers_lps[phantom.labels.levels.index("T12"), 0]) > 40
    last_rib = aside & (superior < z_of(phantom, "T12") + 4)
    voxels = np.where(last_rib, np.minimum(phantom.scan.voxels, 40), phantom.scan.voxels)
    stubbed = replace(phantom, scan=phantom.scan.with_voxels(voxels))
    for case in (stubbed, cropped_between(stubbed, z_of(phantom, "L3") - 16)):
        assert "stub_rib" in doubt_codes(locator.locate(case.scan))


def test_slices_too_thick_for_numbering_are_a_doubt(locator, phantom):
    doubted = [doubt_codes(locator.locate(views.with_thick_slices(phantom, mm).scan)) for mm in (5, 8)]
    assert ["thick_slices" in each for each in doubted] == [False, True]


def test_bodies_in_a_gap_of_the_series_are_inferred_or_at_the_edge(locator, phantom):
    middle = (z_of(phantom, "L2") + z_of(phantom, "L3")) / 2
    images = dicom.series_of(oriented(phantom.scan))
    spine = locator.locate([image for image in images if abs(image.ImagePositionPatient[2] - middle) > 32])
    inside = [vertebra for vertebra in spine if abs(vertebra.center[2] - middle) < 30]
    assert inside
    assert all((v.inferred or v.at_edge) and v.measures["trabecular_hu"] is None for v in inside)
    assert "missing_slices" in doubt_codes(spine)


@pytest.mark.parametrize("top", [1, 255])
@pytest.mark.parametrize("modality", [None, "ct"])
def test_a_windowed_ct_is_named_and_doubted(locator, real, top, modality):
    case = views.narrowed(real("hcc-007"), 150, 80, 80)
    windowed = (np.clip(case.scan.voxels, -160, 240) + 160) / 400 * top
    image = nibabel.Nifti1Image(windowed.astype("f4"), np.diag([-1, -1, 1, 1]) @ case.scan.voxel_to_lps)
    spine = locator.locate(image, modality=modality)
    assert (spine.modality, "not_hounsfield" in doubt_codes(spine)) == ("CT", True)
    assert is_right(spine, case)


def test_a_last_body_without_ribs_is_not_passed_as_t12(locator, real):
    case = variants.with_level_dropped(real("lidc-idri-0003"), "T10")
    assert locator.locate(case.scan).status == "review"


@pytest.mark.parametrize("axis", [0, 2], ids=["side by side", "end to end"])
def test_a_second_spine_is_a_doubt(locator, phantom, axis):
    scan = oriented(phantom.scan)
    twice = Scan(np.concatenate([scan.voxels] * 2, axis), scan.voxel_to_lps, "CT")
    assert "second_spine" in doubt_codes(locator.locate(twice))


@pytest.mark.parametrize("name", ["chu-06", "sct-errsm23"])
def test_a_small_or_tilted_mr_keeps_its_names(locator, real, name):
    for matrix in (0.6 * np.eye(3), views.rotation((30, 0, 0)), views.rotation((-30, 0, 0))):
        case = views.transformed(real(name), matrix)
        assert is_right(locator.locate(case.scan), case)


def test_a_transitional_vertebra_stays_in_doubt_under_a_cut_a_tilt_and_noise(locator, real):
    case = real("medpix-45382")
    noise = np.random.default_rng(0).normal(0, 12, case.scan.grid.shape)
    altered = [
        case,
        cropped_between(case, z_of(case, "L5") - 18),
        cropped_between(case, z_of(case, "S1") - 16),
        views.transformed(case, views.rotation((30, 0, 0))),
        views.transformed(case, views.rotation((-30, 0, 0))),
        replace(case, scan=case.scan.with_voxels(np.abs(case.scan.voxels + noise))),
    ]
    assert [locator.locate(view.scan).status for view in altered] == ["review"] * len(altered)


def test_an_mr_from_the_neck_to_the_sacrum_is_named_whole(locator):
    case = spinemark.mr_phantom(first="C2", slices=3)
    spine = locator.locate(case.scan)
    assert is_right(spine, case) or spine.status == "review"
    assert len(spine) >= 23
