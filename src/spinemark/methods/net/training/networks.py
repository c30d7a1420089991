"""The architectures of the detection networks. `layout` says what their axes and channels mean.

Attribute names are stored in model files, and fine-tuning loads the weights by them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spinemark.methods.net import layout
from spinemark.networks.training.layers import Residual, UpBlock, conv_block


class ColumnNet(nn.Module):
    """A 3D U-Net that finds the centreline, and estimates levels and pose from the organs around it."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv_block(3, 1, 16, 4, 2), conv_block(3, 16, 16))
        self.middle = nn.Sequential(conv_block(3, 16, 48, 2, 2), Residual(conv_block(3, 48, 48)))
        self.coarse = nn.Sequential(
            conv_block(3, 48, 80, 2, 2), *(Residual(conv_block(3, 80, 80)) for _ in range(3))
        )
        self.up_middle, self.up_fine = UpBlock(3, 80, 48), UpBlock(3, 48, 16)
        self.line, self.level = nn.Conv3d(16, 3, 1), nn.Conv3d(48, layout.CLASSES, 1)
        self.pose = nn.Conv3d(48, 3, 1)
        nn.init.constant_(self.line.bias[:1], -5)  # Nearly every cell is background.

    def forward(self, volume: Tensor) -> tuple[Tensor, ...]:
        """Run on volumes (n, 1, x, y, z).

        Returns:
            At a stride of 2, the centreline's logit and the axial offset to it (n, 3, ...). At a stride of
            4, the level logits (n, 26, ...) and the pose (n, 3, ...).
        """
        fine = self.fine(volume)
        middle = self.middle(fine)
        middle = self.up_middle(self.coarse(middle), middle)
        return self.line(self.up_fine(middle, fine)), self.level(middle), self.pose(middle)


class TubeNet(nn.Module):
    """3D convolutions reduce each cross-section of the straightened spine to a vector. 1D ones run along it.

    Its receptive field is about 60 mm each way: enough to recognise a landmark, but too little to count
    vertebrae, which would hide a variant spine from the numbering chain.
    """

    def __init__(self) -> None:
        super().__init__()
        in_plane = (1, 2, 2)
        self.fine = nn.Sequential(
            conv_block(3, 1, 32, 4, 2),
            conv_block(3, 32, 32),
            conv_block(3, 32, 48, (3, 2, 2), in_plane, padding=(1, 0, 0)),
            Residual(conv_block(3, 48, 48)),
        )
        self.coarse = nn.Sequential(
            conv_block(3, 48, 64, (3, 2, 2), in_plane, padding=(1, 0, 0)),
            Residual(conv_block(3, 64, 64)),
            conv_block(3, 64, 64, in_plane, in_plane),
            nn.Dropout3d(0.1),
            conv_block(3, 64, 160, (1, 3, 4), padding=0),
        )
        self.along = nn.Sequential(
            *(
                Residual(conv_block(1, 160, 160, dilation=dilation, padding=dilation))
                for dilation in (1, 2, 4, 2)
            ),
            nn.Dropout(0.1),
            nn.Conv1d(160, layout.TUBE_CHANNELS, 1),
        )
        self.votes = nn.Conv3d(48, 3, 1)
        self.marks, self.rib = nn.Conv1d(160, layout.RIBS.start, 1), nn.Conv3d(64, 1, 1)
        # The position of each cell of `fine` within a cross-section, in the offsets' unit.
        cells = [axis.reshape(-1, 4).mean(axis=1) for axis in (layout.TUBE_POSTERIOR_MM, layout.TUBE_LEFT_MM)]
        places = torch.stack(torch.meshgrid(*(torch.tensor(c).float() for c in cells), indexing="ij"))
        self.register_buffer("places", places[:, None] / layout.OFFSET_UNIT_MM)

    def forward(self, tube: Tensor) -> tuple[Tensor, ...]:
        """Run on tubes (n, 1, sections, 48, 64).

        Returns:
            The cells (n, `TUBE_CHANNELS`, sections / 2) and the landmarks (n, `LANDMARKS`, sections / 2).
        """
        fine = self.fine(tube)
        middle = self.coarse[:2](fine)
        sections = self.coarse[2:](middle).flatten(2)
        cells = self.along(sections).float()
        # The centre within each section is a soft argmax, which keeps it tied to a position in the image.
        votes = self.votes(fine).float()
        weights = votes[:, :1].flatten(3).softmax(dim=3)
        center = (weights * (votes[:, 1:] + self.places).flatten(3)).sum(dim=3)
        # Landmarks are read before the 1D convolutions mix the sections, and each rib on its own side.
        ribs = self.rib(middle).float()
        right_and_left = [side.flatten(3).logsumexp(dim=3) for side in (ribs[..., :3], ribs[..., -3:])]
        # Channels 2 and 3 are the offsets within the section, where the 1D head only adds a correction.
        cells = torch.cat([cells[:, :2], center + cells[:, 2:4] / 4, cells[:, 4:]], dim=1)
        return cells, torch.cat([self.marks(sections).float(), *right_and_left], dim=1)


class SliceNet(nn.Module):
    """A 2D U-Net that finds vertebral bodies, their boxes and discs in a sagittal MR slice."""

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 96, 128)
        self.down = nn.ModuleList(
            [nn.Sequential(conv_block(2, 3, 32, 4, 2), Residual(conv_block(2, 32, 32)))]
        )
        for in_channels, out_channels, depth in zip(widths, widths[1:], (2, 2, 3), strict=False):
            blocks = (Residual(conv_block(2, out_channels, out_channels)) for _ in range(depth))
            self.down.append(nn.Sequential(conv_block(2, in_channels, out_channels, 2, 2), *blocks))
        self.up = nn.ModuleList(UpBlock(2, widths[n], widths[n - 1]) for n in (3, 2, 1))
        self.near = nn.Conv2d(32, layout.SLICE_CHANNELS, 1)
        self.far = nn.Conv2d(64, layout.SLICE_CHANNELS, 1)
        self.taper = nn.Conv2d(64, 1, 1)
        self.anomalies = nn.Conv2d(64, layout.ARCH_OFFSET.stop - layout.TRANSITIONAL, 1)
        # A new head starts at what is usual: no transitional body, no arch, and a body 4 cm in front.
        self.register_buffer("anomalies_prior", torch.tensor([-3.0, -4.0, -5.0, 1.0])[:, None, None])
        nn.init.zeros_(self.anomalies.weight)
        nn.init.constant_(self.near.bias[: layout.BODY + 1], -4)  # Nearly every cell is background.

    def forward(self, slices: Tensor) -> tuple[Tensor, ...]:
        """Run on triplets of slices (n, 3, y, z).

        Returns:
            The cells (n, `SLICE_CHANNELS`, y / 2, z / 2), the taper (n, 1, y / 2, z / 2), and the
            channels from `TRANSITIONAL` on (n, 4, y / 2, z / 2).
        """
        # Dividing by the middle slice's local mean removes the bias field and the scanner's units.
        downsampled = functional.avg_pool2d(slices[:, 1:2], 8)
        local_mean = functional.avg_pool2d(downsampled, 7, 1, 3, count_include_pad=False)
        local_mean = functional.interpolate(local_mean, scale_factor=8.0, mode="bilinear")
        features = torch.log(0.3 + slices / (local_mean + 0.04))
        skips = []
        for down in self.down:
            features = down(features)
            skips.append(features)
        for up, skip in zip(self.up, skips[-2::-1], strict=True):
            coarser, features = features, up(features, skip)
        # Three of the heads read the decoder's last but one stage, which has more channels.
        far = functional.interpolate(self.far(coarser), scale_factor=2.0)
        taper = functional.interpolate(self.taper(coarser), scale_factor=2.0)
        anomalies = functional.interpolate(self.anomalies(coarser), scale_factor=2.0, mode="bilinear")
        return self.near(features) + far, 1 + taper, anomalies + self.anomalies_prior
