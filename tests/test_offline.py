"""Nothing is sent, queued or left behind unless the user asked."""

import os
import subprocess
import sys


def test_a_run_writes_nothing_into_the_home_folder(tmp_path):
    (home := tmp_path / "home").mkdir()
    # ONNX Runtime keeps quiet by itself where a variable says that this is CI.
    bare = {"PATH": os.environ["PATH"], "HOME": str(home)}
    subprocess.run([sys.executable, "-m", "spinemark", "demo"], cwd=tmp_path, env=bare, check=True)
    assert (tmp_path / "spinemark-demo/synthetic-phantom.json").exists()
    assert list(home.rglob("*")) == []
