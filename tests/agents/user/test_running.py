"""A user's learner class in training, rewinding, saves and comparisons."""

import pickle
import random

import numpy as np
import pytest

import qscope
from qscope.agents.user.settings import create_settings_class
from qscope.game.worlds import open_world
from qscope.training.interactive.controller import TrainingController
from qscope.training.interactive.snapshot import create_snapshot
from qscope.training.learner_registry import load_user_learner
from qscope.training.run_config import RunConfig
from tests.agents.user.learners import ArrayQ, BasicMonteCarlo, PlainQ, PlainSarsa, write_learner_file
from tests.game.worlds.gymnasium import envs

GLOBAL_STATE_SOURCE = """
import random
from collections import defaultdict
import numpy as np

rng = np.random.default_rng()
Q = defaultdict(lambda: np.random.random(4) + rng.random())
count = 0


class Learner:
    log = open(__file__)

    def __init__(self, alpha=0.5):
        self.alpha = alpha
        self.rng = random.Random()

    def q_values(self, state):
        return Q[state]

    def act(self, state):
        return random.randrange(4) if self.rng.random() < 0.5 else Q[state].argmax()

    def learn(self, state, action, reward):
        global count
        count += 1
        Q[state][action] += self.alpha * (reward + Q[random.choice(list(Q))].max() / count - Q[state][action])
"""


class RoundedStateLearner(PlainQ):
    def q_values(self, state):
        return self.q[round(state[2] * 20), round(state[3] * 2)]

    def learn(self, state, action, reward, next_state, terminated):
        row = self.q_values(state)
        row[action] += self.alpha * (
            reward + (not terminated) * self.gamma * max(self.q_values(next_state)) - row[action]
        )


def get_q_table(agent):
    return agent.run.policy(agent.run.world.get_representative_states())


@pytest.mark.long
@pytest.mark.parametrize(("user_learner", "built_in"), [(PlainQ, "q-learning"), (PlainSarsa, "sarsa")])
def test_user_learner_matches_the_built_in_q_values(user_learner, built_in):
    settings = {"steps": 3000, "alpha": 0.3, "gamma": 0.9, "epsilon": 0.2, "seed": 4}
    world = "windy" if user_learner is PlainQ else "fetch:2"
    if user_learner is PlainSarsa:  # it also receives a next action on termination, which consumes a random number
        settings |= {"steps": 20, "seed": 1}
    assert np.array_equal(
        *(get_q_table(qscope.train(world, learner, **settings)) for learner in (user_learner, built_in))
    )


@pytest.mark.parametrize("learner", [PlainQ, ArrayQ])
def test_user_learner_solves_the_cliff_with_defaults(learner):
    assert qscope.train("cliff", learner, until_solved=True).score == -13


def test_states_are_tuples_of_the_worlds_number_type():
    observed = []

    class RecordingLearner(PlainQ):
        def learn(self, state, next_state, terminated):
            observed.append((type(state), *{*map(type, state + next_state)}, len(state), type(terminated)))

    for world in "fetch:2", "cartpole", envs.ChainEnv:
        qscope.train(world, RecordingLearner, steps=1)
    assert observed == [(tuple, int, 6, bool), (tuple, float, 4, bool), (tuple, int, 1, bool)]


@pytest.mark.long
@pytest.mark.parametrize("env_class", [envs.ActionMaskEnv, envs.MaskedBoxEnv])
def test_qscope_explores_among_the_legal_actions(env_class):
    assert qscope.train(env_class, PlainQ, steps=2000).score == 6


@pytest.fixture
def global_state_path(tmp_path):
    (path := tmp_path / "untidy.py").write_text(GLOBAL_STATE_SOURCE)
    return path


def test_seed_determines_every_rng_and_the_callers_rng_is_preserved(global_state_path):
    random.seed(5)
    first, repeated, other = (
        get_q_table(qscope.train("cliff", global_state_path, steps=500, seed=seed)) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)
    assert random.random() == random.Random(5).random()


def test_step_back_is_exact_and_snapshots_have_no_side_effects(global_state_path):
    controller = TrainingController()
    world = open_world("cliff")
    observed = []
    controller.start_run(world, RunConfig.from_world(world, load_user_learner(global_state_path)))

    def read_snapshot():
        snapshot = create_snapshot(controller.active_history)
        return (
            snapshot.steps,
            snapshot.policy(world.states).tobytes(),
            snapshot.env_snapshot.state.tolist(),
            snapshot.update,
        )

    for step in range(60):
        if step == 30:
            controller.update_settings({"alpha": 0.1})
        controller.step_forward()
        observed.append(read_snapshot())
    for expected in observed[-2::-1]:
        controller.step_back()
        assert read_snapshot() == expected
    first_half = qscope.train("cliff", global_state_path, steps=30)
    unobserved = qscope.train(resume=first_half, steps=60, alpha=0.1)
    assert unobserved.run.policy(world.states).tobytes() == observed[-1][1]


def test_only_directly_stored_arguments_can_change_during_a_run():
    settings = load_user_learner(ArrayQ).learner_class.Settings
    assert (settings.panel_fields, settings.requires_restart("lr")) == (("lr", "discount", "eps"), False)

    class DerivedSettingLearner(PlainQ):
        def __init__(self, actions, alpha=0.5, gamma=0.9):
            super().__init__(actions, gamma=gamma)
            self.alpha = alpha
            self.rest = 1 - alpha

    assert all(
        map(load_user_learner(DerivedSettingLearner).learner_class.Settings.requires_restart, ("alpha", "gamma"))
    )


def test_save_is_evaluated_without_the_file_and_resumed_with_it(tmp_path):
    path = write_learner_file(tmp_path, BasicMonteCarlo)
    save = tmp_path / "run.qscope"
    agent = qscope.train("four-by-three", path, steps=2000, explore_steps=900, alpha=0.2, out=save)
    moved = path.rename(tmp_path / "moved.py")
    assert b"reversed(" not in save.read_bytes()
    assert qscope.evaluate(save) == qscope.evaluate(agent) and qscope.load(save).settings["alpha"] == 0.2
    with pytest.raises(qscope.BadInput, match="add --learner"):
        qscope.train(resume=save, steps=3000)
    resumed = qscope.train(resume=save, learner=moved, steps=3000)
    uninterrupted = qscope.train("four-by-three", moved, steps=3000, explore_steps=900, alpha=0.2)
    assert np.array_equal(get_q_table(resumed), get_q_table(uninterrupted))
    with pytest.raises(qscope.BadInput, match="does not reproduce the saved run"):
        qscope.train(
            resume=save, learner=write_learner_file(tmp_path, BasicMonteCarlo, "reward + self", "1 + self"), steps=3000
        )


def get_instance(agent):
    return pickle.loads(agent.run.learner.get_parameters()["instance"]).learner


@pytest.mark.long
def test_continuous_state_save_requires_its_code_and_replays_exactly(tmp_path):
    agent = qscope.train("cartpole", RoundedStateLearner, steps=3000, out=(save := tmp_path / "pole.qscope"))
    learned = get_instance(agent)
    assert agent.q_values([0, 0, 0.06, 0.3]).tolist() == learned.q[1, 1]
    for best in False, True:
        assert qscope.evaluate(save, learner=RoundedStateLearner, best=best) == qscope.evaluate(agent, best=best)
    assert qscope.load(save, learner=RoundedStateLearner).q_values([0, 0, 0.06, 0.3]).tolist() == learned.q[1, 1]
    without_code = qscope.load(save)
    for query in lambda: qscope.evaluate(save), lambda: without_code.act([0, 0, 0.06, 0.3]):
        with pytest.raises(qscope.BadInput, match="add --learner"):
            query()
    assert (without_code.curve, without_code.score) == (agent.curve, agent.score)
    without_code.export(values=tmp_path / "visited.csv")
    rows = np.loadtxt(tmp_path / "visited.csv", delimiter=",", skiprows=1, usecols=range(6))
    assert len(rows) > 2900 and all(row[4:].tolist() == learned.q_values(row[:4]) for row in rows)


@pytest.mark.long
def test_resumed_run_in_an_unrestorable_world_is_replayed(tmp_path):
    save = tmp_path / "pole.qscope"
    qscope.train("gym:CartPole-v1", RoundedStateLearner, steps=305, out=save)
    agent = qscope.train(resume=save, learner=RoundedStateLearner, steps=610, out=save)
    repeated = qscope.load(save, learner=RoundedStateLearner)
    assert get_instance(repeated).q == get_instance(agent).q


def test_run_that_raised_in_learn_can_be_evaluated_and_resumed_with_fixed_code(tmp_path):
    class RaisingLearner(RoundedStateLearner):
        calls = 0

        def learn(self, state, action, reward, next_state, terminated):
            self.calls += 1
            assert self.calls < 250
            RoundedStateLearner.learn(self, state, action, reward, next_state, terminated)

    with pytest.raises(qscope.BadInput, match="up to step 250 is saved"):
        qscope.train("cartpole", RaisingLearner, steps=400, out=(save := tmp_path / "run"))
    unbroken = qscope.train(
        "cartpole", RoundedStateLearner, steps=249, explore_steps=qscope.load(save).settings["explore_steps"]
    )
    assert qscope.evaluate(save, learner=RaisingLearner) == qscope.evaluate(unbroken)
    fixed = qscope.train(resume=save, learner=RoundedStateLearner, steps=400)
    assert get_instance(fixed).q == get_instance(qscope.train("cartpole", RoundedStateLearner, steps=400)).q


@pytest.mark.long
def test_best_agent_is_resumed_saved_and_compared(tmp_path):
    agent = qscope.train("cartpole", RoundedStateLearner, steps=3000, check_steps=500)
    later = qscope.train(resume=agent.best, steps=3500, out=(save := tmp_path / "run"))
    assert (
        agent.best.score == agent.best_score and qscope.evaluate(save, learner=RoundedStateLearner).score == later.score
    )
    assert (
        qscope.compare("cartpole", [RoundedStateLearner, save], steps=10, seeds=1, cores=1).results[1]["score"]
        == later.score
    )


@pytest.mark.long
def test_edit_that_changes_only_unvisited_states_is_detected(tmp_path):
    class HeuristicLearner(RoundedStateLearner):
        def q_values(self, state):
            return super().q_values(state) if tuple(state) in visited else [0, state[2] + state[3]]

        def learn(self, state, action, reward, next_state, terminated):
            visited.update([state, next_state])

    class ConstantLearner(HeuristicLearner):
        def q_values(self, state):
            return [0, 0]

    visited = set()
    qscope.train("cartpole", ConstantLearner, steps=20, epsilon=1, out=(save := tmp_path / "run"))
    with pytest.raises(qscope.BadInput, match="does not reproduce"):
        qscope.evaluate(save, learner=HeuristicLearner)


def test_exception_reports_its_line_and_step_and_the_run_is_saved(tmp_path, home):
    path = write_learner_file(
        tmp_path, PlainQ, "next_value = max(", "assert reward > -100, 'a fall'; next_value = max("
    )
    with pytest.raises(qscope.BadInput, match=r"mine.py, line \d+: AssertionError: a fall.*reward=-100.*is saved as"):
        qscope.train("cliff", path)
    assert qscope.load(next(home.glob("*.qscope"))).steps


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("next_state, terminated, truncated", "next_state, weight", "learn has an unknown parameter weight"),
        ("self, actions,", "self, actions, bins,", "argument bins of PlainQ has no default"),
        ("def learn(self, state, action,", "def learn(self, x, y,", "does not name a state, an action and a reward"),
        ("alpha=0.5", "alpha=0.5, steps=3", "rename it"),
        ("class PlainQ:", "class Other:\n    learn = q_values = print\nclass PlainQ:", "several learners"),
        ("return self.q[state]", "return [float('nan')] * 4", "4 finite numbers"),
    ],
)
def test_invalid_class_is_rejected(tmp_path, old_text, new_text, message):
    with pytest.raises(qscope.BadInput, match=message):
        qscope.train("cliff", write_learner_file(tmp_path, PlainQ, old_text, new_text), steps=10)


@pytest.mark.long
def test_user_learner_is_compared_with_built_in_learners_and_trained_agents(tmp_path):
    settings = {"alpha": 0.5, "gamma": 0.9, "epsilon": 0.1, "steps": 2000}
    variants = [write_learner_file(tmp_path, PlainQ), "q-learning", qscope.solve("cliff")]
    comparison = qscope.compare("cliff", variants, seeds=2, **settings)
    user_learner, built_in, finished = comparison.results
    assert (user_learner["label"], user_learner["score"], finished["score"]) == (
        "mine.py:PlainQ",
        built_in["score"],
        -13,
    )
    comparison.save(tmp_path / "out")


def test_unparsable_argument_stays_a_string():
    assert create_settings_class({"shape": None}, frozenset(), has_act_method=False)(shape="{[1]}").shape == "{[1]}"
