"""The learning curve lists the episodes of parallel environments in start order."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from qscope.agents.common.statistics import CURVE_RESOLUTION, create_statistics, get_completed_curve, record_episode
from qscope.core.mdp import RUNNING
from qscope.export.tables import write_curve
from qscope.game.worlds import open_world
from qscope.storage.saves import read_save, write_save
from qscope.training.curves import compute_episode_series
from qscope.training.run import Run
from qscope.training.run_config import RunConfig


def start_random_dqn(env_count):
    """Return a DQN run on Fetch that acts uniformly at random and makes no update."""
    world = open_world("fetch:3")
    overrides = {"worlds": env_count, "epsilon": 1, "epsilon_end": 1, "hold": 1, "warmup_steps": 100_000}
    return Run.from_config(world, RunConfig.from_world(world, "dqn", overrides=overrides | {"replay_size": 100_000}))


def advance_to(run, steps):
    while run.steps < steps:
        run.advance(steps, should_evaluate=False)


def sample_random_episodes(world, episode_count):
    """Return (length, return) rows of uniformly random play, one episode after another."""
    rng = np.random.default_rng(0)
    episodes = np.zeros((episode_count, 2))
    for episode in episodes:
        state = world.sample_start(rng)
        status = RUNNING
        while status == RUNNING and episode[0] < world.max_steps:
            state, reward, status = world.step(state, int(rng.integers(world.n_actions)))
            episode += 1, reward
    return episodes


@pytest.mark.parametrize("env_count", [1, 7])
def test_rows_aggregate_episodes_in_start_order(env_count):
    stats = create_statistics(1, env_count)
    lengths = np.random.default_rng(0).integers(1, 12, 3 * CURVE_RESOLUTION)
    episode_indices = list(range(env_count))
    remaining_steps = lengths[:env_count].tolist()
    end_steps = []
    while len(end_steps) < 2.5 * CURVE_RESOLUTION:
        env = int(stats.counters["steps"][0]) % env_count
        stats.counters["steps"] += 1
        remaining_steps[env] -= 1
        if not remaining_steps[env]:
            length = int(lengths[episode_indices[env]])
            record_episode(stats, env, length, -2.0 * length)
            episode_indices[env] = env_count + len(end_steps)
            remaining_steps[env] = lengths[episode_indices[env]]
            end_steps.append(int(stats.counters["steps"][0]))

    curve = get_completed_curve({"clock": stats.counters, "curve": stats.curve, "reserved_rows": stats.reserved_rows})
    row_ends = curve["episodes"].astype(int)
    groups = np.split(lengths, row_ends)[:-1]
    assert min(episode_indices) - 3 < row_ends[-1] <= min(episode_indices)
    assert curve["count"].max() == 3
    assert curve["count"].tolist() == [len(group) for group in groups]
    assert curve["total_length"].tolist() == [group.sum() for group in groups]
    assert curve["total_score"].tolist() == [-2 * group.sum() for group in groups]
    assert curve["shortest"].tolist() == [group.min() for group in groups]
    assert curve["highest"].tolist() == [-2 * group.min() for group in groups]
    assert curve["steps"].tolist() == [end_steps[end - 1] for end in row_ends]


@pytest.mark.long
def test_the_first_episodes_of_parallel_random_play_match_sequential_random_play(tmp_path):
    run = start_random_dqn(64)
    advance_to(run, 64 * (run.world.max_steps + 1))
    write_curve(tmp_path / "curve.csv", run.get_state())
    with (tmp_path / "curve.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(run.curve) >= 64

    expected = sample_random_episodes(run.world, 400)
    first_episodes = np.array([(row["length"], row["score"]) for row in rows[:16]], float)
    standard_error = expected.std(axis=0) * np.sqrt(1 / 16 + 1 / 400)
    assert (np.abs(first_episodes.mean(axis=0) - expected.mean(axis=0)) < 3.5 * standard_error).all()
    assert np.isfinite(compute_episode_series(run.curve, "length").y).all()


@pytest.mark.long
def test_a_resumed_run_has_the_same_curve(tmp_path):
    run = start_random_dqn(8)
    advance_to(run, 800)
    write_save(tmp_path / "run.qscope", run.get_state())
    resumed = Run.from_state(read_save(tmp_path / "run.qscope"))
    for current_run in run, resumed:
        advance_to(current_run, 8000)
    assert len(run.curve) > 8
    assert resumed.curve.tobytes() == run.curve.tobytes()


@pytest.mark.long
def test_a_save_without_reservations_keeps_its_running_episodes(tmp_path):
    run = start_random_dqn(8)
    run_state = run.get_state()
    state = {name: array for name, array in run_state.checkpoint.state_dict.items() if name != "reserved_rows"}
    state["clock"]["curve_rows"] = 0
    state["curve"] = state["curve"][:0]
    write_save(tmp_path / "old.qscope", replace(run_state, checkpoint=replace(run_state.checkpoint, state_dict=state)))
    resumed = Run.from_state(read_save(tmp_path / "old.qscope"))
    advance_to(resumed, 8000)

    arrays = resumed.learner.create_checkpoint()
    assert arrays["curve"]["count"].sum() == resumed.episodes
    assert arrays["curve"]["total_length"].sum() + arrays["episodes"]["length"].sum() == 8000
    assert len(resumed.curve) > 8
    assert (np.diff(resumed.curve["steps"]) > 0).all()
