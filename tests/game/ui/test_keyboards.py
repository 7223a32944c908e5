"""Non-US keyboard layouts. Each key press has the key code, scancode and text that SDL 2.32 reports on X11."""

from dataclasses import replace

import pygame
import pytest
from pygame import KMOD_LALT, KMOD_LCTRL, KMOD_LSHIFT, KMOD_MODE, KMOD_RALT

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.ui.actions.table import ACTIONS
from qscope.game.worlds import open_world

COMMANDS_BY_ACTION_ID = {
    "step": "step_forward",
    "back": "step_back",
    "restart": "restart_episode",
    "next_map": "cycle_map",
    "values": "toggle_values",
    "save": "prompt_for_save",
    "Saves": "show_saves",
}


def make_key(label, scancode, text=None, mod=0):
    return {"key": ord(label), "scancode": scancode, "unicode": label if text is None else text, "mod": mod}


def make_shift_key(label, scancode, text):
    return make_key(label, scancode, text, KMOD_LSHIFT)


def make_ctrl_key(label, scancode):
    return make_key(label, scancode, chr(ord(label) & 31) if label.isascii() else label, KMOD_LCTRL)


def send_key(app, attributes):
    app.post_event(pygame.KEYDOWN, **attributes)
    if attributes["unicode"].isprintable():
        app.type_text(attributes["unicode"])
    app.post_event(pygame.KEYUP, **attributes)


@pytest.fixture
def record_commands(open_app, monkeypatch):
    """Return a function that sends `presses` in `world` and returns the command that each invoked, or "" for none."""

    def send_presses(world, presses, mode="learn"):
        invoked_commands = []
        for action_id, name in COMMANDS_BY_ACTION_ID.items():
            stub = replace(ACTIONS[action_id], handler=lambda _, name=name: invoked_commands.append(name))
            monkeypatch.setitem(ACTIONS, action_id, stub)
        app = open_app(LaunchOptions("play", world))
        app.session.modes.enter_mode(mode)
        monkeypatch.setattr(app.session.modes, "toggle_training", lambda: invoked_commands.append("train"))
        monkeypatch.setattr(
            app.session.modes.current, "press_action", lambda action: invoked_commands.append(world.actions[action].key)
        )
        monkeypatch.setattr(
            app.session.modes.current, "adjust_step_rate", lambda offset: invoked_commands.append(f"rate {offset:+}")
        )
        commands_by_press = []
        for attributes in presses:
            invoked_commands.clear()
            send_key(app, attributes)
            commands_by_press.append(" and ".join(invoked_commands))
        return commands_by_press

    return send_presses


# fmt: off
LAYOUTS = {
    "azerty": [
        (make_key("z", 26), "up"), (make_key("q", 4), "left"), (make_key("s", 22), "down"), (make_key("d", 7), "right"),
        (make_key("w", 29), ""), (make_key("a", 20), ""), (make_key("m", 51), "cycle_map"), (make_key(",", 16), ""),
        (make_key("6", 35, "-"), "rate -1"), (make_shift_key("6", 35, "6"), ""), (make_key(")", 45), ""),
        (make_shift_key("=", 46, "+"), "rate +1"), (make_key("=", 46), "rate +1"),
        (make_ctrl_key("z", 26), "step_back"), (make_ctrl_key("w", 29), ""),
    ],
    "german": [
        (make_key("+", 48), "rate +1"), (make_key("-", 56), "rate -1"), (make_key("ß", 45), ""),
        (make_key("ü", 47), ""), (make_ctrl_key("z", 28), "step_back"), (make_ctrl_key("y", 29), ""),
    ],
    "dvorak": [
        (make_key(",", 26), "up"), (make_key("a", 4), "left"), (make_key("o", 22), "down"), (make_key("e", 7), "use"),
        (make_key(".", 8), ""), (make_key("n", 15), "step_forward"), (make_key("b", 17), "step_back"),
        (make_key("x", 5), ""), (make_key("r", 18), "restart_episode"), (make_key("p", 21), ""),
        (make_key("t", 14), "train"), (make_key("v", 55), "toggle_values"), (make_key("m", 16), "cycle_map"),
        (make_key("-", 52), "rate -1"), (make_shift_key("=", 48, "+"), "rate +1"), (make_key("[", 45), ""),
        (make_ctrl_key("s", 51), "prompt_for_save"), (make_ctrl_key("o", 22), "show_saves"),
        (make_ctrl_key("r", 18), ""),
    ],
    "colemak": [
        (make_key("w", 26), "up"), (make_key("r", 22), "restart_episode"), (make_key("s", 7), "right"),
        (make_key("e", 14), "use"), (make_key("f", 8), ""), (make_key("t", 9), "train"),
        (make_key("n", 13), "step_forward"), (make_key("k", 17), ""), (make_ctrl_key("s", 7), "prompt_for_save"),
    ],
    "russian": [
        (make_key("ц", 26), "up"), (make_key("ф", 4), "left"), (make_key("ы", 22), "down"), (make_key("в", 7), "right"),
        (make_key("у", 8), "use"), (make_key("т", 17), "step_forward"), (make_key("и", 5), "step_back"),
        (make_key("к", 21), "restart_episode"), (make_key("ь", 16), "cycle_map"), (make_key("м", 25), "toggle_values"),
        (make_key("е", 23), "train"), (make_key("-", 45), "rate -1"), (make_ctrl_key("ы", 22), "prompt_for_save"),
        (make_ctrl_key("щ", 18), "show_saves"), (make_ctrl_key("я", 29), "step_back"),
    ],
    "greek": [
        (make_key("ε", 8), "use"), (make_key("ν", 17), "step_forward"), (make_ctrl_key("σ", 22), "prompt_for_save"),
    ],
    "czech": [
        (make_key("1", 30, "+"), "rate +1"), (make_key("-", 56), "rate -1"), (make_key("ú", 47), ""),
    ],
}
# fmt: on


@pytest.mark.long
@pytest.mark.parametrize("layout", LAYOUTS)
def test_key_invokes_command_of_its_label(record_commands, layout):
    presses, expected = zip(*LAYOUTS[layout], strict=True)
    assert record_commands(open_world("fetch:2"), presses) == list(expected)


def test_unbound_label_falls_back_to_wasd_scancode(record_commands):
    assert record_commands(open_world("cliff"), [make_key("e", 7)]) == ["right"]


@pytest.mark.long
@pytest.mark.parametrize(("mode", "expected_unshifted"), [("learn", "rate +1"), ("play", "1")])
def test_plus_on_digit_key_takes_precedence_only_in_modes_with_step_rate(record_commands, mode, expected_unshifted):
    czech_presses = [make_key("1", 30, "+"), make_shift_key("1", 30, "1"), make_key("2", 31, "ě")]
    keypad = {"key": pygame.K_KP_3, "scancode": pygame.KSCAN_KP_3, "unicode": "", "mod": 0}
    assert record_commands(open_world("gym:FrozenLake-v1"), [*czech_presses, keypad], mode) == [
        expected_unshifted,
        "1",
        "2",
        "3",
    ]


def test_alt_gr_is_not_ctrl(record_commands):
    """X11 reports AltGr as the first modifier mask; SDL may report the others on other platforms."""
    modifier_masks = (KMOD_RALT, KMOD_MODE, KMOD_LCTRL | KMOD_RALT, KMOD_LCTRL | KMOD_LALT)
    assert record_commands(open_world("fetch:2"), [make_key("s", 22, "ß", mod) for mod in modifier_masks]) == [
        ""
    ] * len(modifier_masks)


def test_russian_shortcuts_work_in_text_field_and_insert_no_text(open_app):
    app = open_app()
    send_key(app, make_ctrl_key("ы", 22))
    field = app.find_control("text").widget
    assert field.get_text() == "Fetch 5×5 q-learning"
    app.press_keys("end")
    send_key(app, make_ctrl_key("ф", 4))
    assert field.get_text() == "Fetch 5×5 q-learning"
    send_key(app, make_key("я", 29))
    send_key(app, make_key("s", 22, "ß", KMOD_LCTRL | KMOD_RALT))
    assert field.get_text() == "яß"
