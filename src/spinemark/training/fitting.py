"""Training a method on a manifest."""

from __future__ import annotations

import importlib.util
import math
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spinemark import __version__
from spinemark.core.scan import Modality
from spinemark.errors import ModelError, UsageError
from spinemark.methods import trainable_named
from spinemark.networks.model_file import SHIPPED, Model
from spinemark.networks.roles import MEASURING_MODELS, FitOptions
from spinemark.networks.runtime import available_cores
from spinemark.training.card import check_output, command_line, describe_data, write_model
from spinemark.training.checkpoints import checkpoint_folder, checkpoints, has_checkpoints
from spinemark.training.corpus import Corpus, Progress, fold_of, in_split, read_rows, silent

_NETWORKS = ("net", *MEASURING_MODELS)
LEARN_FROM_DISEASES = ("net", "forest", "regression")
"""The methods whose training simulates diseases, for which the vertebrae need masks."""


def train(
    method: str,
    manifest: str | Path,
    output: str | Path,
    *,
    modality: Modality | str | None = None,
    scheme: str | None = None,
    seed: int = 0,
    effort: float = 1.0,
    threads: int | None = None,
    fine_tune: bool = False,
    start_from: str | Path | None = None,
    with_valid: bool = False,
    leave_out: str | None = None,
    repaint: str | Path | None = None,
    credit: str | Sequence[str] = (),
    progress: Progress = silent,
) -> Model:
    """Train a model, and write its file and its card.

    The manifest's `train` rows are used, or all rows if it has no splits. The same call resumes an
    interrupted run, if the method keeps checkpoints.

    Args:
        method: The method or measuring model to train, such as "net" or "outline".
        manifest: The manifest of labelled scans.
        output: The model file to write.
        modality: "CT" or "MR". Needed if the manifest holds both and the method can learn from either.
        scheme: The masks' numbering scheme, for the rows that name none.
        seed: Seeds the training.
        effort: Scales the amount of training.
        threads: The number of CPU threads. By default all available cores.
        fine_tune: Start a network from the shipped weights.
        start_from: Start a network from this model file.
        with_valid: Train on the `valid` rows too. `calibrate_file` then needs cross-validation models.
        leave_out: A fold of the patients to leave out, such as "1/3" for the first of three. This makes a
            cross-validation model for `calibrate_file`.
        repaint: A manifest of CT scans, from which MR is simulated for an MR network to train on as well.
        credit: One or more lines of credit for the card.
        progress: Called with a stage's name, the steps done and the total.

    Returns:
        The model as it was written. It is not calibrated.

    Raises:
        UsageError: The options are invalid, or do not suit the method or the manifest.
        ModelError: `start_from` is not a model file, or a network is trained without PyTorch.
        OutputError: The output cannot be written, or its checkpoints are of another run.
        SpinemarkError: The manifest or one of its rows cannot be read.
    """
    manifest, output = Path(manifest), Path(output)
    credit = [credit] if isinstance(credit, str) else list(credit)
    method = trainable_named(method).trained_as or method
    check_trainable(method, effort)
    fold = _parse_fold(leave_out) if leave_out else None
    if (fine_tune or start_from) and method not in _NETWORKS:
        raise UsageError(f"Only a network can start from another model; {method} is trained afresh.")
    if fine_tune and start_from:
        raise UsageError("Use either --fine-tune or --start-from, not both.")
    parent = Model.load(Path(start_from)) if start_from else None
    if parent and parent.method != method:
        raise UsageError(f"{start_from} is a {parent.method} model, so {method} cannot start from it.")
    wanted = training_modality(method, modality or (parent.modality if parent else None))
    if parent and parent.modality is not wanted:
        raise UsageError(f"{start_from} is a model for {parent.modality}, not {wanted}.")
    rows = read_rows(manifest, scheme)
    entries = in_split(rows, None, "train") + (in_split(rows, "valid") if with_valid else [])
    if fold:
        left_out = fold_of(entries, *fold)
        entries = [entry for entry in entries if entry not in left_out]
    check_output(output)

    threads = threads or available_cores()
    started, cpu_started = time.monotonic(), time.process_time()
    corpus = Corpus(entries, wanted, progress, bone_masks=method in LEARN_FROM_DISEASES)
    if repaint and (method, corpus[0].scan.modality) != ("net", Modality.MR):
        raise UsageError("--repaint simulates MR from CT, so it applies only to net on MR.")
    ct_to_repaint = None
    if repaint:
        ct_to_repaint = Corpus(in_split(read_rows(repaint, scheme), None, "train"), Modality.CT, progress)
    if fine_tune:
        parent = Model.load(SHIPPED / trainable_named(method).shipped[corpus[0].scan.modality])
    options = {
        "-o": output.name,
        "--modality": modality and Modality(modality).lower(),
        "--scheme": scheme,
        "--seed": seed,
        "--effort": f"{effort:g}",
        "--fine-tune": fine_tune,
        "--start-from": start_from and Path(start_from).name,
        "--with-valid": with_valid,
        "--leave-out": leave_out,
        "--repaint": repaint and Path(repaint),
        "--threads": threads,
        "--credit": credit,
    }
    command = command_line(["train", method], manifest, options)
    inherited = parent.card if parent else {}

    folder = checkpoint_folder(output)
    resumed = has_checkpoints(folder)
    recipe = {"method": method, "seed": seed, "effort": effort, "parent": parent and parent.digest}
    with checkpoints(folder, recipe | {"scans": corpus.fingerprints, "vertebrae": corpus.vertebrae}):
        model = trainable_named(method).fit(
            corpus, FitOptions(seed, effort, threads, parent, folder, progress, ct_to_repaint or ())
        )
        card = {
            **model.card,
            "version": __version__,
            "commands": [*inherited.get("commands", ()), command],
            "seed": seed,
            "training": {
                "seconds": round(time.monotonic() - started, 1),
                "cpu_seconds": round(time.process_time() - cpu_started, 1),
                "threads": threads,
                "resumed": resumed,
                "started_from": parent and parent.digest,
            },
            "data": describe_data(corpus)
            + (describe_data(ct_to_repaint, " (CT, repainted as MR)") if ct_to_repaint else []),
            "credit": list(dict.fromkeys([*inherited.get("credit", ()), *credit])),
            "figures": [],
            "scans": sorted({*corpus.fingerprints, *inherited.get("scans", ())}),
        }
        # The licences of the parent model's training data still apply to the fine-tuned weights.
        card["data"] += [row for row in inherited.get("data", ()) if row not in card["data"]]
        return write_model(replace(model, calibration=None, card=card), output)


def _parse_fold(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) or int(match[2]) < 2:
        raise UsageError(f"{text!r} is not a fold. Write 1/3 for the first of three.")
    return int(match[1]), int(match[2])


def check_effort(effort: float) -> None:
    """Raise `UsageError` unless the effort is a finite number above 0."""
    if not (math.isfinite(effort) and effort > 0):
        raise UsageError(f"The effort must be a number above 0, but is {effort}.")


def check_trainable(method: str, effort: float) -> None:
    """Check that training can start.

    Raises:
        UsageError: The effort is invalid.
        ModelError: The method is a network, and PyTorch or ONNX is not installed.
    """
    check_effort(effort)
    if method in _NETWORKS and not all(map(importlib.util.find_spec, ("torch", "onnx"))):
        raise ModelError("Training a network needs PyTorch: install the train extra, spinemark[train].")


def training_modality(method: str, asked: Modality | str | None) -> Modality | None:
    """The modality to train a method on: `asked`, its only one, or None if the manifest is to decide.

    Raises:
        UsageError: The method cannot be trained on `asked`.
    """
    shipped = trainable_named(method).shipped
    # A method with a single model is trained on the first modality that it lists, and only runs on the
    # others.
    trainable = list(shipped) if len(set(shipped.values())) > 1 else list(shipped)[:1]
    if asked is None:
        return Modality(trainable[0]) if len(trainable) == 1 else None
    if Modality(asked) not in trainable:
        raise UsageError(f"{method} is trained on {' or '.join(trainable)}, not on {Modality(asked)}.")
    return Modality(asked)
