"""Training the segmenter of one modality."""

from collections.abc import Sequence

from spinemark.cases import Case
from spinemark.core.scan import Modality
from spinemark.networks.model_file import Model
from spinemark.networks.roles import SEGMENT, FitOptions
from spinemark.networks.training.trainer import Stage, export, train
from spinemark.segmentation import layout
from spinemark.segmentation.training.ct_samples import CtSampler
from spinemark.segmentation.training.loss import segmentation_loss
from spinemark.segmentation.training.mr_samples import MrSampler
from spinemark.segmentation.training.networks import CtSegmenterNet, MrSegmenterNet

_FINE_TUNING_RATE = 2.5e-3
"""Nearly the rate of training from scratch, because new kinds of scans leave much to learn."""
_FROZEN_NORM_SHARE = 0.25
STAGES = {
    Modality.CT: Stage(
        layout.NETWORK,
        CtSegmenterNet,
        CtSampler,
        segmentation_loss,
        steps=8000,
        batch_size=3,
        example_shape=(1, 1, *layout.CT_SHAPE),
        free_axes=(),
        fine_tuning_rate=_FINE_TUNING_RATE,
        frozen_norm_share=_FROZEN_NORM_SHARE,
    ),
    Modality.MR: Stage(
        layout.NETWORK,
        MrSegmenterNet,
        MrSampler,
        segmentation_loss,
        steps=6000,
        batch_size=2,
        example_shape=(1, 2, 5, *layout.MR_PLANE_SHAPE),
        free_axes=(1,),
        fine_tuning_rate=_FINE_TUNING_RATE,
        frozen_norm_share=_FROZEN_NORM_SHARE,
    ),
}


def fit(cases: Sequence[Case], options: FitOptions) -> Model:
    """Train on the cases whose manifest rows have masks.

    Raises:
        LabelError: No case has a mask, or a mask cannot be read.
    """
    modality = cases[0].scan.modality
    stage = STAGES[modality]
    return Model(SEGMENT, modality, {stage.name: export(stage, train(stage, cases, options))})
