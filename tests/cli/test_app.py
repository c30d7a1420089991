import os
import subprocess
import sys

import pytest

from spinemark import __version__
from spinemark.cli import console
from spinemark.cli.progress import showing_progress


def test_version(spinemark):
    assert spinemark("--version") == (0, f"spinemark {__version__}\n", "")


def test_no_command_shows_the_help_and_is_a_wrong_call(spinemark):
    ended = spinemark()
    assert ended.status == 2
    assert "locate" in ended.err


@pytest.mark.parametrize("call", ["find x", "locate", "locate x", "locate x -o y --colour", "train net"])
def test_a_wrong_call_is_one_line(spinemark, call):
    status, out, err = spinemark(call)
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_help_loads_no_heavy_library():
    call = [sys.executable, "-X", "importtime", "-m", "spinemark", "--help"]
    ended = subprocess.run(call, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "rich", "dask", "SimpleITK", "onnxruntime"}


def test_a_closed_pipe_is_no_error():
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run(
        [sys.executable, "-m", "spinemark", "--version"], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_an_unexpected_error_has_no_traceback(spinemark, monkeypatch):
    def broken(path):
        raise RuntimeError("first line\nsecond line")

    monkeypatch.delenv("SPINEMARK_TRACEBACK", raising=False)
    monkeypatch.setattr("spinemark.reading.series.list_series", broken)
    status, _, err = spinemark("series x")
    assert (status, err.count("\n")) == (1, 1)
    assert "RuntimeError: first line second line" in err


def test_text_is_neither_markup_nor_terminal_codes(capsys):
    console.say("[bold]a[/red]\x1b]0;title\x07")
    assert capsys.readouterr().out == "[bold]a[/red] ]0;title \n"


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_with_or_without_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with showing_progress() as show:
        for done in range(1, 501):
            show("[trees]", done, 500)
    err = capsys.readouterr().err
    assert "[trees]" in err
    assert "500/500" in err
    assert terminal or err.count("\n") < 10
