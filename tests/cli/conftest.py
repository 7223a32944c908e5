import io
import json
import sys
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from qscope.cli import main


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture
def qscope(capfd, monkeypatch, tmp_path):
    """Run a command in this process, in an empty directory. `line` is split on whitespace."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, *arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            exit_code = main([*line.split(), *map(str, arguments)])
        except SystemExit as system_exit:  # --help and --version
            exit_code = system_exit.code
        return CommandResult(exit_code, *capfd.readouterr())

    return run_command


@pytest.fixture
def launches(monkeypatch):
    """Replace the window with a stub, and return the list of `LaunchOptions` that it receives."""
    launch_options = []
    monkeypatch.setitem(
        sys.modules,
        "qscope.game.ui.main_window",
        SimpleNamespace(run_window=lambda launch: launch_options.append(launch) or 0),
    )
    return launch_options
