"""Selecting a manifest's rows, and loading their cases with bounded memory."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import overload

import numpy as np

from spinemark.cases import Case, load_case
from spinemark.core.labels import Labels
from spinemark.core.observations import ScanRecord
from spinemark.core.scan import Modality
from spinemark.errors import LabelError, SpinemarkError, UsageError
from spinemark.networks.model_file import Model
from spinemark.reading.manifest import Entry, read_manifest
from spinemark.training.bone_masks import with_bone_masks

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the number of steps done and the total number of steps."""

MAX_CACHED_BYTES = 2 * 2**30
"""A corpus keeps this many bytes of voxels in memory."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def read_rows(manifest: str | Path, scheme: str | None = None) -> list[Entry]:
    """Read a manifest without checking that its files exist: those of unused splits may be elsewhere.

    Raises:
        LabelError: The manifest is invalid, or no row has labels or a mask.
    """
    entries = read_manifest(manifest, need_labels=False, scheme=scheme)
    if not any(entry.labels or entry.mask for entry in entries):
        raise LabelError(f"{manifest} has nothing in a column called labels or mask.")
    return entries


def in_split(entries: Sequence[Entry], split: str | None, default: str = "valid") -> list[Entry]:
    """Select the rows of one split.

    Args:
        entries: The manifest's rows.
        split: The split. If None, `default` is used, or all rows if the manifest has no splits.
        default: The split to use if none is given.

    Raises:
        UsageError: The split has no rows.
    """
    present = sorted({entry.split for entry in entries if entry.split})
    if split is None and not present:
        return list(entries)
    wanted = (split or default).strip().lower()
    selected = [entry for entry in entries if entry.split == wanted]
    if not selected:
        available = f"Its splits are {', '.join(present)}" if present else "It has no splits"
        raise UsageError(f"The manifest has no rows in the split {wanted!r}. {available}.")
    return selected


def of_modality(entries: Sequence[Entry], modality: Modality | None) -> list[Entry]:
    """Select the rows that state `modality` or state none. With None, select all.

    Raises:
        UsageError: No row is left.
    """
    selected = [entry for entry in entries if modality is None or entry.modality in (None, modality)]
    if not selected:
        raise UsageError(f"None of the manifest's {len(entries)} chosen rows is {modality}.")
    return selected


def fold_of(entries: Sequence[Entry], fold: int, folds: int, seed: int = 0) -> list[Entry]:
    """Select one cross-validation fold. Patients are assigned at random, and no two folds share one.

    Args:
        entries: The rows to divide.
        fold: The fold to return, counted from 1.
        folds: The number of folds.
        seed: Seeds the assignment.

    Raises:
        UsageError: There are fewer patients than folds.
    """
    patients = sorted({entry.patient for entry in entries})
    if len(patients) < folds:
        raise UsageError(f"{folds} folds need at least {folds} patients, but there are {len(patients)}.")
    shuffled = np.random.default_rng(seed).permutation(len(patients))
    selected = {patients[index] for index in shuffled[fold - 1 :: folds]}
    return [entry for entry in entries if entry.patient in selected]


def was_trained_on(model: Model, patient: str, fingerprint: str) -> bool:
    """Whether a model's card lists a scan, by its fingerprint, among the training data.

    A fingerprint reveals no patient ID. Cards of format 1 list digests of patient IDs instead.
    """
    digest = hashlib.sha256(patient.encode()).hexdigest()[:16]
    return fingerprint in model.card.get("scans", ()) or digest in model.card.get("patients", ())


class Corpus(Sequence[Case]):
    """The cases of one modality among a manifest's rows.

    Every row is read at once, so that a bad one is found before training starts. Scans that do not fit into
    `MAX_CACHED_BYTES` are read again each time that they are accessed.

    Args:
        entries: The rows.
        modality: The modality to keep. With None, all rows must have the same one.
        progress: Called after each row.
        bone_masks: Give the vertebrae masks, for a method that learns from simulated diseases.

    Attributes:
        entries: The rows that were kept.
        vertebrae: The number of labelled vertebrae, named or not, in each.
        fingerprints: The fingerprint of each one's scan.

    Raises:
        UsageError: No scan has the modality, or CT and MR are mixed.
        LabelError: No scan has a labelled vertebra.
        SpinemarkError: A row cannot be read.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        modality: Modality | None,
        progress: Progress = silent,
        *,
        bone_masks: bool = False,
    ) -> None:
        rows = of_modality(list(entries), modality)
        self.entries: list[Entry] = []
        self.vertebrae: list[int] = []
        self.fingerprints: list[str] = []
        self._cached: list[Case | None] = []
        self._needs_masks = bone_masks
        self._masked_labels: dict[int, Labels] = {}
        modalities, cached_bytes = set(), 0
        for done, entry in enumerate(rows, 1):
            case = load_row(entry)
            progress("Reading scans", done, len(rows))
            if modality in (None, case.scan.modality):
                modalities.add(case.scan.modality)
                cached_bytes += case.scan.voxels.nbytes
                self.entries.append(entry)
                self.vertebrae.append(len(case.labels.vertebrae) + len(case.labels.unnamed))
                self.fingerprints.append(ScanRecord.of(case.scan).fingerprint)
                self._cached.append(case if cached_bytes <= MAX_CACHED_BYTES else None)
            if len(modalities) > 1:
                raise UsageError("The manifest holds both CT and MR. Choose one with --modality.")
        if not modalities:
            raise UsageError(f"None of the manifest's {len(rows)} chosen scans is {modality}.")
        if not any(self.vertebrae):
            raise LabelError("None of the chosen scans has a labelled vertebra.")

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> list[Case]: ...
    def __getitem__(self, index: int | slice) -> Case | list[Case]:
        if isinstance(index, slice):
            return [self[n] for n in range(len(self))[index]]
        case = self._cached[index] or load_row(self.entries[index])
        if not self._needs_masks:
            return case
        if index not in self._masked_labels:
            self._masked_labels[index] = with_bone_masks(case).labels
        return replace(case, labels=self._masked_labels[index])


def load_row(entry: Entry) -> Case:
    """Load a row's case like `load_case`, but name the row in any error."""
    try:
        return load_case(entry)
    except SpinemarkError as error:
        row = f"Case {entry.case}" + (f", on line {entry.line}" if entry.line else "")
        raise type(error)(f"{row}: {error}") from error
