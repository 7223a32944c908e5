"""The examples in docs/architecture.md work when added to a copy of the project as documented."""

import re
import shutil
import subprocess
import sys

import pytest

from qscope import ROOT

REGISTRY_ENTRIES = {
    "agents/registry.py": 'from .tabular.cautious import Cautious\nLEARNERS["cautious"] = Cautious',
    "game/worlds/registry.py": 'from .corridor import Corridor\nWORLD_CLASSES["corridor"] = Corridor',
    "game/rendering/scene_renderer.py": (
        'from .worlds.corridor import CorridorView\nVIEW_CLASSES["corridor"] = CorridorView'
    ),
}
USAGE_SCRIPT = """
from qscope import cli
assert cli.main("train corridor --learner cautious --steps 50000 --out c.qscope".split()) == 0
from pathlib import Path
from qscope.game.app.launch_options import LaunchOptions
from tests.game.ui.app_driver import AppDriver
with AppDriver(LaunchOptions("play", file=Path("c.qscope"))) as app:
    app.wait_until_idle()
    app.press_keys(*["right"] * 7)
    assert app.session.modes.current.result.title == "Par! A perfect game"
    assert "Solved" in app.get_texts() and app.find_control("learner").text == "Cautious"
"""


@pytest.mark.long
def test_new_learner_and_world_need_only_documented_files(tmp_path):
    for directory in ("qscope", "agents", "game", "assets", "tests/game/ui"):
        shutil.copytree(
            ROOT / directory, tmp_path / directory, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL)
    assert len(examples) == len(REGISTRY_ENTRIES)
    for name, code in examples:
        (tmp_path / name).write_text(code, encoding="utf-8")
    for name, entry in REGISTRY_ENTRIES.items():
        with (tmp_path / name).open("a", encoding="utf-8") as registry_file:
            registry_file.write(entry)
    subprocess.run([sys.executable, "-c", USAGE_SCRIPT], cwd=tmp_path, check=True)
