"""Training step rates, from one step per second to unlimited."""

import math

from qscope.game.worlds import BadInput

AUTO_RATE = 0.0
MAX_RATE = math.inf
STEP_RATES = (AUTO_RATE, 1, 2, 4, 8, 15, 30, 50, 100, 300, 1e3, 3e3, 1e4, 3e4, 1e5, 3e5, 1e6, 3e6, MAX_RATE)
AUTO_DURATION_SECONDS = 22
INITIAL_VECTOR_STEPS = 10
INITIAL_RATE = 4


def compute_vector_step_rate(step_rate: float, completed_steps: int, total_steps: int) -> float:
    """Return the vector steps per second for `step_rate`, after `completed_steps` of `total_steps`.

    AUTO_RATE starts slowly enough to watch, then accelerates so that the run takes about 25 seconds.
    """
    if step_rate != AUTO_RATE:
        return step_rate
    if completed_steps < INITIAL_VECTOR_STEPS:
        return INITIAL_RATE
    # At this rate, the step count grows as the fourth power of time.
    return max(INITIAL_RATE, 4 * total_steps / AUTO_DURATION_SECONDS * (completed_steps / total_steps) ** 0.75)


def parse_step_rate(text: str) -> float:
    """Parse `text` as steps per second, `auto` or `max`."""
    named_rates = {"auto": AUTO_RATE, "max": MAX_RATE}
    text = text.strip().lower()
    if text in named_rates:
        return named_rates[text]
    if not (text.replace(".", "", 1).isdecimal() and float(text) >= 1):
        raise BadInput(f"pace cannot be {text!r}; expected at least 1 step per second, auto or max")
    return float(text)
