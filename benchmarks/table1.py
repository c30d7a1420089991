"""Table 1 of Glocker et al. (MICCAI 2013), by the paper's two-fold protocol, beside the paper's figures.

    python benchmarks/table1.py $DATA/ct.csv --models folds

Each method is trained on half the patients and scored on the others, and then the halves are swapped.
Unchanged scans stand for the paper's normal CT, and the stress set for its spine CT.
"""

import argparse
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
from stress import STRESSES

from spinemark import Locator, resolve, score
from spinemark.cases import load_case
from spinemark.cli.progress import showing_progress
from spinemark.core.anatomy import region
from spinemark.core.scan import Modality
from spinemark.methods import method_named
from spinemark.metrics import vertebra_figures, whole_spine_rate
from spinemark.networks.runtime import available_cores
from spinemark.pipeline.observing import observe
from spinemark.reading.manifest import read_manifest
from spinemark.training.corpus import fold_of
from spinemark.training.fitting import train
from spinemark.training.markdown import table

METHODS = ("regression", "forest-paper", "forest")
PLAIN, STRESSED = "Normal", "Diseased"
PAPER = {
    (PLAIN, "all"): ((5.4, 9.7, 11.2, 80), (7.6, 11.5, 14.1, 76)),
    (PLAIN, "cervical"): ((6.5, 8.2, 6.1, 73), (6.3, 7.7, 4.4, 78)),
    (PLAIN, "thoracic"): ((5.5, 9.9, 10.8, 77), (8.7, 12.4, 11.6, 67)),
    (PLAIN, "lumbar"): ((5.3, 9.4, 12.0, 86), (6.6, 10.6, 16.9, 86)),
    (STRESSED, "all"): ((14.8, 20.9, 20.0, 51), (8.8, 12.4, 11.2, 70)),
    (STRESSED, "cervical"): ((11.5, 17.0, 17.7, 54), (5.9, 7.0, 4.7, 80)),
    (STRESSED, "thoracic"): ((12.7, 19.0, 20.5, 56), (9.8, 13.8, 11.8, 62)),
    (STRESSED, "lumbar"): ((23.2, 26.6, 19.7, 42), (10.2, 14.3, 12.3, 75)),
}
"""Median, mean and standard deviation in mm, and the percentage identified: regression, then the forest."""


def load_or_train(method, fold, arguments, progress):
    """A locator whose model left out one fold. It is trained unless an earlier run saved it."""
    name = method_named(method).trained_as or method
    path = arguments.models / f"{name}-fold{fold}-seed{arguments.seed}-effort{arguments.effort:g}.npz"
    if not path.exists():
        options = {"seed": arguments.seed, "effort": arguments.effort, "threads": arguments.threads}
        train(
            name,
            arguments.manifest,
            path,
            with_valid=True,
            leave_out=f"{fold}/2",
            progress=progress,
            **options,
        )
    return Locator(method, path, arguments.threads)


def views_of(case, stresses, seed):
    """Yield the unchanged case, and the case under each stress."""
    yield PLAIN, case
    for name, stress in stresses.items():
        yield name, stress(case, np.random.default_rng([seed, zlib.crc32(f"{case.name} {name}".encode())]))


def score_scan(entry, stresses, locators, seed):
    """For each method and kind of view, the scored vertebrae of one scan."""
    scored = {}
    for kind, case in views_of(load_case(entry), stresses, seed):
        for locator in locators:
            candidates, model = locator.detect(case.scan), locator.model_for(Modality.CT)
            spine = resolve(observe(case.scan, candidates, locator.method, model))
            scored[locator.method, kind] = score(spine, case.labels).vertebrae
    return scored


def measure(arguments, progress):
    """For each method and kind of view, each patient's scored vertebrae."""
    entries = [entry for entry in read_manifest(arguments.manifest) if entry.split in ("train", "valid")]
    locators = {
        fold: [load_or_train(method, fold, arguments, progress) for method in METHODS] for fold in (1, 2)
    }
    held_out = [(fold, entry) for fold in locators for entry in fold_of(entries, fold, 2)]
    scores = defaultdict(lambda: defaultdict(list))
    for done, (fold, entry) in enumerate(held_out, 1):
        stresses = STRESSES if done % arguments.every == 0 else {}
        for (method, kind), vertebrae in score_scan(entry, stresses, locators[fold], arguments.seed).items():
            for group in {kind, PLAIN if kind == PLAIN else STRESSED}:
                scores[method, group][entry.patient] += vertebrae
        progress("Scoring", done, len(entries))
    return scores


def table_figures(patients, region_name):
    """The median, mean and standard deviation in mm, and the percentage identified, in one region."""
    row = vertebra_figures(
        [v for vertebrae in patients.values() for v in vertebrae if region_name in ("all", region(v.level))]
    )
    return row["median_mm"], row["mean_mm"], row["std_mm"], 100 * (row["identification_rate"] or 0)


def cell(median, mean, deviation, percentage):
    return "-" if median is None else f"{median:.1f}, {mean:.1f}, {deviation:.1f}; {percentage:.0f}%"


def classification_lead(scores, kind):
    """The lead of classification over regression, in percentage points, with its 95% bootstrap interval."""
    counts = np.array(
        [
            [*(sum(v.identified for v in scores[m, kind][patient]) for m in METHODS[:2]), len(vertebrae)]
            for patient, vertebrae in scores[METHODS[0], kind].items()
        ]
    )
    drawn = counts[np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))].sum(axis=1)
    low, high = np.percentile(100 * (drawn[:, 1] - drawn[:, 0]) / drawn[:, 2], (2.5, 97.5))
    regression, classification, total = counts.sum(axis=0)
    return f"{100 * (classification - regression) / total:+.1f} ({low:+.1f} to {high:+.1f})"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("manifest", type=Path)
    parser.add_argument(
        "--models", type=Path, default=Path("folds"), help="keeps the models for the next run"
    )
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--every", type=int, default=1, help="simulate the stresses in every Nth scan")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=available_cores())
    with showing_progress() as progress:
        scores = measure(parser.parse_args(), progress)

    header = (
        "Data",
        "Region",
        "Paper: regression",
        "Paper: classification",
        *(f"`{method}`" for method in METHODS),
    )
    rows = []
    for (kind, region_name), published in PAPER.items():
        measured = [table_figures(scores[method, kind], region_name) for method in METHODS]
        rows.append((kind, region_name.capitalize(), *(cell(*row) for row in [*published, *measured])))
    print(table(header, rows), end="\n\n")
    header = ("Identified", *(f"`{method}`" for method in METHODS), "Classification's lead, in points")
    rows = [
        (
            kind,
            *(f"{table_figures(scores[method, kind], 'all')[3]:.1f}%" for method in METHODS),
            classification_lead(scores, kind),
        )
        for kind in (PLAIN, *STRESSES, STRESSED)
    ]
    weighted = (whole_spine_rate([v for each in scores[m, PLAIN].values() for v in each]) for m in METHODS)
    rows.insert(
        1,
        (
            f"{PLAIN}, whole-spine rate",
            *(f"{rate:.1%}" if rate is not None else "-" for rate in weighted),
            "",
        ),
    )
    print(table(header, rows))


if __name__ == "__main__":
    main()
