"""The simulated diseases move whole bones, and leave alone what the disease spares."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinemark.cases import Case, deformities, fusions, implants, metal
from spinemark.cases.bones import Bones
from spinemark.cases.diseases import diseased_mr
from spinemark.cases.moving import Collapse
from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.core.masks import Part
from spinemark.core.scan import Grid, Scan
from spinemark.geometry.resampling import sample

LEVELS = ("T12", "L1", "L2", "L3", "L4", "L5", "S1")
TISSUE, BODY, ARCH = 40, 300, 700
L2 = LEVELS.index("L2")


@pytest.fixture(scope="module")
def column():
    """Schematic vertebrae in soft tissue, with their masks. Bodies and arches differ in density."""
    centers = np.array([(0.0, 0, -32 * n) for n in range(len(LEVELS))])
    grid = Grid.spanning(np.array([(-64, -50, -220), (64, 90, 30)]), 2)
    voxels = np.full(grid.shape, TISSUE, np.float32)
    labels = Labels(tuple(map(LabelledVertebra, LEVELS, centers)))
    case = Case("column", "column", Scan(voxels, grid.voxel_to_lps, "CT"), labels)
    masks = [Bones(case)[n].mask for n in range(len(LEVELS))]
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    for mask in masks:
        parts = mask.parts_at(points)
        voxels[parts == Part.BODY], voxels[parts == Part.POSTERIOR] = BODY, ARCH
    vertebrae = tuple(replace(v, mask=mask) for v, mask in zip(labels.vertebrae, masks, strict=True))
    return replace(case, labels=Labels(vertebrae))


def median_in(case, index, part):
    return np.median(sample(case.scan, case.labels.vertebrae[index].mask.points_lps(part)))


def voxels_of(case, index, part):
    return np.count_nonzero(case.labels.vertebrae[index].mask.parts == part)


def marrow_height_mm(case, index):
    """The unbroken run of bone, up and down through a body's centre."""
    heights = np.arange(0, 40, 0.25)
    center = case.labels.centers_lps[index]
    runs = (
        sample(case.scan, center + np.outer(heights, (0, 0, way))) > (TISSUE + BODY) / 2 for way in (-1, 1)
    )
    return sum(0.25 * np.argmin(np.append(run, False)) for run in runs)


def test_a_body_collapses_to_15_percent_while_its_arch_stays(column):
    flat = deformities.with_collapses(column, {L2: Collapse(0.15, 0.15, 0.15)}, settling=0.7)
    assert marrow_height_mm(flat, L2) == pytest.approx(0.15 * marrow_height_mm(column, L2), abs=1.5)
    assert marrow_height_mm(flat, L2 - 1) == pytest.approx(marrow_height_mm(column, L2 - 1), abs=1.5)
    assert voxels_of(flat, L2, Part.POSTERIOR) == voxels_of(column, L2, Part.POSTERIOR)
    assert median_in(flat, L2, Part.POSTERIOR) > 0.8 * ARCH


def test_bones_stay_rigid_and_turn_in_a_scoliosis(column):
    curved = deformities.with_scoliosis(column, np.random.default_rng(0), 60, axial_rotation_degrees=90)
    turns = []
    for n, (before, after) in enumerate(zip(column.labels.vertebrae, curved.labels.vertebrae, strict=True)):
        rotation = (after.mask.grid.voxel_to_lps @ np.linalg.inv(before.mask.grid.voxel_to_lps))[:3, :3]
        assert rotation @ rotation.T == pytest.approx(np.eye(3))
        assert median_in(curved, n, Part.BODY) == pytest.approx(BODY)
        assert median_in(curved, n, Part.POSTERIOR) > 0.7 * ARCH
        turns.append(np.degrees(np.arccos(rotation[1, 1])))
    assert max(turns) == pytest.approx(90, abs=12)


def test_a_kyphosis_has_its_angle(column):
    steps = np.diff(deformities.with_kyphosis(column, 2, 3, 50).labels.centers_lps, axis=0)
    top, bottom = np.degrees(np.arctan2(steps[[0, -1], 1], -steps[[0, -1], 2]))
    assert top - bottom == pytest.approx(50, abs=3)


def test_a_spondylolisthesis_is_a_step_at_one_disc(column):
    steps = np.diff(deformities.with_spondylolisthesis(column, L2, 0.5).labels.centers_lps[:, 1])
    assert steps[L2] == pytest.approx(Bones(column)[L2].half_size_mm[1])
    assert np.delete(steps, L2) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("remaining_mm", "distance_mm"), [(np.inf, 32), (0, 25)])
def test_a_block_vertebra_has_one_body_and_two_arches(column, remaining_mm, distance_mm):
    block = fusions.with_block_vertebra(column, L2, remaining_mm)
    upper, lower = block.labels.centers_lps[L2 : L2 + 2]
    assert np.linalg.norm(upper - lower) == pytest.approx(distance_mm, abs=1.5)
    assert sample(block.scan, np.linspace(upper, lower)) == pytest.approx(BODY, abs=10)
    assert min(median_in(block, n, Part.POSTERIOR) for n in (L2, L2 + 1)) > 0.8 * ARCH
    assert [v.level for v in block.labels.vertebrae if v.fused_below] == ["L2"]


def test_ankylosis_bridges_only_its_run(column):
    bridged = fusions.with_ankylosis(column, np.random.default_rng(0), 1, 3)
    in_front = np.outer(np.arange(-24, -14), (0, 1, 0))
    discs = (column.labels.centers_lps[1:] + column.labels.centers_lps[:-1]) / 2
    is_bridged = [sample(bridged.scan, disc + in_front).max() > 2 * TISSUE for disc in discs]
    assert is_bridged == [False, True, True, False, False, False]


def test_a_laminectomy_takes_the_spinous_process_and_leaves_the_body(column):
    operated = implants.with_laminectomy(column, np.random.default_rng(0), L2, 1)
    spinous_process = column.labels.centers_lps[L2] + (0, 50, -9)
    assert sample(column.scan, spinous_process) == ARCH
    assert sample(operated.scan, spinous_process) < 120
    assert median_in(operated, L2, Part.BODY) == BODY


def test_a_corpectomy_leaves_a_hollow_cage_and_cement_stays_in_its_body(column):
    operated = implants.with_corpectomy(column, np.random.default_rng(0), L2)
    assert (
        sample(operated.scan, column.labels.centers_lps[L2] + np.outer(np.arange(14), (0, 1, 0))).max() > 1000
    )
    cemented = implants.with_cement(column, np.random.default_rng(0), L2)
    changed = cemented.scan.voxels != column.scan.voxels
    assert changed.any() and (column.scan.voxels[changed] == BODY).all()


def test_a_projected_disc_of_water_is_reconstructed():
    radii = np.hypot(*(np.indices((48, 48)) - 23.5))
    image = metal._reconstructed(metal._projector(48) @ (radii < 16).reshape(-1, 1).astype(np.float32), 48)[
        ..., 0
    ]
    assert image[radii < 13].mean() == pytest.approx(1, abs=0.03)
    assert image[(radii > 19) & (radii < 23)].mean() == pytest.approx(0, abs=0.03)


def test_beam_hardening_darkens_the_line_between_two_rods(column):
    rods = [metal.Rod(np.array([x, -30, -70.0]), np.array([x, -30, -50.0]), 4) for x in (-25, 25)]
    between = [
        sample(
            metal.with_metal(column.scan, rods, np.random.default_rng(1), alloy), np.array([0, -30, -60.0])
        )
        for alloy in (metal.TITANIUM, metal.STEEL)
    ]
    assert between[1] < between[0] < TISSUE - 20


def test_metal_in_mr_is_a_void_with_a_bright_rim(column):
    scan = Scan(np.ones(column.scan.grid.shape, np.float32), column.scan.voxel_to_lps, "MR")
    center = np.array([0, 0, -100.0])
    scanned = metal.with_metal(scan, [metal.Rod(center, center, 5)], np.random.default_rng(0))
    assert sample(scanned, center) < 0.2 and scanned.voxels.max() > 1.3
    assert scanned.voxels[..., -5:] == pytest.approx(1)


@settings(max_examples=25)
@given(st.integers(0, 9999))
def test_any_disease_keeps_the_labels_of_a_single_slice_in_its_plane(column, seed):
    affine = column.scan.voxel_to_lps.copy()
    affine[0, 3] = 0
    vertebrae = tuple(replace(vertebra, mask=None) for vertebra in column.labels.vertebrae)
    case = Case("slice", "slice", Scan(column.scan.voxels[32:33], affine, "MR"), Labels(vertebrae))
    diseased = diseased_mr(case, np.random.default_rng(seed))
    assert np.isfinite(diseased.scan.voxels).all()
    assert diseased.labels.levels == LEVELS
    assert diseased.labels.centers_lps[:, 0] == pytest.approx(0, abs=1e-6)
