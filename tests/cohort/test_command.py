"""The whole command with the shipped networks, in real processes."""

import csv
import os
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest

from spinemark.cases.phantom import mr_phantom
from spinemark.cli import run
from tests.support.beads import save_scan
from tests.support.clusters import dask_cluster, is_alive, wait_until


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder, scan = tmp_path_factory.mktemp("scans"), mr_phantom(slices=1).scan
    for n in range(6):
        save_scan(scan, folder / f"{n}.nii")
    return folder


def errors(folder):
    with (folder / "scans.csv").open() as file:
        return [row["error"] for row in csv.DictReader(file) if row["status"] != "pending"]


def test_a_killed_batch_leaves_no_process_and_goes_on(scans, tmp_path):
    call = ["batch", str(scans), "-o", str(tmp_path), "--workers", "1"]
    batch = psutil.Popen([sys.executable, "-m", "spinemark", *call], stderr=subprocess.DEVNULL)
    wait_until(lambda: (tmp_path / "2.json").exists() or batch.poll() is not None)
    children = batch.children(recursive=True)
    batch.kill()
    batch.wait()
    assert children
    wait_until(lambda: not any(map(is_alive, children)), seconds=30)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("?.json")}
    assert run(call) == 0
    assert errors(tmp_path) == [""] * 6
    assert any(path.stat().st_mtime_ns == then for path, then in written.items())


@pytest.mark.parametrize("moment", ["importing", "starting a worker"])
def test_ctrl_c_while_a_batch_starts_gives_one_line(scans, tmp_path, moment):
    call = [sys.executable, "-m", "spinemark", "batch", scans, "-o", tmp_path]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # Tests run in the background ignore it.
    batch = psutil.Popen(call, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=heed)
    if moment == "importing":
        wait_until(lambda: any("numpy" in each.path for each in batch.memory_maps()))
    else:
        wait_until(batch.children)
    os.killpg(batch.pid, signal.SIGINT)
    lines = [line for line in batch.communicate()[1].splitlines() if line and not line.startswith("Scans:")]
    assert lines == ["Interrupted."]
    # If the interrupt lands in `exec`, as in a data class's definition, Python ends itself by the signal
    # afterwards. A shell reports that as 130 too.
    assert batch.returncode in (130, -signal.SIGINT)


def test_two_workers_on_a_scheduler_take_relative_paths(scans, tmp_path, monkeypatch):
    (tmp_path / "dask").mkdir()
    with dask_cluster(tmp_path / "dask") as address:
        monkeypatch.chdir(scans)
        assert run(["batch", ".", "-o", f"../{tmp_path.name}/out", "--scheduler", address]) == 0
    assert errors(tmp_path / "out") == [""] * 6
