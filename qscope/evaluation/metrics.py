"""The metrics of an agent's greedy policy."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class EvaluationMetrics:
    """The result of a greedy evaluation. A metric that does not apply to the world is None."""

    score: float  # the mean undiscounted return
    solved: bool
    win_rate: float | None  # None if the world has no success signal
    mean_steps: float | None  # of the successful episodes; of all episodes if the world is not finite
    estimate: float | None  # the mean of the agent's maximum Q over the start states
    stuck: float | None = None  # the fraction of start states from which an episode may never terminate
    at_par: float | None = None  # the fraction of start states with a success in the minimum number of steps
    value: float | None = None  # the true discounted value of the start states
    error: float | None = None  # the mean absolute error of Q against Q*
    worst: tuple[float, ...] | None = None  # the start state with the worst outcome
    score_error: float | None = None  # the standard error of a sampled `score`
    cut: float | None = None  # the fraction of episodes truncated by a step limit that Qscope imposed
    episodes: int | None = None  # the number of episodes of a sampled `score`

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics under the keys that saves, JSON output and CSV exports use."""
        return {
            "score": self.score,
            "solved": self.solved,
            "win_rate": self.win_rate,
            "mean_steps": self.mean_steps,
            "estimate": self.estimate,
            "stuck": self.stuck,
            "at_par": self.at_par,
            "value": self.value,
            "error": self.error,
            "worst": self.worst,
            "score_error": self.score_error,
            "cut": self.cut,
            "episodes": self.episodes,
        }
