"""Action masks. An illegal action gets a value so low that it is never selected or bootstrapped from."""

from typing import Any

import numpy as np

from qscope.core.jit import inlined
from qscope.core.mdp import ILLEGAL_VALUE, MASK_BITS_PER_FIELD, Array, WorldSpec


@inlined
def is_illegal(state: Array, mask_offset: int, action: int) -> bool:
    return (
        mask_offset > 0
        and int(state[mask_offset + action // MASK_BITS_PER_FIELD]) >> action % MASK_BITS_PER_FIELD & 1 == 1
    )


# A table row may be visited under different masks, so masking must not lose a value. Scaling by a power of two is
# exact, and these factors put each sign in a range of its own below ILLEGAL_VALUE, which encodes 0.
NEGATIVE_SCALE = 2.0**250
POSITIVE_SCALE = -(2.0**500)
POSITIVE_THRESHOLD = -(2.0**375)
MIN_MAGNITUDE = 2.0**-100


@inlined
def encode_masked(value: float) -> float:
    """Return a number of at most ILLEGAL_VALUE from which `decode_masked` recovers `value`."""
    if abs(value) < MIN_MAGNITUDE:
        return ILLEGAL_VALUE
    return value * (POSITIVE_SCALE if value > 0 else NEGATIVE_SCALE)


@inlined
def decode_masked(value: Any) -> Any:
    """Invert `encode_masked`, for a finite number or an array. A value that is not encoded is returned as it is."""
    is_positive = value < POSITIVE_THRESHOLD
    is_negative = (value < 2 * ILLEGAL_VALUE) & (value >= POSITIVE_THRESHOLD)
    return value * ((value > ILLEGAL_VALUE) + is_positive / POSITIVE_SCALE + is_negative / NEGATIVE_SCALE)


@inlined
def mask_rows(rows: Array, state: Array, mask_offset: int) -> None:
    """Encode the values of the actions that are illegal in `state`, in a table's `rows` for it, and decode the rest."""
    for row in rows:
        for action in range(len(row)):
            is_encoded = row[action] <= ILLEGAL_VALUE
            if is_illegal(state, mask_offset, action) != is_encoded:
                row[action] = decode_masked(row[action]) if is_encoded else encode_masked(row[action])


def get_action_masks(world_spec: WorldSpec, states: Array) -> Array:
    """Return whether each action is legal in each of `states`, as a boolean array [state, action]."""
    if not world_spec.mask_offset:
        return np.ones((len(states), world_spec.n_actions), bool)
    actions = np.arange(world_spec.n_actions)
    mask_fields = states[:, world_spec.mask_offset + actions // MASK_BITS_PER_FIELD].astype(np.int64)
    return (mask_fields >> actions % MASK_BITS_PER_FIELD) & 1 == 0


def apply_action_mask(world_spec: WorldSpec, states: Array, values: Array, fill_value: float = -np.inf) -> Array:
    if not world_spec.mask_offset:
        return values
    return np.where(get_action_masks(world_spec, states), values, fill_value).astype(values.dtype)
