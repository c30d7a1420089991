"""Numba kernels: compiled on first use, and cached on disk."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)

# Sums may be reordered, so that loops vectorise, but infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_COMPILING = "Compiling the kernels for this machine, which takes some seconds."
_CACHED = f"{_COMPILING} Later runs load them from a cache."
_UNCACHED = (
    f"{_COMPILING} No cache folder is writable, so every run does: set NUMBA_CACHE_DIR to one that is."
)


class _CompileNotice(event.Listener):
    """Warns once that compiling slows this run. Numba sends no event for a cached kernel."""

    def __init__(self) -> None:
        self.messages: dict[Any, str] = {}

    def on_start(self, compiling: event.Event) -> None:
        if message := self.messages.get(compiling.data["dispatcher"]):
            self.messages.clear()
            log.warning(message)

    def on_end(self, compiling: event.Event) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)


def kernel(function: Function) -> Function:
    """Compile `function` with Numba. It releases the GIL, so `thread_map` spreads it over cores.

    Numba recompiles a cached kernel only when its own file changes, so kernels that call each other must
    share a file.
    """
    try:
        compiled, message = numba.njit(cache=True, **_OPTIONS)(function), _CACHED
    except RuntimeError:  # No cache folder: the installation and the home folder are read-only.
        compiled, message = numba.njit(**_OPTIONS)(function), _UNCACHED
    _notice.messages[compiled] = message
    return compiled
