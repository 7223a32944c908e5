"""The contract of every learner."""

from functools import cache

import numpy as np
import pytest

from qscope.agents.common.exploration import FORCED
from qscope.agents.common.masks import apply_action_mask
from qscope.agents.registry import LEARNERS
from qscope.game.viewmodels.explanation import explain_update
from qscope.game.worlds import open_world
from qscope.game.worlds.registry import MAZE_PATHS, WORLD_CLASSES
from qscope.storage.saves import read_save, write_save
from qscope.training.run import Run
from qscope.training.run_config import RunConfig, get_supported_learners
from tests.agents.helpers import (
    GENERAL_LEARNERS,
    RIGHT,
    VARIANTS,
    create_maze,
    create_run,
    get_q_values,
    get_state_bytes,
    take_actions,
)
from tests.training.helpers import list_preset_cases

every_variant = pytest.mark.parametrize("variant", VARIANTS)
GYMNASIUM_WORLDS = "gym:Taxi-v4", "gym:Blackjack-v1", "gym:MountainCar-v0"
DECAYING_EPSILON = {"epsilon": 1, "epsilon_end": 0.1, "epsilon_schedule": "linear", "explore_steps": 400}


def create_fetch_world():
    return open_world("fetch:2", {"max_steps": 25})  # gives both successes and truncations


@cache
def open_cached_world(name):
    return open_world(name)


def assert_finite_after_training(run, vector_step_count):
    run.learner.learn(vector_step_count * run.learner.env_count)
    assert run.steps == vector_step_count * run.learner.env_count or run.learner.convergence_step is not None
    states = run.learner.get_stored_states()[:50]
    legal = apply_action_mask(run.world, states, np.zeros((len(states), run.world.n_actions))) == 0
    assert np.array_equal(np.isfinite(action_scores := run.policy(states)), legal) or not run.policy.has_q_values
    assert run.policy.has_q_values or (np.allclose(action_scores.sum(axis=1), 1) and not action_scores[~legal].any())
    assert all(np.isfinite(array).all() for array in run.learner.get_parameters().values())


@pytest.mark.long
@pytest.mark.parametrize("name", [*WORLD_CLASSES, *MAZE_PATHS, "munch:tiny", *GYMNASIUM_WORLDS])
def test_each_supported_learner_runs_with_defaults(name):
    world = open_cached_world(name)
    assert len(supported := get_supported_learners(world)) >= (2 if name == "munch" else len(GENERAL_LEARNERS))
    for learner in supported:
        run = Run.from_config(world, RunConfig.from_world(world, learner))
        assert_finite_after_training(
            run, 20 if run.learner.family == "net" else 30_000 if world.capabilities.is_fast else 300
        )


@pytest.mark.long
@pytest.mark.parametrize(("preset", "world_name"), list_preset_cases())
def test_every_preset_runs(preset, world_name):
    world = open_world(world_name)
    assert_finite_after_training(Run.from_config(world, RunConfig.from_world(world, preset=preset)), 10)


@pytest.mark.long
@every_variant
def test_seed_determines_the_state_for_any_step_grouping(variant):
    batched, single, other = (create_run(create_fetch_world(), variant, seed, **DECAYING_EPSILON) for seed in (1, 1, 2))
    batched.advance_to(400)
    other.advance_to(400)
    while single.steps < 400:
        single.advance_to(single.steps + 1)
    assert get_state_bytes(single) == get_state_bytes(batched)
    assert not np.array_equal(get_q_values(other), get_q_values(batched))


@pytest.mark.long
@every_variant
@pytest.mark.parametrize("world", [create_fetch_world(), open_world("cartpole")], ids=["fetch", "cartpole"])
def test_resumed_run_matches_an_uninterrupted_run(variant, world):
    uninterrupted = create_run(world, variant, **DECAYING_EPSILON)
    uninterrupted.advance_to(236)
    resumed = Run.from_state(uninterrupted.get_state())
    assert resumed.learner.get_metrics() == uninterrupted.learner.get_metrics()
    uninterrupted.advance_to(500)
    resumed.advance_to(500)
    assert get_state_bytes(resumed) == get_state_bytes(uninterrupted)


@every_variant
def test_policy_snapshot_is_immutable(variant):
    run = create_run(create_fetch_world(), variant)
    frozen = run.learner.snapshot_policy()
    before = frozen(run.world.states).copy()
    run.advance_to(100)
    assert np.array_equal(frozen(run.world.states), before)
    assert not np.array_equal(get_q_values(run), before)


@every_variant
def test_forced_action_is_taken_once(variant):
    run = create_run(create_fetch_world(), variant)
    last_step = run.learner.actor.stats.last_step[0]
    for action in 4, 0, 3, 1, 2:
        take_actions(run, action)
        assert (last_step["action"], last_step["why"]) == (action, FORCED)
    run.advance_to(run.steps + 1)
    assert last_step["why"] != FORCED


@every_variant
def test_reported_update_matches_the_applied_update(variant):
    run = create_run(create_fetch_world(), variant, initial_q=3)
    update_count = 0
    assert run.learner.get_last_update(run.policy) is None
    for _ in range(80):
        before = run.learner.snapshot_policy()
        previous_update = run.learner.get_last_update(run.policy)
        run.advance_to(run.steps + 1)
        update = run.learner.get_last_update(run.policy)
        if update is None or (
            previous_update and (update.old, update.new) == (previous_update.old, previous_update.new)
        ):
            continue
        update_count += 1
        assert update.target == pytest.approx(update.reward + update.discount * update.bootstrap)
        if run.learner.family == "table":
            stored_value = run.learner.get_parameters()["q"][
                run.learner.actor.stats.last_update[0]["row"], update.action
            ]
            assert stored_value == update.new == update.old + update.rate * (update.target - update.old)
        elif not run.settings.normalise:
            sampled = run.learner.recorded_observation
            assert update.target == pytest.approx(10 * run.learner.batch.targets[0, 0], abs=1e-5)
            assert update.old == pytest.approx(before(sampled)[0, update.action], abs=1e-4)
            assert update.new == run.policy(sampled)[0, update.action]
    assert update_count >= 3


@pytest.mark.long
@every_variant
def test_truncation_is_not_termination(variant):
    """Every reward is 1, so at γ 0.5 each value is 2. Treating truncation as termination gives 1.5 at most."""
    run = create_run(create_maze("S", max_steps=2, step_reward=1), variant, gamma=0.5, epsilon=1)
    run.advance_to(600 * run.learner.env_count)
    assert get_q_values(run) == pytest.approx(2, abs=0.05)


@every_variant
def test_truncation_bootstraps_from_the_final_state(variant):
    """No action is taken in the second cell, so it keeps its initial value while the start's values decrease."""
    run = create_run(create_maze("S.", max_steps=1), variant, initial_q=50, gamma=0.5, epsilon=1)
    run.advance_to(200 * run.learner.env_count)
    if run.learner.family == "table":
        assert get_q_values(run)[0, RIGHT] == pytest.approx(-1 + 0.5 * 50, abs=0.01)
    else:
        batch = run.learner.batch
        for _ in range(30):
            run.advance_to(run.steps + 1)
            assert np.array_equal(batch.observations[1, :, 0], batch.actions[:, 0] == RIGHT)
            assert (batch.samples["discount"] == 0.5).all()


@pytest.mark.long
@every_variant
def test_termination_does_not_bootstrap(variant):
    run = create_run(create_maze(".G./GSG/.G."), variant, initial_q=50, epsilon=1)
    run.advance_to(700 * run.learner.env_count)
    assert get_q_values(run)[4] == pytest.approx(10, abs=0.2)


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_setting_has_a_title_and_a_description(learner):
    fields = LEARNERS[learner].Settings.model_fields
    assert all(field.title and field.description for field in fields.values())
    assert set(LEARNERS[learner].Settings.panel_fields) <= set(fields)


OTHER_CASES = [
    ("four-by-three", "q-learning", {"planning": 3, "priority": True}),
    ("shortcut", "q-learning", {"planning": 3, "bonus": 0.01}),
    *(("four-by-three", "td", overrides) for overrides in ({"trace": 0.5}, {"n_step": 0}, {"n_step": 3})),
    *((world, learner, {}) for world in ("gym:Taxi-v4", "cartpole") for learner in ("reinforce", "actor-critic")),
    *((world, "linear-sarsa", {}) for world in ("munch", "mountain-car")),
]


@pytest.mark.long
@pytest.mark.parametrize(("name", "learner", "overrides"), OTHER_CASES)
def test_single_steps_saves_and_checkpoints_give_the_same_state_and_update(name, learner, overrides, tmp_path):
    world = open_cached_world(name)
    uninterrupted, single = (
        Run.from_config(world, RunConfig.from_world(world, learner, overrides=overrides)) for _ in range(2)
    )
    uninterrupted.advance_to(2950)
    write_save(tmp_path / "run", uninterrupted.get_state())
    earlier = uninterrupted.create_checkpoint()
    resumed = Run.from_state(read_save(tmp_path / "run"))
    uninterrupted.advance_to(3400)
    uninterrupted.restore_checkpoint(earlier)
    single.advance_to(2900)
    while single.steps < 3200:
        single.advance_to(single.steps + 1)
        update = single.learner.get_last_update(single.policy)
        assert update is None or explain_update("", update, world.actions).rows
    for run in uninterrupted, resumed:
        run.advance_to(3200)
        assert get_state_bytes(run) == get_state_bytes(single) and run.learner.get_last_update(run.policy) == update
