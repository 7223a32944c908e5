"""Labels and keys for ALE's actions, by their effect on the screen."""

from qscope.game.worlds.world_types import Action

KEYS = {"UP": "up", "DOWN": "down", "LEFT": "left", "RIGHT": "right", "FIRE": "use"}
# For games whose controls are rotated: the screen direction of each of ALE's directions.
ROTATED_CONTROLS = {"pong": {"RIGHT": "UP", "LEFT": "DOWN", "UP": "RIGHT", "DOWN": "LEFT"}}
# For games that move diagonally on a four-way joystick. Each action keeps its single arrow key.
DIAGONAL_LABELS = {"qbert": {"UP": "Up-right", "RIGHT": "Down-right", "DOWN": "Down-left", "LEFT": "Up-left"}}


def build_action(game: str, ale_name: str) -> Action:
    """Return the label and keys of `ale_name` in `game`. It may combine inputs: UPLEFTFIRE is three keys."""
    rotation = ROTATED_CONTROLS.get(game, {})
    inputs = {rotation.get(name, name) for name in KEYS if name in ale_name}
    ordered_inputs = [name for name in KEYS if name in inputs]
    label = DIAGONAL_LABELS.get(game, {}).get(ale_name) or "+".join(ordered_inputs).title() or "No-op"
    return Action(label, "+".join(KEYS[name] for name in ordered_inputs))
