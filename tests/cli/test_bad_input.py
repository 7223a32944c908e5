import os
import subprocess
import sys
from pathlib import Path

import pytest

from qscope import ROOT

FILES = {
    "junk.qscope": "junk",
    "ragged.txt": "S..\n.G",
    "endless.toml": 'gamma = 1\nstep_reward = 1\nmap = "S.G"',
    "short.py": "def q_values(state):\n    return [1]",
    "broken.py": "def q_values(state):\n    return 1 / 0",
    "typo.py": "def q_values(state:",
}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian fetch", "did you mean train"),
        ("train", "name a world"),
        ("train fecth", "did you mean fetch"),
        ("play nowhere", "unknown world"),
        ("race fetch:17", "2 to 16"),
        ("train fetch:1", "2 to 16"),
        ("train fetch --learner sarsaa", "did you mean sarsa"),
        ("learn fetch --learner x", "unknown learner"),
        ("train fetch --preset tiny-net", "is for cartpole"),
        ("train fetch --alpha 2", "alpha cannot be"),
        ("train fetch --gamma nan", "gamma cannot be"),
        ("train fetch --steps -5", "steps cannot be"),
        ("train fetch --seed -1", "seed cannot be"),
        ("train fetch --seed x", "--seed"),
        ("train fetch --alhpa 0.1", "did you mean --alpha"),
        ("train cliff --learner sarsa --lambda 0.9", "did you mean --trace"),
        ("train cliff --learner dqn --lr 0.001", "did you mean --learning-rate"),
        ("train fetch --alpha", "expected one argument"),
        ("train fetch --batch 3", "belongs to dqn"),
        ("train cartpole --goal-reward 3", "goal_reward"),
        ("train cartpole --ladder", "ladder is for Fetch"),
        ("learn cliff --ladder", "ladder is for Fetch"),
        ("learn fetch --pace quick", "pace cannot be"),
        ("train missing.toml", "missing.toml"),
        ("train ragged.txt", "row 2"),
        ("train endless.toml", "a cycle has positive reward"),
        ("solve endless.toml", "a cycle has positive reward"),
        ("train gym:Pendulum-v1", "discrete"),
        ("train fetch --steps 1e12 --out junk.qscope/x", "cannot write"),
        ("train fetch --steps 1e12 --out .", "directory"),
        ("train --resume missing.qscope", "missing.qscope"),
        ("train --resume good.qscope", "give a larger total"),
        ("train --resume good.qscope --steps 5", "already has 100"),
        ("train --resume good.qscope --steps 200 --seed 5", "--seed cannot change"),
        ("train --resume good.qscope --steps 200 --initial-q 4", "requires a restart"),
        ("train cliff --resume good.qscope --steps 200", "trained on Fetch 2×2"),
        ("evaluate missing.qscope", "missing.qscope"),
        ("evaluate ~nobody-at-all/a.qscope", "cannot read"),
        ("evaluate missing.py", "missing.py"),
        ("evaluate junk.qscope", "not a Qscope save"),
        ("evaluate good.qscope --world fetch:3", "trained on Fetch 2×2"),
        ("evaluate good.qscope --gamma 3", "gamma cannot be"),
        ("evaluate short.py", "--world"),
        ("evaluate short.py --world cliff", "4 finite numbers"),
        ("evaluate broken.py --world cliff", "broken.py, line 2: ZeroDivisionError"),
        ("watch missing.qscope", "missing.qscope"),
        ("watch junk.qscope", "not a Qscope save"),
        ("watch typo.py", "typo.py, line 1"),
        ("replay good.qscope", "not a Qscope recording"),
        ("lesson nothing", "unknown lesson"),
        ("edit fetch", "not a maze"),
        ("solve cartpole", "use train"),
        ("export good.qscope", "specify what to export"),
        ("export good.qscope --curve good.qscope", "duplicate path"),
        ("export good.qscope --curve a.csv --plot a.doc", ".png"),
        ("compare cliff --vary alpha", "--vary"),
        ("compare cliff --vary alhpa=0.1,0.2", "did you mean alpha"),
        ("compare cliff --seeds 0", "seeds cannot be"),
        ("compare cliff --cores 0", "cores cannot be"),
    ],
)
def test_bad_input_is_one_line_and_status_2_and_changes_nothing(qscope, launches, home, line, message):
    for name, text in FILES.items():
        Path(name).write_text(text)
    if "good" in line:
        qscope("train fetch:2 --steps 100 --out good.qscope")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    exit_code, stdout, stderr = qscope(line)
    assert (exit_code, stdout, stderr.count("\n"), launches) == (2, "", 1, [])
    assert message in stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert not os.listdir(home)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_is_one_line_and_status_2(tmp_path):
    display_variables = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "SDL_VIDEO_DRIVER")
    env = {name: value for name, value in os.environ.items() if name not in display_variables} | {
        "XDG_RUNTIME_DIR": str(tmp_path)
    }
    process = subprocess.run([sys.executable, ROOT / "main.py"], env=env, capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert "display" in process.stderr
