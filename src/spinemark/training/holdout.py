"""Calibrating a model file on held-out patients, and recording its accuracy on them in its card."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from spinemark import metrics
from spinemark.cases import Case
from spinemark.core.observations import ScanRecord
from spinemark.core.scan import Modality
from spinemark.errors import SpinemarkError, UsageError
from spinemark.methods import method_named
from spinemark.networks.model_file import Model
from spinemark.networks.roles import MEASURING_MODELS
from spinemark.pipeline.locator import Locator
from spinemark.reading.manifest import Entry
from spinemark.training import calibration
from spinemark.training.card import check_output, command_line, write_model
from spinemark.training.corpus import (
    Corpus,
    Progress,
    in_split,
    load_row,
    of_modality,
    read_rows,
    silent,
    was_trained_on,
)
from spinemark.training.fitting import check_effort

logger = logging.getLogger(__name__)


def calibrate_file(
    path: str | Path,
    manifest: str | Path,
    output: str | Path | None = None,
    *,
    split: str | None = None,
    twins: str | Path | Sequence[str | Path] = (),
    scheme: str | None = None,
    seed: int = 0,
    effort: float = 1.0,
    threshold: float | None = None,
    progress: Progress = silent,
) -> Model:
    """Calibrate a model file, so that the model can say `ok`, and add its figures to its card.

    Patients that the model was trained on are left out, with a warning. A method that never says `ok` only
    gets the figures. If the model was trained on all the patients, its calibration and its figures come from
    the cross-validation models alone.

    Args:
        path: The model file.
        manifest: The manifest of labelled scans.
        output: The model file to write. By default `path` is replaced.
        split: The split to calibrate on. By default `valid`, or all rows if there are no splits.
        twins: One or more files of cross-validation models, which `train` makes with `leave_out`. Each adds
            the model's training patients that it left out to the calibration data.
        scheme: The masks' numbering scheme, for the rows that name none.
        seed: Seeds the simulated views.
        effort: Scales the number of simulated views.
        threshold: The probability, from 0.95 to 1, that every name must reach for `ok`. By default it is
            fitted.
        progress: Called with a stage's name, the steps done and the total.

    Returns:
        The model as it was written.

    Raises:
        UsageError: The model needs no calibration or was trained on all these patients and has no `twins`,
            or a file in `twins` is not a cross-validation model of it.
        ModelError: A model file is invalid, or there are too few patients.
        OutputError: The output cannot be written.
        SpinemarkError: The manifest or one of its rows cannot be read.
    """
    path, manifest = Path(path), Path(manifest)
    target = Path(output or path)
    twins = [twins] if isinstance(twins, str | Path) else list(twins)
    model = Model.load(path)
    if model.method in MEASURING_MODELS:
        raise UsageError(
            f"{path} is a model of {model.method}, which needs no calibration. Score it with evaluate."
        )
    rows = read_rows(manifest, scheme)
    entries = of_modality(in_split(rows, split), model.modality)
    check_effort(effort)
    calibration.check_threshold(threshold)
    check_output(target)

    # The simulated views move bones in CT only.
    bone_masks = model.modality is Modality.CT and method_named(model.method).chained
    corpus = Corpus(entries, model.modality, progress, bone_masks=bone_masks)
    trained_on = _training_patients(model, corpus, rows)
    cases = _cases_without(trained_on, corpus)
    if not cases and not twins:
        raise UsageError(
            f"The model was trained on {len(trained_on)} of these patients, such as {min(trained_on)}. "
            "Calibrated on them, it would be overconfident: use a split that it has not seen, "
            "or cross-validation models with --twin."
        )
    if trained_on and not twins:
        logger.warning(
            "Left out, since the model was trained on their scans: %s.", ", ".join(sorted(trained_on))
        )
    folds = []
    if twins:
        training_rows = [
            row for row in rows if row.split == "train" or (row in entries and row.patient in trained_on)
        ]
        training = Corpus(training_rows or entries, model.modality, progress, bone_masks=bone_masks)
        folds = [_load_cross_validation_model(Path(twin), model, training) for twin in twins]
    if method_named(model.method).chained:
        model = calibration.calibrate(
            model, cases, twins=folds, seed=seed, effort=effort, threshold=threshold, progress=progress
        )

    split_name = entries[0].split
    if cases:
        scored_on = f"the {split_name} split" if split_name else manifest.name
        figures = {"on": scored_on, **_figures([(model, cases)], progress)}
    else:
        calibrated_folds = [
            (replace(twin, calibration=model.calibration), held_out) for twin, held_out in folds
        ]
        scored_on = f"the held-out patients of {len(folds)} cross-validation model(s)"
        figures = {"on": scored_on, "cross_validated": True, **_figures(calibrated_folds, progress)}
    options = {
        "--split": split_name,
        "--scheme": scheme,
        "--seed": seed,
        "--effort": f"{effort:g}",
        "--threshold": threshold,
    }
    file_options = {"--twin": [Path(twin).name for twin in twins], "-o": output and target.name}
    command = command_line(["calibrate", path.name], manifest, options | file_options)
    models = [model, *(fold_model for fold_model, _ in folds)]
    commands = dict.fromkeys(line for each in models for line in _training_commands(each))
    card = {**model.card, "commands": [*commands, command], "figures": [figures]}
    return write_model(replace(model, card=card), target)


def _training_commands(model: Model) -> list[str]:
    """The commands on a model's card that made its weights: not a calibration's, nor those of its twins."""
    commands = model.card.get("commands", ())
    calibrations = [command for command in commands if command.startswith("spinemark calibrate ")]
    twin_outputs = [f" -o {name} " for name in re.findall(r"--twin (\S+)", " ".join(calibrations))]
    return [
        command
        for command in commands
        if command not in calibrations and not any(output in command for output in twin_outputs)
    ]


def _figures(held_out: calibration.HeldOutSets, progress: Progress) -> dict[str, float | None]:
    """Score each model on its cases, and pool the scores."""
    scores, total = [], sum(len(cases) for _, cases in held_out)
    for model, cases in held_out:
        locator = Locator(model=model, segment=False)
        for case in cases:
            scores.append(metrics.score(locator.locate(case.scan), case.labels))
            progress("Scoring", len(scores), total)
    vertebrae = [vertebra for scan in scores for vertebra in scan.vertebrae]
    return metrics.figures(scores) | {"whole_spine_rate": metrics.whole_spine_rate(vertebrae)}


def _training_patients(model: Model, corpus: Corpus, rows: Sequence[Entry] = ()) -> set[str]:
    """The corpus's patients that the model was trained on, through these scans or others in `rows`."""
    scans = [
        (entry.patient, fingerprint)
        for entry, fingerprint in zip(corpus.entries, corpus.fingerprints, strict=True)
    ]
    patients = {patient for patient, _ in scans}
    for entry in rows:
        if entry.split == "train" and entry.patient in patients and entry not in corpus.entries:
            with suppress(SpinemarkError):
                scans.append((entry.patient, ScanRecord.of(load_row(entry).scan).fingerprint))
    return {patient for patient, fingerprint in scans if was_trained_on(model, patient, fingerprint)}


def _cases_without(patients: set[str], corpus: Corpus) -> list[Case]:
    return [corpus[n] for n, entry in enumerate(corpus.entries) if entry.patient not in patients]


def _load_cross_validation_model(path: Path, model: Model, training: Corpus) -> tuple[Model, list[Case]]:
    """Load a cross-validation model of `model`, with the training cases that it left out."""
    fold_model = Model.load(path)
    refusal = f"{path} is not a cross-validation model of this model"
    if (fold_model.method, fold_model.modality) != (model.method, model.modality):
        raise UsageError(f"{refusal}: it is a {fold_model.method} model for {fold_model.modality}.")
    trained_on = _training_patients(fold_model, training)
    held_out = _cases_without(trained_on, training)
    if not held_out or not trained_on:
        raise UsageError(f"{refusal}: make one from this manifest, with train --leave-out.")
    return fold_model, held_out
