"""Model discovery with few samples. A worker process imports this, since it does not inherit a patch."""

from unittest.mock import patch

SAMPLING_STEPS = 8000


def inspect_with_few_samples(*arguments):
    from qscope.game.worlds.gymnasium import inspection
    from qscope.game.worlds.gymnasium.discovery import search

    default_steps = search.SAMPLING_STEPS
    search.SAMPLING_STEPS = SAMPLING_STEPS
    try:
        return inspection.inspect_environment(*arguments)
    finally:
        search.SAMPLING_STEPS = default_steps


def inspect_without_model(*arguments):
    from qscope.game.worlds.gymnasium import inspection

    with patch.object(inspection, "MAX_DISCOVERY_STEP_SECONDS", 0):
        return inspection.inspect_environment(*arguments)
