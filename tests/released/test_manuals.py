"""A program that follows the manual of a release keeps working.

`manuals.zip` holds each release's `README.md` and `docs/*.md`. Blocks marked `python` are run. Those
marked `py` need a cluster, a PACS or training, so only their imports are.
"""

import ast
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from spinemark import ct_phantom
from tests.support.beads import save_scan
from tests.support.remembering import remembering  # noqa: F401

FENCE = re.compile(r"^ *```(python|py)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
with zipfile.ZipFile(Path(__file__).with_name("manuals.zip")) as archive:
    BLOCKS = {name: FENCE.findall(archive.read(name).decode()) for name in archive.namelist()}


@pytest.fixture(scope="module")
def phantom(tmp_path_factory):
    scan = ct_phantom(first="T12", spacing_mm=2.5, width_mm=150).scan
    return save_scan(scan, tmp_path_factory.mktemp("phantom") / "scan.nii.gz")


@pytest.mark.usefixtures("remembering")
@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_the_python_of_a_released_page_runs(page, phantom, tmp_path, monkeypatch):
    shutil.copy(phantom, tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for language, block in BLOCKS[page]:
        tree = ast.parse(block)
        if language == "py":
            tree.body = [line for line in tree.body if getattr(line, "module", "").startswith("spinemark")]
        exec(compile(tree, page, "exec"), namespace)


def test_the_paths_that_only_their_prose_names():
    from spinemark.cohort.decisions import apply_decisions
    from spinemark.errors import SpinemarkError
    from spinemark.writing.result import save_result

    homes = [each.__module__ for each in (apply_decisions, SpinemarkError, save_result)]
    assert homes == ["spinemark.cohort.decisions", "spinemark.errors", "spinemark.writing.result"]
