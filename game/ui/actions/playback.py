"""Handlers that run and step the current mode."""

from qscope.game.modes.base import Mode

from .context import ActionContext
from .course import run_next_action


def get_mode(context: ActionContext) -> Mode:
    """Return the current mode of `context`."""
    return context.session.modes.current


def has_step_rates(context: ActionContext) -> bool:
    """Return whether the current mode of `context` has an adjustable step rate."""
    return bool(get_mode(context).step_rates)


def run_or_advance(context: ActionContext) -> None:
    """Run or pause the comparison or the mode of `context`, unless its level is waiting to advance or restart."""
    comparisons = context.session.comparisons
    level_session = context.levels.current
    if comparisons.is_visible and comparisons.current:
        comparisons.toggle_run()
    elif level_session and level_session.next_action:
        run_next_action(context)
    else:
        get_mode(context).toggle_running()


def press_world_action(context: ActionContext, action: int) -> None:
    """Pass the world's `action` to the current mode, or show an error if the action mask excludes it."""
    mode = get_mode(context)
    if mode.world.mask_offset and action not in mode.world.get_legal_actions(mode.build_scenes()[0].state):
        context.session.messages.show_message(f"{mode.world.actions[action].label} is not allowed here.", is_error=True)
    else:
        mode.press_action(action)
