"""Inherited configuration, and cache files that a crash truncated."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from qscope import ROOT
from qscope.core import jit


@pytest.mark.long
def test_plots_ignore_inherited_matplotlib_settings(qscope):
    qscope("solve cliff --out a")
    Path("matplotlibrc").write_text("text.usetex: True\ntext.latex.preamble: \\nonsense")
    env = os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    command = [sys.executable, ROOT / "main.py", "export", "a", "--plot", "a.png"]
    process = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


SCRIPT = """
from pathlib import Path
from qscope.core import jit
jit.ROOT = Path.cwd()

@jit.compiled
def double(x):
    return 2 * x

print(double(21), "loaded" if double.stats.cache_hits else "compiled")
"""


@pytest.mark.long
@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_truncated_cache_file_is_recompiled(tmp_path, suffix):
    def run_script():
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        return subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=env, text=True).strip()

    (tmp_path / "script.py").write_text(SCRIPT)
    run_script()
    (path,) = tmp_path.rglob(f"*{suffix}")
    complete = path.read_bytes()
    first_trailer_end = complete.index(jit.PICKLE_TRAILER) + 2 if suffix == ".nbi" else 1
    for truncated in (
        complete[:first_trailer_end],
        complete[: len(complete) // 2],
        complete[:-1],
        bytes(len(complete)),
    ):
        path.write_bytes(truncated)
        jit.remove_truncated_files(path.parents[1])
        assert not path.exists()
    path.touch()
    assert [run_script(), run_script()] == ["42 compiled", "42 loaded"]
