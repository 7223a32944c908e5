import numpy as np
import pytest

import qscope
from qscope.api.agent_loading import open_agent
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.game.worlds.test_munch import LEFT, RIGHT, create_world

ROWS = "############", "#.P. .    G#", "############"


def step_and_get_weights(run, action):
    run.add_intervention(action=action)
    run.advance(run.steps + 1)
    return dict(zip(run.world.named_features.titles, run.policy.parameters["weights"], strict=True))


def test_two_updates_by_hand():
    world = create_world(*ROWS)
    run = Run.from_config(world, RunConfig.from_world(world, "linear-q", overrides={"alpha": 0.1, "gamma": 0.5}))
    # The net reward of a dot is 9 and all weights are 0, so each feature of value 1 gains 0.9.
    assert {name: weight for name, weight in step_and_get_weights(run, LEFT).items() if weight} == {
        "bias": 0.9,
        "dot": 0.9,
    }
    # Moving back east collects nothing (Q 0.9), one step from a dot, and the best move from there eats it (Q 1.8).
    error = -1 + 0.5 * 1.8 - 0.9
    weights = step_and_get_weights(run, RIGHT)
    assert [weights[name] for name in ("bias", "dot", "way")] == pytest.approx(
        [0.9 + 0.1 * error, 0.9, 0.1 * error / 101]
    )
    update = run.learner.get_last_update(run.policy)
    assert np.subtract(update.new_weights, update.before) == pytest.approx(
        0.1 * update.error * np.array(update.features)
    )


def test_ghost_features_depend_on_the_ghost_state_and_action():
    world = create_world(*ROWS)
    policy = Run.from_config(world, RunConfig.from_world(world, "linear-q")).policy

    def get_active_features(ghost, action):
        state = world.parse_states([{**world.to_jsonable_state(world.initial_state), "ghosts": [ghost]}])
        feature_values = zip(world.named_features.titles, policy.compute_features(state)[0, action], strict=True)
        return {name: value for name, value in feature_values if value and name != "bias"}

    assert get_active_features([4, 1, LEFT, 0], RIGHT) == {"ghost": 1, "cornered": 1}
    assert get_active_features([5, 1, LEFT, 0], RIGHT) == {"dot": 1, "ghost-2": 1, "cornered": 1}
    assert get_active_features([6, 1, LEFT, 30], RIGHT) == {"dot": 1, "prey": 1 / 4}


@pytest.mark.long
def test_disabled_feature_keeps_zero_weight():
    agent = qscope.train("munch", steps=2000, without="Ghost, prey")
    weights = dict(zip(agent.run.world.named_features.titles, agent.run.policy.parameters["weights"], strict=True))
    assert [name for name, weight in weights.items() if not weight] == ["ghost", "prey"]
    with pytest.raises(qscope.BadInput, match="has no feature 'gost'"):
        qscope.train("munch", without="gost")


@pytest.mark.long
def test_resumed_save_has_identical_weights(tmp_path):
    partial_agent = qscope.train("munch", steps=1000, seed=3, out=tmp_path / "run.qscope")
    resumed = qscope.train(resume=partial_agent.saved, steps=2000)
    uninterrupted = qscope.train("munch", steps=2000, seed=3)
    assert np.array_equal(resumed.run.policy.parameters["weights"], uninterrupted.run.policy.parameters["weights"])


@pytest.mark.long
def test_large_step_size_raises_diverged():
    with pytest.raises(qscope.Diverged, match="lower the step size"):
        qscope.train("munch", alpha=1, gamma=1)


@pytest.mark.parametrize(
    ("world", "learner", "suggested_learner"), [("cliff", "linear-q", "q-learning"), ("munch", "sarsa", "linear-q")]
)
def test_unsupported_learner_is_rejected_with_a_suggestion(world, learner, suggested_learner):
    with pytest.raises(qscope.BadInput, match=f"use {suggested_learner}"):
        qscope.train(world, learner)


@pytest.mark.long
@pytest.mark.parametrize(("learner", "steps"), [("linear-q", 3000), ("dqn", 640)])
def test_weights_transfer_to_another_board(learner, steps):
    agent = qscope.train("munch", learner, steps=steps)
    other = open_agent(agent, "munch:lanes", {}, False)
    warm_started = Run(other.world, learner, agent.run.settings, 0, agent.run.learner.get_parameters())
    assert np.array_equal(
        other.policy(other.world.initial_state[None]), warm_started.policy(other.world.initial_state[None])
    )
    assert learner == "dqn" or qscope.evaluate(agent, "munch:lanes").win_rate > 0.6
