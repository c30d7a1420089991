"""Whether `ok` holds however a scan is cropped, scaled or rotated. Every patient is scored out of sample.

    python benchmarks/sweep.py $DATA/ct.csv --twins net-ct-1.npz net-ct-2.npz net-ct-3.npz
    python benchmarks/sweep.py $DATA/mr.csv

The model is scored on the `valid` patients. Each cross-validation model in `--twins` is scored on the `train`
patients that it left out, with the main model's calibration. The model card has the commands that train them.
"""

import argparse
import pickle
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sweep_views import views_of

from spinemark import Locator, Spine
from spinemark.cases import load_case
from spinemark.cli.progress import showing_progress
from spinemark.core.labels import Labels
from spinemark.core.observations import ScanRecord
from spinemark.metrics import Verdict, score
from spinemark.networks.model_file import Model
from spinemark.reading.manifest import read_manifest
from spinemark.training.markdown import rate, table

MAX_ERROR_MM = 15
PROBABILITY_BINS = (0, 0.5, 0.8, 0.95, 0.99, 1.001)


@dataclass(frozen=True, eq=False)
class Outcome:
    patient: str
    split: str
    kind: str
    name: str
    landmark: bool
    spine: Spine
    labels: Labels

    @property
    def ok(self):
        return self.spine.status == "ok"

    @property
    def wrong(self):
        """A name is wrong, or a body reported as fully visible lies far from its label."""
        truth = {vertebra.level: vertebra.center_lps for vertebra in self.labels.vertebrae}
        whole = [v for v in self.spine if v.level in truth and not v.at_edge]
        far = any(np.linalg.norm(truth[v.level] - v.center) > MAX_ERROR_MM for v in whole)
        return far or score(self.spine, self.labels).misnamed


def run_sweep(arguments):
    entries = [entry for entry in read_manifest(arguments.manifest) if entry.split != "test"]
    main_locator = Locator(model=arguments.model, threads=arguments.threads, segment=False)
    calibration = main_locator.model_for(entries[0].modality).calibration
    fold_models = [replace(Model.load(path), calibration=calibration) for path in arguments.twins]
    locators = [
        main_locator,
        *(Locator(model=model, threads=arguments.threads, segment=False) for model in fold_models),
    ]
    entries = [entry for entry in entries if entry.split == "valid" or fold_models][:: arguments.patients]
    with showing_progress() as progress:
        for index, entry in enumerate(entries):
            case = load_case(entry)
            fingerprint = ScanRecord.of(case.scan).fingerprint
            cards = ((each, each.model_for(entry.modality).card) for each in locators)
            locator = next((each for each, card in cards if fingerprint not in card["scans"]), None)
            can_be_scored = locator and case.labels.vertebrae
            views = views_of(case, arguments.every, index + 1000 * arguments.seed) if can_be_scored else ()
            for view in views:
                spine = locator.locate(view.scan)
                yield Outcome(
                    entry.patient, entry.split, view.kind, view.name, view.landmark, spine, view.labels
                )
            progress("Scans", index + 1, len(entries))


def row(name, outcomes):
    ok = [outcome for outcome in outcomes if outcome.ok]
    landmarks = [outcome for outcome in outcomes if outcome.landmark]
    return (
        name,
        len(outcomes),
        rate(sum(outcome.ok for outcome in landmarks), len(landmarks)),
        rate(sum(outcome.wrong for outcome in ok), len(ok)),
        rate(sum(outcome.wrong for outcome in outcomes), len(outcomes)),
    )


def report(outcomes):
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.kind].append(outcome)
    groups |= {
        f"all, {split}": [outcome for outcome in outcomes if outcome.split == split]
        for split in sorted({outcome.split for outcome in outcomes})
    }
    header = ("Views", "Count", "ok, with a landmark", "Wrong among ok", "Wrong among all")
    print(table(header, [row(*group) for group in (groups | {"all": outcomes}).items()]), end="\n\n")

    whole = [
        vertebra for outcome in groups["whole"] for vertebra in score(outcome.spine, outcome.labels).vertebrae
    ]
    median_mm = np.median([vertebra.error_mm for vertebra in whole if vertebra.error_mm is not None])
    print(
        f"Whole scans: {rate(sum(v.identified for v in whole), len(whole))} identified, "
        f"median {median_mm:.2f} mm, "
        f"{rate(sum(outcome.ok for outcome in groups['whole']), len(groups['whole']))} ok.\n"
    )
    probabilities, right = np.array(
        [
            (vertebra.probability, verdict is Verdict.RIGHT)
            for outcome in outcomes
            for vertebra, verdict in zip(
                outcome.spine, score(outcome.spine, outcome.labels).verdicts, strict=True
            )
            if verdict is not Verdict.UNKNOWN
        ]
    ).T
    bins = np.digitize(probabilities, PROBABILITY_BINS) - 1
    rows = [
        (
            f"{PROBABILITY_BINS[n]} to {min(PROBABILITY_BINS[n + 1], 1)}",
            f"{probabilities[bins == n].mean():.3f}",
            rate(int(right[bins == n].sum()), (bins == n).sum()),
        )
        for n in np.unique(bins)
    ]
    print(table(("Probability", "Mean", "Names right"), rows), end="\n\n")
    for outcome in outcomes:
        if outcome.ok and outcome.wrong:
            print(f"- Wrong, yet ok: {outcome.patient}, {outcome.name}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", type=Path, help="in place of the shipped one")
    parser.add_argument("--twins", type=Path, nargs="*", default=[])
    parser.add_argument("--every", type=int, default=1, help="use a random 1 in N of the simulated views")
    parser.add_argument("--patients", type=int, default=1, help="use only every Nth scan")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--keep", type=Path, help="pickle every view's result here, to study it")
    arguments = parser.parse_args()
    outcomes = list(run_sweep(arguments))
    if arguments.keep:
        arguments.keep.write_bytes(pickle.dumps([vars(each) for each in outcomes]))
    report(outcomes)


if __name__ == "__main__":
    main()
