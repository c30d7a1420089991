"""Evaluating the segmenter on a manifest's masks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from spinemark import __version__
from spinemark.cases import load_case
from spinemark.core.anatomy import region
from spinemark.core.masks import MissingMask
from spinemark.core.observations import ScanRecord
from spinemark.core.scan import Modality
from spinemark.errors import UsageError, describe_failure
from spinemark.evaluation.mask_scores import score_masks
from spinemark.evaluation.report import SUMMARY, encode_summary
from spinemark.evaluation.summary import splits_of, warn_of_training_patients
from spinemark.networks.model_file import SHIPPED, Model
from spinemark.networks.roles import MEASURING_MODELS, SEGMENT
from spinemark.networks.runtime import available_cores
from spinemark.reading.manifest import Entry
from spinemark.segmentation.composing import compose
from spinemark.segmentation.reference import level_frames, masked_frames, read_reference
from spinemark.segmentation.segmenter import Segmenter
from spinemark.storage.listing import Listing
from spinemark.storage.store import Store
from spinemark.training.corpus import Progress, in_split, of_modality, read_rows, silent, was_trained_on
from spinemark.writing.tables import encode_table

TABLE = "masks.csv"
_COLUMNS = (
    *("case", "patient", "source", "modality", "structure", "level", "region"),
    *("dice", "mean_distance_mm", "hausdorff_95_mm", "note"),
)
_STRUCTURES = ("vertebra", "body", "disc", "canal")
_REGIONS = ("all", "cervical", "thoracic", "lumbar", "sacral")

Row = dict[str, Any]


def evaluate_segmenter(
    manifest: str | Path,
    output: str | Path | None = None,
    *,
    split: str | None = None,
    model: str | Path | None = None,
    modality: Modality | str | None = None,
    scheme: str | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Score the segmenter at the labelled centres, so that the figures do not depend on a detector.

    Args:
        manifest: Scans with masks. Rows without one are skipped.
        output: A folder for `masks.csv`, with a row for each structure, and `summary.json`.
        split: The rows to score. By default `valid`, or all if there are no splits.
        model: A model file, in place of the shipped ones. Only rows of its modality are scored.
        modality: Score only the rows of this modality.
        scheme: How the masks are numbered, for the rows that do not say.
        threads: How many threads to use. By default, all cores.
        progress: Is told of each scan that is done.

    Returns:
        The summary. Its `figures` have a row for each modality, structure and region, and its `scans` say
        which could not be scored. A structure that got no mask counts with a Dice of 0.

    Raises:
        LabelError: The manifest cannot be read.
        ModelError: The model cannot be loaded, or is not a segmenter.
        UsageError: No chosen row has a mask.
        OutputError: A file in `output` is not spinemark's to replace.
    """
    threads, wanted = threads or available_cores(), Modality(modality) if modality else None
    paths = (
        [Path(model)] if model else [SHIPPED / name for name in MEASURING_MODELS[SEGMENT].shipped.values()]
    )
    segmenters = {each.modality: Segmenter(each, threads) for each in map(Model.load, paths)}
    if model:
        if wanted not in (None, *segmenters):
            raise UsageError(f"{model} is not a model for {wanted}.")
        (wanted,) = segmenters
    entries = [
        entry for entry in of_modality(in_split(read_rows(manifest, scheme), split), wanted) if entry.mask
    ]
    if not entries:
        raise UsageError(
            "The segmenter is scored against the manifest's mask column, and no chosen row has one."
        )

    with Store.open(Path(output), wait_s=0) if output else nullcontext() as store:
        listing = Listing(store, "evaluate") if store else None
        if listing:
            listing.check([SUMMARY, TABLE])
        rows, scans = [], []
        for done, entry in enumerate(entries, 1):
            error = None
            try:
                rows += _score_entry(entry, segmenters, wanted, threads)
            except Exception as failure:
                error = describe_failure(failure)
            scans.append({"case": entry.case, "error": error})
            progress("Scoring", done, len(entries))
        warn_of_training_patients({row["patient"] for row in rows if row["was_trained_on"]})
        summary = {
            "version": __version__,
            "method": SEGMENT,
            "models": sorted({row["model"] for row in rows}),
            "rows": splits_of(entries),
            "patients": len({entry.patient for entry in entries}),
            "scans": scans,
            "figures": summarise_masks(rows),
        }
        if listing:
            table = encode_table(_COLUMNS, ({column: row[column] for column in _COLUMNS} for row in rows))
            listing.supersede({TABLE: table, SUMMARY: encode_summary(summary)})
    return summary


def _score_entry(
    entry: Entry, segmenters: dict[Modality, Segmenter], wanted: Modality | None, threads: int
) -> list[Row]:
    case = load_case(entry)
    modality = case.scan.modality
    if wanted not in (None, modality):
        return []
    segmenter = segmenters[modality]
    reference = read_reference(entry, modality)
    frames = level_frames(case)
    ids = {level: body for body, level in enumerate(frames)}
    masks = segmenter.segment(case.scan, dict(enumerate(frames.values())))
    notes = {
        level: mask.reason for level, body in ids.items() if isinstance(mask := masks[body], MissingMask)
    }
    scored = {level: ids[level] for level in masked_frames(reference, frames)}
    scan = {
        "case": entry.case,
        "patient": entry.patient,
        "source": entry.source,
        "modality": modality.value,
        "model": segmenter.model.digest,
        "was_trained_on": was_trained_on(
            segmenter.model, entry.patient, ScanRecord.of(case.scan).fingerprint
        ),
    }
    return [
        scan
        | asdict(score)
        | {"region": score.level and region(score.level), "note": notes.get(score.level or "")}
        for score in score_masks(compose(masks.values(), reference.grid, threads), reference, scored)
    ]


def summarise_masks(rows: Sequence[Row]) -> list[Row]:
    """Mean figures for each modality, structure and region, from rows with those keys and a `MaskScore`'s."""
    groups = defaultdict(list)
    for row in rows:
        for name in {"all", row["region"] or "all"}:
            groups[row["modality"], _STRUCTURES.index(row["structure"]), _REGIONS.index(name)].append(row)
    return [
        {
            "modality": modality,
            "structure": _STRUCTURES[structure],
            "region": _REGIONS[name],
            "count": len(group),
            "without_mask": sum(row["mean_distance_mm"] is None and not row["dice"] for row in group),
            **{
                key: _mean(row[key] for row in group)
                for key in ("dice", "mean_distance_mm", "hausdorff_95_mm")
            },
        }
        for (modality, structure, name), group in sorted(groups.items())
    ]


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(float(np.mean(known)), 4) if known else None
