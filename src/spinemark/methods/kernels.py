"""Numba kernels: compiled on first use, cached on disk, and run side by side in threads."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger(__name__)

# Sums may be reordered, so that loops vectorise, but infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_COMPILING = "Compiling the kernels for this machine, which takes some seconds."
_CACHED = f"{_COMPILING} Later runs load them from a cache."
_UNCACHED = (
    f"{_COMPILING} No cache folder is writable, so every run does: set NUMBA_CACHE_DIR to one that is."
)


class _CompileNotice(event.Listener):
    """Says once why a run is slow. Numba sends no event for a kernel that it loads from the cache."""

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
    """Compile `function` with Numba. It releases the GIL, so `in_threads` spreads it over cores.

    Numba renews a cached kernel only when its own file changes: keep kernels that call each other together.
    """
    try:
        compiled, message = numba.njit(cache=True, **_OPTIONS)(function), _CACHED
    except RuntimeError:  # Numba found nowhere to write: a read-only install and home.
        compiled, message = numba.njit(**_OPTIONS)(function), _UNCACHED
    _notice.messages[compiled] = message
    return compiled


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`function` of each item, in their order, on at most `threads` threads."""
    if threads <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
