"""Commands in a subprocess that receive a signal or lose their terminal."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from qscope import ROOT
from qscope.core.signals import handle_signals
from qscope.storage.saves import read_save

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
COMMAND = [sys.executable, str(ROOT / "main.py")]
# The marker names are computed, so that they are not inputs of the comparison.
LEARNER = """
import os, time
from collections import defaultdict

class Learner:
    def __init__(self, actions, seed, blocks=1):
        self.q, self.blocks, self.seed, self.steps = defaultdict(lambda: [0.0] * actions), blocks, seed, 0
    def q_values(self, state):
        return self.q[state]
    def learn(self, state, action, reward):
        self.q[state][action] += 0.1 * reward
        self.steps += 1
        if self.steps == 50:
            with open(f"started-{self.seed}", "a") as file:
                print(os.getpid(), file=file)
        if self.steps >= 50 and self.seed == self.blocks and not os.path.exists("".join(["re", "sumed"])):
            print("a line for the terminal")
            time.sleep(0.05)
"""


def wait_until(condition, timeout=240):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def start_command(directory, line, **options):
    (directory / "learner.py").write_text(LEARNER)
    with subprocess.Popen([*COMMAND, *line.split()], cwd=directory, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.long
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_comparison_resumes_after_a_signal(tmp_path, home, name):
    # Seed 0 blocks one worker, so seeds 1 and 2 finish out of order.
    line = "compare cliff --learner learner.py --blocks 0 --seeds 3 --steps 20000 --cores 2 --out out --json"
    with start_command(tmp_path, line) as process:
        wait_until(lambda: len(list(home.rglob("*-trial.npz"))) == 2 and (tmp_path / "started-0").exists())
        (os.kill if name == "SIGKILL" else os.killpg)(process.pid, getattr(signal, name))
        assert process.wait(120) == (-signal.SIGKILL if name == "SIGKILL" else 130)
        wait_until(lambda: not is_running(int((tmp_path / "started-0").read_text())), timeout=30)
    if name != "SIGKILL":
        (row,) = csv.DictReader((tmp_path / "out" / "table.csv").read_text().splitlines())
        assert (row["seeds"], row["unfinished"], row["failed"]) == ("2", "1", "0")
    (tmp_path / "resumed").touch()
    with start_command(tmp_path, line, stdout=subprocess.PIPE) as process:
        (row,) = json.loads(process.communicate()[0])["results"]
    assert (process.returncode, row["seeds"], row["unfinished"]) == (0, 3, 0)
    assert [len((tmp_path / f"started-{seed}").read_text().split()) for seed in range(3)] == [2, 1, 1]
    assert not list(home.rglob("*.npz"))


@pytest.mark.long
def test_closing_the_terminal_saves_the_run(tmp_path):
    import fcntl
    import termios

    controller, terminal = os.openpty()
    line = "train cliff --learner learner.py --blocks 0 --steps 1000000 --out run.qscope"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with start_command(tmp_path, line, **streams, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) as process:
        os.close(terminal)
        output = b""
        while b"a line for the terminal" not in output:
            output += os.read(controller, 4096)
        os.close(controller)
        assert process.wait(240) == 130
    assert 50 <= read_save(tmp_path / "run.qscope").checkpoint.steps < 1_000_000


@pytest.mark.long
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_grade_writes_its_results_after_a_signal(tmp_path, name):
    (tmp_path / "a.txt").write_text("{}")
    (tmp_path / "b.py").write_text("import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(500)")
    with start_command(tmp_path, "grade a.txt b.py --like sarsa --seconds 1000 --out marks.csv") as process:
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        process.send_signal(getattr(signal, name))
        assert process.wait(120) == 130
    assert [row["file"] for row in csv.DictReader((tmp_path / "marks.csv").read_text().splitlines())] == ["a.txt"]
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_sighup_stays_ignored_under_nohup():
    received = []
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with handle_signals(lambda number, frame: received.append(number)):
            signal.raise_signal(signal.SIGHUP)
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert received == [signal.SIGTERM]
