"""The examples in docs/worlds.md."""

import re

import pytest

from qscope import ROOT
from qscope.evaluation.evaluator import evaluate_policy
from qscope.game.worlds import open_world
from qscope.game.worlds.solver.optimal_values import solve_world
from qscope.policies.user_agent import UserAgent

PAGE = (ROOT / "docs" / "worlds.md").read_text("utf-8")


def test_documented_maze_equals_four_by_three(tmp_path):
    (tmp_path / "a.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.S)[1], "utf-8")
    assert (
        solve_world(open_world(str(tmp_path / "a.toml")), 1).q_values
        == solve_world(open_world("four-by-three"), 1).q_values
    ).all()


@pytest.mark.long
def test_documented_external_agent_solves_cliff(tmp_path, run_users_script):
    for name, source in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.S):
        (tmp_path / name).write_text(source, "utf-8")
    run_users_script(tmp_path / "train_cliff.py")
    world = open_world("cliff")
    metrics = evaluate_policy(world, UserAgent(tmp_path / "my_agent.py", world), 1)
    assert (metrics.score, metrics.solved) == (-13, True)
