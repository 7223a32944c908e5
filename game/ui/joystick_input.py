"""Mapping from pressed keys to a joystick action."""

from collections.abc import Sequence

from qscope.game.worlds import World

JOYSTICK_KEYS = ("left", "right", "up", "down", "use")
OPPOSITE_KEYS = {"left": "right", "right": "left", "up": "down", "down": "up"}


def get_joystick_action(world: World, keys: Sequence[str]) -> int:
    """Return the action of `world` that matches the most `keys` and requires no other key.

    Of two opposite keys, the later one takes precedence.
    """
    action_keys = [set(action.key.split("+")) - {""} for action in world.actions]
    pressed_keys: set[str] = set()
    for key in keys:
        pressed_keys = pressed_keys - {OPPOSITE_KEYS.get(key)} | {key}
    return max(
        range(len(action_keys)),
        key=lambda action: len(action_keys[action]) if action_keys[action] <= pressed_keys else -1,
    )
