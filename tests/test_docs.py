"""The manual's Python runs, its links lead somewhere, and its commands and options exist."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from spinemark.cases.phantom import ct_phantom
from spinemark.cli.app import app
from tests.support.beads import save_scan
from tests.support.remembering import remembering  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMANDS = typer.main.get_command(app).commands


def text_of(page):
    return page.read_text(encoding="utf-8")


def python_blocks(page):
    """Each is padded to its line in the page, for the traceback's sake."""
    text = text_of(page)
    return ["\n" * text.count("\n", 0, m.start(2)) + m[2] for m in FENCE.finditer(text) if m[1] == "python"]


def options_of(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("-")}


def on_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def phantom(tmp_path_factory):
    return save_scan(ct_phantom().scan, tmp_path_factory.mktemp("phantom") / "scan.nii.gz")


@pytest.mark.usefixtures("remembering")
@on_pages([page for page in PAGES if python_blocks(page)])
def test_python_blocks_run(page, phantom, tmp_path, monkeypatch):
    shutil.copy(phantom, tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for block in python_blocks(page):
        exec(compile(block, str(page), "exec"), namespace)


@on_pages(PAGES)
def test_links_lead_somewhere(page):
    for target, fragment in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", FENCE.sub("", text_of(page))):
        path = page.parent / target if target else page
        assert path.exists(), target
        if fragment and path.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE)
            assert fragment in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@on_pages(PAGES)
def test_documented_commands_and_options_exist(page):
    text = text_of(page).replace("\\\n", " ")
    lines = [
        line
        for m in FENCE.finditer(text)
        if m[1] not in ("python", "py", "text")
        for line in m[2].split("\n")
    ]
    lines += re.findall(r"`([^`]+)`", FENCE.sub("", text))
    for line in lines:
        if call := re.match(r"\s*(?:\$ )?(?:\S*/bin/)?spinemark (.*)", line):
            name, *words = shlex.split(re.split(r" #| \| | && | > ", call[1])[0])
            assert name in (*COMMANDS, "--help", "--version", "COMMAND"), line
            if name in COMMANDS:
                used = set(
                    re.findall(r"(?:^|[ \[])(--?[a-z][a-z-]*)", " ".join(w for w in words if " " not in w))
                )
                assert used <= options_of(COMMANDS[name]) | {"--help"}, line


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_every_command_and_exactly_its_options(name):
    section = re.search(rf"^## {name}\n(.*?)(?=^## |\Z)", text_of(ROOT / "docs/commands.md"), re.M | re.S)
    assert section
    documented = set(re.findall(r"[ `\[](--[a-z][a-z-]*)", section[1]))
    assert documented == options_of(COMMANDS[name]) - {"-o", "--output"}
