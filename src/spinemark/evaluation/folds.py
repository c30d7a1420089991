"""The two-fold cross-validation of Glocker et al.: train on half the patients, score the rest, and swap."""

from collections.abc import Iterator, Sequence

from spinemark.core.scan import Modality
from spinemark.methods import method_named
from spinemark.networks.roles import FitOptions
from spinemark.pipeline.locator import Locator
from spinemark.reading.manifest import Entry
from spinemark.training.corpus import Corpus, fold_of
from spinemark.training.fitting import LEARN_FROM_DISEASES


def halves(entries: Sequence[Entry], seed: int) -> tuple[list[Entry], list[Entry]]:
    """Divide the rows into two random folds that share no patient.

    Raises:
        UsageError: There are fewer than two patients.
    """
    return fold_of(entries, 1, 2, seed), fold_of(entries, 2, 2, seed)


def train_each_fold(
    method: str, folds: tuple[list[Entry], list[Entry]], modality: Modality | None, options: FitOptions
) -> Iterator[tuple[Locator, list[Entry]]]:
    """For each of two folds, train `method` on the other.

    Yields:
        A locator with the trained model, and the held-out rows to score it on.
    """
    bone_masks = (method_named(method).trained_as or method) in LEARN_FROM_DISEASES
    for held_out, training in (folds, folds[::-1]):
        corpus = Corpus(training, modality, options.progress, bone_masks=bone_masks)
        model = method_named(method).fit(corpus, options)
        yield Locator(method, model, options.threads, segment=False), held_out
