"""The review page with thousands of rows in Chromium, as Markdown.

    python -m benchmarks.page COHORT

The rows of a folder that `spinemark batch` wrote are repeated in a copy of it.
"""

import argparse
import itertools
import shutil
import tempfile
import timeit
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.speed import show
from spinemark.cohort.review.rows import scan_row
from spinemark.cohort.running.journal import Journal
from tests.support.browsers import OFFLINE, Reviewer
from tests.support.pages import write_page


def enlarge(folder, count):
    rows = itertools.cycle(scan_row(record, folder) for record in Journal.records_in(folder))
    scans = [
        (row | {"scan": f"scan-{n}", "result": f"scan-{n}.json"}, result)
        for n, (row, result) in enumerate(itertools.islice(rows, count))
    ]
    return write_page(folder, scans)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--rows", type=int, default=5000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = shutil.copytree(arguments.cohort, Path(scratch, "cohort"))
        size = enlarge(folder, arguments.rows)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        reviewer = Reviewer(browser.new_page(viewport={"width": 1280, "height": 720}), folder)
        steps = {
            "Open": lambda: reviewer.visit(folder),
            "Next scan": lambda: reviewer.press("j"),
            "Accept": lambda: reviewer.press("a"),
            "Filter": lambda: reviewer.find("scan-1"),
        }
        times = [f"{1000 * median(timeit.repeat(step, number=1, repeat=9)):.0f}" for step in steps.values()]
    header = ("Rows", "MB", *(f"{step}, ms" for step in steps))
    show("The review page: medians of 9", header, [(str(arguments.rows), f"{size / 1e6:.1f}", *times)])


if __name__ == "__main__":
    main()
