"""The functions that training loops share: action selection, environment stepping and step counting."""

from .actor import (
    Actor,
    compute_expected_value,
    get_discount,
    get_state_index,
    sample_action,
    select_action,
    select_action_from_probs,
    should_continue,
    step_env,
)
from .structs import make_struct_dtype, struct_to_dict

__all__ = [
    "Actor",
    "struct_to_dict",
    "select_action",
    "select_action_from_probs",
    "compute_expected_value",
    "get_discount",
    "get_state_index",
    "make_struct_dtype",
    "should_continue",
    "sample_action",
    "step_env",
]
