"""What every format's reader returns: voxels in the patient, before the modality is settled."""

from dataclasses import dataclass

import numpy as np

from spinemark.scan import DicomSeries, Modality

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])

NO_ORIENTATION = "The file does not say which way the patient lies, so head and foot may be mistaken."


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: np.ndarray
    voxel_to_lps: np.ndarray
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    modality: Modality | None = None
    """The modality, where the file states it."""
    dicom: DicomSeries | None = None


def rescaled(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """`stored * slope + intercept`, as int16 where that is exact and else as float32. May reuse `stored`."""
    if slope == 1 and intercept == 0:
        return stored
    if stored.dtype.kind in "iu" and slope.is_integer() and intercept.is_integer():
        ends = [int(end) * slope + intercept for end in (stored.min(), stored.max())]
        if max(map(abs, [*ends, slope, intercept])) < 2**15:
            # 16-bit arithmetic wraps round, so a result that fits is exact whatever the steps to it.
            values = stored.view(np.int16) if stored.itemsize == 2 else stored.astype(np.int16)
            if slope != 1:
                values *= np.int16(slope)
            values += np.int16(intercept)
            return values
    with np.errstate(over="ignore", invalid="ignore"):
        values = stored.astype(np.float32, copy=False)
        values *= np.float32(slope)
        values += np.float32(intercept)
    return values
