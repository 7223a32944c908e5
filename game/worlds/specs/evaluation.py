"""How a policy is evaluated on a world, and what counts as success."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EvaluationSpec:
    # Success
    has_success_signal: bool = True  # False if nothing marks a termination as a success
    is_score_based: bool = False  # the objective is a high return, and not an early success
    reward_threshold: float | None = None  # the mean return at which the world itself counts as solved
    solved_success_rate: float = 0.95  # the sampled success rate at which a world without a threshold is solved
    max_terminal_reward: float = 0.0  # the largest reward for a success, if it is known

    # Sampling
    eval_episodes: int = 100
    quick_eval_episodes: int | None = 10  # sampled first, if episodes are expensive
    batch_size: int = 50  # the number of parallel episodes, unless the world is fast
    has_sequential_episodes: bool = False  # episodes depend on one another, so all run in one environment
    can_stall: bool = False  # a greedy policy may idle until a distant step limit, so stalled episodes are truncated
    is_limit_imposed: bool = False  # the step limit is Qscope's, since the world declares none
