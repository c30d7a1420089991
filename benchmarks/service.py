"""`spinemark serve` in front of a real Orthanc, as Markdown. Run it on a quiet machine.

    python -m benchmarks.service $DATA load return flat

load    studies from several senders at once: how many come back, and the memory along the way
return  one CT of 512×512×200: from the end of the wait until Orthanc has all three objects
flat    the CPU time of one more study, and of one `renumber`, as the folder fills. It needs no corpus
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil

from benchmarks import inputs
from benchmarks.speed import show
from spinemark import Scan, ct_phantom, read_scan
from spinemark.cohort.review.overview import refresh_overview
from spinemark.cohort.running.journal import Journal
from spinemark.geometry.resampling import oriented
from spinemark.reading.manifest import read_manifest
from spinemark.storage.store import Store
from tests.support import dicom, pacs
from tests.support.clusters import wait_until

WAIT_S = 5
OBJECTS_A_STUDY = 3


@contextmanager
def both(scratch):
    with (
        pacs.Orthanc(scratch / "orthanc", 1) as orthanc,
        pacs.service(scratch / "results", "--send", orthanc.destination, wait_s=WAIT_S) as service,
    ):
        yield orthanc, service


def export(image, folder):
    return dicom.save(pacs.study_of(oriented(read_scan(image))), folder)


def store(folder, port):
    # Without TCP_NODELAY, DCMTK waits 40 ms for each image's acknowledgement.
    call = [pacs.dcmtk("storescu"), "-aec", "SPINEMARK", "+sd", "127.0.0.1", str(port), folder]
    subprocess.run(call, check=True, env={"TCP_NODELAY": "1"})


def megabytes(process):
    total = 0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total / 2**20


def load(arguments, scratch):
    images = [entry.image for entry in read_manifest(arguments.data / "ct.csv") if entry.split == "valid"]
    images = list(itertools.islice(itertools.cycle(images), arguments.studies))
    folders = [export(image, scratch / f"export-{n}") for n, image in enumerate(images)]
    count, samples = len(folders), []
    with both(scratch) as (orthanc, service), ThreadPoolExecutor(arguments.senders) as senders:
        started = time.monotonic()
        sent = senders.map(store, folders, itertools.repeat(service.port))
        while (back := orthanc.ask("statistics")["CountInstances"]) < OBJECTS_A_STUDY * count:
            samples.append((back // OBJECTS_A_STUDY, megabytes(service)))
            if time.monotonic() - started > 30 * count:
                break
            time.sleep(0.2)
        list(sent)
        seconds, studies = time.monotonic() - started, len(orthanc.ask("studies"))
    peaks = [
        max((used for done, used in samples if low <= done < high), default=0)
        for low, high in itertools.pairwise(count * n // 5 for n in range(6))
    ]
    header = (
        "Images sent",
        "Studies back",
        "Objects back",
        "Seconds",
        "Peak MB in each fifth, with the worker",
    )
    files = sum(len(list(folder.iterdir())) for folder in folders)
    row = (str(files), str(studies), str(back), f"{seconds:.0f}", ", ".join(f"{peak:.0f}" for peak in peaks))
    show(f"{count} studies from {arguments.senders} senders", header, [row])


def way_back(arguments, scratch):
    inputs.main(arguments.data, "CT", image := scratch / "ct.nii.gz", 200)
    rows = []
    with both(scratch) as (orthanc, service):
        for turn in range(1, 4):
            folder, started = export(image, scratch / f"export-{turn}"), time.monotonic()
            store(folder, service.port)
            sent = time.monotonic()
            wait_until(lambda turn=turn: len(orthanc.ours()) == OBJECTS_A_STUDY * turn)
            rows.append((sent - started, time.monotonic() - sent - WAIT_S, megabytes(service)))
    cells = [
        f"{median(column):.1f} ({min(column):.1f}-{max(column):.1f})" for column in zip(*rows, strict=True)
    ]
    show(
        "A CT of 512×512×200: median of 3", ("Receiving, s", "Back after the wait, s", "MB after it"), [cells]
    )


def fill(folder, count):
    """Repeat the folder's first study, under other stems and as other scans, until it has `count` rows."""
    with Store.open(folder) as store:
        journal = Journal(store)
        first = journal.cohort[0]
        files = [*folder.glob(f"{first.stem}*"), *folder.glob(f".spinemark/results/{first.stem}*")]
        for n in range(len(journal.cohort), count):
            stem = f"study-{n:016x}"
            for file in files:
                os.link(file, file.with_name(file.name.replace(first.stem, stem)))
            identity = {"fingerprint": f"{n:032x}", "series": f"2.25.{n}"}
            journal.add(replace(first, name=stem, stem=stem, result=f"{stem}.json", **identity))


def cpu_seconds(process):
    """Of the service, and of its worker."""
    own, *children = (sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))
    return own, sum(children)


def study_and_renumber(scan, folder, orthanc, service):
    """The CPU seconds of the service and its worker for one study, and of the command that corrects it."""

    def wait_for_objects(action):
        expected = orthanc.ask("statistics")["CountInstances"] + OBJECTS_A_STUDY
        action()
        wait_until(lambda: orthanc.ask("statistics")["CountInstances"] == expected, 600)

    before = cpu_seconds(service)
    wait_for_objects(lambda: pacs.send(pacs.study_of(scan), service.port))
    result = Journal.records_in(folder)[-1].result
    wait_until(lambda: result in (folder / "scans.csv").read_text(), 600)
    with Store.open(folder):  # The tables are written.
        after = cpu_seconds(service)
    call = [sys.executable, "-m", "spinemark", "renumber", folder / result, "--set", "L1=T12"]
    started = sum(os.times()[2:4])
    wait_for_objects(lambda: subprocess.run(call, check=True, capture_output=True))
    return after[0] - before[0], after[1] - before[1], sum(os.times()[2:4]) - started


def flat(arguments, scratch):
    folder, rows = scratch / "results", []
    phantom = ct_phantom(first="L1", spacing_mm=3, width_mm=150).scan
    scans = (Scan(phantom.voxels + n, phantom.voxel_to_lps, "CT") for n in itertools.count())
    with both(scratch) as (orthanc, service):
        study_and_renumber(next(scans), folder, orthanc, service)
        for count in (30, 300, 3000):
            fill(folder, count)
            refresh_overview(folder)  # The copies get their rows.
            times = [
                study_and_renumber(next(scans), folder, orthanc, service) for _ in range(arguments.repeats)
            ]
            own, worker, renumber = map(median, zip(*times, strict=True))
            rows.append((f"{count:,}", *(f"{seconds:.2f}" for seconds in (own + worker, own, renumber))))
    header = ("Studies in the folder", "One more study", "Of that, outside the worker", "One `renumber`")
    show(f"CPU seconds: medians of {arguments.repeats}", header, rows)


def main():
    sections = {"load": load, "return": way_back, "flat": flat}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the corpus: a folder with ct/ and mr/")
    parser.add_argument("sections", nargs="+", choices=sections)
    parser.add_argument("--studies", type=int, default=50)
    parser.add_argument("--senders", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.sections:
        with tempfile.TemporaryDirectory() as scratch:
            sections[name](arguments, Path(scratch))


if __name__ == "__main__":
    main()
