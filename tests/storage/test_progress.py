import json
import subprocess
import sys

import pytest

from qscope import ROOT
from qscope.storage.preferences import Progress, get_preferences_store, get_progress_store

UPDATE_SCRIPT = """
import os, sys
from qscope.storage.preferences import get_progress_store
print(flush=True); input()
for number in range(25):
    get_progress_store().update(lambda old: old.model_copy(update={"stars": [*old.stars, f"{sys.argv[1]} {number}"]}))
os._exit(9)
"""


@pytest.mark.long
def test_concurrent_updates_survive_a_crash():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT}
    with (
        subprocess.Popen([sys.executable, "-c", UPDATE_SCRIPT, "a"], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", UPDATE_SCRIPT, "b"], **pipes) as second,
    ):
        for process in first, second:
            process.stdout.readline()
        for process in first, second:
            process.stdin.write(b"\n")
            process.stdin.flush()
    assert set(get_progress_store().read().stars) == {f"{name} {number}" for name in "ab" for number in range(25)}


@pytest.mark.parametrize(
    ("content", "stars"),
    [
        (b"", []),
        (b'{"stars": ["cliff play"], "less', []),
        (b"\xff\x00\xfe", []),
        (b"[" * 100_000, []),
        (b'{"stars": ["cliff play"], "lessons": 7}', ["cliff play"]),
    ],
    ids=range(5),
)
def test_corrupt_file_is_backed_up_and_valid_fields_are_kept(home, content, stars):
    messages = []
    for _ in range(2):
        (home / "progress.json").write_bytes(content)
        assert get_progress_store(messages.append).read() == Progress(stars=stars)
    backups = sorted(home.glob("progress damaged*"))
    assert [path.read_bytes() for path in backups] == [content] * 2
    assert len(messages) == 2 and all(any(path.name in text for text in messages) for path in backups)


def test_unknown_keys_are_preserved(home):
    (home / "preferences.json").write_bytes(b'\xef\xbb\xbf{"best": {"a": 3}, "volume": 7}\r\n')
    get_preferences_store().update(lambda old: old.model_copy(update={"theme": "light"}))
    stored = json.loads((home / "preferences.json").read_bytes())
    assert (stored["best"], stored["volume"], stored["theme"]) == ({"a": 3}, 7, "light")
    assert not [*home.glob("*damaged*")]
