"""A trace and a diff hold the steps of a plain Gymnasium loop."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qscope
from tests.evaluation.test_seeded_episodes import read_rows

pytestmark = pytest.mark.long
SEEDS = range(3, 63)  # more than one batch


class DriftEnv(gymnasium.Env):
    observation_space = spaces.Dict({"=level": spaces.Box(-99, 99, (), float), "step": spaces.Discrete(6)})
    action_space = spaces.MultiDiscrete([2, 2])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = {"=level": self.np_random.normal(), "step": 0}
        return self.observation, {}

    def step(self, action):
        level = self.observation["=level"] + action[0] - action[1] + self.np_random.normal()
        self.observation = {"=level": level, "step": self.observation["step"] + 1}
        info = {"label": "text", "cost": {"fuel": level / 3}} | ({"excess": level - 1} if level > 1 else {})
        return self.observation, level / 7, bool(abs(level) > 2), self.observation["step"] == 5, info


def compute_centring_values(state):
    return [0.1, state["=level"], -state["=level"], 0.0]


def compute_cautious_values(state):
    return [1.5, state["=level"], -state["=level"], 0.0]


def run_plain_loop(compute_values, seed):
    env = DriftEnv()
    observation, _ = env.reset(seed=seed)
    steps = []
    while not steps or not (steps[-1]["terminated"] or steps[-1]["truncated"]):
        values = compute_values(observation)
        step = {"episode_seed": seed, "step": len(steps), "'=level": observation["=level"], "obs_step": len(steps)}
        step["action"] = list(divmod(int(np.argmax(values)), 2))
        observation, step["reward"], step["terminated"], step["truncated"], info = env.step(step["action"])
        steps.append(step | {"q": values, "info_cost.fuel": info["cost"]["fuel"], "info_excess": info.get("excess")})
    return steps


def test_trace_equals_a_plain_loop(tmp_path):
    path = tmp_path / "trace.csv"
    qscope.evaluate(compute_centring_values, DriftEnv, seed=SEEDS[0], episodes=len(SEEDS), trace=path)
    rows = [{name: json.loads(cell or "null") for name, cell in row.items()} for row in read_rows(path)]
    for row in rows:
        row["q"] = [row.pop(name) for name in list(row) if name.startswith("q_")]
    expected = [step for seed in SEEDS for step in run_plain_loop(compute_centring_values, seed)]
    assert rows == expected
    assert any(step["terminated"] and step["truncated"] for step in expected)


def test_diff_equals_two_plain_loops():
    result = qscope.diff(compute_centring_values, compute_cautious_values, DriftEnv, seed=SEEDS[0], episodes=len(SEEDS))
    expected = []
    for seed in SEEDS:
        steps_a = run_plain_loop(compute_centring_values, seed)
        steps_b = run_plain_loop(compute_cautious_values, seed)
        differing_steps = [a["step"] for a, b in zip(steps_a, steps_b, strict=False) if a["action"] != b["action"]]
        returns = [pytest.approx(sum(step["reward"] for step in steps)) for steps in (steps_a, steps_b)]
        expected.append([seed, *returns, min(differing_steps, default=None)])
    assert [list(episode.values()) for episode in result.episodes] == expected
    assert {None, 0, 1} <= {episode[-1] for episode in expected}
    differences = [episode["return_b"] - episode["return_a"] for episode in result.episodes]
    assert result.mean_difference == pytest.approx(np.mean(differences))
    assert result.difference_error == pytest.approx(np.std(differences, ddof=1) / len(SEEDS) ** 0.5)


def test_second_agent_plays_with_the_settings_of_the_first(tmp_path):
    qscope.solve("cliff").save(tmp_path / "plain.qscope")
    costly_agent = qscope.solve("cliff", step_reward=-2)
    costly_agent.save(tmp_path / "costly.qscope")
    for agent in tmp_path / "costly.qscope", costly_agent:
        assert qscope.diff(tmp_path / "plain.qscope", agent, episodes=1).mean_b == -13
    assert qscope.diff(tmp_path / "costly.qscope", tmp_path / "plain.qscope", episodes=1).mean_b == 12 * -2 - 1


def test_trace_replaces_only_a_trace(tmp_path):
    path = tmp_path / "trace.csv"
    for _ in range(2):
        qscope.evaluate(qscope.solve("cliff"), episodes=1, trace=path)
    assert [row["step"] for row in read_rows(path)] == list(map(str, range(13)))
    path.write_text("name,mark\n")
    with pytest.raises(qscope.BadInput, match="will not replace"):
        qscope.evaluate(qscope.solve("cliff"), trace=path)
