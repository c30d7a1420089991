"""How honest the probabilities are, on other patients than the calibration was fitted to.

    python benchmarks/calibration.py $DATA/ct/manifest.csv $DATA/mr/manifest.csv --plot calibration.png

The `valid` patients are split into five folds. Each fold's made scans are judged by a calibration that was
fitted to the other four.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from spinemark import Locator
from spinemark.cases import load_case
from spinemark.metrics import Verdict, figures
from spinemark.reading.manifest import read_manifest
from spinemark.training.calibration import fit, run_trials
from spinemark.training.corpus import in_split
from spinemark.training.markdown import of, table

FOLDS = 5
BINS = np.array([0, 0.5, 0.8, 0.95, 0.99, 1.001])


def cross_fitted(trials):
    """Each trial's kind, spine and score."""
    fold_of = {patient: n % FOLDS for n, patient in enumerate(sorted({trial.patient for trial in trials}))}
    fitted = {n: fit([t for t in trials if fold_of[t.patient] != n]) for n in set(fold_of.values())}
    return [(trial.kind, *trial.judged(fitted[fold_of[trial.patient]])) for trial in trials]


def rows(name, judged):
    groups = {"as scanned": [], "stress set": [], "random mixes": []}
    for kind, _, score in judged:
        groups[{"plain": "as scanned", "mixed": "random mixes"}.get(kind, "stress set")].append(score)
    for group, scores in groups.items():
        if scores:
            found = figures(scores)
            yield (
                f"{name}, {group}",
                found["scans"],
                f"{found['identification_rate']:.1%}",
                of(found["ok"], found["scans"]),
                of(found["ok_misnamed"], found["ok"]),
                of(found["misnamed"] - found["ok_misnamed"], found["scans"] - found["ok"]),
            )


def draw(reliability, coverage, name, judged):
    chances, right = np.array(
        [
            (vertebra.probability, verdict is Verdict.RIGHT)
            for _, spine, score in judged
            for vertebra, verdict in zip(spine, score.verdicts, strict=True)
            if verdict is not Verdict.UNKNOWN
        ]
    ).T
    bins = np.digitize(chances, BINS)
    points = [(chances[bins == n].mean(), right[bins == n].mean()) for n in np.unique(bins)]
    (line,) = reliability.plot(*zip(*points, strict=True), "-", label=f"{name}: {len(chances):,} names")

    sizes = 6 * np.sqrt(np.unique(bins, return_counts=True)[1])
    reliability.scatter(*zip(*points, strict=True), sizes, color=line.get_color(), alpha=0.6)

    scans = [(min((v.probability for v in spine), default=0), score) for _, spine, score in judged]
    wrong = np.array([score.misnamed for _, score in sorted(scans, key=lambda scan: -scan[0])])
    taken = np.arange(1, len(wrong) + 1)
    coverage.plot(100 * taken / len(wrong), 100 * wrong.cumsum() / taken, color=line.get_color(), label=name)
    found = figures([score for _, score in scans])
    coverage.plot(
        100 * found["coverage"], 100 * (found["ok_misnamed_rate"] or 0), "*", color=line.get_color(), ms=13
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--method", default="net")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()

    figure, (reliability, coverage) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    found = []
    for manifest in arguments.manifests:
        cases = [load_case(entry) for entry in in_split(read_manifest(manifest), None)]
        modality = cases[0].scan.modality
        model = Locator(arguments.method).model_for(modality)
        judged = cross_fitted(list(run_trials(model, cases, arguments.seed, arguments.effort)))
        found += rows(modality, judged)
        draw(reliability, coverage, modality, judged)
    print(
        table(
            ("Cases", "Scans", "Identified", "Marked ok", "Misnamed among ok", "Misnamed among the rest"),
            found,
        )
    )

    reliability.axline((0, 0), slope=1, color="grey", ls=":")
    reliability.set(
        title="Reliability (larger dots hold more names)",
        xlabel="Probability given to a name",
        ylabel="Share of names right",
    )
    coverage.axhline(1, color="grey", ls=":")
    coverage.set(
        title="Errors against coverage (star: the status ok)",
        xlabel="Scans taken, surest first (%)",
        ylabel="Of those, with a misnamed vertebra (%)",
    )
    reliability.legend(loc="lower right")
    coverage.legend()
    if arguments.plot:
        figure.savefig(arguments.plot, dpi=100)


if __name__ == "__main__":
    main()
