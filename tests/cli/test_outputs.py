import os
from pathlib import Path

import pytest

from qscope.game.worlds import BadInput, open_world
from qscope.storage.outputs import validate_save_path
from qscope.storage.recordings import Recording, write_recording


def read_directory_contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


REQUIRES_LINKS = pytest.mark.skipif(os.name == "nt", reason="links need elevated privileges")


@pytest.fixture
def existing_files(qscope):
    Path("existing").mkdir()
    for name in ("mine.txt", "mine.csv", "existing/curves.csv", "notes", "notes.png", "notes.gif"):
        Path(name).write_text("S,,G")
    Path("agent.py").write_text("def q_values(state): ...")
    world = open_world("cliff")
    write_recording(Path("game"), Recording(world, "You", world.states[36], (0,), (0.0,)))
    os.link("mine.txt", "hard.qscope")
    if os.name != "nt":
        os.symlink("mine.txt", "soft.qscope")
        os.symlink("missing.txt", "dangling.qscope")
    assert qscope("solve cliff --out a.qscope").exit_code == 0
    os.link("a.qscope", "a.csv")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve mine.txt --out mine.txt", "not a Qscope save"),
        ("solve mine.txt --out hard.qscope", "not a Qscope save"),
        pytest.param("solve mine.txt --out soft.qscope", "not a Qscope save", marks=REQUIRES_LINKS),
        pytest.param("solve cliff --out dangling.qscope", "missing.txt", marks=REQUIRES_LINKS),
        ("solve cliff --out new/a.PNG", "with .qscope"),
        ("export a.qscope --values v.png", "with .csv"),
        ("export a.qscope --curve new/c.csv --gif play.mp4", "with .gif"),
        ("export a.qscope --learning-gif play.png", "with .gif"),
        ("export a.qscope --plot plot.csv", "with .png or .svg or .pdf"),
        ("export a.qscope --curve mine.csv", "not a CSV export"),
        ("export a.qscope --values a.csv", "not a CSV export"),
        ("export a.qscope --plot notes.png", "not a plot"),
        ("export a.qscope --gif notes.gif", "not a GIF"),
        ("compare existing/curves.csv --steps 1e12 --out existing", "not a CSV export"),
        ("compare mine.txt --steps 1e12 --out notes", "name a directory"),
        ("compare cliff --steps 1e12 --out plot.png", "name a directory"),
    ],
)
def test_output_over_another_file_type_is_rejected_and_nothing_changes(qscope, existing_files, line, message):
    before = read_directory_contents()
    exit_code, stdout, stderr = qscope(line)
    assert (exit_code, stdout, stderr.count("\n"), read_directory_contents()) == (2, "", 1, before)
    assert message in stderr


@pytest.mark.parametrize("name", ["mine.txt", "agent.py", "game", "notes", "new.txt", "new.qplay"])
def test_save_path_rejects_other_files_and_their_suffixes(existing_files, name):
    with pytest.raises(BadInput, match=name):
        validate_save_path(Path(name))


def test_unnamed_save_requires_only_a_writable_directory(home, monkeypatch):
    (home / "new.qscope").write_text("junk")
    validate_save_path(None)
    monkeypatch.setenv("QSCOPE_HOME", str(home / "new.qscope"))
    with pytest.raises(BadInput, match="cannot write"):
        validate_save_path(None)


def test_save_accepts_other_names_and_replaces_a_corrupt_save(qscope, existing_files):
    Path("empty").touch()
    Path("truncated").write_bytes(Path("a.qscope").read_bytes()[:200])
    for name in ("a.qscope", "x", "x", "alpha0.5", "empty", "truncated"):
        assert qscope(f"solve windy --out {name}").exit_code == 0
        assert qscope(f"evaluate {name} --json").json["score"] == -15


@pytest.mark.long
@pytest.mark.parametrize(
    "line",
    [
        "export a.qscope --curve c.csv --values v --plot p.png --gif g.gif",
        "export a.qscope --plot p.svg",
        "export a.qscope --plot p.pdf",
        "compare cliff --seeds 1 --steps 10 --cores 1 --out alpha0.5",
    ],
)
def test_an_export_replaces_an_earlier_one(qscope, existing_files, line):
    assert [qscope(line).exit_code for _ in range(2)] == [0, 0]
