import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.toy_text import TaxiEnv

from qscope.core.mdp import ILLEGAL_VALUE, TERMINATED, TRUNCATED
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.registry import restore_world
from qscope.game.worlds.solver.optimal_values import get_transition_model, solve_world
from tests.agents.helpers import create_run


class ConstantEnv(gymnasium.Env):
    """The observation is constant, and the reward equals the action."""

    def __init__(self, observation_space, action_space):
        self.observation_space = observation_space
        self.action_space = action_space
        observation_space.seed(0)
        self.observation = observation_space.sample()

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action), False, False, {}


@pytest.fixture
def open_constant_world(monkeypatch):
    def open_constant_world(observation_space, action_space=None):
        spec = gymnasium.envs.registration.EnvSpec(
            "Still-v0", lambda: ConstantEnv(observation_space, action_space or spaces.Discrete(2))
        )
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return open_world("gym:Still-v0")

    return open_constant_world


@pytest.mark.parametrize(("name", "value"), [("FrozenLake-v1", 0.542026), ("CliffWalking-v1", -12.247898)])
def test_start_value_matches_the_reference(name, value):
    assert solve_world(open_world(f"gym:{name}"), 0.99).start_value == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "CliffWalkingSlippery-v1", "Taxi-v4"])
def test_solution_satisfies_the_bellman_equation_of_p(name):
    q = solve_world(open_world(f"gym:{name}"), 0.9).q_values
    model = gymnasium.make(name).unwrapped.P
    legal = q > ILLEGAL_VALUE
    backed_up = [
        [
            sum(p * (r + (0 if done else 0.9 * q[next_state].max())) for p, next_state, r, done in outcomes)
            for outcomes in model[s].values()
        ]
        for s in range(len(q))
    ]
    assert q[legal] == pytest.approx(np.array(backed_up)[legal], abs=1e-9)
    assert all((legal[s] == TaxiEnv().action_mask(s)).all() for s in (1, 328)) if name == "Taxi-v4" else legal.all()


def test_hole_is_not_a_success():
    model = get_transition_model(open_world("gym:FrozenLake-v1"))
    assert model.min_steps_to_goal[model.start_indices].tolist() == [6]


@pytest.mark.long
@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0"])
def test_interleaved_episodes_match_the_environment(name):
    world = open_world(f"gym:{name}")
    rng = np.random.default_rng(0)
    episodes = [(world.sample_start(rng), gymnasium.make(name)) for _ in range(5)]
    for state, env in episodes:
        assert (
            world.to_jsonable_state(world.observe(state))
            == np.array(env.reset(seed=int(state.action_sequence.seed))[0]).tolist()
        )
    while episodes:
        state, env = episodes.pop(0)
        action = int(rng.integers(2))
        step = world.step(state, action)
        observation, reward, terminated, truncated, _ = env.step(action)
        assert (world.to_jsonable_state(world.observe(step.state)), step.reward) == (
            np.array(observation).tolist(),
            reward,
        )
        assert (step.status == TERMINATED, step.status == TRUNCATED) == (terminated, truncated)
        episodes += [] if step.status else [(step.state, env)]


def test_blackjack_has_one_state_per_hand():
    world = open_world("gym:Blackjack-v1")
    hands = world.parse_states([list(hand) for hand in np.ndindex(32, 11, 2)])
    assert sorted(world.get_state_indices(hands)) == list(range(world.n_states))


def test_render_shows_the_requested_state():
    world = open_world("gym:CartPole-v1")
    env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    states = [world.sample_start(np.random.default_rng(0))]
    env.reset(seed=int(states[0].action_sequence.seed))
    images = [env.render()]
    for _ in range(6):
        states.append(world.step(states[-1], 1).state)
        env.step(1)
        images.append(env.render())
    for index in 6, 2, 5, 0:
        assert np.array_equal(world.render(states[index]), images[index])


def test_tabular_render_depends_on_the_state():
    world = open_world("gym:FrozenLake-v1")
    first, other, repeated = (world.render(np.array([cell])) for cell in (0.0, 9.0, 0.0))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_mixed_observations_and_offset_actions(open_constant_world):
    observation_space = spaces.Dict(
        b=spaces.Box(-1, 1, (2, 2)), a=spaces.Discrete(3, start=-1), c=spaces.MultiBinary(2)
    )
    world = open_constant_world(observation_space, spaces.Discrete(3, start=5))
    step = world.step(world.sample_start(np.random.default_rng(0)), 1)
    jsonable_state = world.to_jsonable_state(world.observe(step.state))
    assert step.reward == 6
    assert jsonable_state == {
        key: np.array(value).tolist() for key, value in ConstantEnv(observation_space, None).observation.items()
    }
    assert world.to_jsonable_state(world.parse_states([jsonable_state])[0]) == jsonable_state
    assert world.render(step.state) is None


@pytest.mark.parametrize(
    ("name", "message"),
    [("Pendulum-v1", "discrete set of actions"), ("Nowhere-v0", "cannot open"), ("Taxi-v3", "Taxi-v4"), ("", "needs")],
)
def test_unsupported_environment_reports_the_cause(name, message):
    with pytest.raises(BadInput, match=message) as error:
        open_world(f"gym:{name}")
    assert "\n" not in str(error.value)


def test_long_vectors_text_and_many_actions_are_rejected(open_constant_world):
    with pytest.raises(BadInput, match="8,193 numbers; expected an image, or at most 8,192 numbers"):
        open_constant_world(spaces.Box(0, 1, (8193,)))
    with pytest.raises(BadInput, match="cannot read observations of type Text"):
        open_constant_world(spaces.Text(5))
    with pytest.raises(BadInput, match="4,097 actions; the limit is 4,096"):
        open_constant_world(spaces.Discrete(2), spaces.Discrete(4097))


def test_stored_world_imports_a_module_only_if_the_user_names_it():
    stored = {"name": "gym:gymnasium.envs:FrozenLake-v1", "settings": {}}
    with pytest.raises(BadInput, match="would import a module"):
        restore_world(stored)
    assert restore_world(stored, stored["name"]).n_states == 16


def test_python_factory_must_be_passed_again_to_restore():
    for env_factory in CartPoleEnv, lambda: gymnasium.make("CartPole-v1", max_episode_steps=7):
        world = open_world(env_factory)
        assert world.step(world.sample_start(np.random.default_rng(0)), 1).reward == 1
        assert restore_world(world.describe(), env_factory).max_steps == (1000 if env_factory is CartPoleEnv else 7)
        with pytest.raises(BadInput, match="defined in Python code"):
            restore_world(world.describe())
    with pytest.raises(BadInput, match="invalid world of type"):
        open_world(CartPoleEnv())


@pytest.mark.long
def test_dropped_run_releases_its_environments():
    world = open_world(lambda: gymnasium.make("CartPole-v1"))
    for _ in range(3):
        create_run(world, "dqn", worlds=32).advance_to(64)
    assert 32 <= len(world.pool.free_envs) <= 32 + 10  # plus those of an evaluation
