import os
import subprocess
import sys
import threading

import pytest

from spinemark.core.threads import thread_map

SCRIPT = """
from spinemark.methods.kernels import kernel

@kernel
def double(x):
    return 2 * x

@kernel
def quadruple(x):
    return double(double(x))

print(quadruple(3))
"""


def run_script(folder, **environment):
    script = folder / "script.py"
    if not script.exists():
        script.write_text(SCRIPT)
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, script], env=inherited | environment, capture_output=True, text=True
    )
    assert done.stdout == "12\n", done.stderr
    return done.stderr


def test_only_the_first_run_compiles_and_it_says_so_once(tmp_path):
    assert run_script(tmp_path).count("Compiling") == 1
    assert run_script(tmp_path) == ""


def test_kernels_run_with_no_writable_cache_folder(tmp_path):
    # A file in the folder's place blocks it even for root, whom permissions do not stop.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    assert "NUMBA_CACHE_DIR" in run_script(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))


@pytest.mark.parametrize("threads", [1, 3])
def test_thread_map_keeps_the_order_and_the_limit(threads):
    results = thread_map(lambda n: (n * n, threading.get_ident()), range(50), threads)
    assert [square for square, _ in results] == [n * n for n in range(50)]
    assert len({ident for _, ident in results}) <= threads
