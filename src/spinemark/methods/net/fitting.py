"""Training the networks of one modality."""

from collections.abc import Sequence

from spinemark.cases import Case
from spinemark.errors import ModelError
from spinemark.methods import FitOptions
from spinemark.methods.net import losses, networks
from spinemark.methods.net.column_samples import ColumnSampler
from spinemark.methods.net.mr_samples import SliceSampler
from spinemark.methods.net.outline_samples import OutlineSampler
from spinemark.methods.net.trainer import Stage, export, train
from spinemark.methods.net.tube_samples import TubeSampler
from spinemark.model import Model
from spinemark.scan import Modality

COLUMN = Stage(
    "column", networks.ColumnNet, ColumnSampler, losses.column_loss, 5000, 6, (1, 1, 16, 16, 16), (2, 3, 4)
)
TUBE = Stage("tube", networks.TubeNet, TubeSampler, losses.tube_loss, 6500, 6, (1, 1, 16, 48, 64), (0, 2))
SLICE = Stage(
    "slice", networks.SliceNet, SliceSampler, losses.slice_loss, 7500, 12, (1, 3, 64, 64), (0, 2, 3)
)
OUTLINE = Stage(
    "outline", networks.OutlineNet, OutlineSampler, losses.outline_loss, 2400, 24, (1, 2, 64, 64), (0,)
)
STAGES = {Modality.CT: (COLUMN, TUBE), Modality.MR: (SLICE,)}


def fit(cases: Sequence[Case], options: FitOptions) -> Model:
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
    arrays = {stage.name: export(stage, train(stage, cases, options)) for stage in STAGES[modality]}
    return Model("net", modality, arrays)


def fit_outline(cases: Sequence[Case], options: FitOptions) -> Model:
    network = train(OUTLINE, cases, options)
    return Model("outline", cases[0].scan.modality, {OUTLINE.name: export(OUTLINE, network)})
