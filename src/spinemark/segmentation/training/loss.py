"""The loss for partial labels: a voxel's target is the set of labels that it may have."""

import numpy as np
import torch
from torch import Tensor

from spinemark.networks.training.trainer import Batch
from spinemark.segmentation.layout import Label
from spinemark.segmentation.reference import ANY_OWNER, Reference, Tissue

UNKNOWN = 2 ** len(Label) - 1
"""The target of a voxel that may be anything. A target has the bit of each label that it allows."""
_TISSUE_BITS = 5
_DICE_GROUPS = {
    (Label.BODY, Label.POSTERIOR): 1.0,
    (Label.POSTERIOR,): 0.5,
    (Label.DISC_BELOW,): 0.3,
    (Label.CANAL,): 0.3,
}
"""The structures whose Dice is part of the loss, with their weights."""
_CROSS_ENTROPY_WEIGHT = 3.0
_DICE_SMOOTHING_VOXELS = 100
"""It gives a structure that is rightly absent from a crop a Dice of 1."""

_ALLOWS = torch.tensor([[target >> label & 1 for target in range(UNKNOWN + 1)] for label in Label]).float()
_MEMBERS = torch.tensor([[label in group for label in Label] for group in _DICE_GROUPS]).float()


def voxel_codes(reference: Reference) -> np.ndarray:
    """Each voxel's owner and tissues as one uint16, to look up in a `target_table`."""
    return reference.owners.astype(np.uint16) << _TISSUE_BITS | reference.tissues


def tissues_of(codes: np.ndarray) -> np.ndarray:
    """The `Tissue` flags in some `voxel_codes`."""
    return codes & int(Tissue.ANYTHING)


def target_table(vertebra: int) -> np.ndarray:
    """The target of each of the `voxel_codes`, in the crop of the vertebra with this VerSe number."""
    owners, tissues = np.divmod(np.arange((ANY_OWNER + 1) << _TISSUE_BITS), 1 << _TISSUE_BITS)
    is_own, is_any = owners == vertebra, owners == ANY_OWNER
    body, posterior, disc = (tissues & tissue > 0 for tissue in (Tissue.BODY, Tissue.POSTERIOR, Tissue.DISC))
    is_unsure_disc = is_any | (tissues != Tissue.DISC)
    allowed = {
        Label.BACKGROUND: tissues & Tissue.BACKGROUND > 0,
        Label.BODY: body & is_own,
        Label.POSTERIOR: posterior & (is_own | is_any),
        Label.OTHER_VERTEBRA: (body | posterior) & ~is_own,
        Label.DISC_BELOW: disc & (is_own | is_unsure_disc),
        Label.OTHER_DISC: disc & (~is_own | is_unsure_disc),
        Label.CANAL: tissues & Tissue.CANAL > 0,
    }
    return np.sum([is_allowed << label for label, is_allowed in allowed.items()], axis=0).astype(np.uint8)


def segmentation_loss(outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
    """Cross-entropy of the allowed labels together, plus soft Dice over the voxels that a target decides."""
    targets = batch["target"].long().flatten()
    probabilities = outputs[0].transpose(0, 1).contiguous().view(len(Label), -1).softmax(dim=0)
    allows, members = _ALLOWS.to(targets.device), _MEMBERS.to(targets.device)
    cross_entropy = -((probabilities * allows[:, targets]).sum(dim=0) + 1e-6).log().mean()

    # Sums by sample and target are all that Dice needs, and take one pass over the voxels.
    samples = len(outputs[0])
    bins = (targets.view(samples, -1) + (UNKNOWN + 1) * torch.arange(samples).to(targets)[:, None]).flatten()
    sums = probabilities.new_zeros(len(Label), samples * (UNKNOWN + 1)).index_add(1, bins, probabilities)
    predicted = (members @ sums).view(len(members), samples, -1)
    counts = torch.bincount(bins, minlength=sums.shape[1]).view(samples, -1)
    is_inside = (((1 - members) @ allows) == 0)[:, None]
    is_outside = ((members @ allows) == 0)[:, None]
    overlap = (predicted * is_inside).sum(dim=2)
    total = overlap + (predicted * is_outside).sum(dim=2) + (counts * is_inside).sum(dim=2)
    dice = (2 * overlap + _DICE_SMOOTHING_VOXELS) / (total + _DICE_SMOOTHING_VOXELS)
    weights = torch.tensor(list(_DICE_GROUPS.values())).to(dice)
    return _CROSS_ENTROPY_WEIGHT * cross_entropy + weights @ (1 - dice).mean(dim=1)
