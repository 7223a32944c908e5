"""The `evaluate` command: evaluate an agent's greedy policy."""

from argparse import Namespace
from dataclasses import asdict

from qscope.api import evaluation
from qscope.core.formatting import format_value

from .console import print_result
from .flags import get_overrides

METRIC_LABELS = {
    "estimate": "estimated start value",
    "value": "true start value",
    "error": "mean error against Q*",
    "stuck": "fraction of starts never terminating",
    "at_par": "fraction of starts won in the fewest steps",
    "worst": "worst start",
    "score_error": "standard error of the score",
    "episodes": "episodes played",
    "cut": "fraction of episodes truncated",
}
EPISODE_KEYS = ("episode_seeds", "episode_returns", "episode_lengths")


def evaluate_agent(args: Namespace) -> None:
    """Evaluate `args.agent` and print its metrics."""
    agent_evaluation = evaluation.evaluate(
        args.agent,
        args.world_name,
        best=args.best,
        learner=args.learner,
        episodes=args.episodes,
        seed=args.seed,
        trace=args.trace,
        trust=args.trust,
        vecnormalize=args.vecnormalize,
        **get_overrides(args),
    )
    result = {"world": agent_evaluation.world, "gamma": agent_evaluation.gamma} | asdict(agent_evaluation)
    if not args.json:
        result = {name: value for name, value in result.items() if name not in EPISODE_KEYS}
        if agent_evaluation.episode_returns and agent_evaluation.episode_seeds:
            worst_return, worst_seed = min(
                zip(agent_evaluation.episode_returns, agent_evaluation.episode_seeds, strict=True)
            )
            result["worst episode"] = f"seed {worst_seed}, with a return of {format_value(worst_return)}"
        labels = METRIC_LABELS.copy()
        if result.pop("judged"):
            labels["error"] = "RMS error against true V"
        result = {labels.get(name, name): value for name, value in result.items()}
    print_result(result, args.json)
