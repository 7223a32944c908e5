"""Detect a hidden step counter in a stochastic environment, where replaying two paths would not reveal it.

If the observation were the whole state, the outcome of an action would not depend on the time step.
"""

import numpy as np

from qscope.core.mdp import Array
from qscope.game.worlds.findings import Finding

from .explorer import TransitionExplorer

MIN_SAMPLE_COUNT = 20
MIN_Z_SCORE = 6
MIN_EFFECT_SIZE = 0.5


def _find_outlier_step(pairs: Array, time_steps: Array, values: Array) -> tuple[int, float, float] | None:
    """Find the time step at which `values` deviate most from the means of their state-action `pairs`.

    Return the step, its mean value and its expected mean value, or None if no deviation is significant.
    """
    pair_counts = np.bincount(pairs)
    pair_means = (np.bincount(pairs, values) / pair_counts)[pairs]
    residuals = np.where(np.isclose(values, pair_means), 0, values - pair_means)
    variances = (np.bincount(pairs, residuals**2) / pair_counts)[pairs]
    step_counts = np.bincount(time_steps)
    residual_sums = np.bincount(time_steps, residuals)
    # The larger of the expected and the observed variance keeps a single rare event from being significant.
    standard_errors = np.sqrt(np.maximum(np.bincount(time_steps, variances), np.bincount(time_steps, residuals**2)))
    z_scores = np.abs(residual_sums) / np.maximum(standard_errors, 1e-300)
    z_scores *= (step_counts >= MIN_SAMPLE_COUNT) & (z_scores >= MIN_EFFECT_SIZE * np.sqrt(step_counts))
    if z_scores.max() < MIN_Z_SCORE:
        return None
    is_outlier_step = time_steps == z_scores.argmax()
    return int(z_scores.argmax()), float(values[is_outlier_step].mean()), float(pair_means[is_outlier_step].mean())


def find_time_dependence(explorer: TransitionExplorer) -> Finding | None:
    """Return a hidden-state finding if the rewards or terminations that `explorer` logged depend on the time step."""
    pairs, time_steps, rewards, terminations = np.array(explorer.step_log).T
    pairs = np.unique(pairs, return_inverse=True)[1]
    time_steps = time_steps.astype(int)
    for values, template in (
        (terminations, "{:.0%} of its actions terminate the episode, against {:.0%}"),
        (rewards, "its mean reward is {:.3g}, against {:.3g}"),
    ):
        if outlier := _find_outlier_step(pairs, time_steps, values):
            hint = (
                "report a time limit as truncated, not terminated"
                if values is terminations
                else "remove it from the reward"
            )
            step, step_mean, overall_mean = outlier
            text = (
                f"its transitions depend on the step count: on step {step:,} "
                f"{template.format(step_mean, overall_mean)} for the same observations and actions in general. "
                f"Put the step count in the observation, or {hint}"
            )
            return Finding("hidden-state", text, explorer.witness_by_length[step].action_sequence)
    return None
