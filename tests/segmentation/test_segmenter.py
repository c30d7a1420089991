"""The shipped models, on phantoms and on real scans."""

import csv
import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

from spinemark.cases.phantom import ct_phantom, mr_phantom
from spinemark.cli.app import app
from spinemark.core.anatomy import VERSE_NUMBERS
from spinemark.core.masks import BodyMask, MissingMask, Part, encode_mask
from spinemark.core.scan import Modality, Scan
from spinemark.errors import ModelError, UsageError
from spinemark.evaluation.segmenter import evaluate_segmenter
from spinemark.networks.model_file import SHIPPED, Model
from spinemark.segmentation.composing import compose
from spinemark.segmentation.reference import level_frames
from spinemark.segmentation.segmenter import Segmenter
from spinemark.storage.listing import Listing
from spinemark.storage.store import Store
from tests.support.beads import bead_manifest
from tests.support.vertebrae import dice, masked_manifest, save_image, spine_grid


@pytest.fixture(scope="module")
def segmenters():
    return {each: Segmenter(Model.load(SHIPPED / f"segment-{each.lower()}.npz"), 2) for each in Modality}


@pytest.fixture(scope="module")
def ct():
    return ct_phantom(first="L1", last="L4", width_mm=160)


@pytest.fixture(scope="module")
def ct_masks(segmenters, ct):
    return segmenters[Modality.CT].segment(ct.scan, frames_of(ct))


def frames_of(case):
    return dict(enumerate(level_frames(case).values(), 1))


def parts_at(masks, grid, points_lps):
    image = compose(masks.values(), grid).label_image(lambda body, part: 10 * body + part)
    return [divmod(value, 10) for value in image[tuple(grid.nearest_voxels(points_lps).T)].tolist()]


def test_ct_gives_each_vertebra_one_piece_with_its_arch_disc_and_canal(ct, ct_masks):
    segmentation = compose(ct_masks.values(), ct.scan.grid)
    for body in ct_masks:
        parts = np.where(segmentation.bodies == body, segmentation.parts, 0)
        assert ndimage.label((parts == Part.BODY) | (parts == Part.POSTERIOR))[1] == 1
        assert {Part.BODY, Part.POSTERIOR, Part.CANAL} <= set(np.unique(parts).tolist())
    assert parts_at(ct_masks, ct.scan.grid, ct.labels.centers_lps) == [(n, Part.BODY) for n in (1, 2, 3, 4)]
    discs = [disc.point_lps for disc in ct.labels.discs]
    assert parts_at(ct_masks, ct.scan.grid, discs) == [(n, Part.DISC) for n in (1, 2, 3)]


def test_one_body_alone_gets_the_mask_that_it_gets_among_all(segmenters, ct, ct_masks):
    alone = segmenters[Modality.CT].segment(ct.scan, {2: frames_of(ct)[2]})
    assert list(alone) == [2]
    assert encode_mask(alone[2]) == encode_mask(ct_masks[2])


def test_the_order_of_the_array_axes_does_not_matter(segmenters, ct, ct_masks):
    affine = ct.scan.voxel_to_lps[:, [2, 0, 1, 3]] * (-1, 1, 1, 1)
    affine[:3, 3] = ct.scan.grid.to_lps((0, 0, ct.scan.grid.shape[2] - 1))
    turned = Scan(ct.scan.voxels.transpose(2, 0, 1)[::-1], affine, Modality.CT)
    masks = segmenters[Modality.CT].segment(turned, {2: frames_of(ct)[2]}), {2: ct_masks[2]}
    assert (
        dice(*(compose(each.values(), ct.scan.grid).label_image(lambda body, part: 1) > 0 for each in masks))
        > 0.999
    )


@pytest.mark.parametrize("shift_mm", [(0, -70, 0), (0, 0, 900)], ids=["in the belly", "outside"])
def test_a_centre_that_is_on_no_vertebra_gets_a_reason(segmenters, ct, shift_mm):
    frame = frames_of(ct)[2]
    (mask,) = (
        segmenters[Modality.CT]
        .segment(ct.scan, {9: replace(frame, center_lps=frame.center_lps + shift_mm)})
        .values()
    )
    assert isinstance(mask, MissingMask)
    assert (mask.body, mask.reason[-1]) == (9, ".")


@pytest.mark.parametrize("slices", [1, 9])
def test_mr_gives_bodies_discs_and_canal_from_a_stack_or_one_slice(segmenters, slices):
    case = mr_phantom(first="L1", last="L4", slices=slices)
    masks = segmenters[Modality.MR].segment(case.scan, frames_of(case))
    assert all(isinstance(mask, BodyMask) and mask.canal for mask in masks.values())
    assert parts_at(masks, case.scan.grid, case.labels.centers_lps) == [(n, Part.BODY) for n in (1, 2, 3, 4)]
    discs = [disc.point_lps for disc in case.labels.discs]
    assert parts_at(masks, case.scan.grid, discs) == [(n, Part.DISC) for n in (1, 2, 3)]


def test_a_model_of_another_kind_or_modality_is_refused(segmenters, ct):
    with pytest.raises(ModelError, match="outline"):
        Segmenter(Model.load(SHIPPED / "outline-ct.npz"), 1)
    with pytest.raises(ModelError, match="for MR, but the scan is CT"):
        segmenters[Modality.MR].segment(ct.scan, frames_of(ct))


def test_evaluate_prints_and_writes_dice_by_region(tmp_path):
    manifest = masked_manifest(tmp_path, "CT")
    result = CliRunner().invoke(
        app, ["evaluate", str(manifest), "--method", "segment", "-o", str(tmp_path / "out")]
    )
    assert result.exit_code == 0, result.output
    with (tmp_path / "out/masks.csv").open(encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    assert [(row["structure"], row["level"]) for row in rows] == [("vertebra", f"L{n}") for n in (2, 3, 4)]
    overall, lumbar = json.loads((tmp_path / "out/summary.json").read_text())["figures"]
    assert (overall["region"], lumbar["region"], lumbar["count"]) == ("all", "lumbar", 3)
    assert lumbar["dice"] == pytest.approx(np.mean([float(row["dice"]) for row in rows]), abs=1e-3)
    assert f"{lumbar['dice']:.3f}" in result.output


def test_evaluate_leaves_nothing_of_an_earlier_evaluation_but_what_was_edited(tmp_path):
    out = tmp_path / "out"
    with Store.open(out) as store:
        Listing(store, "evaluate").write({"vertebrae.csv": b"old", "one.png": b"old", "two.png": b"old"})
    (out / "two.png").write_bytes(b"annotated")
    evaluate_segmenter(masked_manifest(tmp_path, "CT"), out)
    assert {path.name for path in out.glob("[!.]*")} == {"masks.csv", "summary.json", "two.png"}


def test_evaluate_reports_a_mask_that_it_cannot_read(tmp_path):
    manifest = masked_manifest(tmp_path, "CT")
    (tmp_path / "mask.nii.gz").write_text("not an image")
    (scan,) = evaluate_segmenter(manifest)["scans"]
    assert "mask.nii.gz" in scan["error"]


def test_evaluate_goes_on_past_a_scan_without_a_vertebra(tmp_path):
    manifest = masked_manifest(tmp_path, "CT")
    grid = spine_grid(2.0)
    save_image(np.zeros(grid.shape, np.uint8), grid, tmp_path / "empty.nii.gz")
    manifest.write_text(manifest.read_text() + "two,CT,scan.nii.gz,,empty.nii.gz,Schematic\n")
    summary = evaluate_segmenter(manifest, scheme="verse")
    assert summary["scans"] == [{"case": "one", "error": None}, {"case": "two", "error": None}]
    assert summary["figures"][0]["count"] == 3


def test_evaluate_reads_a_totalsegmentator_mask_by_its_own_label_table(tmp_path):
    manifest = masked_manifest(tmp_path, "CT")
    expected = evaluate_segmenter(manifest)["figures"]
    image = nibabel.load(tmp_path / "mask.nii.gz")
    # As VerSe's, these values would be nothing, S2 and T13.
    values = {"L2": 30, "L3": 29, "L4": 28}
    voxels = sum(value * (image.get_fdata() == VERSE_NUMBERS[level]) for level, value in values.items())
    image = nibabel.Nifti1Image(voxels.astype(np.uint8), image.affine)
    table = "".join(f'<Label Key="{value}">vertebrae_{level}</Label>' for level, value in values.items())
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, f"<Table>{table}</Table>".encode()))
    image.to_filename(tmp_path / "mask.nii.gz")
    assert evaluate_segmenter(manifest)["figures"] == expected


def test_evaluate_refuses_a_manifest_without_masks(tmp_path):
    with pytest.raises(UsageError, match="mask column"):
        evaluate_segmenter(bead_manifest(tmp_path))


def test_the_shipped_ct_model_reaches_its_target_on_real_scans(data):
    overall, *_ = evaluate_segmenter(data / "masks.csv", modality="ct")["figures"]
    assert (overall["structure"], overall["without_mask"]) == ("vertebra", 0)
    assert overall["dice"] > 0.925
