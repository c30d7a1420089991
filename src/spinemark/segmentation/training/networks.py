"""The segmenter's two U-Nets. `layout` says what their axes and channels mean.

Both work at half the crop's resolution, which is several times cheaper, and end in a layer that gives the
logits of every voxel of a cell: (batch, labels, voxels of a cell, *cells).
"""

import torch
from torch import Tensor, nn

from spinemark.networks.training.layers import Residual, UpBlock, conv_block
from spinemark.segmentation import layout
from spinemark.segmentation.training import planar

_LABELS = len(layout.Label)


class CtSegmenterNet(nn.Module):
    """A 3D U-Net with three levels."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = 24, 48, 80
        self.stem = conv_block(3, 1, fine, 4, 2)
        self.fine = Residual(conv_block(3, fine, fine))
        self.to_middle = conv_block(3, fine, middle, 2, 2)
        self.middle = nn.Sequential(*(Residual(conv_block(3, middle, middle)) for _ in range(2)))
        self.coarse = nn.Sequential(
            conv_block(3, middle, coarse, 2, 2), *(Residual(conv_block(3, coarse, coarse)) for _ in range(3))
        )
        self.up_middle, self.up_fine = UpBlock(3, coarse, middle), UpBlock(3, middle, fine)
        self.head = _head(fine, 8)
        self.position = _Position([length // 4 for length in layout.CT_SHAPE], middle)

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        if torch.onnx.is_in_onnx_export():
            return (self._forward_by_planes(crops),)
        fine = self.fine(self.stem(crops))
        middle = self.middle(self.to_middle(fine) + self.position())
        features = self.up_fine(self.up_middle(self.coarse(middle), middle), fine)
        return (self.head(features).unflatten(1, (_LABELS, 8)),)

    def _forward_by_planes(self, crop: Tensor) -> Tensor:
        """The same for one crop, in the form that ONNX Runtime runs fastest."""
        fine = planar.run_layer(self.fine, planar.run_layer(self.stem, crop[0].transpose(0, 1)))
        middle = planar.run_layer(self.to_middle, fine) + self.position()[0].transpose(0, 1)
        middle = planar.run_layer(self.middle, middle)
        middle = planar.run_up_block(self.up_middle, planar.run_layer(self.coarse, middle), middle)
        logits = planar.run_layer(self.head, planar.run_up_block(self.up_fine, middle, fine))
        return logits.transpose(0, 1).unflatten(0, (_LABELS, 8))[None]


class MrSegmenterNet(nn.Module):
    """A 2D U-Net over the slices of a crop, whose blocks also take features from the adjacent slices.

    It takes any number of slices, down to one.
    """

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = 32, 64, 96
        self.fine = nn.Sequential(conv_block(2, 3, fine, 4, 2), Residual(conv_block(2, fine, fine)))
        self.to_middle, self.to_coarse = (
            conv_block(2, fine, middle, 2, 2),
            conv_block(2, middle, coarse, 2, 2),
        )
        self.middle = nn.ModuleList(_AcrossSlices(middle) for _ in range(2))
        self.coarse = nn.ModuleList(_AcrossSlices(coarse) for _ in range(3))
        self.up_middle, self.up_fine = UpBlock(2, coarse, middle), UpBlock(2, middle, fine)
        self.last = _AcrossSlices(fine)
        self.head = _head(fine, 4, nn.Conv2d)
        self.position = _Position([length // 4 for length in layout.MR_PLANE_SHAPE], middle)

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        slices = crops.flatten(0, 1)
        links = slices[:, 3:, :1, :1]  # Whether each slice has a previous and a next one in its crop.
        fine = self.fine(slices[:, :3])
        middle = self.to_middle(fine) + self.position()
        for block in self.middle:
            middle = block(middle, links)
        coarse = self.to_coarse(middle)
        for block in self.coarse:
            coarse = block(coarse, links)
        logits = self.head(self.last(self.up_fine(self.up_middle(coarse, middle), fine), links))
        cells = [length // 2 for length in layout.MR_PLANE_SHAPE]
        return (logits.reshape(crops.shape[0], -1, _LABELS, 4, *cells).permute(0, 2, 3, 1, 4, 5),)


class _AcrossSlices(nn.Module):
    """A residual block that first adds the features of the two adjacent slices at the same position."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.before, self.after = (nn.Conv2d(channels, channels, 1, bias=False) for _ in range(2))
        self.within = conv_block(2, channels, channels)

    def forward(self, features: Tensor, links: Tensor) -> Tensor:
        before = torch.cat([features[:1], features[:-1]]) * links[:, :1]
        after = torch.cat([features[1:], features[:1]]) * links[:, 1:]
        return features + self.within(features + self.before(before) + self.after(after))


class _Position(nn.Module):
    """Features of where each cell lies in the crop, which tell this vertebra from its neighbours."""

    def __init__(self, shape: list[int], channels: int) -> None:
        super().__init__()
        steps = torch.meshgrid(*(torch.linspace(-2, 2, length) for length in shape), indexing="ij")
        self.register_buffer("coordinates", torch.stack(steps)[None])
        convolution = nn.Conv3d if len(shape) == 3 else nn.Conv2d
        self.layers = nn.Sequential(convolution(len(shape), 32, 1), nn.ReLU(), convolution(32, channels, 1))

    def forward(self) -> Tensor:
        return self.layers(self.coordinates)


def _head(channels: int, cell_voxels: int, convolution: type[nn.Module] = nn.Conv3d) -> nn.Module:
    head = convolution(channels, _LABELS * cell_voxels, 1)
    nn.init.constant_(head.bias[:cell_voxels], 3)  # Most of a crop is background.
    return head
