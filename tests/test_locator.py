"""The way through, with the shipped networks."""

from dataclasses import replace

import numpy as np
import pytest

import spinemark
from spinemark import Locator, Scan
from spinemark.cases import load_case, variants, views
from spinemark.cases.phantom import ct_phantom, mr_phantom
from spinemark.errors import ScanError, UsageError
from spinemark.metrics import figures, score
from spinemark.networks.model_file import SHIPPED, Model
from spinemark.reading.manifest import read_manifest


@pytest.fixture(scope="module")
def locator():
    """Masks play no part in finding and naming."""
    return Locator(threads=1, segment=False)


@pytest.fixture(scope="module", params=["CT", "MR"])
def case(request):
    return ct_phantom(last="S1", width_mm=220) if request.param == "CT" else mr_phantom()


@pytest.fixture(scope="module")
def found(locator, case):
    return locator.locate(case.scan)


def centers(spine, levels=("L1", "L3", "L5")):
    return np.array([spine[level].center for level in levels])


def valid(data, modality):
    return [entry for entry in read_manifest(data / f"{modality}.csv") if entry.split == "valid"]


def test_the_order_of_the_axes_changes_nothing(locator, case, found):
    scan = case.scan
    affine = scan.voxel_to_lps[:, [2, 0, 1, 3]]
    affine[:, 3] += affine[:, 0] * (scan.grid.shape[2] - 1)
    affine[:, 0] *= -1
    turned = locator.locate(Scan(scan.voxels.transpose(2, 0, 1)[::-1], affine, scan.modality))
    assert centers(turned) == pytest.approx(centers(found), abs=0.1)
    assert turned.scan.grid.to_lps(turned["L3"].voxel) == pytest.approx(turned["L3"].center, abs=0.02)


def test_threads_change_no_result_and_an_anchor_keeps_the_measures_of_the_masks():
    scan = mr_phantom(slices=3).scan
    found = Locator(threads=1).locate(scan)
    assert found["L4"].measures.body_volume_ml or found["L4"].measures.canal_diameter_mm
    assert Locator(threads=3).locate(scan) == found
    anchored = Locator(threads=1).locate(scan, anchors={"L2": found["L3"].center})
    assert anchored.samples == found.samples


def test_an_oblique_scan_gets_the_same_names(locator, case):
    tilted = views.transformed(case, views.rotation((12, -8, 10)))
    truth = tilted.labels.centers_lps[[tilted.labels.levels.index(level) for level in ("L1", "L3", "L5")]]
    assert centers(locator.locate(tilted.scan)) == pytest.approx(truth, abs=5)


@pytest.mark.parametrize(
    ("signs", "words"), [((1, 1, -1), "upside down"), ((1, -1, 1), "anterior to posterior")]
)
def test_a_flipped_scan_says_so(locator, case, signs, words):
    spine = locator.locate(views.transformed(case, np.diag(signs)).scan)
    assert spine.status == "review"
    assert any(words in reason for reason in spine.reasons)


@pytest.mark.parametrize(("modality", "mean"), [("CT", 0), ("MR", 500)])
def test_noise_is_no_spine(locator, modality, mean):
    noise = np.random.default_rng(0).normal(mean, 200, (24, 100, 120)).astype(np.float32)
    assert locator.locate(Scan(noise, np.diag([4, 2, 2, 1]), modality)).status == "no_spine"


def test_a_scan_longer_than_one_slab_is_traced_across_the_seam(locator):
    whole = ct_phantom(first="C2", spacing_mm=3, width_mm=160)
    assert np.ptp(whole.scan.grid.corners_lps[:, 2]) > 600
    assert set(locator.locate(whole.scan).levels) >= set(whole.labels.levels[3:-1])


def test_an_anchor_overrides_the_count(locator, case, found):
    anchored = locator.locate(case.scan, anchors={"L2": found["L3"].center})
    assert anchored["L3"].center == found["L4"].center
    # A loss of height is judged by what is normal at a level, so it alone changes with the name.
    assert anchored["L3"].measures | {"height_loss": 0} == found["L4"].measures | {"height_loss": 0}
    with pytest.raises(UsageError, match="three numbers"):
        locator.locate(case.scan, anchors={"L2": (1, 2)})


@pytest.mark.parametrize(("spacing", "plane"), [((1, 1, 4), "axial"), ((1, 4, 1), "coronal")])
def test_mr_that_cannot_be_seen_from_the_side_is_refused(locator, spacing, plane):
    with pytest.raises(ScanError, match=f"{plane}.*too coarse"):
        locator.locate(Scan(np.ones((30, 30, 30), np.int16), np.diag([*spacing, 1]), "MR"))


def test_a_model_must_suit_the_method_and_the_scan():
    with pytest.raises(UsageError, match="method forest"):
        Locator("hog", SHIPPED / "forest.npz")
    with pytest.raises(ScanError, match="CT only"):
        Locator(model=SHIPPED / "net-ct.npz").locate(mr_phantom(slices=1).scan)


@pytest.mark.parametrize(
    ("modality", "rate", "median_mm", "coverage"), [("ct", 0.99, 1.8, 0.85), ("mr", 0.97, 1.5, 0.8)]
)
def test_accuracy_on_real_scans_does_not_slip(locator, data, modality, rate, median_mm, coverage):
    cases = map(load_case, valid(data, modality))
    found = figures([score(locator.locate(case.scan), case.labels) for case in cases])
    assert found["identification_rate"] >= rate
    assert found["median_mm"] <= median_mm
    assert found["coverage"] >= coverage
    assert found["ok_misnamed"] == 0


def test_a_real_spine_with_a_level_repeated_has_an_l6_and_is_not_ok(locator, data):
    case = load_case(next(entry for entry in valid(data, "ct") if entry.case == "lits012"))
    spine = locator.locate(variants.with_level_repeated(case, "L3").scan)
    assert (spine.levels[-4:], spine.status) == (("L5", "L6", "S1", "S2"), "review")


def test_a_real_neck_mr_is_counted_down_from_the_dens(locator, data):
    case = load_case(next(entry for entry in valid(data, "mr") if entry.case == "sct-errsm23"))
    spine = locator.locate(case.scan)
    assert (spine.status, spine.levels[0], score(spine, case.labels).wholly_right) == ("ok", "C2", True)


def test_a_real_chest_mr_is_found_but_never_ok_until_an_anchor_settles_it(locator, data):
    case = load_case(next(entry for entry in valid(data, "mr") if entry.case == "medpix-49360"))
    spine = locator.locate(case.scan)
    assert all(score(spine, case.labels).found)
    assert "no_landmark" in [doubt.code for doubt in spine.doubts]
    body = case.labels.unnamed[3]
    anchored = locator.locate(case.scan, anchors={body.level: body.center_lps})
    assert not [doubt for doubt in anchored.doubts if doubt.scope == "count"]


@pytest.fixture
def own_outline(tmp_path):
    """The shipped outline model for MR, passed off as one for CT, so that its heights are its own."""
    replace(Model.load(SHIPPED / "outline-mr.npz"), modality="CT").save(tmp_path / "own.npz")
    return tmp_path / "own.npz"


def test_a_moved_body_is_measured_with_the_users_own_outline_model(own_outline, tmp_path, no_masks):
    scan = spinemark.ct_phantom(first="L1", spacing_mm=2.5, width_mm=150).scan
    results = {}
    for name, model in (("shipped", None), ("own", own_outline)):
        spinemark.save_result(spinemark.locate(scan, model=model), tmp_path / "a.json")
        results[name] = spinemark.load_result(tmp_path / "a.json")
    own = results["own"]
    assert own.observations.models["outline"].digest == Model.load(own_outline).digest
    assert own["L3"].outline != results["shipped"]["L3"].outline

    in_place = {"move": {"L3": own["L3"].center}, "scan": scan}
    assert spinemark.renumber(own, **in_place)["L3"].outline == own["L3"].outline
    elsewhere = own_outline.rename(tmp_path / "elsewhere.npz")
    with pytest.raises(spinemark.ModelError, match="your own outline model"):
        spinemark.renumber(own, **in_place)
    assert spinemark.renumber(own, **in_place, model=elsewhere)["L3"].outline == own["L3"].outline
