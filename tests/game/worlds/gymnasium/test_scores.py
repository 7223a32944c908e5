"""The reported return equals the agent's return in the real environment."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import ClipReward, TimeLimit, TransformAction, TransformReward
from hypothesis import given, settings
from hypothesis import strategies as st

from qscope.agents.common.policy import QFunction
from qscope.evaluation.evaluator import evaluate_optimum, evaluate_policy, get_solvability_warning
from qscope.evaluation.solved_criteria import matches_optimum
from qscope.game.worlds import BadInput, open_world
from qscope.training.interactive.controller import TrainingController
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import GENERAL_LEARNERS
from tests.game.worlds.gymnasium import envs
from tests.game.worlds.gymnasium.helpers import collect_returns, evaluate_run, train_until_solved


@pytest.mark.long
@pytest.mark.parametrize(
    ("env_factory", "optimum"),
    [
        *(
            (env_factory, 6)
            for env_factory in (
                envs.ChainEnv,
                envs.OffsetDiscreteEnv,
                envs.ScalarPAttributeEnv,
                envs.NestedDictEnv,
                envs.MultiDiscreteActionEnv,
            )
        ),
        (envs.create_reward_wrapped_lake, 50 - 2 * 6),
        (envs.RewardOverrideLake, 8 - 0.5 * 6),
        (envs.KeySequenceEnv, 36),
        (envs.UnboundedKeySequenceEnv, 18),
    ],
)
def test_model_is_discovered_and_solved_with_defaults(env_factory, optimum):
    run = train_until_solved(env_factory)
    metrics = evaluate_run(run)
    is_estimated = env_factory in (
        envs.create_reward_wrapped_lake,
        envs.RewardOverrideLake,
    )  # FrozenLake's step draws a random number
    assert (metrics.score, metrics.solved, run.world.is_model_estimated) == (optimum, True, is_estimated)


@pytest.mark.long
def test_win_rate_requires_a_success_signal():
    assert evaluate_run(train_until_solved(envs.ChainEnv)).win_rate is None
    assert evaluate_run(train_until_solved(envs.RewardLoopEnv, env_args={"praise": 0})).win_rate == 1


@pytest.mark.long
def test_declared_model_with_wrong_probabilities_is_ignored():
    assert open_world(envs.WrongProbabilitiesLake).is_model_estimated
    assert not open_world("gym:FrozenLake-v1").is_model_estimated


@pytest.mark.long
def test_hidden_state_gives_no_model_and_the_sampled_return():
    run = train_until_solved(envs.create_fickle_taxi, steps=3000)
    assert run.world.tabular is None
    assert evaluate_run(run).score == pytest.approx(
        collect_returns(envs.create_fickle_taxi(), run, 30, 60).mean(), abs=40
    )


def test_long_episode_completes_and_truncation_is_reported():
    zero_policy = QFunction(lambda states: np.zeros((len(states), 2)))
    long_episode, endless = (
        evaluate_policy(open_world(env_factory), zero_policy, 0.9, episodes=5)
        for env_factory in (envs.LongEpisodeEnv, envs.NonterminatingEnv)
    )
    assert (long_episode.score, long_episode.cut, endless.score, endless.cut) == (30, 0, 1000, 1)


@pytest.mark.long
def test_model_contradicted_by_rollouts_is_discarded():
    class NonstationaryEnv(envs.ChainEnv):
        reward_scale = 1

        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, NonstationaryEnv.reward_scale * reward, *rest

    run = train_until_solved(NonstationaryEnv)
    NonstationaryEnv.reward_scale = 3
    assert evaluate_policy(run.world, run.policy, 0.99).score == 18
    assert "is discarded" in get_solvability_warning(run.world, 0.99)


@pytest.mark.long
@pytest.mark.parametrize("env_factory", [envs.ActionMaskEnv, envs.MaskedBoxEnv])
@pytest.mark.parametrize("learner", GENERAL_LEARNERS)
def test_illegal_action_is_never_selected_or_bootstrapped(env_factory, learner):
    run = train_until_solved(env_factory, learner, steps=3200, initial_q=100, hold=5, gamma=0.5, check_steps=10**6)
    start = run.world.observe(run.world.sample_start(np.random.default_rng(0)))
    assert run.policy(start[None])[0, [0, 2]].tolist() == [-np.inf] * 2
    assert (run.learner.curve["lowest"] > -1e6).all()
    if learner == "q-learning":  # bootstrapping from the initial 100 would give 48
        assert run.policy(start[None])[0, 1] == pytest.approx(-2 - 1 - 0.5 + 1.5, abs=0.5)


def test_defaults_support_wide_observations():
    world = open_world(envs.WideBoxEnv)
    Run.from_config(world, RunConfig.from_world(world)).advance_to(64)


class RandomMdpEnv(gymnasium.Env):
    """A small random MDP whose `P` omits its wrappers and `hidden_cost`."""

    def __init__(self, seed, is_stochastic, hidden_cost):
        rng = np.random.default_rng(seed)
        self.hidden_cost = hidden_cost
        state_count = int(rng.integers(2, 7))
        action_count = int(rng.integers(2, 4))
        outcome_count = 1 + is_stochastic
        self.observation_space = spaces.Discrete(state_count)
        self.action_space = spaces.Discrete(action_count)
        self.start_count = int(rng.integers(1, 3))

        def sample_outcome():
            return 1 / outcome_count, int(rng.integers(state_count)), int(rng.integers(-3, 4)), rng.random() < 0.2

        self.P = [
            [[sample_outcome() for _ in range(outcome_count)] for _ in range(action_count)] for _ in range(state_count)
        ]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(self.start_count))
        self.step_count = 0
        return self.state, {}

    def step(self, action):
        outcomes = self.P[self.state][action]
        _, self.state, reward, terminated = outcomes[int(self.np_random.random() * len(outcomes))]
        self.step_count += 1
        return self.state, reward - self.hidden_cost * (self.step_count > 3), terminated, False, {}


WRAPPERS = {
    "scaled": lambda env: TransformReward(env, lambda reward: 3 * reward - 1),
    "clipped": lambda env: ClipReward(env, -1, 1),
    "swapped": lambda env: TransformAction(env, lambda action: (action + 1) % env.action_space.n, env.action_space),
    "limited": lambda env: TimeLimit(env, 5),
}


@pytest.mark.long
@settings(max_examples=25)
@given(
    st.integers(0, 2**32), st.booleans(), st.sampled_from([0, 0, 2]), st.lists(st.sampled_from([*WRAPPERS]), max_size=2)
)
def test_reported_return_matches_rollouts_under_any_wrappers(seed, is_stochastic, hidden_cost, wrappers):
    def create_env():
        env = RandomMdpEnv(seed, is_stochastic, hidden_cost)
        for name in wrappers:
            env = WRAPPERS[name](env)
        return TimeLimit(env, 12)

    run = train_until_solved(create_env, steps=2000)
    metrics = evaluate_run(run)
    returns = collect_returns(create_env(), run, 400, 12)
    error = np.hypot(metrics.score_error or 0, returns.std() / 20)
    assert metrics.score == pytest.approx(returns.mean(), abs=4.5 * error + 1e-9)


class SingleUseActionEnv(envs.ChainEnv):
    """A third action is legal once an episode, and the observation does not say whether it has been used."""

    action_space = envs.spaces.Discrete(3)
    used = False

    def get_info(self):
        return {"action_mask": np.array([True, True, not self.used])}

    def reset(self, **options):
        self.used = False
        return super().reset(**options)

    def step(self, action):
        if action < 2:
            return super().step(action)
        assert not self.used
        self.used = True
        return self.observe(), 0.1, False, False, self.get_info()


@pytest.mark.long
@pytest.mark.parametrize("learner", ["q-learning", "sarsa", "expected-sarsa", "double-q", "monte-carlo"])
def test_latest_mask_applies_when_an_observation_has_several(learner):
    assert train_until_solved(SingleUseActionEnv, learner, steps=3000).steps == 3000


def test_shared_instance_and_normalizing_wrapper_are_rejected():
    shared = envs.ChainEnv()
    with pytest.raises(BadInput, match="a new instance on each call"):
        train_until_solved(lambda: shared)
    with pytest.raises(BadInput, match="remove that wrapper"):
        train_until_solved(lambda: gymnasium.wrappers.NormalizeObservation(envs.WideBoxEnv()))


def test_optimal_return_is_solved_when_success_is_inferred():
    blackjack = open_world("gym:Blackjack-v1")
    optimum = evaluate_optimum(blackjack, 0.99)
    assert matches_optimum(blackjack, replace(optimum, win_rate=0.95 * optimum.win_rate), optimum)
    assert not matches_optimum(blackjack, replace(optimum, value=optimum.value - 0.02), optimum)


@pytest.mark.long
def test_paused_preview_matches_evaluate_policy():
    world = open_world("gym:CartPole-v1")
    controller = TrainingController()
    controller.start_run(world, RunConfig.from_world(world, "q-learning"))
    controller.step_forward()
    while controller.run_slice() is not None:
        pass
    assert controller.preview_evaluation.metrics == evaluate_policy(
        world, controller.run.policy, controller.run.settings.gamma
    )
    assert controller.preview_evaluation.metrics.episodes >= 100
