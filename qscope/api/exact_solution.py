"""Solve a finite world exactly, and validate a world's solvability before training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qscope.evaluation.evaluator import get_solvability_warning
from qscope.evaluation.fixed_policy import PolicyValues, compute_policy_values, resolve_target_probs
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.registry import WORLD_SETTINGS
from qscope.game.worlds.solver.optimal_values import get_transition_model, solve_world
from qscope.game.worlds.solver.transition_model import UNREACHABLE
from qscope.game.worlds.validation import create_unknown_name_error
from qscope.training.run import Run

from .arguments import Overrides, WorldLike, resolve_run_config, resolve_world, split_settings
from .progress import log

INFINITY_SENTINEL = 1e15  # replaces infinity, because a save's arrays must be finite


def validate_solvability(world: World, *gammas: float) -> None:
    """Raise BadInput if the values of `world` are unbounded for any of `gammas`.

    Log the world's findings, and a warning if even the optimal policy does not solve it.
    """
    if world.tabular is not None:
        for gamma in set(gammas):
            solve_world(world.tabular, gamma)
    warnings = [
        *(finding.text for finding in world.findings),
        *(get_solvability_warning(world, gamma) for gamma in gammas),
    ]
    for text in dict.fromkeys(filter(None, warnings)):
        log.warning(text)


@dataclass(frozen=True, eq=False, repr=False)
class SolutionMetrics:
    states: int
    starts: int
    start_value: float  # the mean V* of the start states, or their mean V under a fixed policy
    mean_par: float | None


class SolveJob:
    """An exact solution. The constructor validates the arguments, and the methods compute the values."""

    def __init__(self, world: WorldLike, settings: Overrides) -> None:
        world_settings, overrides = split_settings(settings)
        if unknown_names := [name for name in overrides if name not in ("gamma", "policy")]:
            raise create_unknown_name_error("setting of Q*", unknown_names[0], ["gamma", "policy", *WORLD_SETTINGS])
        resolved_world = resolve_world(world, world_settings)
        if resolved_world.tabular is None:
            raise BadInput(f"{resolved_world.title} has no transition model to solve exactly; use train")
        self.world = resolved_world.tabular
        self.is_prediction = "policy" in overrides
        self.config = resolve_run_config(
            resolved_world, "td" if self.is_prediction else "q-learning", None, 0, overrides
        )
        self._settings = self.config.build_settings(resolved_world)
        self.gamma = self._settings.gamma

    def compute_metrics(self) -> SolutionMetrics:
        world = self.world
        if not self.is_prediction:
            validate_solvability(world, self.gamma)
        model = get_transition_model(world)
        min_steps = model.min_steps_to_goal[model.start_indices]
        return SolutionMetrics(
            states=int(world.is_valid(world.states).sum()),
            starts=len(model.start_indices),
            start_value=(self.policy_values.metrics.value or 0.0)
            if self.is_prediction
            else float(solve_world(world, self.gamma).start_value),
            mean_par=float(min_steps @ model.start_probs)
            if model.is_deterministic and (min_steps < UNREACHABLE).all()
            else None,
        )

    @cached_property
    def policy_values(self) -> PolicyValues:
        target_probs = resolve_target_probs(self.world, self._settings, self.config.overrides)
        return compute_policy_values(self.world, target_probs, self.gamma)

    def create_run(self) -> Run:
        """Return a run at step 0 whose table is Q*, or the true V of the fixed policy."""
        name, values = (
            ("v", self.policy_values.true_policy.value_table)
            if self.is_prediction
            else ("q", solve_world(self.world, self.gamma).q_values)
        )
        table = np.nan_to_num(values, nan=-INFINITY_SENTINEL, neginf=-INFINITY_SENTINEL, posinf=INFINITY_SENTINEL)
        run = Run.from_config(self.world, self.config, {name: table})
        run.record_evaluation(is_quick=False)
        return run
