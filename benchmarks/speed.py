"""Time and memory, as Markdown. Run it on a quiet machine; it keeps to two cores.

    python benchmarks/speed.py $DATA ratios masks picture help cold growth warm stages

ratios   the whole process, JSON only, in turns with a process that only reads the file with SimpleITK
masks    the same for a chest CT, with each kind of mask output
warm     a warm Locator on that CT, in turns with read_scan
picture  what the default picture adds
help     spinemark --help
cold     the first run, with no kernel compiled yet
stages   each stage of a warm Locator, and its time for a whole scan
growth   200 to 2,000 slices
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

SPINEMARK = str(Path(sys.executable).with_name("spinemark"))
READ_ONLY = "import sys, SimpleITK; SimpleITK.ReadImage(sys.argv[1])"
RUNS = (("CT", "net"), ("MR", "net"), ("CT", "forest"), ("MR", "hog"))
CT_SLICES, CHEST_SLICES = 200, 250
MASK_FORMATS = ("json", "mask", "json,png,mask,parts,segnrrd", "mesh")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost_of(*command, **environment):
    """Run a process. Its peak memory counts from this one's, which is why this one loads no scan before."""
    with tempfile.TemporaryFile() as messages:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=messages, stderr=messages, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            messages.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed: {messages.read().decode()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def seconds_of(function, *arguments):
    """Time a call in this process, as if its scan were new."""
    from spinemark.numbering import selection

    selection._select.cache_clear()
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def with_range(ratios):
    return f"{median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def show(title, header, rows):
    print(f"### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print()


class Bench:
    def __init__(self, arguments, scratch):
        self.data, self.repeats, self.scratch = arguments.data, arguments.repeats, scratch
        self.inputs = arguments.inputs or scratch
        self.runs = [run for run in RUNS if run[1] in arguments.methods]
        self.slices = arguments.slices

    def scan(self, kind, slices=CT_SLICES):
        path = self.inputs / ("mr.nii.gz" if kind == "MR" else f"{kind.lower()}-{slices}.nii.gz")
        if not path.exists():
            cost_of(sys.executable, Path(__file__).with_name("inputs.py"), self.data, kind, path, str(slices))
        return path

    def locate(self, path, method, formats="json", **environment):
        output = self.scratch / "results"
        shutil.rmtree(output, ignore_errors=True)
        return cost_of(
            SPINEMARK, "locate", path, "-o", output, "--method", method, "--format", formats, **environment
        )

    def in_turns(self, first, second, repeats=None):
        """Costs of two calls made in turns, after one round that fills the caches."""
        return [(first(), second()) for _ in range(1 + (repeats or self.repeats))][1:]

    def against_reading(self, path, method, repeats=None, formats="json"):
        pairs = self.in_turns(
            lambda: cost_of(sys.executable, "-c", READ_ONLY, path),
            lambda: self.locate(path, method, formats),
            repeats,
        )
        return (
            f"{median(read.seconds for read, _ in pairs):.2f}",
            f"{median(ours.seconds for _, ours in pairs):.2f}",
            with_range([ours.seconds / read.seconds for read, ours in pairs]),
            f"{median(ours.cpu_seconds for _, ours in pairs):.2f}",
            f"{max(ours.megabytes for _, ours in pairs):.0f}",
        )

    AGAINST_READING = ("SimpleITK read, s", "spinemark, s", "Ratio (range)", "Processor, s", "Peak MB")

    def ratios(self):
        rows = [(*run, *self.against_reading(self.scan(run[0]), run[1])) for run in self.runs]
        show(
            f"Whole process, JSON only: medians of {self.repeats}",
            ("Scan", "Method", *self.AGAINST_READING),
            rows,
        )

    def masks(self):
        path = self.scan("chest", CHEST_SLICES)
        rows = [(name, *self.against_reading(path, "net", formats=name)) for name in MASK_FORMATS]
        show(f"Masks of a 512×512×{CHEST_SLICES} chest CT", ("--format", *self.AGAINST_READING), rows)

    def warm(self):
        from spinemark import Locator, read_scan

        path, rows = self.scan("chest", CHEST_SLICES), []
        for threads, segment in ((2, True), (1, True), (2, False)):
            locator = Locator(threads=threads, segment=segment)
            pairs = self.in_turns(
                partial(seconds_of, read_scan, path), partial(seconds_of, locator.locate, path)
            )
            times = (f"{median(column):.2f}" for column in zip(*pairs, strict=True))
            ratios = with_range([ours / read for read, ours in pairs])
            rows.append((str(threads), "yes" if segment else "no", *times, ratios))
        show(
            f"A warm Locator: a chest CT of {len(locator.locate(path))} vertebrae, from its file",
            ("Threads", "Masks", "read_scan, s", "locate, s", "Ratio (range)"),
            rows,
        )

    def picture(self):
        def added(modality, method):
            path = self.scan(modality)
            pairs = self.in_turns(
                lambda: self.locate(path, method), lambda: self.locate(path, method, "json,png")
            )
            return modality, method, f"{median(drawn.seconds - bare.seconds for bare, drawn in pairs):.2f}"

        show("The default picture", ("Scan", "Method", "Added, s"), [added(*run) for run in self.runs[:2]])

    def help(self):
        costs = [cost_of(SPINEMARK, "--help") for _ in range(1 + self.repeats)][1:]
        show(
            "Help", ("Command", "s"), [("spinemark --help", f"{median(cost.seconds for cost in costs):.2f}")]
        )

    def cold(self):
        rows = []
        for modality, method in self.runs:
            cache = str(self.scratch / f"kernels-{modality}-{method}")
            first, second = (
                self.locate(self.scan(modality), method, NUMBA_CACHE_DIR=cache) for _ in range(2)
            )
            rows.append(
                (modality, method, f"{first.seconds:.2f}", f"{second.seconds:.2f}", f"{first.megabytes:.0f}")
            )
        show("The first run", ("Scan", "Method", "First, s", "Second, s", "First's peak MB"), rows)

    def growth(self):
        method = self.runs[0][1]
        rows = [
            (str(n), f"{512 * 512 * 2 * n / 2**20:.0f}", *self.against_reading(self.scan("CT", n), method, 1))
            for n in self.slices
        ]
        show(f"Growth: CT of 512×512, {method}", ("Slices", "Voxels, MB", *self.AGAINST_READING), rows)

    def stages(self):
        from spinemark import Locator, read_scan
        from spinemark.writing import write_outputs

        def milliseconds(function, *arguments):
            return 1000 * median(seconds_of(function, *arguments) for _ in range(self.repeats))

        def write_afresh(spine, scan, formats):
            """Into an empty folder, since an output that is up to date is not written again."""
            write_outputs(spine, scan, Path(tempfile.mkdtemp(dir=self.scratch)), "scan", formats)

        rows = []
        for modality, method in self.runs:
            path, locator = self.scan(modality), Locator(method)
            scan = read_scan(path)
            spine = locator.locate(scan)
            candidates = locator.detect(scan)
            with mock.patch.object(locator, "detect", return_value=candidates):
                after_detection = milliseconds(locator.locate, scan)
            times = [
                milliseconds(read_scan, path),
                milliseconds(locator.detect, scan),
                after_detection,
                milliseconds(write_afresh, spine, scan, "json"),
                milliseconds(write_afresh, spine, scan, "png"),
                milliseconds(locator.locate, path),
            ]
            rows.append((modality, method, str(len(spine)), *(f"{each:.0f}" for each in times)))
        stages = ("Read", "Detect", "Number, segment and measure", "JSON", "Picture", "locate(path)")
        show("Stages of a warm Locator, in ms", ("Scan", "Method", "Vertebrae", *stages), rows)


# The last two load scans into this process, so they come after those that measure memory.
SECTIONS = ("ratios", "masks", "picture", "help", "cold", "growth", "warm", "stages")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the corpus: a folder with ct/ and mr/")
    parser.add_argument("sections", nargs="+", choices=SECTIONS)
    parser.add_argument(
        "--methods", nargs="+", default=["net", "forest", "hog"], choices=["net", "forest", "hog"]
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--slices", type=int, nargs="+", default=[200, 600, 2000], help="for growth")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the made scans between runs")
    arguments = parser.parse_args()

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its byte code.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(
        f"Python {platform.python_version()}, {len(os.sched_getaffinity(0))} cores of {platform.machine()}.\n"
    )
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
        for section in SECTIONS:
            if section in arguments.sections:
                getattr(bench, section)()


if __name__ == "__main__":
    main()
