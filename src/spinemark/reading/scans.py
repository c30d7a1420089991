"""Reading a scan, whatever it is stored as."""

from pathlib import Path
from typing import Any

from spinemark.errors import ScanError
from spinemark.reading.nifti import read_nifti
from spinemark.reading.volume import Volume
from spinemark.scan import Grid, Modality, Scan, Source


def read_volume(path: Path) -> Volume:
    try:
        return read_nifti(path)
    except OSError as error:
        raise ScanError(f"Cannot read {path}: {error.strerror}.") from error


def read_scan(source: Any, *, modality: Modality | str | None = None, series: str | None = None) -> Scan:
    if isinstance(source, Scan):
        return source
    volume = read_volume(Path(source))
    modality = modality or ("CT" if volume.voxels.min() < -200 else "MR")
    grid = Grid(volume.voxels.shape, volume.voxel_to_lps)
    return Scan(volume.voxels, volume.voxel_to_lps, modality, Source(grid, Path(source)), volume.warnings)
