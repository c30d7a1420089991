"""Nothing is sent, queued or left behind unless the user asked."""

import os
import subprocess
import sys

from spinemark import mr_phantom
from tests.support.beads import save_scan


def test_a_run_writes_nothing_into_the_home_folder(tmp_path):
    (home := tmp_path / "home").mkdir()
    # ONNX Runtime keeps quiet by itself where a variable says that this is CI.
    bare = {"PATH": os.environ["PATH"], "HOME": str(home)}
    save_scan(mr_phantom(slices=1).scan, tmp_path / "a.nii")
    call = [sys.executable, "-m", "spinemark", "locate", "a.nii", "-o", "out"]
    subprocess.run(call, cwd=tmp_path, env=bare, check=True)
    assert (tmp_path / "out/a.json").exists()
    assert list(home.rglob("*")) == []
