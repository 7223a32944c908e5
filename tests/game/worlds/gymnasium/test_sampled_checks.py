"""The checks of a real-valued environment, and its baselines."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qscope

pytestmark = pytest.mark.long
HORIZON = 12


class TankEnv(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (3,), float)
    action_space = spaces.Discrete(2)

    def __init__(self, fault=""):
        self.fault = fault
        self.buffer = np.zeros(3)

    def get_observation(self):
        clock = self.step_count if self.fault == "finite horizon" else self.step_count % 4
        self.buffer[:] = 0 if self.fault == "constant" else self.level, self.np_random.normal(), clock
        return self.buffer if self.fault == "aliased" else self.buffer.copy()

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.np_random.random()
        self.step_count = 0
        return self.get_observation(), {}

    def step(self, action):
        self.level += (0 if self.fault == "ignored" else action) - 0.4
        self.step_count += 1
        is_over = self.step_count == HORIZON and self.fault != "endless"
        terminated = is_over and self.fault in ("timeout", "finite horizon")
        reward = np.array([self.level, 1]) if self.fault == "vector" else -abs(self.level)
        return self.get_observation(), reward, terminated, is_over and not terminated, {}


class OptionlessEnv(TankEnv):
    def reset(self, seed=None):
        return super().reset(seed=seed)


@pytest.mark.parametrize(
    ("fault", "expected_kind", "expected_text"),
    [
        ("constant", "constant-observation", "s0 was 0 on all"),
        ("aliased", "aliased-observation", "overwrites"),
        ("timeout", "timeout-as-termination", f"terminate on step {HORIZON}"),
        ("endless", "no-termination", "within 1,000 steps"),
        ("ignored", "ignored-action", "the same observations and rewards"),
        ("vector", "vector-reward", "return one number"),
    ],
)
def test_each_fault_gives_exactly_its_finding(fault, expected_kind, expected_text):
    diagnosis = qscope.check(TankEnv, env_args={"fault": fault}, seconds=600)
    (finding,) = diagnosis.findings
    assert finding["kind"] == expected_kind not in diagnosis.passed and expected_text in finding["text"]


def test_failure_of_gymnasiums_checker_is_a_finding():
    assert [finding["kind"] for finding in qscope.check(OptionlessEnv).findings] == ["gymnasium-checker"]


def test_observable_horizon_passes_and_baselines_equal_a_plain_loop():
    diagnosis = qscope.check(TankEnv, env_args={"fault": "finite horizon"}, seconds=600)
    assert not diagnosis.findings and "timeout-as-termination" in diagnosis.passed
    assert "reward-loop" in [entry["kind"] for entry in diagnosis.skipped]
    env = TankEnv()
    for action, baseline in enumerate(diagnosis.baselines[1:]):
        returns = []
        for seed in range(baseline["episodes"]):
            env.reset(seed=seed)
            returns.append(sum(env.step(action)[1] for _ in range(HORIZON)))
        assert baseline["mean_return"] == pytest.approx(np.mean(returns))
    assert [baseline["policy"] for baseline in diagnosis.baselines] == ["random", "always Action 0", "always Action 1"]


def test_checks_without_a_sample_are_skipped_and_not_passed():
    diagnosis = qscope.check(TankEnv, env_args={"fault": "timeout"}, seconds=1e-9)
    reasons = {entry["kind"]: entry["reason"] for entry in diagnosis.skipped}
    assert "--seconds" in reasons["timeout-as-termination"] and reasons.keys().isdisjoint(diagnosis.passed)
