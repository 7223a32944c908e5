"""A file of each kind and each format version, as the release of that version wrote it."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import qscope
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.course.lessons import read_lesson
from qscope.game.course.levels import read_level
from qscope.game.viewmodels.episode import Episode
from qscope.game.worlds import open_world
from qscope.storage.container import FORMAT_VERSION
from qscope.storage.preferences import get_preferences_store, get_progress_store
from qscope.storage.recordings import read_recording
from qscope.storage.saves import read_save
from qscope.training.run import Run
from tests.game.ui.app_driver import AppDriver
from tests.game.worlds.gymnasium.image_envs import Catch

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text(encoding="utf-8"))
every_version = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
SAVES = [
    (name, version)
    for name, expected in EXPECTED.items()
    for version in range(expected.get("since", 1), FORMAT_VERSION + 1)
    if "values" in expected
]


@pytest.mark.long
@pytest.mark.parametrize(("name", "version"), SAVES)
def test_save_loads_identical_values_and_resumes(name, version):
    expected = EXPECTED[name]
    run = Run.from_state(read_save(FIXTURE_DIRECTORY / f"v{version}-{name}.qscope"))
    assert (str(run.learner_ref), run.steps) == (expected.get("learner", name), expected["steps"])
    assert run.episodes == expected["episodes"]
    assert not run.learner.is_interactive or run.episodes == run.curve["episodes"][-1] == run.curve["count"].sum()
    assert run.settings.gamma == (0.99 if name.startswith("gym") else 0.9)
    np.testing.assert_allclose(run.policy(np.array(expected["states"], float)), expected["values"], rtol=1e-4)
    if "v" in expected:
        np.testing.assert_allclose(run.policy.compute_state_values(np.array(expected["states"])), expected["v"])
    if run.learner.can_learn:
        run.advance_to(run.steps + 100)


@every_version
@pytest.mark.parametrize("name", ["lake", "gym"])
def test_recording_replays_to_the_same_final_state(name, version):
    recording = read_recording(FIXTURE_DIRECTORY / f"v{version}-{name}.qplay")
    expected = EXPECTED[name]
    episode = Episode.from_recording(recording, recording.world)
    episode.seek(expected["steps"])
    assert (len(episode.transitions), episode.episode_return) == (expected["steps"], expected["score"])
    assert episode.observation.tolist() == pytest.approx(expected["end"])


@pytest.mark.long
def test_atari_save_loads():
    agent = qscope.load(FIXTURE_DIRECTORY / "v2-atari.qscope")
    screens = np.random.default_rng(0).integers(256, size=(4, 210, 160, 3), dtype=np.uint8)
    assert agent.q_values(screens) == pytest.approx([0.84184, 0.88029, 0.84641, 0.84297, 0.86788, 0.85344], abs=1e-4)
    assert qscope.train(resume=agent, steps=130).run.steps == 130


@pytest.mark.long
def test_image_observation_save_loads():
    agent = qscope.load(FIXTURE_DIRECTORY / "v2-pictures.qscope", partial(Catch, "planes"))
    assert agent.q_values(Catch("planes").reset(seed=0)[0]) == pytest.approx([0.58001, 0.57877, 0.59984], abs=1e-4)
    assert qscope.train(resume=agent, steps=700).run.steps == 700


@pytest.mark.long
def test_atari_recording_loads():
    recording = read_recording(FIXTURE_DIRECTORY / "v2-atari.qplay")
    episode = Episode.from_recording(recording, recording.world)
    episode.seek(120)
    assert (episode.is_done, episode.episode_return) == (True, 70)


def test_level_loads():
    level = read_level(str(FIXTURE_DIRECTORY / "v2-level.toml"))
    assert (level.play.over_par, level.beat.opponent, level.train.spec.steps) == (0, "amateur", 5000)


def test_progress_loads(home):
    shutil.copy(FIXTURE_DIRECTORY / "v2-progress.json", home / "progress.json")
    progress = get_progress_store().read()
    assert (progress.stars, progress.lessons) == (["cliff play", "own/door é train"], ["cliff"])
    assert (progress.last.opens, progress.files) == ("cliff", ["mazes/hall.txt"])


def test_editor_maze_loads():
    maze = open_world(str(FIXTURE_DIRECTORY / "v1-maze.toml"))
    assert (maze.title, maze.gamma, maze.spec.wind[6]) == ("Gusts é", 1, 2)
    assert maze.step(np.array([0.0, 1]), 1).reward == 5


def test_editor_board_loads():
    board = open_world(str(FIXTURE_DIRECTORY / "v2-board.toml"))
    assert (board.title, board.spec.chase, board.n_states) == ("Snack é", 0.5, 1329 + 1)


def test_lesson_loads():
    lesson = read_lesson(str(FIXTURE_DIRECTORY / "v1-lesson.toml"))
    assert [page.mode for page in lesson.pages] == ["play", "learn", "compare"]
    assert lesson.pages[1].config.build_settings(lesson.world).trace == 0.9


def test_preferences_and_high_scores_load(home, tmp_path):
    shutil.copy(FIXTURE_DIRECTORY / "v1-preferences.json", home / "preferences.json")
    assert (get_preferences_store().read().theme, get_preferences_store().read().large_text) == ("light", True)
    (maze_path := tmp_path / "hall.txt").write_text("S.G")
    with AppDriver(LaunchOptions("play", open_world(str(maze_path)))) as driver:
        assert driver.session.modes.current.build_explanation().rows == (("best", "9"),)
