"""Calibrating a model file on patients that it has not seen, and recording how it fares on them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from spinemark import metrics
from spinemark.errors import UsageError
from spinemark.locator import Locator
from spinemark.model import Model
from spinemark.training import calibration
from spinemark.training.card import check_output, command_line, write_model
from spinemark.training.corpus import (
    Corpus,
    Progress,
    in_split,
    of_modality,
    read_rows,
    seen_patients,
    silent,
)
from spinemark.training.fitting import check_effort


def calibrate_file(
    path: str | Path,
    manifest: str | Path,
    output: str | Path | None = None,
    *,
    split: str | None = None,
    scheme: str | None = None,
    seed: int = 0,
    effort: float = 1.0,
    progress: Progress = silent,
) -> Model:
    """Calibrate on `split` (by default `valid`, or all rows if there are no splits), by default in place."""
    path, manifest = Path(path), Path(manifest)
    target = Path(output or path)
    model = Model.load(path)
    entries = of_modality(in_split(read_rows(manifest, scheme), split), model.modality)
    if seen := seen_patients(model, (entry.patient for entry in entries)):
        raise UsageError(
            f"The model was trained on {len(seen)} of these patients, such as {seen[0]}. "
            "Calibrated on them, it would be too sure of itself: use a split that it has not seen."
        )
    check_effort(effort)
    check_output(target)

    corpus = Corpus(entries, model.modality, progress)
    model = calibration.calibrate(model, corpus, seed=seed, effort=effort, progress=progress)
    locator, scores = Locator(model=model), []
    for case in corpus:
        scores.append(metrics.score(locator.locate(case.scan), case.labels))
        progress("Scoring", len(scores), len(corpus))

    used = entries[0].split
    words = {"--split": used, "--scheme": scheme, "--seed": seed, "--effort": f"{effort:g}"}
    command = command_line(["calibrate", path.name], manifest, words | {"-o": output and target.name})
    card = {
        **model.card,
        "commands": [*model.card.get("commands", ()), command],
        "figures": [{"on": f"the {used} split" if used else manifest.name, **metrics.figures(scores)}],
    }
    return write_model(replace(model, card=card), target)
