"""The table to join on."""

import shutil
from dataclasses import replace

import pytest

from spinemark import load_result, renumber_file, save_result
from spinemark.cohort.review.overview import refresh_overview
from spinemark.core.spine import Angles, Cobb
from tests.support import dicom
from tests.support.beads import bead_scan

IDS = {"patient_id": "007", "accession_number": "'=ACC1", "study_date": "20010203", "study_uid": "2.25.100"}


def test_each_row_has_the_level_that_was_in_view_and_its_files(cohort):
    cohort.add("belly.nii").add("chest.nii", levels=("T10", "T11", "T12")).add(
        "neck.nii", levels=("C2", "C3", "C4")
    )
    cohort.run(extract=["L3|T12", "L5"])
    assert list(cohort.column("extract_level").values()) == ["L3", "T12", ""]
    assert list(cohort.column("extract_file").values()) == ["belly_L3.nii.gz", "chest_T12.nii.gz", ""]
    assert cohort.column("slice_index")["chest.nii"] == str(
        cohort.spine("chest.json")["T12"].measures["slice_index"]
    )
    files = [row["extract_file"] for row in cohort.table("vertebrae.csv") if row["extract_file"]]
    assert files == ["belly_L3.nii.gz", "belly_L5.nii.gz", "chest_T12.nii.gz"]


def test_the_angles_and_the_worst_collapse(cohort):
    cohort.add("a.nii").run()
    spine, losses = load_result(cohort.output / "a.json"), [0.02, 0.31, 0.22, None, 0.0, None]
    graded = [
        replace(
            v, measures={"height_loss": loss, "deformity_grade": None if loss is None else 2 * (loss > 0.2)}
        )
        for v, loss in zip(spine, losses, strict=True)
    ]
    angles = Angles(None, 31.0, 48.5, (Cobb("T2", "T5", 11.0, "left"), Cobb("T6", "T12", 14.0, "right")))
    save_result(replace(spine, vertebrae=tuple(graded), angles=angles), cohort.output / "a.json")
    refresh_overview(cohort.output)
    expected = {"worst_collapse_level": "L2", "worst_height_loss": "0.31", "worst_deformity_grade": "2"}
    expected |= {
        "cervical_lordosis": "",
        "lumbar_lordosis": "48.5",
        "cobb_degrees": "14.0",
        "cobb_levels": "T6-T12",
    }
    assert expected.items() <= cohort.table()[0].items()


@pytest.fixture
def exports(cohort):
    attributes = {"PatientID": "007", "AccessionNumber": "=ACC1", "StudyDate": "20010203"}
    study = dicom.save(dicom.series_of(bead_scan()[0], **attributes), cohort.source / "p1")
    shutil.make_archive(cohort.source / "p2", "zip", study)
    dicom.save(dicom.series([0], **attributes | {"PatientName": "Other"}), cohort.source / "p3")
    return cohort.add("volume.nii")


def leaks(cohort):
    return [p.name for p, content in cohort.files().items() if b"ACC1" in content and p.suffix != ".dcm"]


def test_ids_are_in_the_table_only_while_they_are_asked_for(exports):
    exports.run(extract=["L3"])
    assert (leaks(exports), IDS.keys() & exports.table()[0].keys()) == ([], set())
    assert exports.column("extract_dicom")["p1"] == "p1_L3.dcm"

    assert (
        exports.run(extract=["L3"], keep_ids=True).processed == 1
    )  # Only the one that fails is tried again.
    found = [{key: row[key] for key in IDS} for row in exports.table()]
    assert found == [IDS, IDS, IDS, dict.fromkeys(IDS, "")]
    assert sorted(leaks(exports)) == ["journal.jsonl", "scans.csv"]
    exports.run(extract=["L3"])
    assert not leaks(exports)


def test_bone_density_is_that_of_l1_or_the_nearest_usable_level(cohort):
    cohort.add("a.nii").run()
    spine = load_result(cohort.output / "a.json")
    measures = {
        "L1": {"trabecular_hu": 310.0, "trabecular_note": "It may be sclerotic."},
        "L2": {"trabecular_hu": 104.5, "trabecular_note": None, "contrast_given": True},
        "L3": {"trabecular_hu": 99.0, "trabecular_note": None},
    }
    vertebrae = tuple(replace(v, measures=measures.get(v.level, {})) for v in spine)
    save_result(replace(spine, vertebrae=vertebrae), cohort.output / "a.json")
    refresh_overview(cohort.output)
    row = cohort.table()[0]
    assert (row["bone_density_hu"], row["bone_density_level"]) == ("104.5", "L2")
    assert row["contrast_given"].lower() == "true"


def test_a_reviewers_reason_is_not_taken_for_a_uid(cohort):
    cohort.add("a.nii").run()
    renumber_file(cohort.output / "a.json", reject="Excluded by section 2.1.3 of the protocol")
    assert "section 2.1.3 of" in cohort.column("reasons")["a.nii"]


def test_a_worst_grade_of_0_does_not_hide_a_low_vertebra_that_has_no_grade(cohort):
    cohort.add("a.nii").run()
    cohort.wedge_without_grade("a.json", "L2")
    row = cohort.table()[0]
    assert (row["worst_deformity_grade"], row["possible_fracture_levels"]) == ("0", "L2")
