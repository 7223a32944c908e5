"""Learner classes in the styles of tutorials: how they are read, and that they train as in a plain loop."""

import inspect
import logging
import pickle
import random
import runpy

import gymnasium
import numpy as np
import pytest

import qscope
from qscope.agents.user.introspection import inspect_learner_class
from qscope.core.learner_conventions import assign_transition_roles, is_update_method
from qscope.game.worlds import open_world
from qscope.training.interactive.controller import TrainingController
from qscope.training.interactive.snapshot import create_snapshot
from qscope.training.learner_registry import load_user_learner
from qscope.training.run_config import RunConfig
from tests.agents.user import conventional_learners as samples
from tests.agents.user.conventional_learners import EnvAgent, GridAgent, PairAgent, SarsaAgent, SizedAgent
from tests.agents.user.learners import PlainQ, write_learner_file
from tests.agents.user.test_running import get_instance, get_q_table

LAKE = {"world": "gym:FrozenLake-v1", "env_args": {"is_slippery": False}}


def write_source(directory, source, old_text="", new_text=""):
    assert old_text in source
    (path := directory / "homework.py").write_text(source.replace(old_text, new_text), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("parameters", "roles"),
    [
        ("obs action reward terminated next_obs", "state action reward terminated next_state"),
        ("s a r s_ a_ done", "state action reward next_state next_action done"),
        ("s0 a0 r s1", "state action reward next_state"),
        ("state state2 reward action action2", "state next_state reward action next_action"),
        ("state prev_action old_state rew", "next_state action state reward"),
        ("currentState a_t r_t sp isTerminal trunc", "state action reward next_state terminated truncated"),
        ("state observation action reward", "action reward"),
        ("alpha actions steps info", ""),
    ],
)
def test_parameter_roles(parameters, roles):
    assert list(assign_transition_roles(parameters.split()).values()) == roles.split()


def test_step_of_an_environment_and_a_replay_buffer_are_not_updates():
    transition = ["state", "action", "reward", "next_state"]
    assert is_update_method("step", transition)
    assert not is_update_method("step", ["action"]) and not is_update_method("remember", transition)


def test_update_of_any_name_counts_if_it_uses_a_table():
    class OddAgent:
        def remember(self, s1, a1, reward, s2):
            self.transitions.append((s1, a1, reward, s2))

        def improve(self, s1, a1, reward, s2):
            self.Q[s1, a1] = reward

    assert inspect_learner_class(OddAgent).update.name == "improve"


def test_reading_is_logged_in_one_line(caplog):
    with caplog.at_level(logging.INFO, "qscope"):
        load_user_learner(PlainQ)
        load_user_learner(EnvAgent)
    assert caplog.messages == [
        "EnvAgent: it learns in update(obs=state, action, reward, terminated, next_obs=next_state); "
        "its values are q_values; it acts with get_action; decay_epsilon follows each episode; "
        "alpha is learning_rate, 0.1 by Qscope's default; gamma is discount_factor; "
        "epsilon is start_epsilon, 0.1 by Qscope's default"
    ]


def test_aliases_become_the_standard_settings_and_unused_arguments_do_not():
    assert load_user_learner(SizedAgent).learner_class.metadata.defaults == {"alpha": 0.5, "gamma": 0.9, "epsilon": 0.3}
    assert load_user_learner(PairAgent).learner_class.metadata.defaults == {"alpha": 0.5, "gamma": 0.9, "epsilon": 0.3}


@pytest.mark.long
@pytest.mark.parametrize("learner", samples.Q_LEARNERS)
def test_style_passes_only_its_check_and_finds_the_exact_values_of_the_cliff(learner):
    assert not qscope.check(learner, like="q-learning").findings and qscope.check(learner, like="sarsa").findings
    agent = qscope.train("cliff", learner, steps=5000, alpha=1, gamma=0.8, epsilon=0.2)
    # The shortest path has 13 steps, each with the reward -1.
    assert agent.score == -13 and agent.q_values([0, 3])[0] == pytest.approx(-(1 - 0.8**13) / 0.2)


@pytest.mark.long
@pytest.mark.parametrize(
    ("learner", "like"),
    [(SarsaAgent, "sarsa"), (samples.PlannedSarsaAgent, "sarsa"), (samples.MonteCarloAgent, "monte-carlo")],
)
def test_other_algorithms_pass_their_checks(learner, like):
    assert not qscope.check(learner, like=like).findings and qscope.check(learner, like="q-learning").findings


@pytest.mark.long
@pytest.mark.parametrize("source", [samples.TORCH_SOURCE, samples.FRAME_SOURCE], ids=["tensor", "frame"])
def test_tensor_and_frame_learn_the_values_of_the_built_in_learner(tmp_path, source):
    learner = runpy.run_path(str(write_source(tmp_path, source)))["Agent"]
    settings = {"steps": 1500, "alpha": 0.5, "gamma": 0.9, "epsilon": 0.2}
    actual, expected = (get_q_table(qscope.train("cliff", name, **settings)) for name in (learner, "q-learning"))
    assert np.allclose(actual, expected, rtol=0, atol=1e-12) and not qscope.check(learner, like="q-learning").findings


@pytest.mark.long
@pytest.mark.parametrize("world", ["frozen-lake", "windy", "fetch:3", "cartpole"])
def test_array_learner_matches_the_built_in_learner_on_built_in_worlds(world):
    settings = {"steps": 2000, "alpha": 0.5, "gamma": 0.9, "epsilon": 0.3}
    actual = qscope.train(world, samples.DataclassAgent, **settings)
    expected = qscope.train(world, "q-learning", initial_q=0, **settings)
    assert np.allclose(
        get_instance(actual).qtable, expected.run.learner.get_parameters()["q"].reshape(-1, actual.run.world.n_actions)
    )


def run_plain_loop(env, learner, step_count):
    """Train `learner` as a tutorial's loop does, with the generators seeded by 3."""
    random.seed(3)
    np.random.seed(3)
    env.action_space.seed(3)
    state, _ = env.reset()
    for _ in range(step_count):
        action = (learner.get_action if isinstance(learner, EnvAgent) else learner.choose_action)(state)
        next_state, reward, terminated, truncated, _ = env.step(action)
        if isinstance(learner, EnvAgent):
            learner.update(state, action, reward, terminated, next_state)
        else:
            learner.learn(state, action, reward, next_state, terminated)
        state = env.reset()[0] if terminated or truncated else next_state
        if (terminated or truncated) and isinstance(learner, EnvAgent):
            learner.decay_epsilon()


@pytest.mark.long
def test_trained_tables_equal_those_of_a_plain_gymnasium_loop():
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=60)
    expected = EnvAgent(env, 0.4, 0.8)
    run_plain_loop(env, expected, 4000)
    options = {"steps": 4000, "seed": 3, "max_steps": 60}
    actual = get_instance(qscope.train("gym:CliffWalking-v1", EnvAgent, alpha=0.4, epsilon=0.8, **options))
    assert actual.epsilon == expected.epsilon < 0.8 and actual.q_values.keys() == expected.q_values.keys()
    assert all(np.array_equal(actual.q_values[state], row) for state, row in expected.q_values.items())
    expected = SizedAgent(48, 4)
    run_plain_loop(env, expected, 4000)
    assert np.array_equal(get_instance(qscope.train("gym:CliffWalking-v1", SizedAgent, **options)).Q, expected.Q)


@pytest.mark.long
def test_two_class_script_equals_its_own_loop(tmp_path):
    path = write_source(tmp_path, samples.TWO_CLASS_SOURCE)
    expected = runpy.run_path(str(path))["run"](3000)
    agent = qscope.train(learner=path, steps=3000, **LAKE)
    assert expected.any() and np.array_equal([agent.q_values(state) for state in range(16)], expected)
    assert [agent.settings[name] for name in ("alpha", "gamma", "epsilon")] == [0.75, 0.85, 0.35]
    assert not qscope.check(path, like="q-learning").findings


@pytest.mark.long
def test_globals_and_a_decay_after_each_step_follow_the_script(tmp_path):
    learner = runpy.run_path(str(path := write_source(tmp_path, samples.GLOBALS_SOURCE)))["Agent"]
    assert [hook.name for hook in inspect_learner_class(learner).exploring.step_hooks] == ["decay_epsilon"]
    defaults = load_user_learner(path).learner_class.metadata.defaults
    assert defaults == {"alpha": 0.3, "gamma": 0.7, "epsilon": 1, "epsilon_decay": 0.0005}
    agent = qscope.train("cliff", path, steps=5000, alpha=1, gamma=0.8, epsilon=0.3, epsilon_decay=1e-5)
    assert agent.q_values([0, 3])[0] == pytest.approx(-(1 - 0.8**13) / 0.2)


def test_script_value_counts_only_if_every_call_agrees(tmp_path):
    source = f"import numpy as np\n{inspect.getsource(EnvAgent)}\ndef main(env):\n    rate = 1 / 4\n"
    source += "    for epsilon in 0.2, 0.3:\n        EnvAgent(env, rate, epsilon, discount_factor=0.5)\n"
    source += "    EnvAgent(env, learning_rate=0.25, start_epsilon=0.2, discount_factor=0.6)\n"
    learner = runpy.run_path(str(write_source(tmp_path, source)))["EnvAgent"]
    defaults = {name: argument.default for name, argument in inspect_learner_class(learner).arguments.items()}
    assert (defaults["alpha"], defaults["epsilon"], defaults["gamma"]) == (0.25, 0.1, 0.9)


@pytest.mark.long
def test_qscope_decays_epsilon_if_only_the_training_loop_does():
    class LoopDecayAgent(SizedAgent):
        def __init__(self, state_size, action_size, epsilon=1.0, epsilon_decay=0.99):
            super().__init__(state_size, action_size)
            self.epsilon = epsilon
            self.epsilon_decay = epsilon_decay

        def learn(self, s, a, r, s_, done):
            future = (1 - self.epsilon) * self.Q[s_].max() + self.epsilon * self.Q[s_].mean()
            self.Q[s, a] += self.lr * (r + self.gamma * future * (1 - done) - self.Q[s, a])

    agent = qscope.train("cliff", LoopDecayAgent, steps=1000, epsilon_end=0.25)
    assert get_instance(agent).epsilon == 0.25 and "epsilon_decay" not in agent.settings


@pytest.mark.long
def test_states_are_the_environments_own_observations():
    observed = []

    class RecordingAgent(PairAgent):
        def update_q_table(self, state, action, reward, new_state):
            observed.append(state)
            super().update_q_table(state, action, reward, new_state)

    class BinningAgent(SizedAgent):
        def __init__(self, env):
            super().__init__(2, env.action_space.n)

        def discretize(self, observation):
            observed.append(observation)
            return int(observation.clip(-1, 1)[2] > 0)

        def choose_action(self, s):
            return super().choose_action(self.discretize(s))

        def learn(self, s, a, r, s_, done):
            super().learn(self.discretize(s), a, r, self.discretize(s_), done)

    for index, learner in enumerate((RecordingAgent, RecordingAgent, BinningAgent)):
        qscope.train(samples.ConstantEnv, learner, steps=1, env_args={"index": index})
        expected, _ = samples.ConstantEnv(index).reset()
        assert repr(observed[-1]) == repr(expected)


@pytest.mark.long
@pytest.mark.parametrize("learner", [SizedAgent, samples.PairTableAgent, samples.DataclassAgent])
def test_learner_that_ignores_masks_bootstraps_from_legal_actions_only(learner):
    agent = qscope.train(samples.MaskedCorridorEnv, learner, steps=300, alpha=1, gamma=0.5)
    # The illegal action keeps its initial 0, which is above all of these.
    assert [agent.q_values(state).max() for state in range(3)] == [-1.75, -1.5, -1]


@pytest.mark.long
def test_learner_with_only_a_getter_is_warned_about_masks(caplog):
    qscope.train(samples.MaskedCorridorEnv, PairAgent, steps=10)
    assert "may bootstrap from them; add a parameter legal_actions" in caplog.text


@pytest.mark.long
def test_missing_termination_flag_is_reported_only_where_it_matters(caplog):
    qscope.train(learner=PairAgent, steps=10, **LAKE)
    qscope.train(samples.ConstantEnv, EnvAgent, steps=10)
    assert "termination flag, and" not in caplog.text
    qscope.train(samples.ConstantEnv, PairAgent, steps=10)
    assert "PairAgent.update_q_table has no termination flag, and an episode of ConstantEnv" in caplog.text


@pytest.mark.long
@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("action), 0.0)", "action), 1.0)", "bootstrapping from a terminal state"),
        ("self.gamma * best", "best", "update_q_table(state=0, action=1, reward=3.0, new_state=1)"),
    ],
)
def test_learner_with_no_termination_flag_fails_for_a_real_bug(tmp_path, old_text, new_text, message):
    (finding,) = qscope.check(write_learner_file(tmp_path, PairAgent, old_text, new_text), like="q-learning").findings
    assert message in finding["text"]


@pytest.mark.long
def test_back_is_exact_across_a_change_of_settings():
    controller = TrainingController()
    world = open_world("frozen-lake")
    controller.start_run(world, RunConfig.from_world(world, load_user_learner(EnvAgent), overrides={"epsilon": 0.9}))

    def read_state():
        instance_state = pickle.loads(controller.active_history.run.learner.get_parameters()["instance"])
        snapshot = create_snapshot(controller.active_history)
        learner = instance_state.learner
        return snapshot.env_snapshot.state.tolist(), snapshot.update, learner.epsilon, learner.lr

    observed = []
    for step in range(40):
        if step == 20:
            controller.update_settings({"alpha": 0.7})
        controller.step_forward()
        observed.append(read_state())
    assert observed[-1][2] < 0.9 and observed[-1][3] == 0.7
    for expected in observed[-2::-1]:
        controller.step_back()
        assert read_state()[:3] == expected[:3]


@pytest.mark.long
def test_file_is_saved_resumed_compared_and_graded(tmp_path):
    path = write_learner_file(tmp_path, EnvAgent)
    save = tmp_path / "run.qscope"
    agent = qscope.train("cliff", path, steps=1000, alpha=0.5, epsilon=0.7, out=save)
    assert qscope.evaluate(save) == qscope.evaluate(agent)
    resumed = qscope.train(resume=save, learner=path, steps=6000)
    uninterrupted = qscope.train("cliff", path, steps=6000, alpha=0.5, epsilon=0.7)
    assert np.array_equal(get_q_table(resumed), get_q_table(uninterrupted))
    comparison = qscope.compare("cliff", [path, "q-learning"], steps=6000, alpha=0.5, epsilon=0.7, seeds=1)
    assert comparison.results[0]["score"] == uninterrupted.score
    assert [row["passed"] for row in qscope.grade([path], like="q-learning")] == [True]


@pytest.mark.long
@pytest.mark.parametrize(
    ("learner", "old_text", "new_text", "message"),
    [
        (SizedAgent, "s_, done):", "s_, done, weight):", "unknown parameter weight; rename it to learn_step, and add"),
        (
            GridAgent,
            "reward, next_state, done):",
            "reward, state_b, done):",
            "self.update(state=state, action=action, reward=reward, state_b=…, done=terminated)",
        ),
        (GridAgent, "state, action, reward, next_state, done):", "env, episodes):", "move the update of one step into"),
        (GridAgent, "self, width, height,", "self, width, height, bins,", "write `bins=…` in __init__"),
        (
            GridAgent,
            "future = 0 if",
            "self.Q; future = 0 if",
            "several tables: Q, q_table; add `def get_q_values(self, state): return (self.Q[state] + ",
        ),
        (
            GridAgent,
            "self.q_table[x, y, action] +=",
            "self.q_table[x, y, 0] +=",
            "changes q_table, but not at the state",
        ),
        (GridAgent, "self.q_table[x, y, action] +=", "return", "changes no value that Qscope can read from q_table"),
        (
            GridAgent,
            "    def update(",
            "    def sarsa(self, s, a, r): ...\n    def q_learning(",
            "several update methods: q_learning, sarsa",
        ),
        (EnvAgent, "self.env = env", "env.reset()", "env has no attribute reset: Qscope steps the world"),
    ],
)
def test_unreadable_class_gets_the_lines_to_add(tmp_path, learner, old_text, new_text, message):
    with pytest.raises(qscope.BadInput) as raised:
        qscope.train("cliff", write_learner_file(tmp_path, learner, old_text, new_text), steps=10)
    assert message in str(raised.value)


@pytest.mark.long
def test_suggested_getter_works_when_pasted(tmp_path):
    source = f"import random\nimport numpy as np\n{inspect.getsource(SizedAgent)}".replace("self.Q", "self.brain")
    with pytest.raises(qscope.BadInput, match="no attribute or method with a usual name") as raised:
        load_user_learner(write_source(tmp_path, source))
    path = write_source(tmp_path, f"{source}    {str(raised.value).split('`')[1]}\n")
    assert qscope.train("cliff", path, until_solved=True).score == -13
