"""Choosing file names that are free, and valid on every system."""

import itertools
import re
from collections.abc import Callable

_NOT_IN_FILE_NAMES = re.compile(r'^\.|[\x00-\x1f/\\:*?"<>|]')
_DEVICE_NAME = re.compile(
    r"(?:^|(?<=/))(?:CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(?:COM|LPT)[0-9¹²³])(?= *(?:[./]|$))", re.IGNORECASE
)
"""Windows takes such a name for a device, in any folder and with any extension."""
_MAX_STEM_LENGTH = 60
"""With four bytes a character and a suffix, still within the 255 bytes of a file name."""


def free_name(preferred: str, is_taken: Callable[[str], object]) -> str:
    """The first of `<preferred>`, `<preferred>_spinemark`, `<preferred>_spinemark2`… that is not taken."""
    others = (f"{preferred}_spinemark{n if n > 1 else ''}" for n in itertools.count(1))
    return next(itertools.filterfalse(is_taken, itertools.chain([preferred], others)))


def claim_name(preferred: str, taken: set[str]) -> str:
    """Find a free name and add it to `taken`, which ignores letter case, as some file systems do."""
    name = free_name(without_device_names(preferred), lambda name: name.casefold() in taken)
    taken.add(name.casefold())
    return name


def file_stem(text: str) -> str:
    """A user's text as a stem that is not hidden, stays in its folder, and is allowed on every system."""
    return without_device_names(_NOT_IN_FILE_NAMES.sub("_", text)[:_MAX_STEM_LENGTH])


def without_device_names(path: str) -> str:
    """A relative path with an underscore after each name that Windows reserves: `CON` becomes `CON_`."""
    return _DEVICE_NAME.sub(r"\g<0>_", path)
