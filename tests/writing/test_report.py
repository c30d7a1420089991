import shutil
import subprocess
from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest
from pydicom import config, dcmread
from pydicom.sr.codedict import codes

from spinemark.core.spine import Angles, Cobb
from spinemark.reading import read_scan
from spinemark.writing import write_outputs
from tests.support.outputs import rewrite
from tests.support.spines import CENTERS, as_dicom, column_scan, renamed, spine_on

pytestmark = pytest.mark.usefixtures("no_masks")
SCAN = as_dicom(column_scan())
SPINE = spine_on(SCAN, (None, "L4", "L5", "L6", "S1"), reasons=("A sixth – lumbar.",))
needs_dcmtk = pytest.mark.skipif(not shutil.which("dsrdump"), reason="needs DCMTK's dsrdump")


def report_of(spine, scan, folder):
    return write_outputs(spine, scan, folder, "scan", "sr,json").paths[0]


def names(report):
    return [group.tracking_identifier for group in report.content.get_planar_roi_measurement_groups()]


def dump(path):
    done = subprocess.run(["dsrdump", "+Pl", path], capture_output=True, text=True, check=True)
    assert not [line for line in done.stderr.splitlines() if line.startswith(("E:", "F:"))]
    return done.stdout


def test_highdicom_finds_coded_points_in_the_source_study(tmp_path):
    report = hd.sr.srread(report_of(SPINE, SCAN, tmp_path))
    groups = report.content.get_planar_roi_measurement_groups()
    assert names(report) == ["#1", "L4", "L5", "L6", "S1"]
    sites = [group.finding_sites[0].value.value for group in groups]
    assert sites == ["51282000", "11994002", "49668003", "51282000", "65985001"]
    assert np.allclose([group.roi.value[0] for group in groups], CENTERS)
    assert {group.roi.frame_of_reference_uid for group in groups} == {"1.2.3.5"}
    assert (report.StudyInstanceUID, report.PatientName) == ("1.2.3", "Müller^Jo")
    assert report.VerificationFlag == "UNVERIFIED"
    assert len(report.get_evidence()) == SCAN.grid.shape[2]


def test_the_codes_are_those_of_the_standard(tmp_path):
    levels = ("C1", "C7", "T1", "T12", "L1")
    report = hd.sr.srread(report_of(spine_on(SCAN, levels), SCAN, tmp_path))
    sites = [group.finding_sites[0].value for group in report.content.get_planar_roi_measurement_groups()]
    assert sites == [getattr(codes.SCT, f"{level}Vertebra") for level in levels]


def test_a_multi_frame_file_is_cited_once(tmp_path):
    assert len(hd.sr.srread(report_of(SPINE, as_dicom(SCAN, frames=True), tmp_path)).get_evidence()) == 1


@pytest.mark.parametrize(
    "sloppy", [{"PatientSex": "Anon"}, {"StudyDate": "2001.02.03"}, {"PatientName": "x"}]
)
def test_an_anonymisers_sloppy_values_are_copied_without_a_word(sloppy, tmp_path, recwarn, caplog):
    with config.disable_value_validation():
        scan = as_dicom(SCAN, **sloppy)
    path = report_of(SPINE, scan, tmp_path)
    assert not recwarn.list
    assert not caplog.records
    with config.disable_value_validation():
        assert {key: dcmread(path).get(key) for key in sloppy} == sloppy


def test_a_correction_makes_a_new_report_that_cites_the_old(tmp_path):
    old = hd.sr.srread(path := report_of(SPINE, SCAN, tmp_path))
    written = rewrite(renamed(SPINE, ("L2", "L3", "L4", "L5", "S1")), tmp_path, "scan")
    new = hd.sr.srread(path)
    assert names(new) == ["L2", "L3", "L4", "L5", "S1"]
    cited = new.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert cited.ReferencedSOPInstanceUID == old.SOPInstanceUID != new.SOPInstanceUID
    assert (new.get_evidence(), new.PatientName) == (old.get_evidence(), "Müller^Jo")
    assert new.content.get_planar_roi_measurement_groups()[0].roi.frame_of_reference_uid == "1.2.3.5"
    assert "new DICOM object" in written.notes[0]


def test_it_holds_what_slicer_and_ohif_read_and_the_measures_as_numbers(tmp_path):
    measured = [replace(v, measures={"trabecular_hu": 123.4, "height_loss": 0.25}) for v in SPINE]
    angles = Angles(lumbar_lordosis=48.5, cobb=(Cobb("T6", "T12", 14.0, "left"),))
    report = hd.sr.srread(report_of(replace(SPINE, vertebrae=tuple(measured), angles=angles), SCAN, tmp_path))
    groups = report.content.get_planar_roi_measurement_groups(
        graphic_type=hd.sr.GraphicTypeValues3D.POINT, reference_type=codes.DCM.ImageRegion
    )
    assert [group.finding_type.meaning for group in groups] == ["Vertebra"] * 5
    assert [each.value for each in groups[1].get_measurements()] == [99.0, 123.4, 25.0]
    first = {item.ValueType: item for item in reversed(groups[1][0].ContentSequence)}
    assert first["NUM"].ContentSequence[0].ValueType == "SCOORD3D"
    assert hd.sr.utils.find_content_items(groups[1][0], codes.DCM.Comment)[0].value == "L4?"

    parts = {item.name.meaning: item for item in report.ContentSequence}
    assert len(parts["Imaging Measurements"].ContentSequence) == 5  # OHIF fails on a group without a place.
    assert len(parts["Image Library"].ContentSequence[0].ContentSequence) == 1 + SCAN.grid.shape[2]
    assert [item.value for item in parts["Derived Imaging Measurements"].ContentSequence] == [48.5, 14.0]


@needs_dcmtk
def test_dsrdump_shows_the_status_and_the_points(tmp_path):
    text = dump(report_of(SPINE, SCAN, tmp_path))
    assert text.count("contains SCOORD3D") == 5
    assert all(words in text for words in ("UNVERIFIED", "Status: review", "A sixth"))


@needs_dcmtk
def test_dsrdump_reads_a_report_of_no_spine(tmp_path):
    assert "Status: no_spine" in dump(report_of(spine_on(SCAN, ()), SCAN, tmp_path))


@needs_dcmtk
@pytest.mark.parametrize("case", ["4d-lung-113", "cmb-crc-msb-01068", "lidc-idri-0314", "tcga-bc-a3kf"])
def test_real_headers_give_a_valid_report(data, case, tmp_path):
    scan = read_scan(data / "formats" / f"{case}.zip")
    assert dump(report_of(spine_on(scan), scan, tmp_path)).count("contains SCOORD3D") == 5
