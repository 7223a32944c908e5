"""Action selection from Q-values: ε-greedy or softmax, with a decay schedule."""

import math
from typing import Any

from qscope.core.jit import inlined
from qscope.core.mdp import ILLEGAL_VALUE, Array

from .rng import sample_uniform
from .settings import CONSTANT, IN_EPISODES, IN_STEPS, LINEAR, Settings

EPSILON_GREEDY, SOFTMAX = (Settings.get_option_index("exploration", name) for name in ("epsilon-greedy", "softmax"))
GREEDY, TIE_BREAK, EXPLORATORY, REPEATED, FORCED, USER_SELECTED, SAMPLED = range(7)  # action sources


@inlined
def interpolate_schedule(schedule: int, start: float, end: float, progress: float) -> float:
    if schedule == CONSTANT or progress <= 0:
        return start
    if progress >= 1:
        return end
    if schedule == LINEAR or start == 0:
        return start + (end - start) * progress
    return start * (max(end, 1e-4 * start) / start) ** progress  # exponential decay cannot reach 0


@inlined
def get_schedule_time(params: Any, counters: Any, unit: int) -> float:
    """Return the elapsed time in `unit`. With both a step and an episode budget, use the larger progress."""
    if unit == IN_STEPS:
        return float(counters["steps"])
    if unit == IN_EPISODES:
        return float(counters["episodes"])
    return max(float(counters["episodes"]), counters["steps"] * params["episodes_per_step"])


@inlined
def compute_scheduled_alpha(params: Any, counters: Any) -> float:
    progress = get_schedule_time(params, counters, params["alpha_unit"]) / params["alpha_steps"]
    return interpolate_schedule(params["alpha_schedule"], params["alpha"], params["alpha_end"], progress)


@inlined
def compute_exploration_level(params: Any, counters: Any) -> float:
    """Return the current ε, or the current temperature for softmax exploration."""
    progress = get_schedule_time(params, counters, params["explore_unit"]) / params["explore_steps"]
    if params["exploration"] == SOFTMAX:
        return interpolate_schedule(
            params["temperature_schedule"], params["temperature"], params["temperature_end"], progress
        )
    return interpolate_schedule(params["epsilon_schedule"], params["epsilon"], params["epsilon_end"], progress)


@inlined
def get_max_value(values: Array) -> float:
    max_value = values[0]
    for action in range(1, len(values)):
        max_value = max(max_value, values[action])
    return max_value


@inlined
def count_equal(values: Array, value: float) -> int:
    count = 0
    for action in range(len(values)):
        count += 1 if values[action] == value else 0
    return count


@inlined
def select_greedy_action(values: Array, rng: Array) -> tuple[int, int]:
    """Return an argmax of `values`, with ties broken uniformly, and its source: GREEDY or TIE_BREAK."""
    max_value = values[0]
    best_action = 0
    tie_count = 1
    for action in range(1, len(values)):
        value = values[action]
        tie_count = tie_count * (value <= max_value) + (value >= max_value)  # avoids an unpredictable branch
        best_action = action if value > max_value else best_action
        max_value = max(max_value, value)
    if tie_count <= 1:
        return best_action, GREEDY
    ties_to_skip = int(sample_uniform(rng) * tie_count)
    for action in range(len(values)):
        if values[action] == max_value:
            best_action = action if ties_to_skip == 0 else best_action
            ties_to_skip = ties_to_skip - 1
    return best_action, TIE_BREAK


@inlined
def fill_action_probs(values: Array, exploration: int, level: float, probabilities: Array) -> None:
    """Write π(a|s) for `values` into `probabilities`. `level` is ε or the temperature."""
    max_value = get_max_value(values)
    total = 0.0
    tie_count = count_equal(values, max_value)
    legal_count = len(values)
    for action in range(len(values)):
        legal_count -= values[action] <= ILLEGAL_VALUE
    for action in range(len(values)):
        if values[action] <= ILLEGAL_VALUE:
            probabilities[action] = 0.0
        elif exploration == SOFTMAX:
            probabilities[action] = math.exp((values[action] - max_value) / level)  # at most exp(0), so no overflow
        else:
            probabilities[action] = level / legal_count + (
                (1 - level) / tie_count if values[action] == max_value else 0.0
            )
        total += probabilities[action]
    for action in range(len(values)):
        probabilities[action] /= total


@inlined
def sample_categorical(probabilities: Array, uniform_sample: float) -> int:
    """Return the action whose cumulative interval in `probabilities` contains `uniform_sample`."""
    action = 0
    while action < len(probabilities) - 1 and uniform_sample >= probabilities[action]:
        uniform_sample = uniform_sample - probabilities[action]
        action = action + 1
    while action and not probabilities[action]:  # rounding error passed the last nonzero probability
        action -= 1
    return action


@inlined
def sample_from_values(
    values: Array, exploration: int, level: float, probabilities: Array, rng: Array
) -> tuple[int, int]:
    """Sample an action from the distribution of `fill_action_probs`, and return it with its source."""
    uniform_sample = sample_uniform(rng)
    if exploration == EPSILON_GREEDY:
        if uniform_sample < level:
            action = int(sample_uniform(rng) * len(values))
            while values[action] <= ILLEGAL_VALUE < get_max_value(values):
                action = int(sample_uniform(rng) * len(values))
            return action, EXPLORATORY
        return select_greedy_action(values, rng)
    fill_action_probs(values, exploration, level, probabilities)
    action = sample_categorical(probabilities, uniform_sample)
    if values[action] < get_max_value(values):
        return action, EXPLORATORY
    return action, TIE_BREAK if count_equal(values, values[action]) > 1 else GREEDY
