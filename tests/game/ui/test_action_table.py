"""The table of actions: its IDs, its key bindings and the texts derived from it."""

from collections import Counter

import pytest

from qscope.game.modes.manager import MODES
from qscope.game.ui.actions.table import ACTION_TABLE, ACTIONS
from qscope.game.ui.actions.ui_action import KeyScope
from qscope.game.ui.dialogs.help import KEY_DESCRIPTIONS


def find_duplicates(values):
    return [value for value, count in Counter(values).items() if count > 1]


def test_action_ids_are_unique():
    assert find_duplicates(action.id for action in ACTION_TABLE) == []


@pytest.mark.parametrize("active_scopes", [{KeyScope.HOME}, {KeyScope.PHASES}, {KeyScope.WINDOW, KeyScope.VIEWPORT}])
def test_no_key_is_bound_twice_in_scopes_that_are_active_together(active_scopes):
    keys = [key for action in ACTION_TABLE for scope, key in action.keys.items() if scope in active_scopes]
    assert find_duplicates(keys) == []


def test_every_mode_has_an_action():
    assert MODES.keys() <= ACTIONS.keys()


def test_tooltip_names_first_key():
    assert ACTIONS["back"].tooltip == "Go back one step (B)."
    assert ACTIONS["run_to"].tooltip == "Train until a chosen stop condition is met."


def test_help_templates_expand_to_bound_keys():
    key_labels = {action.id: action.key_label for action in ACTION_TABLE if action.keys}
    rows = {template.format_map(key_labels) for template in KEY_DESCRIPTIONS}
    assert {"Space", "N, B", "R", "+, −", "M, V", "T", "H, L, 1 to 3", "F2 to F5", "Ctrl+S, Ctrl+O", "P, F11"} <= rows
