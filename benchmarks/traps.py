"""Scans that invite a confident wrong name, simulated from `valid`. None of them should come out `ok`.

python benchmarks/traps.py $DATA --methods net forest hog
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from spinemark import Locator
from spinemark.cases import load_case, variants, views
from spinemark.geometry.centerline import local_gaps_mm
from spinemark.geometry.resampling import oriented
from spinemark.methods import METHODS
from spinemark.metrics import score
from spinemark.reading.manifest import read_manifest
from spinemark.training.corpus import in_split
from spinemark.training.markdown import rate, table

# The numbering can be right only if the landmarks at both ends of the region are in view.
REGIONS = {("T1", "L1"): ("T4", "T7", "T10"), ("T12", "S1"): ("L2", "L3", "L4")}


def traps(case):
    """Yield each trap's name, its scan, and its labels if the numbering is what is tested."""
    levels, centers = case.labels.levels, case.labels.centers_lps
    yield "upside down", views.transformed(case, np.diag([-1.0, 1, -1])).scan, None
    yield "mirrored front to back", views.transformed(case, np.diag([1.0, -1, 1])).scan, None
    shuffled = np.random.default_rng(0).permutation(case.scan.voxels.ravel()).reshape(case.scan.grid.shape)
    yield "noise", case.scan.with_voxels(shuffled), None
    anterior = views.cropped(case, [-np.inf] * 3, (np.inf, centers[:, 1].min() - 40, np.inf))
    if (
        oriented(anterior.scan).grid.shape[1] > 1
    ):  # A single coronal slice is refused before any method sees it.
        yield "only what lies in front of the spine", anterior.scan, None
    if case.scan.modality == "MR":
        if "L5" not in levels:
            return
        last = levels.index("L5")
        lowest = centers[last, 2] - local_gaps_mm(centers)[last] / 2
        yield "cut just below L5", views.cropped(case, (-np.inf, -np.inf, lowest), [np.inf] * 3).scan, None
        return
    for landmarks, inner in REGIONS.items():
        for level in inner if set(landmarks) <= set(levels) else ():
            for name, simulate in (
                ("repeated", variants.with_level_repeated),
                ("removed", variants.with_level_dropped),
            ):
                simulated = simulate(case, level)
                yield f"a level {name}", simulated.scan, simulated.labels


def scans(data, modalities):
    for modality in modalities:
        for entry in in_split(read_manifest(data / f"{modality}.csv"), None):
            case = load_case(entry)
            if not case.labels.vertebrae:
                yield "a chest with no landmark", case.scan, None
            else:
                yield from traps(case)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", nargs="+", default=["net"])
    parser.add_argument("--modalities", nargs="+", default=["ct", "mr"])
    parser.add_argument("--only", default="", help="only the traps whose names hold this text")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()

    locators = [Locator(method, threads=arguments.threads, segment=False) for method in arguments.methods]
    outcomes = defaultdict(list)
    for name, scan, labels in scans(arguments.data, arguments.modalities):
        for locator in locators if arguments.only in name else ():
            is_hog_on_ct = (locator.method, scan.modality) == ("hog", "CT")
            if scan.modality in METHODS[locator.method].shipped and not is_hog_on_ct:
                spine = locator.locate(scan)
                outcomes[locator.method, f"{scan.modality}, {name}"].append(
                    (spine, labels and score(spine, labels))
                )
    rows = []
    for (method, name), results in sorted(outcomes.items()):
        statuses = [spine.status for spine, _ in results]
        numbered_right = [not result.misnamed and bool(spine.levels) for spine, result in results if result]
        right = rate(sum(numbered_right), len(numbered_right)) if numbered_right else ""
        rows.append((method, name, *map(statuses.count, ("ok", "review", "no_spine")), right))
    print(table(("Method", "Trap", "ok", "review", "no_spine", "Numbered right"), rows))


if __name__ == "__main__":
    main()
