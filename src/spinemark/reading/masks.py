"""Label images of vertebrae."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinemark.anatomy import VERSE_NUMBERS
from spinemark.reading.scans import read_volume
from spinemark.scan import Grid


@dataclass(frozen=True, eq=False)
class Mask:
    grid: Grid
    voxels: np.ndarray
    levels: dict[int, str]
    """The level of each value that marks a vertebra in `voxels`, head to foot."""


def read_mask(path: Path | str, scheme: str | None) -> Mask:
    volume = read_volume(Path(path))
    present = np.unique(volume.voxels)
    levels = {n: level for level, n in VERSE_NUMBERS.items() if n in present}
    return Mask(Grid(volume.voxels.shape, volume.voxel_to_lps), volume.voxels, levels)
