"""The service from end to end, with pynetdicom alone as the sender and the destination."""

import csv
import errno
import threading
from contextlib import contextmanager
from pathlib import Path

import highdicom as hd
import pytest
from pynetdicom import AE, AllStoragePresentationContexts, evt

import spinemark
from spinemark.cli import run
from spinemark.errors import OutputError
from spinemark.service import rows, serving
from tests.support import pacs
from tests.support.beads import save_scan
from tests.support.clusters import wait_until
from tests.support.remembering import remembering  # noqa: F401


@pytest.fixture(autouse=True)
def without_a_worker_process(monkeypatch, no_masks, remembering):  # noqa: F811
    """`test_serve.py` has the real worker, and the masks."""
    for module in (rows, serving):
        monkeypatch.setattr(module, "call_isolated", lambda function, task, *_: function(task))


class Site:
    """A service in this process, and the reports that its destination has received."""

    def __init__(self, folder):
        self.folder, self.lines, self.reports = folder, [], []

    def store(self, event):
        if event.dataset.Modality == "SR":
            event.dataset.file_meta = event.file_meta
            self.reports.append(hd.sr.Comprehensive3DSR.from_dataset(event.dataset))
        return 0

    @contextmanager
    def running(self, **options):
        destination, stop = AE("PACS"), threading.Event()
        destination.supported_contexts = AllStoragePresentationContexts
        server = destination.start_server(
            ("127.0.0.1", 0), False, evt_handlers=[(evt.EVT_C_STORE, self.store)]
        )
        self.port = pacs.free_port()
        send = f"PACS@127.0.0.1:{server.server_address[1]}"
        usual = {
            "port": self.port,
            "send": send,
            "wait_s": 1.5,
            "formats": "json",
            "report": self.lines.append,
        }
        thread = threading.Thread(
            target=spinemark.serve, args=[self.folder], kwargs=usual | options | {"stop": stop}
        )
        self.lines.clear()
        thread.start()
        try:
            wait_until(lambda: self.lines)
            yield
        finally:
            stop.set()
            thread.join()
            server.shutdown()

    def next_report(self, action):
        """The report that an action sends to the destination."""
        count = len(self.reports)
        action()
        wait_until(lambda: len(self.reports) > count)
        return self.reports[-1]

    def send(self, images):
        return self.next_report(lambda: pacs.send(images, self.port))

    def renumber(self, *arguments):
        return self.next_report(lambda: run(["renumber", str(next(self.folder.glob("*.json"))), *arguments]))

    def rows(self):
        return list(csv.DictReader((self.folder / "scans.csv").read_text().splitlines()))


def groups_in(report):
    return {group.tracking_identifier: group for group in report.content.get_planar_roi_measurement_groups()}


def test_a_decision_is_sent_once_and_outlives_a_late_slice_and_a_respelt_name(phantom, tmp_path):
    site, images = Site(tmp_path / "out"), pacs.study_of(phantom)
    with site.running():
        assert next(iter(groups_in(site.send(images[:-1])))) == "L1"
        x, y, z = spinemark.load_result(next(site.folder.glob("*.json")))["L3"].center
        corrected = site.renumber("--set", "L1=T12", f"--move=L3={x},{y},{z + 1}", "--accept")
        assert len(groups_in(corrected)["L2"].get_measurements()) > 3

        whole = site.send(images[-1:])
        for image in images:
            image.PatientName = "Secret^Samuel"
        respelt = site.send(images)
    for report in (whole, respelt):
        assert (list(groups_in(report)), "status ok" in report.SeriesDescription) == (
            list(groups_in(corrected)),
            True,
        )
    assert [report.InstanceNumber for report in site.reports] == [1, 2, 3, 4]
    assert [report.PatientName for report in site.reports[2:]] == ["Secret^Sam", "Secret^Samuel"]
    (row,) = site.rows()
    assert (row["reviewed"], len(list(site.folder.glob(".spinemark/received/*")))) == ("true", 1)

    save_scan(phantom, tmp_path / "in/a.nii")
    with pytest.raises(OutputError, match="folder of `spinemark serve`"):
        spinemark.run_batch(tmp_path / "in", site.folder)
    assert site.rows() == [row]


def test_a_rejection_outlives_a_late_slice_that_comes_with_a_respelt_name(phantom, tmp_path, capsys):
    site, images = Site(tmp_path / "out"), pacs.study_of(phantom)
    with site.running():
        site.send(images[:-1])
        site.renumber("--reject", "Motion")
        assert "sent by spinemark serve" in capsys.readouterr().err
        for image in images:
            image.PatientName = "Secret^Samuel"
        assert "REJECTED" in site.send(images).SeriesDescription
    assert {row["status"] for row in site.rows()} == {"rejected"}


def test_a_copied_image_goes_with_the_received_ones_even_on_a_full_disk(phantom, tmp_path, monkeypatch):
    site = Site(tmp_path / "out")
    with site.running(extract="L3", allow="SENDER"):
        assert pacs.send(pacs.study_of(phantom)[:1], site.port, title="S") is None
        site.send(pacs.study_of(phantom))
    assert {path.stat().st_mode & 0o077 for path in site.folder.rglob("*.dcm")} == {0}
    (copy,) = site.folder.glob("*_L3.dcm")

    def no_room(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", no_room)
    with site.running(extract="L3", keep_hours=0):
        wait_until(lambda: not list(site.folder.glob(".spinemark/received/*")))
    assert not copy.exists()
