import random
import sys

import numpy as np
import pytest
from gymnasium import spaces

import qscope as api
from qscope.core.mdp import RUNNING, TRUNCATED, is_terminal
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.findings import ActionSequence
from qscope.game.worlds.gymnasium.runtime.old_gym.results import has_info, parse_step
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.game.worlds.gymnasium.old_gym_files import GYM_PACKAGE, STYLES, Style
from tests.short_discovery import inspect_without_model

ACTIONS = 1, 1, 0, 1
SEEDS = range(8)
TIMED_SOURCE = """
import gym
import numpy as np

class Kettle(gym.Env):
    metadata = {"render.modes": ["human", "rgb_array"]}
    observation_space = gym.spaces.Box(np.array([0]), np.array([100]), dtype=np.float)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, is_marked=False):
        self.is_marked = is_marked

    def reset(self):
        self.time, self.heat = 0, 0.5
        return np.array([self.heat])

    def step(self, action):
        self.time += 1
        self.heat += action
        return np.array([self.heat]), action, self.time == 7, {"TimeLimit.truncated": self.is_marked}

    def render(self, mode="human"):
        return np.full((2, 3, 3), self.time, np.uint8) if mode == "rgb_array" else None
"""


def write_files(directory, sources):
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)


@pytest.fixture
def without_model(monkeypatch):
    """Skip the search for a transition model, which takes most of the time of opening a stochastic corridor."""
    monkeypatch.setattr("qscope.game.worlds.gymnasium.factory.inspect_environment", inspect_without_model)


@pytest.fixture
def open_source(tmp_path):
    def open_file(source, name="", **settings):
        write_files(tmp_path, {"corridor.py": source})
        return open_world(f"{tmp_path / 'corridor.py'}{name and ':'}{name}", settings)

    return open_file


@pytest.fixture
def install_gym(tmp_path, monkeypatch):
    def install_package():
        write_files(tmp_path / "installed" / "gym", GYM_PACKAGE)
        monkeypatch.syspath_prepend(tmp_path / "installed")

    yield install_package
    for name in [name for name in sys.modules if name.partition(".")[0] == "gym"]:
        del sys.modules[name]


def load_constructor(style):
    namespace = {"__name__": "corridor"}
    exec(style.source, namespace)
    return namespace[style.entry_name]


def collect_plain_rewards(style, seed):
    """Return the rewards of an episode from a plain loop over the API of `style`."""
    env = load_constructor(style)()
    random.seed(seed)
    np.random.seed(seed)
    if style.extra:
        getattr(env, f"{style.prefix}seed")(seed)
    getattr(env, f"{style.prefix}reset")(**({"seed": seed} if style.parameters else {}))
    rewards = []
    for action in ACTIONS * 250:
        _, reward, done, *_ = getattr(env, f"{style.prefix}step")(action)
        rewards.append(np.asarray(reward).item())
        if done:
            break
    return rewards


def collect_rewards(world, seeds=SEEDS):
    """Return the rewards and the final status of an episode for each of `seeds`. Their steps are interleaved."""
    world = getattr(world, "live_world", world)
    states = {seed: world.replay_actions(ActionSequence(seed)) for seed in seeds}
    rewards = {seed: [] for seed in seeds}
    statuses = {}
    for action in ACTIONS * 250:
        for seed in list(states):
            states[seed], reward, statuses[seed] = world.step(states[seed], action)
            rewards[seed].append(reward)
            if statuses[seed] != RUNNING:
                del states[seed]
    return list(rewards.values()), list(statuses.values())


@pytest.mark.long
@pytest.mark.parametrize("name", STYLES)
def test_file_has_the_rewards_of_a_plain_loop(name, open_source, install_gym, without_model):
    style = STYLES[name]
    world = open_source(style.source, style.entry_name)
    rewards, statuses = collect_rewards(world)
    assert world.get_notes()[0].startswith(f"read {world.title} as an old Gym environment")
    assert not world.findings
    install_gym()
    assert rewards == [collect_plain_rewards(style, seed) for seed in SEEDS]
    assert all(map(is_terminal, statuses)) and len(set(map(tuple, rewards))) > 1


@pytest.mark.long
@pytest.mark.parametrize("name", ["numpy", "wrappers", "no-base"])
def test_class_from_python_has_the_rewards_of_a_plain_loop(name, install_gym, without_model):
    install_gym()
    style = STYLES[name]
    expected_rewards = [collect_plain_rewards(style, seed) for seed in SEEDS]
    callers_state = random.getstate()
    assert collect_rewards(open_world(load_constructor(style)))[0] == expected_rewards
    assert random.getstate() == callers_state


@pytest.mark.long
def test_installed_package_opens_by_the_suggested_name(tmp_path, install_gym, without_model):
    install_gym()
    style = STYLES["seed-method"]
    registration = """
from gym.envs.registration import register
for size in "Short", "Long":
    register(f"Corridor{size}-v0", entry_point="hallways.corridor:Corridor", timestep_limit=3, reward_threshold=7)
"""
    sources = {
        "hallways/__init__.py": "",
        "hallways/ids.py": registration,
        "hallways/corridor.py": style.source,
        "hallways-1.dist-info/METADATA": "Name: hallways\nVersion: 1\nRequires-Dist: gym (>=0.9)\n",
        "gym_unrelated.py": f"open({str(tmp_path / 'imported')!r}, 'w')",
    }
    write_files(tmp_path / "installed", sources)
    with pytest.raises(BadInput, match="gym:hallways.ids:CorridorLong-v0$") as error:
        open_world("gym:CorridorLong-v0")
    assert not (tmp_path / "imported").exists()
    world = open_world(str(error.value).split()[-1])
    assert (world.max_steps, world.evaluation.reward_threshold) == (3, 7)
    assert collect_rewards(world)[0] == [collect_plain_rewards(style, seed)[:3] for seed in SEEDS]
    with pytest.raises(BadInput, match="`Stairway` doesn't exist"):
        open_world("gym:Stairway-v0")


@pytest.mark.long
@pytest.mark.parametrize("is_marked", [False, True])
def test_done_is_a_termination_unless_it_is_marked(open_source, is_marked):
    world = open_source(TIMED_SOURCE, env_args={"is_marked": is_marked})
    (rewards,), (status,) = collect_rewards(world, [0])
    assert rewards == [1, 1, 0, 1, 1, 1, 0]
    assert status == TRUNCATED if is_marked else is_terminal(status)
    assert ("on step 7, which looks like a time limit" in world.get_notes()[0]) != is_marked
    assert world.render(world.replay_actions(ActionSequence(0, (1, 0)))).tolist() == [[[2] * 3] * 3] * 2


@pytest.mark.long
def test_check_lists_every_change_and_runs_its_other_checks(open_source):
    source = Style(prefix="_", draw="0", step_result="self.cell, 3 * action - 1, self.cell == 5, {}").source
    findings = {finding["kind"]: finding["text"] for finding in api.check(open_source(source)).findings}
    for change in (
        "import gymnasium instead of gym",
        "rename Corridor._step to step",
        "declare Corridor.reset(self, seed=None, options=None)",
        "end Corridor.reset with return self.cell, {}",
        "end Corridor.step with return self.cell, 3 * action - 1, self.cell == 5, False, {}",
        "self.np_random instead of random.randrange",
    ):
        assert change in findings["old-api"]
    source = TIMED_SOURCE.replace("[100]", "[3]").replace("np.float", "np.int")
    kinds = [finding["kind"] for finding in api.check(open_source(source)).findings]
    assert kinds == ["outside-space", "old-api"]


@pytest.mark.long
def test_discrete_env_has_its_exact_model(open_source):
    source = """
from gym.envs.classic_control import rendering
from gym.envs.toy_text import discrete

class Coin(discrete.DiscreteEnv):
    def __init__(self):
        ending = [(1.0, 1, 0, True)]
        P = {0: {0: [(0.25, 1, 8, True), (0.75, 1, 0, True)], 1: [(1.0, 1, 1, True)]}, 1: {0: ending, 1: ending}}
        super().__init__(2, 2, P, [1, 0])
"""
    assert api.solve(open_source(source)).q_values(0).tolist() == [2, 1]


@pytest.mark.long
def test_model_is_exact_unless_a_step_draws_a_number(open_source):
    assert open_source(Style(start="0", draw="np.random.rand() / 2").source).is_model_estimated
    world = open_source(Style(start="0", draw="0").source)
    assert not (world.is_model_estimated or world.is_return_estimated)
    assert api.train(world, until_solved=True, progress=False).score == 10 - 4 * 1.25


@pytest.mark.long
@pytest.mark.parametrize(
    "step_source",
    [
        "observation, reward, done, info = self.env.step(action); return observation, reward - 1, done, info",
        "observation, reward, done, cut, info = self.env.step(action); return observation, reward - 1, done, cut, info",
    ],
    ids=["four", "five"],
)
def test_made_environment_has_the_signatures_that_the_file_uses(open_source, step_source):
    source = f"""
import gym

class Costly(gym.Wrapper):
    def step(self, action):
        {step_source.replace("; ", chr(10) + " " * 8)}

def make_env():
    env = gym.wrappers.TimeLimit(Costly(gym.make("MountainCar-v0")), 5)
    return gym.wrappers.FlattenObservation(gym.wrappers.FrameStack(env, 3))
"""
    world = open_source(source)
    assert (collect_rewards(world, [0]), len(world.field_names)) == (([[-2] * 5], [TRUNCATED]), 6)


@pytest.mark.long
@pytest.mark.parametrize(
    "draw", ["random.random() + np.random.normal()", "self.rng.rand()", "self.action_space.sample()"]
)
def test_run_repeats_by_seed(tmp_path, draw):
    style = Style(
        space="spaces.Box(0, 6, (1,))",
        setup="self.rng = np.random.RandomState()",
        draw=draw,
        reset_result="[self.cell + 0.5]",
        step_result="[self.cell + 0.5], reward, self.cell == 5, {}",
    )
    write_files(tmp_path, {"corridor.py": style.source})
    q_values = []
    for seed in 1, 1, 2:
        world = open_world(tmp_path / "corridor.py", {"max_steps": 20})
        run = Run.from_config(world, RunConfig.from_world(world, "q-learning", seed=seed))
        run.advance_to(500)
        q_values.append(run.policy(np.array([[2.5]])).tolist())
    assert q_values[0] == q_values[1] != q_values[2] and not world.findings


@pytest.mark.long
@pytest.mark.parametrize(
    ("style", "message"),
    [
        (Style(reset_result="None"), "reset returned None"),
        (Style(reset_result="self.cell, 1"), r"the observation \(\d, 1\) is not in Discrete\(6\)"),
        (Style(step_result="self.cell, reward"), "step returned .*; return observation, reward, terminated"),
        (Style(setup="gym.spaces.prng"), "gym.spaces.prng belongs to the old Gym"),
    ],
)
def test_unreadable_file_is_refused_with_the_cause(open_source, style, message):
    with pytest.raises(BadInput, match=message):
        open_source(style.source)


def test_missing_constructor_arguments_are_named():
    class Configured:
        def __init__(self, config, size): ...

    with pytest.raises(BadInput, match="; add --env-arg config=VALUE --env-arg size=VALUE$"):
        open_world(Configured)


PAIR_SPACE = spaces.Tuple((spaces.Discrete(3), spaces.Dict({"key": spaces.Discrete(2)})))


@pytest.mark.parametrize(
    ("space", "result", "expected"),
    [
        (PAIR_SPACE, (1, {"key": 0}), False),
        (PAIR_SPACE, ((1, {"key": 0}), {}), True),
        (PAIR_SPACE, ((1, {"key": 0}), {"key": 0}), True),
        (spaces.Tuple((spaces.Discrete(3),) * 2), (1, 2), False),
        (spaces.Tuple((spaces.Discrete(3),) * 2), ((1, 2), {}), True),
        (spaces.MultiDiscrete([3, 3]), (1, 2), False),
        (spaces.Discrete(3), (1, None), True),
    ],
)
def test_pair_is_told_from_an_observation_with_info(space, result, expected):
    assert has_info(result, space) == expected


@pytest.mark.parametrize("result", [(0, 1.0, False, False), (0, True, 1), (0, 1.0, 7, {}), None])
def test_ambiguous_step_result_is_refused(result):
    with pytest.raises(ValueError, match="step returned"):
        parse_step(result)
