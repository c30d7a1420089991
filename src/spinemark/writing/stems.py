"""The rule that a file is replaced only if it is our own uncorrected result for the same scan."""

import itertools
import os
import re
from collections.abc import Collection
from pathlib import Path

from spinemark.anatomy import LEVELS
from spinemark.writing.formats import BY_SUFFIX, FORMATS
from spinemark.writing.seal import Seal
from spinemark.writing.tables import is_empty_csv

_LEVEL = f"(?:{'|'.join(LEVELS)})"
_EXTRACT_SUFFIX = re.compile(rf"_{_LEVEL}(?:-{_LEVEL})?\.nii\.gz$")


def free_stem(
    folder: Path, stem: str, suffixes: Collection[str], seal: Seal, taken: Collection[str]
) -> tuple[str, str | None]:
    """The first of `stem`, `stem_spinemark`, `stem_spinemark2`... that will do, and why `stem` will not."""

    def obstacle(name: str) -> str | None:
        if name in taken:
            return f"Another input is also called {name}"
        return _file_in_the_way(folder, name, suffixes, seal)

    if not (cause := obstacle(stem)):
        return stem, None
    others = (f"{stem}_spinemark{n if n > 1 else ''}" for n in itertools.count(1))
    return next(itertools.filterfalse(obstacle, others)), cause


def sealed_files(folder: Path, stem: str) -> dict[str, Seal]:
    """The seals of our files with this stem, by suffix."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a cohort's folder is large, and Path objects are slow)
    except OSError:
        return {}
    rests = sorted(name.removeprefix(stem) for name in names if name.startswith(stem))
    suffixes = [*BY_SUFFIX, *filter(_EXTRACT_SUFFIX.fullmatch, rests)]
    return {suffix: seal for suffix in suffixes if (seal := Seal.read(folder / f"{stem}{suffix}"))}


def is_output(path: Path) -> bool:
    """Whether a file that could pass for a scan is one of our label maps, extracts or reports."""
    name = path.name
    likely = name.endswith((FORMATS["labelmap"].suffix, FORMATS["sr"].suffix)) or _EXTRACT_SUFFIX.search(name)
    return bool(likely and Seal.read(path))


def _file_in_the_way(folder: Path, stem: str, suffixes: Collection[str], seal: Seal) -> str | None:
    # Even a file that would not be replaced counts if it is ours: one stem never holds two results.
    ours = sealed_files(folder, stem)
    for suffix, old in ours.items():
        if old.edited:
            return f"{stem}{suffix} has been edited"
        if not seal.may_replace(old):
            return f"{stem}{suffix} {'is a corrected result' if old.corrected else 'belongs to another scan'}"
    for suffix in suffixes:
        path = folder / f"{stem}{suffix}"
        if suffix not in ours and os.path.lexists(path) and not is_empty_csv(path):
            return f"{path.name} is there already and is not a spinemark result"
    return None
