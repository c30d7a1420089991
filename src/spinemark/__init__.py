"""Find and name every vertebra in a CT or sagittal MR scan.

The public names load on first use, so that importing the package, as `spinemark --help` does, costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spinemark.errors import SpinemarkError as SpinemarkError
    from spinemark.locator import Locator as Locator
    from spinemark.locator import locate as locate
    from spinemark.numbering import renumber as renumber
    from spinemark.reading import read_scan as read_scan
    from spinemark.scan import Scan as Scan
    from spinemark.spine import Spine as Spine

__version__ = "0.1.0"

_HOMES = {
    "Locator": "locator",
    "Scan": "scan",
    "Spine": "spine",
    "SpinemarkError": "errors",
    "locate": "locator",
    "read_scan": "reading",
    "renumber": "numbering",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'spinemark' has no attribute {name!r}")
    return getattr(import_module(f"spinemark.{_HOMES[name]}"), name)
