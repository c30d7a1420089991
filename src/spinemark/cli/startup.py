"""Loading the method while the scan is read, since for one scan they take about as long."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from spinemark.errors import SpinemarkError
from spinemark.locator import Locator
from spinemark.reading import read_scan
from spinemark.reading.names import has_suffix
from spinemark.scan import AIR_HU, Modality, Scan

_LARGE_BYTES = 12 * 2**20
"""A smaller file is read too soon to hide anything behind, and a larger one is nearly always CT."""


def read_while_loading(path: Path, locator: Locator, modality: Modality | None, series: str | None) -> Scan:
    # Inflating releases the GIL. The other readers mostly run Python, and would gain nothing.
    if not (has_suffix(path, ".nii.gz") and path.is_file() and path.stat().st_size > _LARGE_BYTES):
        return read_scan(path, modality=modality, series=series)
    sys.setswitchinterval(2e-4)  # The reader needs the GIL for a moment after each block.
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_scan, path, modality=modality, series=series)
        with suppress(SpinemarkError):  # The scan itself will meet the same error, if it matters.
            # A few voxels of air make the method load its libraries, model and kernels.
            locator.detect(
                Scan(np.full((8, 8, 8), AIR_HU, np.int16), np.diag([2, 2, 2, 1]), modality or "CT")
            )
        return reading.result()
