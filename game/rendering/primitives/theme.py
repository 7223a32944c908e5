"""Colour constants, colour ramps and themes."""

import json
from dataclasses import dataclass

import numpy as np

from qscope.core.directories import ASSETS_DIRECTORY
from qscope.core.mdp import Array

# These are drawn over the map, whose colours are the same in both themes.
DARK_COLOUR = "#0c0f15"
LIGHT_COLOUR = "#eef1f7"
GOAL_RED = "#ee4b44"
ROBOT_BLUE = "#1f5fb5"
LOOP_RED = "#ff6b63"
REWARD_GOLD = "#ffc857"
REWARD_OUTLINE = "#94780f"

# Lightness varies monotonically along each ramp, so it is legible without hue.
VALUE_RAMP = np.array([(35, 33, 78), (44, 78, 132), (42, 122, 140), (98, 178, 128), (196, 224, 128)])
ERROR_RAMP = np.array([(34, 32, 48), (88, 36, 90), (156, 44, 108), (226, 84, 124), (255, 158, 168)])
DIVERGING_RAMP = np.array([(48, 104, 196), (26, 30, 38), (240, 168, 84)])
# Okabe and Ito's colour-blind-safe palette, then two greys. Blue and orange come first, as in DIVERGING_RAMP.
ACTION_COLOURS = np.array(
    [
        (0, 114, 178),
        (230, 159, 0),
        (0, 158, 115),
        (204, 121, 167),
        (240, 228, 66),
        (86, 180, 233),
        (213, 94, 0),
        (235, 238, 244),
        (150, 156, 168),
    ],
    np.uint8,
)
TIE_COLOUR = DIVERGING_RAMP[1].astype(np.uint8)


@dataclass(frozen=True)
class Theme:
    back: str
    panel: str
    raised: str
    hover: str
    line: str
    text: str
    dim: str
    accent: str
    accent_hover: str
    on_accent: str
    best: str
    best_text: str
    bar: str
    good: str
    bad: str
    wall: str
    floor: str
    pole: str
    next_state: str
    series: list[str]


THEMES = {
    name: Theme(**colours) for name, colours in json.loads((ASSETS_DIRECTORY / "themes.json").read_bytes()).items()
}


def apply_colour_ramp(fractions: Array, ramp: Array = VALUE_RAMP) -> Array:
    """Return the RGB colour on `ramp` of each of `fractions`, which range from 0 to 1."""
    stops = np.linspace(0, 1, len(ramp))
    return np.stack([np.interp(fractions, stops, channel) for channel in ramp.T], axis=-1).astype(np.uint8)


def get_contrast_colour(colour: list[int]) -> str:
    """Return the dark or light text colour that is legible on the RGB background `colour`."""
    return DARK_COLOUR if 0.3 * colour[0] + 0.6 * colour[1] + 0.1 * colour[2] > 103 else LIGHT_COLOUR
