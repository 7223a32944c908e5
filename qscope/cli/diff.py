"""The `diff` command: play two agents on the same seeds."""

from argparse import Namespace
from dataclasses import asdict

from qscope.api import difference
from qscope.core.formatting import format_table

from .console import print_json, print_line, print_result
from .flags import get_overrides

MAX_LISTED_EPISODES = 10


def print_difference(args: Namespace) -> None:
    """Play `args.agent_a` and `args.agent_b`, and print their mean returns and the episodes that differ most."""
    result = difference.diff(
        args.agent_a,
        args.agent_b,
        args.world_name,
        best=args.best,
        learner=args.learner,
        episodes=args.episodes,
        seed=args.seed,
        trust=args.trust,
        vecnormalize=args.vecnormalize,
        **get_overrides(args),
    )
    if args.json:
        print_json(asdict(result))
        return
    differing_episodes = [episode for episode in result.episodes if episode["first_differing_step"] is not None]
    summary = {
        "world": result.world,
        "mean return of A": result.mean_a,
        "mean return of B": result.mean_b,
        "mean difference, B - A": result.mean_difference,
        "its standard error": result.difference_error,
        "episodes with different actions": f"{len(differing_episodes):,} of {len(result.episodes):,}",
        "note": result.note,
    }
    print_result(summary, as_json=False)
    differing_episodes.sort(key=lambda episode: -abs(episode["return_b"] - episode["return_a"]))
    rows = [
        (str(episode["seed"]), episode["return_a"], episode["return_b"], episode["first_differing_step"])
        for episode in differing_episodes[:MAX_LISTED_EPISODES]
    ]
    if rows:
        print_line("\n" + format_table([("seed", "return of A", "return of B", "first differing step"), *rows]))
