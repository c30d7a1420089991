"""Grades from the shipped networks: in thick slices, with cement, and in real spines."""

import numpy as np
import pytest

import spinemark
from benchmarks.fracture_cases import averaged, cemented
from spinemark.cases import deformities, load_case
from spinemark.reading.manifest import read_manifest
from tests.support import dicom
from tests.support.remembering import remembering  # noqa: F401

pytestmark = pytest.mark.usefixtures("remembering")


@pytest.fixture(scope="module")
def phantom():
    return spinemark.ct_phantom(first="T11", spacing_mm=2.5, width_mm=150)


@pytest.fixture(scope="module")
def locator():
    return spinemark.Locator(threads=1)


@pytest.fixture(scope="module")
def real(data):
    entries = {
        entry.case: entry for name in ("ct.csv", "diseased.csv") for entry in read_manifest(data / name)
    }
    return lambda name: load_case(entries[name])


def fractured(spine):
    return {v.level: v.measures["deformity_grade"] for v in spine if v.measures["deformity_grade"]}


def assert_same_heights(spine, plain):
    """Of the heights that both results give, nine in ten differ by no more than the stated error."""
    agreements = [
        abs(vertebra.measures[key] - plain[vertebra.level].measures[key])
        <= vertebra.measures["height_error_mm"]
        for vertebra in spine
        if vertebra.outline and vertebra.level in plain.levels and plain[vertebra.level].outline
        for key in ("height_front_mm", "height_middle_mm", "height_back_mm")
    ]
    assert len(agreements) >= 9
    assert np.mean(agreements) >= 0.9


def test_a_fracture_in_5_mm_slices_is_graded_and_its_neighbours_are_normal(phantom, locator):
    case = deformities.with_compression_fracture(phantom, phantom.labels.levels.index("L2"), 0.5)
    spine = locator.locate(averaged(case).scan)
    assert fractured(spine).keys() == {"L2"}
    assert spine["L2"].measures["deformity_grade"] >= 2
    assert [spine[level].measures["deformity_grade"] for level in ("L1", "L3")] == [0, 0]


def test_thick_overlapping_slices_widen_the_error(phantom, locator):
    thin, thick = (
        locator.locate(dicom.series_of(phantom.scan, SliceThickness=mm))["L2"].measures for mm in (2.5, 5)
    )
    assert (thin["deformity_grade"], thin["deformity_note"]) == (0, None)
    assert thick["height_error_mm"] > thin["height_error_mm"]


def test_without_masks_thick_slices_give_heights_and_no_grade(phantom):
    spine = spinemark.Locator(threads=1, segment=False).locate(averaged(phantom).scan)
    assert {(v.measures["deformity_grade"], v.measures["height_loss"]) for v in spine} == {(None, None)}
    assert spine["L2"].measures["height_back_mm"] > 20
    assert "5 mm thick" in spine["L2"].measures["deformity_note"]


def test_cement_is_no_fracture_and_metal_hides_the_endplates(phantom, locator):
    rng, index = np.random.default_rng(0), phantom.labels.levels.index
    case = cemented(cemented(phantom, [index("L1")], rng, [1800]), [index("L3")], rng, [3000])
    spine = locator.locate(case.scan)
    assert not fractured(spine)
    assert_same_heights(spine, locator.locate(phantom.scan))
    assert spine["L3"].measures["height_middle_mm"] is None
    assert "Metal" in spine["L3"].measures["deformity_note"]


@pytest.mark.parametrize("name", ["r01-001", "hcc-011"])
def test_a_real_scan_averaged_to_5_mm_keeps_its_heights_and_most_of_its_grades(real, locator, name):
    case = real(name)
    spine = locator.locate(averaged(case).scan)
    assert not fractured(spine)
    assert sum(vertebra.measures["deformity_grade"] == 0 for vertebra in spine) >= 0.6 * len(spine)
    assert_same_heights(spine, locator.locate(case.scan))


@pytest.mark.parametrize(
    ("name", "levels"),
    [("hcc-007", "T11 L1 L3"), ("r01-001", "T8 T10 T12"), ("pancreas-ct-cb-001", "T12 L2 L4")],
)
def test_cement_in_a_real_scan_changes_no_height(real, locator, name, levels):
    case = real(name)
    indices = [case.labels.levels.index(level) for level in levels.split()]
    spine = locator.locate(cemented(case, indices, np.random.default_rng(0), [1800]).scan)
    assert not fractured(spine)
    assert_same_heights(spine, locator.locate(case.scan))


@pytest.mark.parametrize(
    "name", ["lits005", "lidc-idri-0002", "spider-85-t2", "spider-126-t1", "spider-245-t2", "spider-156-t2"]
)
def test_a_real_fused_block_schmorl_node_or_worn_body_is_no_fracture(real, locator, name):
    spine = locator.locate(real(name).scan)
    assert not fractured(spine)
    assert sum(vertebra.measures["deformity_grade"] == 0 for vertebra in spine) >= 3


def test_a_real_fracture_of_t3_is_graded(real, locator):
    assert fractured(locator.locate(real("4d-lung-113").scan))["T3"] == 3


def test_a_real_run_of_fractures_is_graded(real, locator):
    grades = fractured(locator.locate(real("spider-221-t2").scan))
    assert min(grades.get(level, 0) for level in ("T12", "L1", "L2")) >= 2
