"""Shortening the start of a command. For one scan, imports cost as much as the work."""

import importlib
import sys
import threading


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


def import_scipy_meanwhile() -> None:
    """Import SciPy on another thread, while this one reads and detects, which mostly run without the GIL.

    So the pipeline's modules say `import scipy`, which loads no subpackage until one is used.
    """
    from spinemark.core.threads import one_blas_thread

    # Its first call lists the loaded libraries, which can deadlock with a thread that is loading one.
    with one_blas_thread():
        threading.Thread(target=importlib.import_module, args=["scipy.ndimage"]).start()
