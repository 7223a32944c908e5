"""The inputs of a feature encoding by name, and the encoding that the setting `without_inputs` leaves."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from qscope.core.mdp import Encoding


def normalize_input_name(name: str) -> str:
    """Return `name` as settings spell it: in lower case, with hyphens between its words."""
    return re.sub(r"[\s_,+]+", "-", name.strip().lower())


def list_input_names(encoding: Encoding) -> list[str]:
    """Return the name in settings of each segment of `encoding`. An image or a stack of planes has none."""
    return [normalize_input_name(name) for name, _ in encoding.segments]


def remove_inputs(encoding: Encoding, names: Collection[str]) -> Encoding:
    """Return `encoding` without the segments called `names`."""
    if not names:
        return encoding
    is_selected = np.array([name not in names for name in list_input_names(encoding)])
    columns = np.flatnonzero(np.repeat(is_selected, [length for _, length in encoding.segments]))
    return replace(
        encoding,
        shape=(len(columns),),
        encode=lambda observations: encoding.encode(observations).take(columns, axis=1),
        segments=tuple(encoding.segments[index] for index in np.flatnonzero(is_selected)),
        removed_segments=tuple(np.flatnonzero(~is_selected).tolist()),
        source_columns=tuple(columns.tolist()),
    )
