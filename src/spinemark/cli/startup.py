"""Shortening the start of a command. For one scan, imports cost as much as the work."""

from __future__ import annotations

import importlib
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from spinemark.core.scan import Modality, Scan


def import_nibabel_alone() -> None:
    """Import nibabel without pydicom, which triples the time. It is for header extensions that we skip.

    No other thread may be importing.
    """
    if "pydicom" in sys.modules:
        return
    sys.modules["pydicom"] = None  # type: ignore[assignment]  # Python's mark for a module that is missing.
    try:
        importlib.import_module("nibabel")
    finally:
        del sys.modules["pydicom"]


def read_meanwhile(path: Path, modality: Modality | None, series: str | None) -> Future[Scan]:
    """Read a NIfTI file on another thread, while this one imports. Inflating it runs without the GIL."""
    from spinemark.core.threads import one_blas_thread
    from spinemark.reading import read_scan

    # Its first call lists the loaded libraries, which can deadlock with a thread that is loading one.
    with one_blas_thread():
        importlib.import_module("spinemark.reading.nifti")
    reader = ThreadPoolExecutor(1)
    scan = reader.submit(read_scan, path, modality=modality, series=series)
    reader.shutdown(wait=False)
    return scan


def import_libraries(method: str, threads: int) -> None:
    """Import what a method will need, so that this overlaps with work that runs without the GIL.

    The pipeline's modules therefore say `import scipy`, which loads no subpackage until one is used.
    """
    import numpy

    from spinemark.core.threads import one_blas_thread

    # SciPy fetches every attribute of NumPy, and would spend a fifth of its time on this Fortran tool.
    numpy.f2py = lazy_loader.load("numpy.f2py", suppress_warning=True)
    if method != "net":  # Numba imports SciPy as it detects, and two threads must not both do so.
        importlib.import_module("numba")
        importlib.import_module("scipy.ndimage")
    elif threads > 1:
        with one_blas_thread():  # As above.
            threading.Thread(target=importlib.import_module, args=["scipy.ndimage"]).start()
