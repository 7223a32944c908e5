"""Interpretation of key events independently of the keyboard layout."""

from string import ascii_lowercase, digits

import pygame

NAMED_KEYS = {
    pygame.K_LEFT: "left",
    pygame.K_RIGHT: "right",
    pygame.K_UP: "up",
    pygame.K_DOWN: "down",
    **dict.fromkeys((pygame.K_RETURN, pygame.K_KP_ENTER, pygame.K_e), "use"),
    **dict.fromkeys((pygame.K_EQUALS, pygame.K_KP_PLUS), "+"),
    pygame.K_KP_MINUS: "-",
    **{getattr(pygame, f"K_KP_{digit}"): digit for digit in digits},
}
SPECIAL_KEY_LABELS = {
    pygame.K_SPACE: "Space",
    pygame.K_PAGEDOWN: "Page Down",
    pygame.K_PAGEUP: "Page Up",
    **{getattr(pygame, f"K_F{number}"): f"F{number}" for number in range(1, 13)},
}
WASD_DIRECTIONS = {pygame.KSCAN_W: "up", pygame.KSCAN_A: "left", pygame.KSCAN_S: "down", pygame.KSCAN_D: "right"}
QWERTY_KEYCODES = {
    **{getattr(pygame, f"KSCAN_{label.upper()}"): ord(label) for label in ascii_lowercase + digits},
    pygame.KSCAN_MINUS: pygame.K_MINUS,
    pygame.KSCAN_EQUALS: pygame.K_EQUALS,
}
NON_LATIN_KEYCODES = range(0x370, 0x110000)  # Greek is the first after Latin
SIGNS_AND_DIGITS = frozenset("+-" + digits)
CONTROL_MODIFIERS = pygame.KMOD_CTRL | pygame.KMOD_META


def _has_alt_gr(event: pygame.Event) -> bool:
    """Return whether AltGr is pressed in `event`. Windows may report it as Ctrl+Alt."""
    return bool(
        event.mod & (pygame.KMOD_RALT | pygame.KMOD_MODE)
        or (event.mod & CONTROL_MODIFIERS and event.mod & pygame.KMOD_ALT)
    )


def is_shortcut(event: pygame.Event) -> bool:
    return bool(event.mod & CONTROL_MODIFIERS) and not _has_alt_gr(event)


def get_key_candidates(event: pygame.Event) -> list[str]:
    """Return the key names that `event` may mean, by priority: typed sign or digit, key label, WASD direction."""
    typed_characters = [event.unicode] if event.unicode in SIGNS_AND_DIGITS else []  # SDL calls AZERTY's − key "6"
    if _has_alt_gr(event):
        return typed_characters
    label = NAMED_KEYS.get(event.key, chr(event.key) if event.key < 128 else None)
    return [*typed_characters, *filter(None, (label, WASD_DIRECTIONS.get(event.scancode)))]


def get_key_label(event: pygame.Event) -> str:
    """Return the name of the key in `event` without modifiers, such as "F1" or "L", or an empty string."""
    return SPECIAL_KEY_LABELS.get(event.key) or next(iter(get_key_candidates(event)), "").upper()


def get_shortcut_label(event: pygame.Event) -> str:
    """Return the name of the shortcut in `event`, such as "Ctrl+S", or an empty string if it is not one."""
    return f"Ctrl+{chr(event.key).upper()}" if is_shortcut(event) and event.key < 128 else ""


class KeyEventTranslator:
    """Translates key events of non-Latin layouts to QWERTY key codes, including those for text fields."""

    def __init__(self) -> None:
        self._is_in_shortcut = False

    def translate_event(self, event: pygame.Event) -> pygame.Event | None:
        if event.type == pygame.TEXTINPUT and self._is_in_shortcut:
            return None  # X11 sends Ctrl+Ы as text as well, which would replace what is selected
        if event.type in (pygame.KEYDOWN, pygame.KEYUP):
            self._is_in_shortcut = event.type == pygame.KEYDOWN and is_shortcut(event)
            if event.key in NON_LATIN_KEYCODES and event.scancode in QWERTY_KEYCODES:
                return pygame.Event(event.type, {**event.dict, "key": QWERTY_KEYCODES[event.scancode]})
        return event
