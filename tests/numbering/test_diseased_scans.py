"""The shipped networks count through diseased spines, and give only reasons that are true.

The diseased scans are from the `valid` split. Their diseases are simulated otherwise than those of training.
"""

import numpy as np
import pytest

import spinemark
from benchmarks import warped_diseases as diseases
from benchmarks.sweep_views import with_painted_screws
from spinemark.cases import views
from spinemark.cases.case import load_case
from spinemark.core.scan import Scan
from spinemark.geometry.resampling import oriented, rescaled
from spinemark.reading.manifest import read_manifest

LOCATOR = spinemark.Locator(segment=False, threads=1)


@pytest.fixture(scope="module")
def case_of(data):
    manifests = ("mr.csv", "ct.csv", "diseased.csv")
    entries = {entry.case: entry for name in manifests for entry in read_manifest(data / name)}
    return lambda name: load_case(entries[name])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def codes(spine):
    return {doubt.code for doubt in spine.doubts}


def is_right(case):
    return spinemark.score(LOCATOR.locate(case.scan), case.labels).wholly_right


@pytest.mark.parametrize(("name", "level"), [("zukic-dzz-t2", "L2"), ("zukic-dzz-t1", "L1")])
def test_a_vertebra_plana_is_counted_and_graded(case_of, name, level):
    case = case_of(name)
    case = diseases.with_flat_body(case, case.labels.levels.index(level), remaining=0.2)
    spine = LOCATOR.locate(case.scan)
    assert spinemark.score(spine, case.labels).wholly_right
    assert spine[level].measures.deformity_grade == 3


@pytest.mark.parametrize("lost", [0, 0.3])
def test_a_block_vertebra_is_counted_as_two(case_of, rng, lost):
    case = case_of("sct-errsm23")
    assert is_right(diseases.with_fused_pair(case, rng, case.labels.levels.index("C3"), lost))


@pytest.mark.parametrize("name", ["spider-117-t2", "spider-231-t2"])
@pytest.mark.parametrize(
    ("size", "tilt_degrees", "noise"),
    [(1, 0, 0), (0.8, 0, 0), (1.25, 0, 0), (1, 30, 0), (1, -30, 0), (1, 0, 0.1)],
)
def test_a_transitional_vertebra_is_doubted(case_of, rng, name, size, tilt_degrees, noise):
    scan = views.transformed(case_of(name), size * views.rotation((tilt_degrees, 0, 0))).scan
    grain = rng.normal(0, noise * np.percentile(scan.voxels, 99), scan.grid.shape)
    spine = LOCATOR.locate(scan.with_voxels(np.abs(scan.voxels + grain)))
    assert any("transitional vertebra" in reason for reason in spine.reasons)


@pytest.mark.parametrize("name", ["zukic-dzz-t2", "zukic-dzz-t1", "spider-85-t2"])
def test_an_mr_that_ends_in_the_lumbosacral_disc_is_not_ok(case_of, name):
    case = case_of(name)
    disc_lps = case.labels.centers_lps[case.labels.levels.index("L5") :][:2].mean(axis=0)
    cut = views.cropped(case, (-np.inf, -np.inf, disc_lps[2]), [np.inf] * 3)
    assert LOCATOR.locate(cut.scan).status == "review"


def test_an_ankylosed_kyphotic_chest_is_counted_from_its_first_rib(case_of, rng):
    case = case_of("lidc-idri-0003")
    ankylosed = diseases.with_long_fusion(case, rng, case.labels.levels.index("T2"), 9)
    case = diseases.with_curve(ankylosed, rng, 50, diseases.SAGITTAL)
    spine = LOCATOR.locate(case.scan)
    assert spinemark.score(spine, case.labels).wholly_right
    assert "first_rib" in spine.counted_from


@pytest.mark.parametrize(
    "simulate",
    [
        lambda case, rng: diseases.with_scanned_metal(case, rng, 1, 8),
        lambda case, rng: diseases.with_curve(case, rng, 70, axial_rotation_degrees=35),
        lambda case, rng: diseases.with_curve(case, rng, 50, diseases.SAGITTAL),
    ],
    ids=["metal", "scoliosis", "kyphosis"],
)
def test_no_vertebra_drops_out_under_metal_or_a_steep_curve(case_of, rng, simulate):
    assert is_right(simulate(case_of("hcc-007"), rng))


@pytest.mark.parametrize("is_round", [False, True])
def test_a_ct_that_ends_within_the_vertebral_bodies_puts_none_in_the_aorta(case_of, is_round):
    case = case_of("hcc-007")
    scan, middle_lps = oriented(case.scan), np.median(case.labels.centers_lps, axis=0)
    left, posterior, _ = np.moveaxis(scan.grid.to_lps(np.moveaxis(np.indices(scan.grid.shape), 0, -1)), -1, 0)
    behind_mm = posterior - middle_lps[1]
    is_outside = np.hypot(left - middle_lps[0] - 20, behind_mm + 105) > 110 if is_round else behind_mm > 0
    spine = LOCATOR.locate(scan.with_voxels(np.where(is_outside, -1024, scan.voxels)))
    distances_mm = np.linalg.norm(
        np.array([v.center for v in spine])[:, None] - case.labels.centers_lps, axis=2
    )
    assert len(spine) >= 5
    assert np.median(distances_mm.min(axis=1)) < 8
    assert not spinemark.score(spine, case.labels).misnamed


def test_screws_below_the_last_rib_do_not_shift_the_names(case_of):
    case = case_of("hcc-007")
    assert is_right(with_painted_screws(oriented(case.scan), case.labels, case.labels.levels.index("L1"), 0))


def test_streaks_that_hide_the_only_landmark_are_given_as_a_reason(case_of):
    case = case_of("hcc-007")
    screwed = with_painted_screws(oriented(case.scan), case.labels, case.labels.levels.index("T12"), seed=0)
    spine = LOCATOR.locate(screwed.scan)
    assert {"no_landmark", "metal"} <= codes(spine)
    assert case.labels.levels in (spine.levels, spine.alternatives[0].levels)


def test_a_short_view_of_an_adults_neck_is_not_a_childs_lumbar_spine(data):
    scan = rescaled(oriented(spinemark.read_scan(data / "mr-neck/sct-errsm11.nii.gz")), (1, 1, 1))
    center = LOCATOR.locate(scan)["C4"].center
    _, row, column = scan.grid.nearest_voxels(center)
    spine = LOCATOR.locate(cropped(scan, (0, row - 18, column - 27), (None, row + 42, column + 28)))
    assert spine.status == "review" and "odd_size" not in codes(spine)
    assert {level[0] for level in spine.levels} == {"C"}


def test_a_scan_without_a_spine_is_not_called_upside_down(case_of):
    case = case_of("zukic-dzz-t1")
    scan = oriented(case.scan)
    front = int(scan.grid.to_voxel(case.labels.centers_lps)[:, 1].min()) - 29
    assert codes(LOCATOR.locate(cropped(scan, (0, 0, 0), (None, front, None)))) == {"no_spine"}


@pytest.mark.parametrize("white", [1, 255])
def test_a_ct_in_a_soft_tissue_window_is_numbered_at_any_scale(case_of, white):
    case = case_of("hcc-007")
    windowed = white * (np.clip(case.scan.voxels, -160, 240).astype(np.float32) + 160) / 400
    spine = LOCATOR.locate(Scan(windowed, case.scan.voxel_to_lps, "CT"))
    assert "not_hounsfield" in codes(spine)
    assert spinemark.score(spine, case.labels).wholly_right


def cropped(scan, start, stop):
    affine = scan.voxel_to_lps.copy()
    affine[:3, 3] = scan.grid.to_lps(start)
    return Scan(scan.voxels[tuple(map(slice, start, stop))], affine, scan.modality)
