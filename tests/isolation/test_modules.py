"""Each file's modules are isolated and reloaded, and the caller's process is never patched."""

import random
import threading

import gymnasium
import numpy as np
import pytest

import qscope
from qscope.game.worlds import open_world
from qscope.training.learner_registry import load_user_learner
from tests.game.worlds.gymnasium import envs
from tests.isolation.user_code import write_environment, write_learner

REWARD_ENVIRONMENT = """
import gymnasium

class SingleStepEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return [0.5], {}

    def step(self, action):
        from package import config
        return [0.5], config.REWARD, True, False, {}
"""


def write_reward_environment(directory, reward):
    (directory / "package").mkdir(exist_ok=True)
    (directory / "package" / "config.py").write_text(f"REWARD = {reward}")
    (directory / "once.py").write_text(REWARD_ENVIRONMENT)
    return directory / "once.py"


@pytest.mark.long
@pytest.mark.parametrize("cores", [1, 2])
def test_two_learners_each_import_their_own_config(tmp_path, cores):
    paths = []
    for alpha in 0.5, 0:
        paths.append(write_learner(tmp_path / f"alpha_{alpha}", setup="from config import ALPHA"))
        paths[-1].with_name("config.py").write_text(f"ALPHA = {alpha}")
    results = qscope.compare("cliff", paths, seeds=1, steps=10_000, epsilon=0.1, cores=cores).results
    assert results[0]["score"] == -13 and results[1]["score"] < -100


@pytest.mark.long
def test_learner_and_an_environment_each_import_their_own_module(tmp_path):
    environment = write_reward_environment(tmp_path, 8)
    learner = write_learner(tmp_path / "student", setup="from package.config import ALPHA")
    (learner.parent / "package").mkdir()
    (learner.parent / "package" / "config.py").write_text("ALPHA = 0.25")
    assert qscope.train(environment, learner, steps=1).q_values([0.5]).max() == 2


@pytest.mark.long
def test_edited_module_is_read_again_and_an_open_world_keeps_its_version(tmp_path):
    path = write_reward_environment(tmp_path, 1)
    world = open_world(path)
    write_reward_environment(tmp_path, 2)
    assert qscope.evaluate(lambda state: [0, 0], path).score == 2
    for lease in world.hosts.acquire(2):
        lease.host.close()
    assert qscope.evaluate(lambda state: [0, 0], world).score == 1


@pytest.mark.long
def test_naming_the_world_of_an_agent_reads_it_again(tmp_path):
    agent = qscope.train(path := write_reward_environment(tmp_path, 1), "q-learning", steps=10)
    write_reward_environment(tmp_path, 50)
    assert (qscope.evaluate(agent).score, qscope.evaluate(agent, path).score) == (1, 50)


@pytest.mark.long
def test_comparison_runs_the_version_of_a_learner_that_was_opened(tmp_path):
    world = open_world("cliff")
    learner = load_user_learner(write_learner(tmp_path))
    write_learner(tmp_path, setup="ALPHA = 0")
    assert qscope.compare(world, learner, seeds=1, steps=10_000, epsilon=0.1, cores=2).results[0]["score"] == -13


@pytest.mark.long
def test_installed_environment_is_solved_again_after_an_edit(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "registers.py").write_text(
        "import gymnasium, reward\nfrom tests.game.worlds.gymnasium.envs import ConfigurableChainEnv\n"
        "gymnasium.register('Reward-v0', ConfigurableChainEnv, kwargs={'goal_reward': reward.VALUE, 'step_cost': 1})"
    )
    scores = []
    for value in 10, 90:
        (tmp_path / "reward.py").write_text(f"VALUE = {value}")
        scores.append(qscope.solve("gym:registers:Reward-v0").score)
    assert scores == [7, 87]


def test_id_that_the_caller_has_registered_opens(monkeypatch):
    monkeypatch.setitem(
        gymnasium.registry, "Caller-v0", gymnasium.envs.registration.EnvSpec("Caller-v0", envs.ChainEnv)
    )
    assert qscope.solve("gym:Caller-v0").score == 6


def test_class_runs_in_the_callers_process_and_another_threads_generator_stays_random():
    draws = []

    def create_env():
        thread = threading.Thread(
            target=lambda: draws.append((np.random.default_rng().random(), random.Random().random()))
        )
        thread.start()
        thread.join()
        return envs.ChainEnv()

    assert qscope.solve(create_env).score == 6
    assert len(set(draws)) == len(draws) > 1


@pytest.mark.long
@pytest.mark.parametrize("draw", [lambda: np.random.default_rng().random(), lambda: random.Random().random()])
def test_class_with_an_unseeded_generator_has_one_map_in_every_copy(draw):
    def create_env():
        return envs.ConfigurableChainEnv(goal_reward=10 + draw(), step_cost=1)

    first, second = (qscope.evaluate(qscope.solve(create_env)) for _ in range(2))
    assert 7 < first.score == second.score < 8


@pytest.mark.long
def test_subclass_of_a_space_needs_no_import_in_the_caller(tmp_path):
    (path := tmp_path / "custom.py").write_text(
        "import gymnasium\nfrom tests.game.worlds.gymnasium.envs import ChainEnv\n"
        "class Moves(gymnasium.spaces.Discrete): pass\n"
        "class Custom(ChainEnv):\n    observation_space, action_space = Moves(5), Moves(2)"
    )
    assert qscope.solve(path).score == 6


def test_file_with_only_make_env_opens_without_a_name(tmp_path):
    write_environment(tmp_path)
    (path := tmp_path / "factory.py").write_text("from walk import Walk\n\ndef make_env():\n    return Walk()\n")
    assert open_world(str(path)).name.endswith("factory.py:make_env")
    with pytest.raises(qscope.BadInput, match=r"name it as .*factory\.py:make_env"):
        qscope.evaluate(path, "cliff")


def test_file_with_a_class_and_make_env_needs_a_name(tmp_path):
    path = tmp_path / "both.py"
    path.write_text(
        "import gymnasium\nimport walk\n\nclass Short(walk.Walk): pass\n\n"
        "def make_env(limit=7):\n    return gymnasium.wrappers.TimeLimit(Short(), limit)\n"
    )
    write_environment(tmp_path)
    with pytest.raises(qscope.BadInput, match=r"both\.py:make_env or both\.py:Short"):
        open_world(str(path))
    world = open_world(f"{path}:make_env")
    assert (world.title, world.max_steps) == ("both", 7)


@pytest.mark.parametrize("id_count", [1, 2])
def test_make_env_takes_precedence_over_the_ids_that_an_import_registers(tmp_path, id_count):
    write_environment(tmp_path)
    (tmp_path / "package.py").write_text(
        f"import gymnasium\nfor index in range({id_count}):\n"
        "    gymnasium.register(f'Stock{index}-v0', 'walk:Walk')\n"
    )
    path = tmp_path / "factory.py"
    path.write_text("import package\nfrom walk import Walk\n\ndef make_env():\n    return Walk()\n")
    assert open_world(str(path)).name.endswith("factory.py:make_env")
