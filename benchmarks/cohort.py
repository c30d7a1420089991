"""`spinemark batch` with its default method and formats, as Markdown. Run it on a quiet machine.

    python benchmarks/cohort.py $DATA throughput memory rerun

throughput  one worker against two, whole process, on the corpus's valid scans
memory      the batch's and its workers' memory along a run of small scans
rerun       that run again, with nothing to do
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
from speed import SPINEMARK, cost_of, show

from spinemark.reading.manifest import read_manifest


def valid_scans(data, modality):
    return [entry.image for entry in read_manifest(data / f"{modality}.csv") if entry.split == "valid"]


def cohort_of(images, count, folder):
    """A folder of `count` links that go round the images."""
    folder.mkdir()
    for n, image in enumerate(itertools.islice(itertools.cycle(images), count)):
        (folder / f"{n:04}-{image.name}").symlink_to(image.resolve())
    return folder


def batch(scans, output, workers):
    return SPINEMARK, "batch", scans, "-o", output, "--workers", str(workers)


def throughput(data, count, repeats, scratch):
    mixed = itertools.chain(*zip(valid_scans(data, "ct"), valid_scans(data, "mr"), strict=False))
    scans, output = cohort_of(mixed, count, scratch / "mixed"), scratch / "mixed-results"

    def cost(workers):
        shutil.rmtree(output, ignore_errors=True)
        return cost_of(*batch(scans, output, workers))

    pairs = [(cost(1), cost(2)) for _ in range(repeats)]
    rows = []
    for workers, costs in enumerate(zip(*pairs, strict=True), 1):
        seconds = median(each.seconds for each in costs)
        gain = median(pair[0].seconds / pair[workers - 1].seconds for pair in pairs)
        processor = median(each.cpu_seconds for each in costs)
        rows.append(
            (str(workers), f"{seconds:.1f}", f"{processor:.1f}", f"{60 * count / seconds:.0f}", f"{gain:.2f}")
        )
    header = ("Workers", "Whole process, s", "Processor, s", "Scans a minute", "Against one worker")
    show(f"Throughput: {count} scans, CT and MR in turns; medians of {repeats}", header, rows)


def watched(command, output):
    """Run a batch, and give samples of the results so far, its own MB and its largest worker's MB."""
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            own, *workers = (each.memory_info().rss / 2**20 for each in (process, *process.children()))
            yield len(list(output.glob("[0-9]*.png"))), own, max(workers, default=0)
        time.sleep(0.25)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed.")


def memory(samples, count):
    rows = []
    for low, high in itertools.pairwise(count * n // 5 for n in range(6)):
        if part := [sample[1:] for sample in samples if low < sample[0] <= high]:
            rows.append((f"{low + 1}-{high}", *(f"{max(column):.0f}" for column in zip(*part, strict=True))))
    show(f"Memory: {count} small scans, two workers", ("Scans", "Batch, peak MB", "Worker, peak MB"), rows)


def rerun(command, count):
    costs = [cost_of(*command) for _ in range(3)]
    row = (str(count), f"{median(cost.seconds for cost in costs):.1f}", f"{costs[0].megabytes:.0f}")
    show("A rerun with nothing to do: median of 3", ("Scans", "Whole process, s", "Peak MB"), [row])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the corpus: a folder with ct/ and mr/")
    parser.add_argument("sections", nargs="+", choices=("throughput", "memory", "rerun"))
    parser.add_argument("--scans", type=int, default=120, help="for throughput")
    parser.add_argument("--repeats", type=int, default=1, help="for throughput")
    parser.add_argument("--small-scans", type=int, default=1000, help="for memory and rerun")
    arguments = parser.parse_args()

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its byte code.
    with tempfile.TemporaryDirectory() as folder:
        scratch, sections, count = Path(folder), set(arguments.sections), arguments.small_scans
        if "throughput" in sections:
            throughput(arguments.data, arguments.scans, arguments.repeats, scratch)
        if sections & {"memory", "rerun"}:
            smallest = sorted(valid_scans(arguments.data, "mr"), key=lambda path: path.stat().st_size)[:20]
            command = batch(cohort_of(smallest, count, scratch / "small"), scratch / "results", 2)
            samples = list(watched(command, scratch / "results"))
            if "memory" in sections:
                memory(samples, count)
            if "rerun" in sections:
                rerun(command, count)


if __name__ == "__main__":
    main()
