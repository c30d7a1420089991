from typing import NamedTuple

import pytest

from spinemark.cli import run
from tests.support.beads import bead_scan, beads, save_scan  # noqa: F401


class Ended(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def spinemark(capsys, monkeypatch, tmp_path):
    """Calls the command line in an empty folder. A text is split at its spaces; a path is one word."""
    monkeypatch.chdir(tmp_path)

    def call(*parts):
        words = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        return Ended(run(words), *capsys.readouterr())

    return call


@pytest.fixture
def centers(tmp_path, beads):  # noqa: F811
    """Writes `scan.nii.gz`, for `--method beads`, and gives its centres."""
    scan, centers = bead_scan()
    save_scan(scan, tmp_path / "scan.nii.gz")
    return centers
