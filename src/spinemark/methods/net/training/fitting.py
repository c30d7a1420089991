"""Training the networks of one modality."""

from collections.abc import Sequence
from dataclasses import replace

from spinemark.cases import Case
from spinemark.core.scan import Modality
from spinemark.errors import ModelError
from spinemark.methods.net.training import losses, networks
from spinemark.methods.net.training.column_samples import ColumnSampler
from spinemark.methods.net.training.mr_samples import SliceSampler
from spinemark.methods.net.training.tube_samples import TubeSampler
from spinemark.networks.model_file import Model
from spinemark.networks.roles import FitOptions
from spinemark.networks.training.trainer import Stage, export, train

COLUMN = Stage(
    "column",
    networks.ColumnNet,
    ColumnSampler,
    losses.column_loss,
    steps=5000,
    batch_size=6,
    example_shape=(1, 1, 16, 16, 16),
    free_axes=(2, 3, 4),
    fine_tuning_share=0.6,
)
TUBE = Stage(
    "tube",
    networks.TubeNet,
    TubeSampler,
    losses.tube_loss,
    steps=6500,
    batch_size=6,
    example_shape=(1, 1, 16, 48, 64),
    free_axes=(0, 2),
    kept_layers=("fine.0", "fine.1"),
)
SLICE = Stage(
    "slice",
    networks.SliceNet,
    SliceSampler,
    losses.slice_loss,
    steps=7500,
    batch_size=12,
    example_shape=(1, 3, 64, 64),
    free_axes=(0, 2, 3),
)
STAGES = {Modality.CT: (COLUMN, TUBE), Modality.MR: (SLICE,)}
_FEW_SCANS, _MAX_RATE_FACTOR = 12, 3
"""The largest rate of fine-tuning is about a third of that at which a network is trained afresh."""


def fit(cases: Sequence[Case], options: FitOptions) -> Model:
    """Train or fine-tune the column and tube networks on CT, or the slice network on MR.

    Args:
        cases: Labelled scans. Those without a vertebra are skipped. In MR, the vertebrae may be unnamed.
        options: For MR, `repaint` adds CT scans that are repainted as MR.

    Raises:
        ModelError: No scan is labelled, or the scans and the starting model are not all of one modality.
    """
    cases = [
        case
        for case in cases
        if case.labels.vertebrae or (case.labels.unnamed and case.scan.modality is Modality.MR)
    ]
    modalities = {case.scan.modality for case in cases}
    if options.start_from:
        modalities.add(options.start_from.modality)
    if len(modalities) != 1 or not cases:
        raise ModelError("The networks train on labelled scans of one modality, CT or MR, at a time.")
    (modality,) = modalities
    cases += options.repaint
    stages = [_for_corpus_of(stage, len(cases)) for stage in STAGES[modality]]
    arrays = {stage.name: export(stage, train(stage, cases, options)) for stage in stages}
    return Model("net", modality, arrays)


def _for_corpus_of(stage: Stage, scans: int) -> Stage:
    """The more scans there are, the larger the steps that fine-tuning can take without forgetting."""
    factor = min(max(scans / _FEW_SCANS, 1), _MAX_RATE_FACTOR)
    return replace(stage, fine_tuning_rate=factor * stage.fine_tuning_rate)
