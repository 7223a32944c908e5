"""A network's input groups in the terms of a world: their fields, their values, and edits of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qscope.agents.deep.analysis.units import get_input_groups
from qscope.core.mdp import Array, Encoding
from qscope.game.viewmodels.formatting import format_number, format_significant
from qscope.game.viewmodels.lazy_sequence import LazySequence
from qscope.game.worlds import World

REAL_FIELD_STEPS = 40  # edit steps across the relevant range of a real field


class InputValue(NamedTuple):
    name: str
    text: str
    field: int | None  # of the observation; None if the group is derived from several


def _get_group_fields(world: World, encoding: Encoding) -> list[int | None]:
    if encoding.features:  # real fields come first
        is_one_hot = encoding.features.one_hot_sizes > 0
        fields = [*np.flatnonzero(~is_one_hot).tolist(), *np.flatnonzero(is_one_hot).tolist()]
        return [field for index, field in enumerate(fields) if index not in encoding.removed_segments]
    names = [group.name.replace(" ", "_") for group in get_input_groups(encoding)]
    return [world.field_names.index(name) if name in world.field_names else None for name in names]


def format_field(world: World, observation: Array, field: int) -> str:
    """Return the value of `field` in `observation`, an observation of `world`."""
    value = observation[field]
    return format_number(value) if world.is_integer[field] else format_significant(value, signed=True)


def describe_inputs(
    world: World, encoding: Encoding, observation: Array, inputs: Array, field_texts: Sequence[tuple[str, str]]
) -> Sequence[InputValue]:
    """Return the value of each input group of a vector `encoding` at `observation`, which it encodes as `inputs`.

    `field_texts` has the names and the values with units, and is used if it covers every field of `world`.
    """
    has_units = len(field_texts) == len(world.field_names)
    fields = _get_group_fields(world, encoding)

    def describe_input(index: int) -> InputValue:
        name, size = encoding.segments[index]
        if (field := fields[index]) is None:
            offset = sum(size for _, size in encoding.segments[:index])
            return InputValue(name, f"{inputs[offset : offset + size].argmax() + 1} of {size}", None)
        return InputValue(name, field_texts[field][1] if has_units else format_field(world, observation, field), field)

    return LazySequence(len(fields), describe_input)


def shift_field(world: World, observation: Array, field: int, step_count: int) -> Array:
    """Return `observation` with `field` moved by `step_count` steps, or by as many as give a valid observation."""
    step_size = 1.0
    if not world.is_integer[field] and world.extent:
        step_size = (world.extent[1][field] - world.extent[0][field]) / REAL_FIELD_STEPS
    candidates = np.tile(observation.astype(float), (abs(step_count) + 1, 1))
    candidates[:, field] += np.sign(step_count) * step_size * np.arange(len(candidates))
    return candidates[np.flatnonzero(world.is_valid(candidates)).max(initial=0)]
