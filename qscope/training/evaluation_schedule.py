"""The steps at which a run is evaluated, and the step budgets of its evaluations on a slow world."""

from bisect import bisect_right
from collections.abc import Iterable

from qscope.evaluation.metrics import EvaluationMetrics
from qscope.evaluation.sampling import SLOW_MIN_EPISODES
from qscope.game.worlds import World

EVAL_INTERVAL_DIVISOR = 12  # the evaluation interval is at least the step count divided by this
# Fractions of the training steps.
PERIODIC_EVALUATION_FRACTION = 0.08
FINAL_EVALUATION_FRACTION = 0.06
MIN_FINAL_EVALUATION_STEPS = 100
MAX_ASSUMED_EPISODE_STEPS = 500


class EvaluationSchedule:
    """The steps of the periodic evaluations: multiples of `env_count`, at least `min_interval` apart."""

    def __init__(self, min_interval: int, env_count: int) -> None:
        self._min_interval = min_interval
        self._env_count = env_count
        self._steps = [0]

    def get_next_step(self, step: int) -> int:
        """Return the first scheduled step after `step`."""
        while self._steps[-1] <= step:
            interval = max(self._min_interval, self._steps[-1] // EVAL_INTERVAL_DIVISOR)
            self._steps.append(self._steps[-1] + -(-interval // self._env_count) * self._env_count)
        return self._steps[bisect_right(self._steps, step)]

    def is_scheduled(self, step: int) -> bool:
        """Return whether an evaluation falls on `step`."""
        return self.get_next_step(step - 1) == step


def is_periodic_budget_spent(world: World, past_metrics: Iterable[EvaluationMetrics], training_steps: int) -> bool:
    """Return whether one more periodic evaluation, after `past_metrics`, could exceed the budget."""
    if not world.capabilities.is_slow:
        return False
    step_count = sum((metrics.episodes or 0) * (metrics.mean_steps or 0) for metrics in past_metrics)
    next_step_count = SLOW_MIN_EPISODES * min(world.max_steps, MAX_ASSUMED_EPISODE_STEPS)
    return step_count + next_step_count > PERIODIC_EVALUATION_FRACTION * training_steps


def compute_final_step_budget(training_steps: int) -> float:
    return max(MIN_FINAL_EVALUATION_STEPS, FINAL_EVALUATION_FRACTION * training_steps)
