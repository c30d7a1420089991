"""`spinemark serve` as a process, between real peers."""

import csv
import io
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import highdicom as hd
import pydicom
import pytest

from spinemark.cli import run
from tests.support import dicom, pacs
from tests.support.clusters import is_alive, wait_until

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, (pacs.ORTHANC or "Orthanc", pacs.dcmtk("storescu"), "cc"))),
    reason="needs Orthanc, DCMTK, and a C compiler to keep Orthanc on loopback",
)
PRIVATE = ("Secret", "ID-7431", "ACC-5521", "20010203")


def rows(folder):
    table = folder / "scans.csv"
    return list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []


def objects_in(orthanc):
    return [pydicom.dcmread(io.BytesIO(orthanc.fetch(f"instances/{each}/file"))) for each in orthanc.ours()]


def names_in(report):
    groups = hd.sr.Comprehensive3DSR.from_dataset(report).content.get_planar_roi_measurement_groups()
    return [group.tracking_identifier for group in groups]


def test_a_study_comes_back_into_orthanc_and_so_does_its_correction(phantom, tmp_path):
    folder, port, images = tmp_path / "out", pacs.free_port(), pacs.study_of(phantom)
    with (
        pacs.Orthanc(tmp_path / "orthanc", port) as orthanc,
        pacs.service(
            folder, "--send", orthanc.destination, "--keep-hours", 0, port=port, wait_s=2
        ) as service,
    ):
        assert pacs.listening_on(service) == {"127.0.0.1"}
        subprocess.run([pacs.dcmtk("echoscu"), "-aec", "SPINEMARK", "127.0.0.1", str(port)], check=True)
        orthanc.forward(study := orthanc.upload(map(pacs.encoded, images)))
        wait_until(lambda: len(orthanc.ours()) == 3 and rows(folder))
        first = {each.Modality: each for each in objects_in(orthanc)}
        assert {each.StudyInstanceUID for each in first.values()} == {images[0].StudyInstanceUID}
        assert orthanc.ask("studies") == [study]
        assert names_in(first["SR"])[:5] == ["L1", "L2", "L3", "L4", "L5"]

        # The images go when their time is up. Sent again, with our own objects now, they change nothing.
        wait_until(lambda: not list(folder.glob(".spinemark/received/*/")))
        orthanc.forward(study)
        wait_until(lambda: not list(folder.glob(".spinemark/received/*/")))
        (row,) = rows(folder)
        assert len(orthanc.ours()) == 3

        assert run(["renumber", str(folder / row["result"]), "--set", "L1=T12", "--accept"]) == 0
        wait_until(lambda: len(orthanc.ours()) == 6)
        newer = {each.Modality: each for each in objects_in(orthanc) if each.InstanceNumber == 2}
        assert (sorted(newer), names_in(newer["SR"])[0]) == (["OT", "PR", "SR"], "T12")
        assert rows(folder)[0]["reviewed"] == "true"
        service.send_signal(signal.SIGTERM)
        assert service.wait(60) == 0
    kept = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".dcm"]
    said = (
        b"".join(path.read_bytes() for path in [*kept, service.log]) + str(list(folder.rglob("*"))).encode()
    )
    assert not [word for word in PRIVATE if word.encode() in said]


def test_kills_and_a_destination_that_is_down_lose_nothing_and_double_nothing(phantom, tmp_path):
    folder, orthanc = tmp_path / "out", pacs.Orthanc(tmp_path / "orthanc", 1)
    studies, damaged = [pacs.study_of(phantom) for _ in range(2)], pacs.study_of(phantom)
    damaged[5].PixelData = damaged[5].PixelData[:100]
    sending = ("--send", orthanc.destination)

    with pacs.service(folder, *sending, wait_s=600) as service:
        files = dicom.save([*damaged, *studies[0], *studies[1]], tmp_path / "files")
        subprocess.run(
            [pacs.dcmtk("storescu"), "-aec", "SPINEMARK", "+sd", "127.0.0.1", str(service.port), files],
            check=True,
        )
    with pacs.service(folder, *sending) as service:
        wait_until(lambda: list(folder.glob("*_sr.dcm")))
        workers = service.children(recursive=True)
    wait_until(lambda: not any(map(is_alive, workers)), 30)
    written = {pydicom.dcmread(path).SOPInstanceUID for path in folder.glob("*.dcm")}
    (folder / ".spinemark/journal.jsonl").write_text("")  # As if the kill had come before any job was noted.

    with pacs.service(folder, *sending) as service:
        wait_until(
            lambda: "nothing listens on that port" in service.log.read_text() and len(rows(folder)) == 3
        )
        with orthanc:
            wait_until(lambda: len(orthanc.ours()) == 6)
            time.sleep(1)
            assert written < {each.SOPInstanceUID for each in objects_in(orthanc)}
            assert len(orthanc.ours()) == 6
    assert sorted(row["status"] for row in rows(folder)) == ["failed", "ok", "ok"]


def test_images_that_come_later_redo_the_study_under_its_own_row(phantom, tmp_path):
    folder, images = tmp_path / "out", pacs.study_of(phantom)
    with pacs.service(folder, "--format", "json,sr", "--keep-ids", wait_s=2) as service:
        pacs.send(images[:45], service.port)
        wait_until(lambda: rows(folder))
        (before,), old = rows(folder), pydicom.dcmread(next(folder.glob("*_sr.dcm")))
        pacs.send(images[45:], service.port)
        wait_until(lambda: rows(folder) != [before])
        assert run(["serve", "-o", str(folder), "--port", "0"]) == 1
        assert service.poll() is None
    (after,), (new,) = rows(folder), map(pydicom.dcmread, folder.glob("*.dcm"))
    assert (after["result"], after["accession_number"]) == (before["result"], "ACC-5521")
    assert int(after["vertebrae"]) > int(before["vertebrae"])
    assert old.SOPInstanceUID in str(new.PredecessorDocumentsSequence[0])


def test_the_manuals_script_makes_orthanc_forward_by_itself(phantom, tmp_path):
    manual, script, port = Path(__file__).parents[2] / "docs/pacs.md", tmp_path / "a.lua", pacs.free_port()
    script.write_text(re.search(r"```lua\n(.*?)```", manual.read_text(encoding="utf-8"), re.DOTALL)[1])
    with (
        pacs.Orthanc(tmp_path / "orthanc", port, LuaScripts=[str(script)]) as orthanc,
        pacs.service(tmp_path / "out", "--send", orthanc.destination, port=port, wait_s=3),
    ):
        study = orthanc.upload(map(pacs.encoded, pacs.study_of(phantom)))
        wait_until(lambda: len(orthanc.ours()) >= 3)
        assert orthanc.ask("studies") == [study]
        assert {each.Modality for each in objects_in(orthanc)} == {"OT", "PR", "SR"}
