import errno
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qscope import ROOT
from qscope.game.worlds import BadInput
from qscope.storage import files
from qscope.storage.files import atomic_write, reserve_unique_path, sanitize_file_name
from qscope.storage.saves import read_save, write_save

# Forking avoids 100 interpreter startups. Each child saves two runs alternately until it is killed.
KILL_SCRIPT = """
import os, random, signal, sys, time
from pathlib import Path
from qscope.storage.saves import read_save, write_save

target, *sources = map(Path, sys.argv[1:])
run_states = [read_save(source) for source in sources]
rng = random.Random(0)
for number in range(100):
    read_fd, write_fd = os.pipe()
    if not (child := os.fork()):
        os.write(write_fd, b".")
        while True:
            for run_state in run_states:
                write_save(target, run_state)
    os.read(read_fd, 1)
    time.sleep(rng.uniform(0, 0.02))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    target.with_name(f"after-{number}").write_bytes(target.read_bytes())
"""


@pytest.mark.long
@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs fork and SIGKILL")
def test_kill_during_save_leaves_the_old_or_new_file(tmp_path, train_run):
    run_states = {steps: train_run(world="fetch:5", steps=steps).get_state() for steps in (1000, 2000)}
    for name, steps in (("target", 1000), ("new", 2000), ("old", 1000)):
        write_save(tmp_path / name, run_states[steps])
    paths = [tmp_path / name for name in ("target", "new", "old")]
    subprocess.run([sys.executable, "-c", KILL_SCRIPT, *paths], cwd=ROOT, check=True, timeout=300)
    checkpoints = [read_save(path).checkpoint for path in tmp_path.glob("after-*")]
    assert len(checkpoints) == 100
    assert all(
        (checkpoint.state_dict["q"] == run_states[checkpoint.steps].checkpoint.state_dict["q"]).all()
        for checkpoint in checkpoints
    )


def test_old_file_remains_until_the_write_completes(tmp_path):
    path = tmp_path / "deep" / "file"
    with atomic_write(path) as file:
        file.write(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert os.listdir(path.parent) == ["file"]


@pytest.mark.parametrize(
    ("code", "owner", "function_name"), [(errno.ENOSPC, os, "fsync"), (errno.EROFS, files.Path, "open")]
)
def test_full_disk_or_read_only_directory_raises_bad_input(
    tmp_path, train_run, monkeypatch, code, owner, function_name
):
    path = tmp_path / "run.qscope"
    run = train_run()
    write_save(path, run.get_state())
    run.advance_to(3000)

    def raise_os_error(*args, **options):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch, pytest.raises(BadInput, match=f"cannot write .*{os.strerror(code)}"):
        patch.setattr(owner, function_name, raise_os_error)
        write_save(path, run.get_state())
    assert read_save(path).checkpoint.steps == 1500
    assert os.listdir(tmp_path) == ["run.qscope"]
    write_save(path, run.get_state())
    assert read_save(path).checkpoint.steps == 3000


def test_directory_is_not_replaced(tmp_path):
    with pytest.raises(BadInput, match="is a directory"), atomic_write(tmp_path):
        pass


@pytest.mark.skipif(os.name == "nt", reason="links need special rights")
def test_symlink_is_followed(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with atomic_write(tmp_path / "link") as file:
        file.write(b"x")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"x"


@pytest.mark.parametrize("name", ["my best run", "café", "ריצה ראשונה", "🤖 v2", "=1+1", "a.b"])
def test_ordinary_names_are_unchanged(name):
    assert sanitize_file_name(name) == name


@pytest.mark.parametrize("name", ["../up", "..", "/etc/x", "..\\up", "C:x", "", " ", "a\0b", "\udcff", "🤖" * 300])
def test_any_name_gives_a_visible_file_inside_the_directory(tmp_path, name):
    path = reserve_unique_path(tmp_path / "inside", name, ".qscope")
    with atomic_write(path) as file:
        file.write(b"x")
    assert [entry for entry in tmp_path.rglob("*") if entry.is_file()] == [tmp_path / "inside" / path.name]
    assert not path.name.startswith(".")


@pytest.mark.long
@given(st.text())
def test_sanitized_name_is_valid_on_windows(text):
    name = sanitize_file_name(text)
    assert name == name.strip(". ") != ""
    assert not set(name) & set('/\\:*?"<>|\0\n')
    assert sanitize_file_name("CON") == "_CON"


def test_reserved_paths_are_unique_and_leave_no_empty_file(tmp_path):
    (tmp_path / "run.csv").write_text("mine")
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda _: reserve_unique_path(tmp_path, "run", ".csv"), range(20)))
    assert len(set(paths)) == 20
    assert not any(path.exists() for path in paths)
    for path in random.Random(0).sample(paths, 20):
        with atomic_write(path):
            pass
    assert len(os.listdir(tmp_path)) == 21


def test_only_stale_temp_files_are_removed(tmp_path):
    stale, recent, unrelated = (
        tmp_path / name for name in (f".a{files.TEMP_SUFFIX}", f".b{files.TEMP_SUFFIX}", ".mine")
    )
    for path in (stale, recent, unrelated):
        path.touch()
    os.utime(stale, (0, 0))
    os.utime(unrelated, (0, 0))
    files.remove_stale_temp_files(tmp_path)
    assert set(tmp_path.iterdir()) == {recent, unrelated}
