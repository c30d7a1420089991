"""Auditing masks, one or a cohort's."""

import gzip
import json
import re
import shutil

import nibabel
import numpy as np
import pytest

import spinemark
from spinemark.cli import run
from spinemark.core.anatomy import VERSE_NUMBERS
from tests.support.beads import LUMBAR, bead_scan, save_scan
from tests.support.browsers import browser, reviewer  # noqa: F401

# ruff: noqa: F811
SCAN, CENTERS = bead_scan()
GRID = SCAN.grid.reaching(np.vstack([SCAN.grid.corners_lps, SCAN.grid.corners_lps + np.array([0, 40, 0])]))
POINTS = GRID.to_lps(np.moveaxis(np.indices(GRID.shape), 0, -1))
RIGHT, UP = LUMBAR[:5], ("T12", *LUMBAR[:4])


def parts_of(level):
    x, y, z = np.moveaxis(POINTS - CENTERS[level], -1, 0)
    body = (np.hypot(x, y) < 17) & (abs(z) < 12)
    arch = (abs(x) < 14) & (y >= 15) & (y < 52) & (abs(z) < 7) & ((abs(x) > 6) | (y > 32))
    return {
        "whole": body | arch,
        "top": body & (z > 2.4),
        "side": (body | arch) & (x > 0),
        "arch": arch & ~body,
    }


def save_mask(path, names=RIGHT, mixed=None, values=VERSE_NUMBERS, table=None):
    voxels = np.zeros(GRID.shape, np.int16)
    for level, name in zip(LUMBAR, names, strict=False):
        voxels[parts_of(level)["whole"]] = values[name]
    if mixed:
        voxels[parts_of("L3")[mixed]] = values["L2"]
    voxels[0, 0, :2] = values[names[0]] + 100, 700
    image = nibabel.Nifti1Image(voxels, np.diag([-1, -1, 1, 1]) @ GRID.voxel_to_lps)
    if table:
        labels = "".join(
            f'<Label Key="{n}"><![CDATA[vertebrae_{name}]]></Label>' for name, n in table.items()
        )
        xml = f'<?xml version="1.0"?> <CaretExtension><LabelTable>{labels}</LabelTable></CaretExtension>\n  '
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, xml.encode()))
    nibabel.save(image, path)
    return path


@pytest.fixture
def audit(cohort, capsys):
    scan = save_scan(SCAN, cohort.source / "scan.nii")

    def call(mask, *options):
        status = run(["audit", str(scan), str(mask), "--method", "beads", "-o", str(cohort.output), *options])
        return status, "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize("part", ["top", "side", "arch"])
def test_two_names_on_one_bone_are_mixed_and_get_no_copy(audit, cohort, tmp_path, part):
    status, said = audit(save_mask(tmp_path / "mask.nii", mixed=part), "--scheme", "verse")
    findings = json.loads((cohort.output / "scan_audit.json").read_text())["findings"]
    assert [sorted(each["levels"]) for each in findings if each["kind"] == "mixed"] == [["L2", "L3"]]
    assert (status, "mixed: Our L3" in said) == (3, True)
    assert sorted(path.name for path in cohort.output.glob("scan*")) == [
        "scan.json",
        "scan_audit.json",
        "scan_audit.png",
    ]


def test_a_shifted_mask_gets_a_copy_that_agrees_and_is_itself_left_alone(audit, cohort, tmp_path):
    before = save_mask(mask := tmp_path / "mask.nii.gz", UP).read_bytes()
    assert audit(mask, "--scheme", "spineps")[0] == 3
    copy, right = (
        nibabel.load(p) for p in (cohort.output / "scan_renumbered.nii.gz", save_mask(tmp_path / "right.nii"))
    )
    assert np.array_equal(copy.dataobj, right.dataobj)
    assert np.allclose(copy.affine, right.affine)
    assert mask.read_bytes() == before
    assert audit(tmp_path / "right.nii", "--scheme", "spineps")[0] == 0
    assert not (cohort.output / "scan_renumbered.nii.gz").exists()


def test_a_label_table_needs_no_scheme_and_stays_in_the_copy(audit, cohort, tmp_path):
    version_1 = {name: 18 + n for n, name in enumerate(("L5", "L4", "L3", "L2", "L1", "T12"))}
    assert audit(save_mask(tmp_path / "a.nii", UP, values=version_1, table=version_1))[0] == 3
    copy = (cohort.output / "scan_renumbered.nii.gz").rename(tmp_path / "copy.nii.gz")
    assert audit(copy, "--scheme", "totalsegmentator")[0] == 0
    del version_1["L5"]
    assert "no value for L5" in audit(save_mask(tmp_path / "b.nii", UP, values=version_1, table=version_1))[1]


def test_the_copy_leaves_out_what_the_masks_header_says_of_the_patient(audit, cohort, tmp_path):
    image = nibabel.load(save_mask(tmp_path / "plain.nii", UP))
    for field in ("db_name", "descrip", "aux_file", "intent_name"):
        image.header[field] = "Secret^Jo"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b'{"PatientName": "Secret^Jo"}'))
    nibabel.save(image, tmp_path / "mask.nii")
    audit(tmp_path / "mask.nii", "--scheme", "verse")
    assert b"Secret" not in gzip.decompress((cohort.output / "scan_renumbered.nii.gz").read_bytes())


@pytest.fixture
def manifest(cohort):
    save_scan(SCAN, cohort.source / "scan.nii")
    save_scan(bead_scan(LUMBAR[2:4])[0], cohort.source / "short.nii")
    for name, options in {"right": {}, "mixed": {"mixed": "top"}, "shifted": {"names": UP}}.items():
        save_mask(cohort.source / f"{name}.nii", **options)
    rows = [f"{name},scan.nii,{name}.nii" for name in ("right", "mixed", "lost", "shifted")]
    (path := cohort.source / "masks.csv").write_text(
        "\n".join(["case,image,mask", *rows, "short,short.nii,right.nii"])
    )
    return path


def audit_cohort(manifest, cohort):
    return spinemark.run_audit(manifest, cohort.output, scheme="verse", method="beads").processed


def test_a_cohort_has_the_worst_first_and_goes_on_when_a_mask_changes(manifest, cohort):
    assert (
        run(["audit", str(manifest), "-o", str(cohort.output), "--scheme", "verse", "--method", "beads"]) == 1
    )
    rows = cohort.table("audit.csv")
    assert [(row["scan"], row["verdict"]) for row in rows] == [
        *(("shifted", "disagrees"), ("mixed", "disagrees"), ("lost", "failed")),
        *(("short", "unsure"), ("right", "agrees")),
    ]
    assert [row["renumbered"] for row in rows] == ["shifted_renumbered.nii.gz", "", "", "", ""]
    assert "lost.nii does not exist" in rows[2]["error"]
    for name in ("lost", "shifted"):
        save_mask(cohort.source / f"{name}.nii")
    assert [audit_cohort(manifest, cohort) for _ in range(2)] == [2, 0]
    assert [row["verdict"] for row in cohort.table("audit.csv")].count("agrees") == 3


def test_a_cohort_notices_a_change_in_a_masks_data_file_alone(cohort, tmp_path):
    save_scan(SCAN, cohort.source / "scan.nii")
    (manifest := cohort.source / "masks.csv").write_text("image,mask\nscan.nii,mask.hdr")
    for names in (UP, RIGHT):
        image = nibabel.load(save_mask(tmp_path / "whole.nii", names))
        nibabel.save(image, tmp_path / f"{names[0]}.hdr")
    shutil.copy(tmp_path / "T12.hdr", cohort.source / "mask.hdr")
    for data_file, verdict in (("T12.img", "disagrees"), ("L1.img", "agrees")):
        shutil.copy(tmp_path / data_file, cohort.source / "mask.img")
        audit_cohort(manifest, cohort)
        assert cohort.table("audit.csv")[0]["verdict"] == verdict


def test_the_page_shows_both_names_and_a_decision_changes_the_verdict(manifest, cohort, reviewer):
    audit_cohort(manifest, cohort)
    reviewer.visit(cohort.output)
    assert reviewer.listed == ["shifted", "mixed", "lost", "short", "right"]
    assert reviewer.tab.locator("#picture .theirs").all_text_contents()[:5] == list(UP)
    assert reviewer.drawn == " ".join(LUMBAR)
    reviewer.press("-", "a")
    reviewer.apply()
    row = next(row for row in cohort.table("audit.csv") if row["scan"] == "shifted")
    assert ("shifted" in row["kinds"], row["renumbered"]) == (False, "")
    assert not (cohort.output / "shifted_renumbered.nii.gz").exists()


def test_a_correction_without_the_scan_brings_the_audit_up_to_date(audit, cohort, tmp_path):
    audit(save_mask(tmp_path / "mask.nii", mixed="side"), "--scheme", "verse")
    spinemark.renumber_file(cohort.output / "scan.json", {"L3": "L2"})
    findings = json.loads((cohort.output / "scan_audit.json").read_text())["findings"]
    assert {"mixed", "shifted"} <= {each["kind"] for each in findings}
    assert any(each["message"].startswith("Our L2 is labelled") for each in findings)


def test_a_rejection_clears_no_mask_vouches_for_none_and_gives_no_name(audit, cohort, tmp_path):
    for names, verdict in ((UP, "disagrees"), (RIGHT, "unsure")):
        audit(save_mask(tmp_path / "mask.nii", names), "--scheme", "verse")
        spinemark.renumber_file(cohort.output / "scan.json", reject="Motion")
        stored = json.loads((cohort.output / "scan_audit.json").read_text())
        assert (stored["verdict"], "rejected" in stored["summary"]) == (verdict, True)
        assert not re.search(r"[TL]\d", json.dumps([stored["summary"], stored["findings"]]))
        assert not (cohort.output / "scan_renumbered.nii.gz").exists()
