"""Every path through Qscope's Atari games against Gymnasium's ALE/…-v5."""

import zlib
from collections import deque
from typing import NamedTuple

import ale_py
import gymnasium
import numpy as np
import pytest

import qscope
from qscope.core.mdp import RUNNING, TERMINATED, TRUNCATED
from qscope.core.paths import ROOT
from qscope.game.viewmodels.episode import Episode
from qscope.game.worlds import open_world
from qscope.game.worlds.atari import emulator
from qscope.game.worlds.atari.batch import AtariEnvs
from qscope.game.worlds.atari.world import START_COUNT
from qscope.game.worlds.callback_envs import CallbackEnvs
from qscope.game.worlds.downsampling import downsample
from qscope.game.worlds.world_types import WorldError
from qscope.storage.recordings import Recording, read_recording, write_recording
from tests.agents.helpers import create_default_run

V5_IDS = {
    spec.kwargs["game"]: spec.id
    for spec in gymnasium.registry.values()
    if spec.namespace == "ALE" and spec.version == 5
}
NO_STICKY_ACTIONS = {"repeat_action_probability": 0.0}


class Transition(NamedTuple):
    screen: np.ndarray
    reward: float
    status: int
    reset_screen: np.ndarray | None


def run_v5(game, actions, max_steps=None, seed=None, **env_args):
    """Return the first screen and the transitions of a plain Gymnasium loop. Only sticky actions need a `seed`."""
    env = gymnasium.make(V5_IDS[game], max_episode_steps=max_steps, **env_args)
    first_screen = env.reset(seed=seed)[0]
    transitions = []
    for action in actions:
        screen, reward, terminated, truncated, _ = env.step(action)
        status = TERMINATED if terminated else TRUNCATED if truncated else RUNNING
        transitions.append(Transition(screen, reward, status, None if status == RUNNING else env.reset()[0]))
    return first_screen, transitions


def sample_actions(world, count):
    return np.random.default_rng(0).integers(world.n_actions, size=count).tolist()


def assert_make_matches(game, actions, first_screen, transitions, seed=None, **settings):
    env = qscope.make(f"atari:{game}", **settings)
    screens = deque([first_screen] * 4, 4)
    assert np.array_equal(env.reset(seed=seed)[0], screens)
    for action, expected in zip(actions, transitions, strict=True):
        observation, reward, terminated, truncated, _ = env.step(action)
        screens.append(expected.screen)
        assert np.array_equal(observation, screens)
        assert (reward, terminated) == (expected.reward, expected.status == TERMINATED)
        assert (terminated or truncated) == (expected.status != RUNNING)
        if expected.status != RUNNING:
            screens.extend([expected.reset_screen] * 4)
            assert np.array_equal(env.reset()[0], screens)


def assert_steps_match(world, state, actions, transitions, noises=None):
    """Step `world` to the end of the episode or of `actions`, and return the state before each step."""
    states = []
    for index, (action, expected) in enumerate(zip(actions, transitions, strict=True)):
        states.append(state)
        state, reward, status = world.step(state, action, noises[index] if noises else 0.5)
        assert np.array_equal(world.render(state), expected.screen), f"step {index}"
        assert (reward, status == TERMINATED) == (expected.reward, expected.status == TERMINATED)
        if expected.status != RUNNING:
            break
    return states


def assert_training_matches(game, max_steps, step_count):
    """Compare a run's observations, rewards and statuses with v5's. Return its world, actions and v5's trajectory."""
    settings = {"worlds": 1, "warmup_steps": 5000, "replay_size": 5000, "epsilon": 1}
    run = create_default_run(f"atari:{game}", max_steps, NO_STICKY_ACTIONS, **settings)
    records = []
    for step in range(step_count):
        run.learner.learn(step + 1)
        last = run.learner.actor.stats.last_step[0]
        envs = run.learner.actor.envs
        newest_frames = [states[0].reshape(3, -1)[-1].copy() for states in (envs.next_states, envs.states)]
        records.append((int(last["action"]), float(last["reward"]), int(last["status"]), *newest_frames))
    actions = [record[0] for record in records]
    first_screen, transitions = run_v5(game, actions, max_steps, **NO_STICKY_ACTIONS)
    for (_, reward, status, frame, next_frame), expected in zip(records, transitions, strict=True):
        assert (reward, status) == (expected.reward, expected.status)
        assert np.array_equal(frame, downsample(expected.screen, grayscale=True).ravel())
        if status != RUNNING:
            assert np.array_equal(next_frame, downsample(expected.reset_screen, grayscale=True).ravel())
    return run.world, actions, first_screen, transitions


def assert_evaluation_matches(game, max_steps, episode_count):
    """The agent hashes the screen, so any difference in a screen changes the rest of the trajectory."""
    env = gymnasium.make(V5_IDS[game], max_episode_steps=max_steps, **NO_STICKY_ACTIONS)
    hashes = []

    def act(screens):
        hashes.append(zlib.crc32(np.ascontiguousarray(screens[-1])))
        return hashes[-1] % int(env.action_space.n)

    total_reward = 0
    for _ in range(episode_count):
        screen = env.reset()[0]
        done = False
        while not done:
            screen, reward, terminated, truncated, _ = env.step(act([screen]))
            total_reward += reward
            done = terminated or truncated
    expected_hashes = hashes.copy()
    hashes.clear()
    result = qscope.evaluate(
        act, f"atari:{game}", episodes=episode_count, max_steps=max_steps, env_args=NO_STICKY_ACTIONS
    )
    assert result.score == pytest.approx(total_reward / episode_count)
    assert result.mean_steps == pytest.approx(len(expected_hashes) / episode_count)
    assert set(expected_hashes) <= set(hashes)


def test_v5_has_104_games():
    assert len(V5_IDS) == 104 == len(ale_py.roms.get_all_rom_ids()) - 4


def get_marks(game):
    """CI runs one game in twenty, since each takes several seconds."""
    return () if game == "assault" else pytest.mark.training if list(V5_IDS).index(game) % 20 else pytest.mark.long


@pytest.mark.long
@pytest.mark.parametrize("game", [pytest.param(game, marks=get_marks(game)) for game in V5_IDS])
def test_train_evaluate_make_and_undo_match_v5(monkeypatch, game):
    """Four episodes, since in many games the third reset is the first to differ.

    The emulators stay in this process, which saves a second a game. The other tests here train with the child process.
    """
    monkeypatch.setattr(AtariEnvs, "prefetch_steps", CallbackEnvs.prefetch_steps)
    world, actions, first_screen, transitions = assert_training_matches(game, max_steps=36, step_count=120)
    assert_make_matches(game, actions, first_screen, transitions, max_steps=36, env_args=NO_STICKY_ACTIONS)
    states = assert_steps_match(world, world.get_start(0), actions, transitions)
    index = max(len(states) - 3, 0)
    assert_steps_match(world, states[index], actions[index:], transitions[index:])
    assert_evaluation_matches(game, max_steps=10, episode_count=4)


@pytest.mark.long
@pytest.mark.parametrize(
    ("game", "step_count"),
    [("qbert", 700), ("tetris", 700), ("tic_tac_toe_3d", 400), ("miniature_golf", 2500), ("breakout", 400)],
)
def test_long_trajectories_and_undo_from_any_step_match_v5(game, step_count):
    """ALE's snapshots are incomplete in all of these games but Breakout."""
    world, actions, first_screen, transitions = assert_training_matches(game, max_steps=27_000, step_count=step_count)
    assert_make_matches(game, actions, first_screen, transitions, env_args=NO_STICKY_ACTIONS)
    states = assert_steps_match(world, world.get_start(0), actions, transitions)
    stride = 999 if game == "miniature_golf" else max(len(states) // 100, 1)  # it replays the whole episode
    for index in reversed(range(0, len(states), stride)):
        assert_steps_match(world, states[index], actions[index : index + 3], transitions[index : index + 3])


def get_sticky_noises(seed, count):
    """Return the `noise` values that repeat the actions which ALE repeats after `reset(seed=seed)`.

    ALE draws two 32-bit numbers a frame from MT19937, the first for player 1.
    """
    ale_seed = np.random.SeedSequence(seed).generate_state(2)[1]
    draws = np.random.RandomState(ale_seed).randint(2**32, size=(count, 4, 2), dtype=np.uint32)[..., 0] / 2**32
    repeat_counts = np.cumprod(draws < 0.25, axis=1).sum(axis=1)
    return (0.5 * 0.25**repeat_counts).tolist()


@pytest.mark.long
@pytest.mark.parametrize("game", ["breakout", pytest.param("assault", marks=pytest.mark.long)])
def test_sticky_actions_match_v5(game):
    world = open_world(f"atari:{game}")
    actions = sample_actions(world, 250)
    first_screen, transitions = run_v5(game, actions, seed=0)
    assert sum(transition.reward for transition in transitions) > 0
    assert_make_matches(game, actions, first_screen, transitions, seed=0)
    assert_steps_match(world, world.get_start(0), actions, transitions, get_sticky_noises(0, len(actions)))


@pytest.mark.long
def test_frame_limit_includes_the_frames_that_select_the_game_mode(monkeypatch):
    monkeypatch.setattr(emulator, "MAX_EPISODE_FRAMES", 400)
    _, transitions = run_v5("name_this_game", [0] * 100, max_num_frames_per_episode=400)
    expected_steps = 1 + [transition.status for transition in transitions].index(TRUNCATED)
    assert expected_steps < 100
    result = qscope.evaluate(lambda screens: np.eye(6)[0], "atari:name-this-game", episodes=1, max_steps=100)
    assert result.mean_steps == expected_steps


@pytest.mark.long
def test_holding_up_on_assault_scores_as_in_v5():
    env = gymnasium.make("ALE/Assault-v5")
    scores = np.zeros(20)
    for episode in range(len(scores)):
        env.reset(seed=None if episode else 0)
        done = False
        while not done:
            _, reward, done, _, _ = env.step(2)
            scores[episode] += reward
    result = qscope.evaluate(lambda screens: np.eye(7)[2], "atari:assault", episodes=12)
    standard_error = np.hypot(result.score_error, scores.std(ddof=1) / np.sqrt(len(scores)))
    assert abs(result.score - scores.mean()) < 3 * standard_error


def test_starts_are_those_of_consecutive_v5_resets_and_a_recording_keeps_its_start(tmp_path):
    world = open_world("atari:assault", {"env_args": NO_STICKY_ACTIONS})
    env = gymnasium.make("ALE/Assault-v5", **NO_STICKY_ACTIONS)
    env.reset(seed=0)
    for _ in range(5):
        env.reset()
    screens = [env.step(2)[0] for _ in range(60)]
    path = tmp_path / "assault.qplay"
    write_recording(path, Recording(world, "you", world.get_start(5), (2,) * 60, (0.5,) * 60))
    recording = read_recording(path)
    state = recording.initial_state
    for expected in screens:
        state = recording.world.step(state, 2).state
        assert np.array_equal(recording.world.render(state), expected)
    rng = np.random.default_rng(0)
    assert len({world.sample_start(rng) for _ in range(30)}) > START_COUNT // 2
    for numbers in [], [1], [1, START_COUNT], [1, 0.5], [1, -1], [2, 0], [1, 0, 0]:
        assert world.unpack_start(np.array(numbers, float)) is None


@pytest.mark.long
def test_version_0_recording_replays_as_it_was_played(tmp_path):
    """This episode of Q*bert was played with a snapshot reload before every step. Without them it ends earlier."""
    path = tmp_path / "copy.qplay"
    write_recording(path, read_recording(ROOT / "tests" / "storage" / "fixtures" / "v2-atari-qbert.qplay"))
    recording = read_recording(path)
    episode = Episode.from_recording(recording, recording.world)
    episode.seek(380)
    assert (len(episode.transitions), episode.status, episode.episode_return) == (380, TERMINATED, 550)


def test_state_that_does_not_reproduce_is_an_error():
    world = open_world("atari:pong")
    state = world.step(world.get_start(0), 0).state
    world.step(state, 0)
    state.emulator_state.frame_actions[:4] = [2] * 4
    with pytest.raises(WorldError, match="cannot restore step 1 "):
        world.step(state, 0)


@pytest.mark.long
@pytest.mark.parametrize("game", ["assault", "qbert", "miniature_golf"])
def test_run_repeats_exactly_from_a_checkpoint_across_resets(game):
    run = create_default_run(f"atari:{game}", 70, worlds=2, warmup_steps=2000, replay_size=2000)
    checkpoints = []
    expected = []
    for steps in range(0, 600, 100):
        checkpoints.append(run.create_checkpoint())
        run.learner.learn(steps + 100)
        expected.append(run.learner.actor.envs.states.copy())
    for checkpoint, states in reversed(list(zip(checkpoints, expected, strict=True))):
        run.restore_checkpoint(checkpoint)
        assert not run.learner.has_lost_replay
        run.learner.learn(run.steps + 100)
        assert np.array_equal(run.learner.actor.envs.states, states)
