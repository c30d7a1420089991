"""Model cards: JSON values inside the model file, and a Markdown rendering of them beside it."""

from __future__ import annotations

import json
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spinemark.core.files import PARTIAL_PREFIX, atomic_write
from spinemark.errors import ModelError, OutputError, UsageError
from spinemark.methods import method_named
from spinemark.networks.model_file import Model
from spinemark.networks.roles import MEASURING_MODELS
from spinemark.training.markdown import cell, mask_table, millimetres, rate, table

if TYPE_CHECKING:
    from spinemark.training.corpus import Corpus

_CARD_MARKER = "<!-- A spinemark model card, rendered from the model file beside it. -->"
"""The first line of a card. Only a file that starts with it is overwritten."""
_STANDARD_KEYS = ("version", "commands", "seed", "training", "data", "credit", "figures", "scans")
"""The card's keys that all methods share. Any other is listed under "From the method"."""


def describe_data(corpus: Corpus, use: str = "") -> list[dict[str, Any]]:
    """Summarise a corpus for a card, in the manifest's own words.

    Args:
        corpus: The training data.
        use: Text to append to each source's name.

    Returns:
        A row for each combination of source, licence and labeller, with its numbers of scans, patients and
            vertebrae.
    """
    groups = defaultdict(list)
    for entry, count in zip(corpus.entries, corpus.vertebrae, strict=True):
        provenance = entry.source or "", entry.licence or "", entry.labelled_by or ""
        groups[provenance].append((entry.patient, count))
    return [
        {
            "source": (source or "not stated") + use,
            "licence": licence or "not stated",
            "labelled_by": "model-labelled" if labelled_by == "model" else labelled_by or "not stated",
            "scans": len(rows),
            "patients": len({patient for patient, _ in rows}),
            "vertebrae": sum(count for _, count in rows),
        }
        for (source, licence, labelled_by), rows in sorted(groups.items())
    ]


def command_line(arguments: list[str], manifest: Path, options: Mapping[str, object]) -> str:
    """Build the shell command that repeats a run, with `$DATA` in place of local folders.

    Args:
        arguments: The subcommand and the arguments before the manifest.
        manifest: The manifest.
        options: Each option's value. A list repeats the option, True is a flag, and None or False omits it.
    """

    def quoted(value: object) -> str:
        if isinstance(value, Path):
            return f"$DATA/{shlex.quote(value.absolute().name)}"
        return shlex.quote(str(value))

    parts = ["spinemark", shlex.join(arguments), quoted(manifest)]
    for option, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                parts.append(option if value is True else f"{option} {quoted(value)}")
    return " ".join(parts)


def card_path(output: Path) -> Path:
    """The path of the Markdown card beside a model file."""
    return output.with_suffix(".md")


def check_output(output: Path) -> None:
    """Check, before any work is done, that a model file and its card can be written.

    Raises:
        UsageError: The path is a folder, or is the card's own.
        OutputError: The folder is not writable, or either path holds a file that is not a model or a card.
    """
    if output.is_dir() or card_path(output) == output:
        raise UsageError(f"{output} cannot be the model's file. Name one such as model.npz.")
    card = card_path(output)
    try:
        if output.exists():
            Model.load(output)
        if card.exists() and not card.read_bytes().startswith(_CARD_MARKER.encode()):
            raise OutputError(f"{card} is not a model card, so it is not replaced. Choose another name.")
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(prefix=PARTIAL_PREFIX, dir=output.parent).close()
    except ModelError as error:
        raise OutputError(f"{output} is not a model, so it is not replaced. Choose another name.") from error
    except OSError as error:
        raise OutputError(f"Cannot write {output}: {error.strerror}.") from error


def write_model(model: Model, output: Path) -> Model:
    """Write a model file and its Markdown card, and return the model as read back, with its digest."""
    # A card of format 1 has digests of patient IDs, and a short ID can be guessed from its digest.
    replace(model, card={key: value for key, value in model.card.items() if key != "patients"}).save(output)
    saved = Model.load(output)
    with atomic_write(card_path(output)) as partial:
        partial.write_text("\n\n".join(_paragraphs(saved, output.name)) + "\n", encoding="utf-8")
    return saved


def _paragraphs(model: Model, name: str) -> Iterator[str]:
    card = model.card
    yield _CARD_MARKER
    yield f"# {cell(name)}"
    kind = f"A model of `{model.method}` for {model.modality}."
    yield f"{kind} {_status_sentence(model)} Its digest is `{model.digest}`."
    if "training" in card:
        yield from _training_section(card)
    if card.get("data"):
        yield from _data_section(card)
    for figures in card.get("figures", ()):
        yield from _figures(figures, bool(model.calibration))
    if method_facts := {key: value for key, value in card.items() if key not in _STANDARD_KEYS}:
        yield "## From the method"
        yield "\n".join(
            f"- {key.replace('_', ' ')}: {value if isinstance(value, str) else json.dumps(value)}"
            for key, value in method_facts.items()
        )


def _status_sentence(model: Model) -> str:
    if model.method in MEASURING_MODELS:
        return "It serves every method."
    if not method_named(model.method).chained:
        return "It is there for comparison, and never says `ok`."
    return "Calibrated." if model.calibration else "Not calibrated, so it never says `ok`."


def _training_section(card: Mapping[str, Any]) -> Iterator[str]:
    run = card["training"]
    yield "## Training"
    yield "\n".join(f"    {command}" for command in card["commands"])
    yield (
        f"Seed {card['seed']}, spinemark {card['version']}. It took {run['seconds'] / 60:.1f} minutes by the "
        f"clock and {run['cpu_seconds'] / 60:.1f} of processor time, on {run['threads']} thread(s)"
        + (", after resuming from a checkpoint." if run["resumed"] else ".")
        + (f" It started from the model `{run['started_from']}`." if run["started_from"] else "")
    )


def _data_section(card: Mapping[str, Any]) -> Iterator[str]:
    keys = ("source", "scans", "patients", "vertebrae", "licence", "labelled_by")
    yield "## Data"
    yield table(
        ("Source", "Scans", "Patients", "Vertebrae", "Licence", "Labels"),
        ([row[key] for key in keys] for row in card["data"]),
    )
    if any(row["licence"].endswith("*") for row in card["data"]):
        yield "`*` marks a licence that was not checked at its source."
    if card.get("credit"):
        yield "\n".join(f"- {line}" for line in card["credit"])


def _figures(figures: Mapping[str, Any], calibrated: bool) -> Iterator[str]:
    yield f"## Figures on {cell(figures['on'])}"
    if "masks" in figures:
        header, *rows = mask_table(figures["masks"])
        yield table(header, rows)
        return
    yield table(
        ("Scans", "Identified", "Median mm", "Wholly right", "Marked ok", "Misnamed among ok"),
        [
            (
                figures["scans"],
                rate(figures["identified"], figures["vertebrae"]),
                millimetres(figures["median_mm"]),
                rate(figures["wholly_right"], figures["scans"]),
                rate(figures["ok"], figures["scans"]),
                rate(figures["ok_misnamed"], figures["ok"]),
            )
        ],
    )
    if (whole_spine_rate := figures.get("whole_spine_rate")) is not None:
        yield (
            "With each region weighted by its number of vertebrae in a whole spine, "
            f"{whole_spine_rate:.1%} are identified."
        )
    if figures.get("cross_validated"):
        yield (
            "This model was trained on all these patients. Each was scored by a cross-validation model, "
            "which was trained in the same way without that patient's fold."
        )
    else:
        yield "The model was not trained on these patients."
    if calibrated:
        yield "The calibration was fitted to them, so the last two columns are not out of sample."
