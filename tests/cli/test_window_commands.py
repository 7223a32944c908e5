import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qscope import ROOT
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from qscope.storage.recordings import Recording, write_recording

HEADLESS_SCRIPT = """
import sys
from qscope.cli import main
for line in ("train fetch:2 --steps 9 --out a", "evaluate a", "solve cliff", "export a --curve c.csv"):
    assert main(line.split()) == 0
assert not {"pygame", "torch", "matplotlib", "gymnasium"} & sys.modules.keys()
assert main("export a --gif a.gif".split()) == 0
assert "pygame_gui" not in sys.modules
"""


def test_worlds_and_run_configs_reach_the_window(qscope, launches):
    for line in (
        "",
        "race cliff",
        "watch fetch:6x3",
        "edit windy",
        "learn --learner sarsa --alpha .2 --pace MAX --ladder",
    ):
        assert qscope(line).exit_code == 0
    default_launch, *world_launches, learn_launch = launches
    assert default_launch == LaunchOptions(show_home=True)
    assert [(launch.mode, launch.world.name) for launch in world_launches] == [
        ("race", "cliff"),
        ("watch", "fetch:6x3"),
        ("edit", "windy"),
    ]
    assert (learn_launch.mode, learn_launch.world.name, learn_launch.step_rate, learn_launch.use_curriculum) == (
        "learn",
        "fetch:5x5",
        math.inf,
        True,
    )
    assert (learn_launch.run_config.learner, learn_launch.run_config.build_settings(learn_launch.world).alpha) == (
        "sarsa",
        0.2,
    )


def test_files_reach_the_window(qscope, launches):
    qscope("solve cliff --out a.qscope")
    Path("mine.py").write_text("def q_values(state):\n    return [0, 1]")
    write_recording(Path("a.qplay"), Recording(open_world("cartpole"), "You", np.zeros(4), (1,), (0.0,)))
    for line in (
        "watch a.qscope --best",
        "learn --resume a.qscope",
        "replay a.qplay",
        "watch mine.py --world cartpole",
    ):
        assert qscope(line).exit_code == 0
    assert [
        (launch.mode, launch.world.name, launch.file.name, launch.use_best, launch.trusted_world)
        for launch in launches[:3]
    ] == [
        ("watch", "cliff", "a.qscope", True, None),
        ("learn", "cliff", "a.qscope", False, None),
        ("watch", "cartpole", "a.qplay", False, None),
    ]
    assert (launches[3].agent.name, launches[3].world.name) == ("mine.py", "cartpole")


@pytest.mark.long
def test_commands_without_a_window_import_only_what_they_use(tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", HEADLESS_SCRIPT],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert "pygame" not in process.stdout
