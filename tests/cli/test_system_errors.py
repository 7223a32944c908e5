"""Errors that come from the operating system or from the caller's environment variables."""

import errno
import os
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from qscope import ROOT
from qscope.cli import console
from qscope.game.worlds import BadInput
from qscope.storage import files

COMMAND = [sys.executable, str(ROOT / "main.py")]


@pytest.mark.long
def test_disabled_compilation_is_refused_in_one_line():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run([*COMMAND, "train", "cliff"], env=environment, capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 2 and "NUMBA_DISABLE_JIT" in line


@pytest.mark.long
def test_a_closed_pipe_is_a_quiet_exit():
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*COMMAND, "solve", "cliff"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (process.returncode, process.stderr) == (1, "")


@pytest.mark.parametrize(("number", "expected"), [(errno.EINVAL, BrokenPipeError), (errno.ENOSPC, OSError)])
def test_einval_from_standard_output_is_a_closed_pipe(monkeypatch, number, expected):
    class FailingStream:
        def write(self, text):
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(console, "get_result_stream", FailingStream)
    with pytest.raises(OSError) as raised:
        console.print_line("a result")
    assert raised.type is expected


def test_a_file_that_is_open_for_reading_is_replaced(tmp_path):
    path = tmp_path / "run.qscope"
    path.write_bytes(b"old")
    with path.open("rb") as reader:
        threading.Timer(0.2, reader.close).start()
        with files.atomic_write(path) as file:
            file.write(b"new")
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize(("refusal_count", "expected"), [(3, b"new"), (4, b"old")])
def test_windows_retries_a_refused_replacement(tmp_path, monkeypatch, refusal_count, expected):
    refusals = [PermissionError(errno.EACCES, "Access is denied")] * refusal_count

    def replace_file(source, target):
        if refusals:
            raise refusals.pop()
        os.replace(source, target)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(files, "REPLACE_RETRY_DELAYS_SECONDS", (0, 0, 0))
    monkeypatch.setattr(Path, "replace", replace_file)
    path = tmp_path / "run.qscope"
    path.write_bytes(b"old")
    with pytest.raises(BadInput) if expected == b"old" else nullcontext(), files.atomic_write(path) as file:
        file.write(b"new")
    assert path.read_bytes() == expected
