"""The networks. `layout` says what their axes and channels mean."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from spinemark.methods.net import layout

Size = int | tuple[int, ...]
_LAYERS = {1: (nn.Conv1d, nn.BatchNorm1d), 2: (nn.Conv2d, nn.BatchNorm2d), 3: (nn.Conv3d, nn.BatchNorm3d)}


def _conv(axes: int, before: int, after: int, size: Size = 3, stride: Size = 1, **options: Size) -> nn.Module:
    convolution, norm = _LAYERS[axes]
    options.setdefault("padding", 0 if size == stride else 1)
    return nn.Sequential(
        convolution(before, after, size, stride, bias=False, **options), norm(after), nn.ReLU(True)
    )


class _Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class _Up(nn.Module):
    """Coarse features, doubled in size and merged into finer ones."""

    def __init__(self, axes: int, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow, self.merge = _conv(axes, coarse, fine, 1), _conv(axes, fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        narrow = self.narrow(coarse)
        if narrow.dim() < 5 or not torch.onnx.is_in_onnx_export():
            return self.merge(fine + functional.interpolate(narrow, scale_factor=2.0))
        # ONNX Runtime's own doubling in 3D takes a fifth of the whole network's time. This gives the same.
        planes = functional.interpolate(narrow.flatten(1, 2), scale_factor=2.0).unsqueeze(2)
        pairs = fine.reshape(planes.shape[0], planes.shape[1], 2, *planes.shape[3:])
        return self.merge((pairs + planes).reshape(fine.shape))


class ColumnNet(nn.Module):
    """A 3D U-Net that marks the line through the bodies, and guesses levels from the organs around them."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_conv(3, 1, 16, 4, 2), _conv(3, 16, 16))
        self.middle = nn.Sequential(_conv(3, 16, 48, 2, 2), _Residual(_conv(3, 48, 48)))
        self.coarse = nn.Sequential(_conv(3, 48, 80, 2, 2), *(_Residual(_conv(3, 80, 80)) for _ in range(3)))
        self.up_middle, self.up_fine = _Up(3, 80, 48), _Up(3, 48, 16)
        self.line, self.level = nn.Conv3d(16, 3, 1), nn.Conv3d(48, layout.CLASSES, 1)
        self.pose = nn.Conv3d(48, 3, 1)
        nn.init.constant_(self.line.bias[:1], -5)

    def forward(self, volume: Tensor) -> tuple[Tensor, ...]:
        """The line's logit with the offset to it in the axial plane, the level logits, and the pose."""
        fine = self.fine(volume)
        middle = self.middle(fine)
        middle = self.up_middle(self.coarse(middle), middle)
        return self.line(self.up_fine(middle, fine)), self.level(middle), self.pose(middle)


class TubeNet(nn.Module):
    """3D convolutions that shrink each section of the straightened spine to a vector, then 1D ones along it.

    It sees about 60 mm up and down: enough to know a landmark, too little to count. Counting is the chain's.
    """

    def __init__(self) -> None:
        super().__init__()
        across = (1, 2, 2)
        self.fine = nn.Sequential(
            _conv(3, 1, 32, 4, 2),
            _conv(3, 32, 32),
            _conv(3, 32, 48, (3, 2, 2), across, padding=(1, 0, 0)),
            _Residual(_conv(3, 48, 48)),
        )
        self.coarse = nn.Sequential(
            _conv(3, 48, 64, (3, 2, 2), across, padding=(1, 0, 0)),
            _Residual(_conv(3, 64, 64)),
            _conv(3, 64, 64, across, across),
            nn.Dropout3d(0.1),
            _conv(3, 64, 160, (1, 3, 4), padding=0),
        )
        self.along = nn.Sequential(
            *(_Residual(_conv(1, 160, 160, dilation=step, padding=step)) for step in (1, 2, 4, 2)),
            nn.Dropout(0.1),
            nn.Conv1d(160, layout.TUBE_CHANNELS, 1),
        )
        self.votes = nn.Conv3d(48, 3, 1)
        self.marks, self.rib = nn.Conv1d(160, layout.RIBS.start, 1), nn.Conv3d(64, 1, 1)
        cells = [axis.reshape(-1, 4).mean(axis=1) for axis in (layout.TUBE_BACK_MM, layout.TUBE_LEFT_MM)]
        places = torch.stack(torch.meshgrid(*(torch.tensor(c).float() for c in cells), indexing="ij"))
        self.register_buffer("places", places[:, None] / layout.OFFSET_UNIT_MM)

    def forward(self, tube: Tensor) -> tuple[Tensor, ...]:
        fine = self.fine(tube)
        middle = self.coarse[:2](fine)
        sections = self.coarse[2:](middle).flatten(2)
        cells = self.along(sections).float()
        # A section's cells vote for the centre, which keeps its place in the image.
        votes = self.votes(fine).float()
        weights = votes[:, :1].flatten(3).softmax(dim=3)
        center = (weights * (votes[:, 1:] + self.places).flatten(3)).sum(dim=3)
        # Landmarks are read before the sections hear of each other, and each rib on its own side.
        ribs = self.rib(middle).float()
        sides = [side.flatten(3).logsumexp(dim=3) for side in (ribs[..., :3], ribs[..., -3:])]
        return (
            torch.cat([cells[:, :2], center + cells[:, 2:4] / 4, cells[:, 4:]], dim=1),
            torch.cat([self.marks(sections).float(), *sides], dim=1),
        )


class SliceNet(nn.Module):
    """A 2D U-Net that finds bodies, their boxes and discs in a sagittal MR slice."""

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 96, 128)
        self.down = nn.ModuleList([nn.Sequential(_conv(2, 3, 32, 4, 2), _Residual(_conv(2, 32, 32)))])
        for before, after, depth in zip(widths, widths[1:], (2, 2, 3), strict=False):
            blocks = (_Residual(_conv(2, after, after)) for _ in range(depth))
            self.down.append(nn.Sequential(_conv(2, before, after, 2, 2), *blocks))
        self.up = nn.ModuleList(_Up(2, widths[n], widths[n - 1]) for n in (3, 2, 1))
        self.near = nn.Conv2d(32, layout.SLICE_CHANNELS, 1)
        self.far = nn.Conv2d(64, layout.SLICE_CHANNELS, 1)
        self.taper = nn.Conv2d(64, 1, 1)
        nn.init.constant_(self.near.bias[: layout.BODY + 1], -4)

    def forward(self, slices: Tensor) -> tuple[Tensor, ...]:
        # Dividing by the local mean takes out the coil's fall-off and the scanner's units.
        mean = functional.avg_pool2d(
            functional.avg_pool2d(slices[:, 1:2], 8), 7, 1, 3, count_include_pad=False
        )
        mean = functional.interpolate(mean, scale_factor=8.0, mode="bilinear")
        features, skips = torch.log(0.3 + slices / (mean + 0.04)), []
        for down in self.down:
            features = down(features)
            skips.append(features)
        for up, skip in zip(self.up, skips[-2::-1], strict=True):
            wider, features = features, up(features, skip)
        far, taper = (
            functional.interpolate(head(wider), scale_factor=2.0) for head in (self.far, self.taper)
        )
        return self.near(features) + far, 1 + taper


class OutlineNet(nn.Module):
    """A 2D U-Net whose cells vote for each point of a body's outline, and say how far off it may be."""

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 48, 80, 96)
        self.down = nn.ModuleList([nn.Sequential(_conv(2, 2, 32, 4, 2), _Residual(_conv(2, 32, 32)))])
        for before, after in itertools.pairwise(widths):
            blocks = (_Residual(_conv(2, after, after)) for _ in range(2))
            self.down.append(nn.Sequential(_conv(2, before, after, 2, 2), *blocks))
        self.up = nn.ModuleList(_Up(2, widths[n], widths[n - 1]) for n in (3, 2, 1))
        self.votes = nn.Conv2d(32, 5 * layout.OUTLINE_POINTS, 1)
        steps = torch.tensor(
            layout.cell_positions(layout.OUTLINE_PIXELS // 2, 2) - (layout.OUTLINE_PIXELS - 1) / 2
        )
        self.register_buffer("places", torch.cartesian_prod(steps, steps).T.float())

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        """The points (n, 10, 2) in pixels from the middle, and the log of the error to expect in each."""
        features, skips = crops, []
        for down in self.down:
            features = down(features)
            skips.append(features)
        for up, skip in zip(self.up, skips[-2::-1], strict=True):
            features = up(features, skip)
        votes = self.votes(features).float().reshape(-1, layout.OUTLINE_POINTS, 5, self.places.shape[1])
        weights = votes[:, :, :1].softmax(dim=3)
        points = (weights * (self.places + votes[:, :, 1:3].tanh())).sum(dim=3)
        return points, (weights.detach() * votes[:, :, 3:]).sum(dim=3)
