"""Evaluating a method on a manifest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from spinemark import __version__
from spinemark.cases import load_case
from spinemark.core.scan import Modality
from spinemark.errors import UsageError
from spinemark.evaluation.folds import halves, train_each_fold
from spinemark.evaluation.outcomes import Outcome, assess, unreadable_outcome
from spinemark.evaluation.report import Report
from spinemark.evaluation.summary import splits_of, summarise, warn_of_training_patients
from spinemark.methods import DEFAULT_METHOD
from spinemark.networks.roles import FitOptions
from spinemark.networks.runtime import available_cores
from spinemark.pipeline.locator import Locator
from spinemark.reading.manifest import Entry
from spinemark.storage.store import Store
from spinemark.training.corpus import Progress, in_split, of_modality, read_rows, silent, was_trained_on
from spinemark.training.fitting import check_trainable, training_modality


def evaluate(
    manifest: str | Path,
    output: str | Path | None = None,
    *,
    split: str | None = None,
    method: str | None = None,
    model: str | Path | None = None,
    modality: Modality | str | None = None,
    scheme: str | None = None,
    two_fold: bool = False,
    seed: int = 0,
    effort: float = 1.0,
    threads: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Score a method against labelled scans.

    Args:
        manifest: The manifest of labelled scans.
        output: A folder for `summary.json`, `vertebrae.csv` and a picture of each scan.
        split: The split to score. By default `valid`, or all rows if there are no splits. With `two_fold`,
            the default is every row outside `test`.
        method: The method to score. By default that of `model`, or the default method.
        model: A model file to use in place of the shipped one.
        modality: Score only the rows that state this modality, or state none.
        scheme: The masks' numbering scheme, for the rows that name none.
        two_fold: Cross-validate: train on half the patients, score the others, and swap.
        seed: With `two_fold`, seeds the folds and the training.
        effort: With `two_fold`, scales the amount of training.
        threads: The number of CPU threads.
        progress: Called with a stage's name, the steps done and the total.

    Returns:
        The content of `summary.json`. A scan that cannot be read or processed counts as missed.

    Raises:
        UsageError: The options are invalid, or select no row.
        LabelError: The manifest cannot be read.
        ModelError: A model cannot be loaded or trained.
        OutputError: The output folder is in use, or a file in it is not spinemark's to replace.
    """
    wanted = Modality(modality) if modality else None
    runs: Iterable[tuple[Locator, list[Entry]]]
    if two_fold:
        method = method or DEFAULT_METHOD
        wanted = training_modality(method, wanted)
        check_trainable(method, effort)
        if model:
            raise UsageError("--two-fold trains its own models, so it takes no --model.")
        entries = of_modality(_two_fold_rows(read_rows(manifest, scheme), split), wanted)
        options = FitOptions(seed, effort, threads or available_cores(), progress=progress)
        runs = train_each_fold(method, halves(entries, seed), wanted, options)
    else:
        locator = Locator(method, model, threads, segment=False)
        method = locator.method
        entries = of_modality(in_split(read_rows(manifest, scheme), split), wanted)
        runs = [(locator, entries)]
    with Store.open(Path(output), wait_s=0) if output else nullcontext() as store:
        report = Report(store, [entry.case for entry in entries]) if store else None
        outcomes: list[Outcome] = []
        for locator, rows in runs:
            for entry in rows:
                outcomes.append(_assess_row(locator, entry, report))
                progress("Scoring", len(outcomes), len(entries))
            warn_of_training_patients(_training_patients(locator, outcomes[-len(rows) :]))
        summary = _summary(outcomes, entries, method, two_fold)
        if report:
            report.finish(outcomes, summary)
    return summary


def _summary(
    outcomes: Sequence[Outcome], entries: Sequence[Entry], method: str, two_fold: bool
) -> dict[str, Any]:
    splits = splits_of(entries)
    return {
        "version": __version__,
        "method": method,
        "models": sorted({outcome.spine.model for outcome in outcomes if outcome.spine is not None}),
        "rows": f"{splits}, in two folds by patient" if two_fold else splits,
        **summarise(outcomes),
    }


def _two_fold_rows(entries: Sequence[Entry], split: str | None) -> list[Entry]:
    chosen = in_split(entries, split) if split else entries
    if rows := [entry for entry in chosen if entry.split != "test"]:
        return rows
    raise UsageError("--two-fold trains on the rows that it scores, and never on the test split.")


def _assess_row(locator: Locator, entry: Entry, report: Report | None) -> Outcome:
    try:
        case = load_case(entry)
    except Exception as error:
        return unreadable_outcome(entry, error)
    outcome = assess(locator, case, entry.source)
    if report and outcome.spine is not None:
        report.add_picture(case, outcome.spine)
    return outcome


def _training_patients(locator: Locator, outcomes: Sequence[Outcome]) -> set[str]:
    return {
        outcome.patient
        for outcome in outcomes
        if outcome.spine is not None
        and was_trained_on(
            locator.model_for(outcome.spine.modality), outcome.patient, outcome.spine.scan.fingerprint
        )
    }
