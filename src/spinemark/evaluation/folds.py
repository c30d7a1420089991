"""The CT paper's two-fold protocol: train on half the patients, score the others, and swap."""

from collections.abc import Iterator, Sequence

import numpy as np

from spinemark.errors import UsageError
from spinemark.locator import Locator
from spinemark.methods import FitOptions, method_named
from spinemark.reading.manifest import Entry
from spinemark.scan import Modality
from spinemark.training.corpus import Corpus


def halves(entries: Sequence[Entry], seed: int) -> tuple[list[Entry], list[Entry]]:
    """The rows in two random halves that share no patient."""
    patients = sorted({entry.patient for entry in entries})
    if len(patients) < 2:
        raise UsageError("Two folds need at least two patients outside the test split.")
    first = {patients[n] for n in np.random.default_rng(seed).permutation(len(patients))[::2]}
    return [e for e in entries if e.patient in first], [e for e in entries if e.patient not in first]


def trained_in_turn(
    method: str, folds: tuple[list[Entry], list[Entry]], modality: Modality | None, options: FitOptions
) -> Iterator[tuple[Locator, list[Entry]]]:
    """For each half, a locator that was trained on the other."""
    for held_out, training in (folds, folds[::-1]):
        model = method_named(method).fit(Corpus(training, modality, options.progress), options)
        yield Locator(method, model, options.threads), held_out
