"""Comparisons by episodes and over world settings, their output files, and map figures."""

import csv

import numpy as np
import pytest

import qscope
from qscope.export.map_figure import create_map_figure


@pytest.mark.long
def test_episode_comparison_over_a_world_setting_saves_its_table_and_best_agents(tmp_path):
    vary = {"alpha": [0.1, 0.5], "step_reward": [-1, -2]}
    options = {"epsilon": 0.1, "episodes": 30}
    comparison = qscope.compare("cliff", "sarsa", vary=vary, seeds=2, cores=1, **options)
    standalone_agents = [
        qscope.train("cliff", "sarsa", seed=seed, alpha=0.5, step_reward=-2, **options) for seed in (0, 1)
    ]
    assert comparison.results[3]["earned"] == pytest.approx(
        np.mean([agent.curve["score"] for agent in standalone_agents])
    )
    assert max(comparison.curves["episode"]) == 30 and set(comparison.curves["step_reward"]) == {-1, -2}
    lines = comparison.plot(tmp_path / "alpha.png", against="alpha").axes[0].get_lines()
    assert lines[1].get_ydata().tolist() == pytest.approx([comparison.results[index]["earned"] for index in (1, 3)])
    for _ in range(2):  # the second save replaces the files of the first
        comparison.save(tmp_path / "out")
    row = list(csv.DictReader((tmp_path / "out" / "table.csv").read_text().splitlines()))[3]
    best = qscope.load(tmp_path / "out" / row["agent"])
    assert (row["step_reward"], best.score) == ("-2", max(agent.score for agent in standalone_agents))
    assert best.q_values([0, 3]).tolist() == standalone_agents[int(row["best_seed"])].q_values([0, 3]).tolist()
    assert (tmp_path / "out" / "against.png").exists()


@pytest.mark.long
def test_variant_limit_is_64():
    vary = {"alpha": np.linspace(0.1, 1, 8), "epsilon": np.linspace(0.1, 1, 8)}
    assert len(qscope.compare("cliff", vary=vary, seeds=1, steps=5, cores=1).results) == 64
    with pytest.raises(qscope.BadInput, match="the limit is 64"):
        qscope.compare("cliff", vary={**vary, "planning": [0, 1]})


def test_map_has_the_textbook_values_and_arrows():
    walk = qscope.solve("two-corners", policy="random")
    best = qscope.solve("two-corners")
    texts = [text.get_text() for text in create_map_figure(walk.run.world, walk.run.policy, "").axes[0].texts]
    assert texts[2:9] == ["−14.0", "−20.0", "−22.0", "−14.0", "−18.0", "−20.0", "−20.0"]
    arrows = create_map_figure(best.run.world, best.run.policy, "", "arrows").axes[0].collections[-1]
    vectors = {(x, y, east, south) for x, y, east, south in zip(arrows.X, arrows.Y, arrows.U, arrows.V, strict=True)}
    assert {vector for vector in vectors if vector[1] == 0.5} == {
        (1.5, 0.5, -1, 0),
        (2.5, 0.5, -1, 0),
        (3.5, 0.5, -1, 0),
        (3.5, 0.5, 0, 1),
    }


@pytest.mark.long
@pytest.mark.parametrize("world", ["fetch:3", "mountain-car", "gym:FrozenLake-v1"])
def test_map_is_exported_for_each_world_type(world, tmp_path):
    qscope.train(world, steps=2000).export(map=tmp_path / "map.svg", show="arrows")
    assert b"<svg" in (tmp_path / "map.svg").read_bytes()


def test_episode_budget_fits_exploration_and_a_missing_metric_is_rejected():
    curves = qscope.compare("dyna-maze", episodes=20, seeds=1, cores=1).curves
    assert curves["epsilon_at_check"][-1] == 0.2
    with pytest.raises(qscope.BadInput, match="none of these runs has the metric error"):
        qscope.compare("cliff", "reinforce", figure="error")
