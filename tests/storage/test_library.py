import os
import time
from dataclasses import replace

import pytest

from qscope.game.worlds import BadInput
from qscope.storage import autosaves
from qscope.storage.autosaves import MAX_RUNS_PER_SESSION, find_newest_autosave, write_autosave
from qscope.storage.library import delete_file, list_files, rename_file
from qscope.storage.preferences import Preferences, get_preferences_store
from qscope.storage.saves import read_save, write_save


def test_files_are_listed_newest_first_with_per_file_errors(home, train_run):
    run = train_run()
    write_save(home / "good.qscope", run.get_state())
    (home / "lessons").mkdir()
    texts = {
        "cut.qscope": "x",
        "hall.txt": "S.G",
        "odd.toml": "?",
        "mine.py": "1/0",
        "lessons/one.toml": "",
        "a.csv": "",
    }
    for name, text in texts.items():
        (home / name).write_text(text)
    (home / "directory.qscope").mkdir()
    for age, name in enumerate(["good.qscope", *texts]):
        os.utime(home / name, (0, 1000 - age))
    write_autosave(run.get_state())
    entries = list_files()
    assert [(entry.name, entry.file_type, bool(entry.error)) for entry in entries] == [
        ("Autosave", "autosave", False),
        ("good", "save", False),
        ("cut", "save", True),
        ("hall", "maze", False),
        ("odd", "maze", True),
        ("mine", "agent", False),
        ("one", "lesson", False),
    ]
    valid_entry = entries[1]
    assert (valid_entry.world, valid_entry.learner, valid_entry.steps, valid_entry.modified_time) == (
        "Fetch 2×2",
        "Q-learning",
        1500,
        1000,
    )
    assert valid_entry.score == run.record_evaluation().metrics.score
    delete_file(valid_entry)
    assert len(list_files()) == 6


def test_missing_data_directory_is_empty(home):
    home.rmdir()
    assert (list_files(), find_newest_autosave(None), get_preferences_store().read()) == ([], None, Preferences())


def test_rename_never_overwrites_or_leaves_the_directory(home, train_run):
    write_save(home / "taken.qscope", train_run(steps=10).get_state())
    write_autosave(train_run().get_state())
    entry = next(entry for entry in list_files() if entry.file_type == "autosave")
    with pytest.raises(BadInput, match="already"):
        rename_file(entry, "taken")
    assert read_save(home / "taken.qscope").checkpoint.steps == 10
    assert rename_file(entry, "../שלי 🤖.qscope") == home / "_שלי 🤖.qscope"
    assert [entry.file_type for entry in list_files()] == ["save", "save"]


def replace_id_and_seconds(run_state, run_id, seconds):
    return replace(run_state, run_id=run_id, checkpoint=replace(run_state.checkpoint, seconds=seconds))


def test_session_evicts_only_its_own_cheapest_runs(home, train_run, monkeypatch):
    run_state = train_run().get_state()
    user_save = home / "autosave" / "autosave-mine.qscope"
    write_save(user_save, run_state)
    with monkeypatch.context() as patch:
        patch.setattr(autosaves, "SESSION_ID", "0000" if autosaves.SESSION_ID != "0000" else "0001")
        earlier = write_autosave(replace_id_and_seconds(run_state, "earlier", 0))
    costly = write_autosave(replace_id_and_seconds(run_state, "costly", 600))
    paths = []
    for index in range(MAX_RUNS_PER_SESSION + 3):
        paths.append(write_autosave(replace_id_and_seconds(run_state, f"../{index}", index + 1)))
    assert set(user_save.parent.iterdir()) == {user_save, earlier, costly, *paths[4:]}
    for age, path in enumerate(reversed([earlier, costly, *paths[4:]])):
        os.utime(path, (0, 1000 - age))
    assert find_newest_autosave(None) == paths[-1]
    assert find_newest_autosave(f"../{MAX_RUNS_PER_SESSION + 2}") == paths[-2]
    paths[-1].write_bytes(b"")
    assert find_newest_autosave(None) == paths[-2]
    assert write_autosave(replace(run_state, run_id="../5")) == paths[5]


def test_global_limit_evicts_the_cheapest_run_except_the_newest(train_run, monkeypatch):
    run_state = train_run().get_state()
    paths = []
    monkeypatch.setattr(autosaves, "MAX_RUNS", 7)
    for index, seconds in enumerate([900, 3, 50, 1, 1, 1, 1, 1]):
        monkeypatch.setattr(autosaves, "SESSION_ID", f"{index:04}")
        paths.append(write_autosave(replace_id_and_seconds(run_state, "run", seconds)))
        os.utime(paths[-1], (0, time.time() - 100 + index))
    assert [path.exists() for path in paths] == [True, False, *[True] * 6]


@pytest.mark.parametrize("content", [b"", b"[1]", b"\xff\xfe", b'{"theme": "pink"}', b'{"best": {"a": NaN}}'])
def test_corrupt_preferences_give_the_defaults(home, content):
    (home / "preferences.json").write_bytes(content)
    assert get_preferences_store().read() == Preferences()


def test_update_preserves_another_process_changes(home):
    get_preferences_store().update(lambda old: old.model_copy(update={"theme": "light"}))
    (home / "preferences.json").write_text('{"theme": "light", "best": {"cartpole": 80}}')
    get_preferences_store().update(lambda old: old.model_copy(update={"large_text": True}))
    assert get_preferences_store().read() == Preferences(theme="light", large_text=True, best={"cartpole": 80})
