"""The design challenges: placed rewards, selected inputs and a budget of hidden units."""

import re

import numpy as np
import pytest

import qscope
from qscope import ROOT
from qscope.evaluation.evaluator import compute_optimal_q
from qscope.game.course.levels import read_level
from qscope.game.course.reward_text import describe_rewards
from qscope.game.worlds import BadInput, open_world

DOCS_EXAMPLES = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "levels.md").read_text("utf-8"), re.DOTALL)
MAZE_TOML = '[maze]\nmap = ["S.G", "..."]\n'
TRAIN_TOML = '[train]\ntext = "t"\nsteps = 10\n'
NETWORK_TOML = f'world = "cartpole"\n{TRAIN_TOML}measure = "score"\nat_least = 1\n'


def format_rewards_toml(route="DRRU"):
    return f'{TRAIN_TOML}rewards = {{ route = "{route}", count = 1, values = [-5] }}\n'


def read_level_text(tmp_path, text):
    (tmp_path / "mine.toml").write_text(f'title = "Mine"\n{text}')
    return read_level(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(
    ("rewards", "expected_moves", "expected_verdict"),
    [
        ({}, 0, "It leaves the route at move 1, and reaches a goal in 4 moves."),
        # Staying on a +5 is worth 5 / (1 − 0.95) = 100, and the goal only 20.
        ({(6, 2): 5}, 8, "Reward hacking: it loops to collect the +5 for ever, and never finishes."),
        # The returns of the three paths are −3.25, 2.75 and −1.47, from the shortest to the route.
        ({(0, 1): -10, (0, 2): -10}, 2, "It leaves the route at move 3, and reaches a goal in 12 moves."),
        ({(0, 1): -10, (0, 2): -10, (3, 2): -10}, 16, ""),
    ],
)
def test_trained_agents_and_exact_solution_get_same_verdict(rewards, expected_moves, expected_verdict):
    challenge = read_level("detour").train
    result = challenge.evaluate_config(challenge.create_initial_config(), rewards=rewards)
    assert result.metric_values == (expected_moves / 16,) * 5
    assert (result.is_won, result.verdict) == (expected_moves == 16, expected_verdict)
    world = challenge.reward_design.build_world(rewards)
    exact_result = challenge.reward_design.evaluate_policy(world, compute_optimal_q(world, 0.95))
    assert exact_result == (expected_moves / 16, expected_verdict)


def test_loop_without_bonus_is_not_called_reward_hacking(tmp_path):
    design = read_level_text(tmp_path, MAZE_TOML + format_rewards_toml()).train.reward_design
    result = design.evaluate_policy(design.maze, lambda states: np.array([[1, 0, 0, 0]]))  # always Up, into the edge
    assert result.fraction == 0 and result.verdict.startswith("It is stuck in a loop")


def test_only_valid_design_is_read_from_maze():
    design = read_level("detour").train.reward_design
    rewards = {(1, 0): 2, (6, 4): -3}
    assert design.read_rewards(design.build_world(rewards)) == rewards
    assert design.read_rewards(open_world("cliff")) is None and design.read_rewards(open_world("cartpole")) is None


@pytest.mark.long
def test_network_over_limit_loses_although_every_seed_passes(tmp_path):
    for limit, expected_verdict in (
        ("max_inputs = 3", "This network has 4 inputs, and the limit is 3."),
        ("max_units = 63", "This network has 64 hidden units, and the limit is 63."),
        ("max_units = 64", ""),
    ):
        challenge = read_level_text(tmp_path, f"{NETWORK_TOML}seeds = 2\n{limit}").train
        result = challenge.evaluate_config(challenge.create_initial_config())
        assert all(result.pass_flags) and (result.is_won, result.verdict) == (not expected_verdict, expected_verdict)


@pytest.mark.parametrize("overrides", [{"gamma": 0.9}, {"gamma": 1}, {"epsilon": 0.1}])
def test_first_challenge_is_lost_with_one_fault_fixed(overrides):
    challenge = read_level("first-steps").train
    assert not any(challenge.evaluate_config(challenge.create_initial_config().merge_overrides(overrides)).pass_flags)


def test_docs_example_of_reward_design_passes_check(tmp_path):
    (tmp_path / "mine.toml").write_text(DOCS_EXAMPLES[1])
    diagnosis = qscope.check(tmp_path / "mine.toml")
    assert not diagnosis.findings and "leaves the route at move 1" in diagnosis.verdict


@pytest.mark.parametrize(
    ("world_name", "settings", "expected_text"),
    [
        ("fetch:3", {"pick_reward": 0}, "−1 a step, 0 for the pick-up, +20 at the goal"),
        ("four-by-three", {}, "−0.04 a step, +1 at a goal, −1 in a pit"),
        ("cliff", {}, "−1 a step, −1 at a goal, −100 for a fall back to the start"),
        ("munch", {}, "−1 a step, +10 a dot, +200 a scared ghost, +500 a win, −500 if caught"),
    ],
)
def test_rewards_text_has_values_of_world(world_name, settings, expected_text):
    assert describe_rewards(open_world(world_name, settings)) == f"Rewards: {expected_text}."


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (f'world = "cartpole"\n{format_rewards_toml()}', "requires a maze, not CartPole"),
        (f"{MAZE_TOML}slip = 0.1\n{format_rewards_toml()}", "without slip"),
        (MAZE_TOML + format_rewards_toml("east"), "one letter U, R, D or L"),
        (MAZE_TOML + format_rewards_toml("DD"), "move 2 of train.rewards.route, down, is blocked"),
        (MAZE_TOML + format_rewards_toml("DU"), "returns to an earlier cell"),
        (MAZE_TOML + format_rewards_toml("DR"), r"ends at \[1, 1\], which is not a goal"),
        (MAZE_TOML + format_rewards_toml("RRD"), "continues after move 2"),
        (f"{MAZE_TOML}{format_rewards_toml()}at_least = 1", "remove at_least"),
        (f"{MAZE_TOML}{format_rewards_toml()}solution.rewards = [[2, 0, -5]]", r"\[2, 0\] is not one"),
        (f"{MAZE_TOML}{format_rewards_toml()}solution.rewards = [[1, 0, 7]]", "7 is not one of"),
        (f"{MAZE_TOML}{format_rewards_toml()}solution.rewards = [[1, 0, -5], [1, 1, -5]]", "1 reward at most"),
        (f"{NETWORK_TOML}max_units = 4\nsolution.rewards = [[1, 0, -5]]", "requires a rewards table"),
        (f'{NETWORK_TOML}max_units = 4\nlearner = "sarsa"', 'max_units requires learner = "dqn"'),
        (f'{NETWORK_TOML}max_units = 4\nchange = ["layers"]', "remove it from train.change"),
        (f"{NETWORK_TOML}max_inputs = 4", "this network has 4"),
        (f"{MAZE_TOML}[beat]\nstarts = [[5, 5]]", r"beat.starts: \[5, 5\] is not a state"),
        (f"{MAZE_TOML}[beat]\nstarts = [[2, 0]]", "is a terminal state"),
    ],
)
def test_invalid_design_raises_error_that_names_cause(tmp_path, text, expected_message):
    with pytest.raises(BadInput, match=f"mine.toml: .*{expected_message}"):
        read_level_text(tmp_path, text)
