"""Arguments of the public functions that take one item or several."""

from collections.abc import Iterable
from os import PathLike
from typing import Any


def as_tuple(items: object) -> tuple[Any, ...]:
    """The items of an argument that takes one or several. A string or a path is one item."""
    if isinstance(items, str | PathLike) or not isinstance(items, Iterable):
        return (items,)
    return tuple(items)
