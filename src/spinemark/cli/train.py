"""`spinemark train` and `spinemark calibrate`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spinemark.cli import console, options
from spinemark.cli.progress import showing_progress
from spinemark.methods import trainable_named


def train(
    method: Annotated[
        str, Argument(metavar="METHOD", help="net, forest, regression, hog, outline or segment.")
    ],
    manifest: options.Manifest,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    modality: options.RowModality = None,
    scheme: options.Scheme = None,
    seed: options.Seed = 0,
    effort: options.Effort = 1.0,
    threads: options.Threads = None,
    fine_tune: Annotated[bool, Option("--fine-tune", help="Start from the shipped network.")] = False,
    start_from: Annotated[
        Path | None, Option("--start-from", metavar="PATH", help="Start from the network in this model file.")
    ] = None,
    with_valid: Annotated[
        bool, Option("--with-valid", help="Train on the valid rows too. Calibrate with --twin then.")
    ] = False,
    leave_out: Annotated[
        str | None,
        Option("--leave-out", metavar="K/N", help="Leave out fold K of N, to make a cross-validation model."),
    ] = None,
    repaint: Annotated[
        Path | None,
        Option("--repaint", metavar="MANIFEST", help="CT for an MR network to learn from as well."),
    ] = None,
    credit: Annotated[
        list[str] | None,
        Option("--credit", metavar="TEXT", help="A line of credit for the card. Repeatable."),
    ] = None,
) -> None:
    """Train a model on your own labelled scans.

    Where the manifest has splits, only its train rows are opened by default, and never its test rows. If the
    run is stopped, the same command goes on from the last checkpoint, where the method keeps them.
    """
    from spinemark.training import card, fitting

    with showing_progress() as progress:
        model = fitting.train(
            method,
            manifest,
            output,
            modality=modality,
            scheme=scheme,
            seed=seed,
            effort=effort,
            threads=threads,
            fine_tune=fine_tune,
            start_from=start_from,
            with_valid=with_valid,
            leave_out=leave_out,
            repaint=repaint,
            credit=credit or (),
            progress=progress,
        )
    console.say(f"Wrote {output} and its card, {card.card_path(output)}.")
    if leave_out or not trainable_named(model.method).chained:
        return
    twins = ["--twin", "FOLD-1.npz", "--twin", "FOLD-2.npz"] if with_valid else []
    next_step = shlex.join(["spinemark", "calibrate", str(output), str(manifest), *twins])
    console.say(f"A model says ok only once it is calibrated, on patients that it has not seen: {next_step}")


def calibrate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file from `spinemark train`.")],
    manifest: options.Manifest,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="MODEL", help="Write here, and leave MODEL as it is.")
    ] = None,
    split: options.Split = None,
    twins: Annotated[
        list[Path] | None,
        Option(
            "--twin", metavar="MODEL", help="A cross-validation model from train --leave-out. Repeatable."
        ),
    ] = None,
    scheme: options.Scheme = None,
    seed: options.Seed = 0,
    effort: options.Effort = 1.0,
    threshold: Annotated[
        float | None,
        Option(
            metavar="P", help="The probability that every name must reach for ok. By default it is fitted."
        ),
    ] = None,
) -> None:
    """Calibrate a model's probabilities, so that it can give the status ok.

    This needs patients that the model was not trained on, and refuses others. For a model that was trained
    on all of them, give cross-validation models with --twin.
    """
    from spinemark.training import card, holdout, markdown

    with showing_progress() as progress:
        calibrated = holdout.calibrate_file(
            model,
            manifest,
            output,
            split=split,
            twins=twins or (),
            scheme=scheme,
            seed=seed,
            effort=effort,
            threshold=threshold,
            progress=progress,
        )
    figures = calibrated.card["figures"][-1]
    console.say(
        f"On {figures['on']}: {markdown.rate(figures['identified'], figures['vertebrae'])} identified, "
        f"{markdown.rate(figures['ok'], figures['scans'])} scans ok."
    )
    console.say(f"Wrote {output or model} and its card, {card.card_path(output or model)}.")
