"""The losses of the detection networks.

Each takes a network's outputs and a batch, and returns a scalar. In the batch, every target `name` has a
`name_weight`, which is 0 where the target is unknown.
"""

import torch
from torch import Tensor
from torch.nn import functional

from spinemark.methods.net import layout
from spinemark.networks.training.layers import weighted_mean
from spinemark.networks.training.trainer import Batch


def column_loss(outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
    """The centreline's heatmap and offset, the level, and the pose."""
    line, levels, pose = outputs
    return (
        _binary_cross_entropy(line[:, 0], batch, "line", per_positive=True)
        + _smooth_l1(line[:, 1:], batch, "offset")
        + 0.5 * _level_cross_entropy(levels, batch)
        + 2 * _smooth_l1(pose, batch, "pose")
    )


def tube_loss(outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
    """The vertebral body terms, and the landmarks."""
    cells, landmarks = outputs
    return _body_loss(cells, batch) + 4 * _binary_cross_entropy(landmarks, batch, "landmarks")


def slice_loss(outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
    """The vertebral body terms, the box, the taper, the disc, the arch, and a transitional vertebra."""
    cells = torch.cat(outputs, dim=1)
    return (
        _body_loss(cells, batch)
        + 2 * _smooth_l1(cells[:, layout.BOX], batch, "box")
        + 3 * _smooth_l1(cells[:, layout.TAPER, None], batch, "taper")
        + 0.5 * _binary_cross_entropy(cells[:, layout.DISC], batch, "disc", per_positive=True)
        + _smooth_l1(cells[:, layout.DISC_OFFSET], batch, "disc_offset")
        + 0.4 * _binary_cross_entropy(cells[:, layout.ARCH], batch, "arch", per_positive=True)
        + 0.6 * _smooth_l1(cells[:, layout.ARCH_OFFSET], batch, "arch_offset")
        + 2 * _binary_cross_entropy(cells[:, layout.TRANSITIONAL], batch, "transitional")
    )


def _body_loss(cells: Tensor, batch: Batch) -> Tensor:
    return (
        _binary_cross_entropy(cells[:, layout.BODY], batch, "body", per_positive=True)
        + 3 * _smooth_l1(cells[:, layout.OFFSET], batch, "offset")
        + 0.5 * _binary_cross_entropy(cells[:, layout.FLIPS], batch, "flips")
        + _level_cross_entropy(cells[:, layout.LEVEL], batch)
    )


def _binary_cross_entropy(logits: Tensor, batch: Batch, name: str, per_positive: bool = False) -> Tensor:
    """Normalised by the total weight, or with `per_positive` by that of the positives, for sparse targets."""
    target, weight = batch[name], batch[f"{name}_weight"]
    total = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    normaliser = (target * weight if per_positive else weight).sum()
    return total / (normaliser + len(logits))  # The batch size keeps the divisor above 0.


def _smooth_l1(values: Tensor, batch: Batch, name: str) -> Tensor:
    errors = functional.smooth_l1_loss(values, batch[name], reduction="none", beta=0.05)
    return weighted_mean(errors, batch[f"{name}_weight"].expand_as(errors))


def _level_cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    known = batch["level_weight"] > 0
    errors = functional.cross_entropy(
        logits.movedim(1, -1)[known], batch["level"][known].long(), reduction="none", label_smoothing=0.01
    )
    return weighted_mean(errors, batch["level_weight"][known])
