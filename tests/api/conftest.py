import json

import pytest

from qscope.cli import main


@pytest.fixture(autouse=True)
def empty_working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_command(capsys):
    """Return a function that runs a command line and returns its --json output or its error message."""

    def run_line(line):
        exit_code = main([*line.split(), "--json"])
        stdout, stderr = capsys.readouterr()
        return stderr.removeprefix("qscope: ").strip() if exit_code else json.loads(stdout)

    return run_line
