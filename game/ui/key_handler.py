"""Keyboard input: one action per key press, and key repeat at a fixed rate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pygame

from qscope.game.modes.manager import ModeManager

from .actions.context import ActionContext
from .actions.playback import press_world_action
from .actions.table import get_key_bindings
from .actions.ui_action import KeyScope, UiAction
from .joystick_input import JOYSTICK_KEYS, get_joystick_action
from .toolkit.keyboard_layout import get_key_candidates, get_key_label, get_shortcut_label, is_shortcut

FIRST_REPEAT_SECONDS = 0.35
REPEAT_SECONDS = 0.12


@dataclass(eq=False)
class KeyHandler:
    modes: ModeManager
    context: ActionContext

    def __post_init__(self) -> None:
        self._pressed_keys: dict[int, int | None] = {}  # scancode to action index, or None
        self._repeat_binding: tuple[int, Callable[[], object]] | None = None
        self._repeat_delay_seconds = 0.0
        self._joystick_keys: dict[int, str] = {}  # pressed joystick keys by scancode, oldest first

    def handle_key_down(self, event: pygame.Event) -> None:
        """Run the action that the key in `event` is bound to on a page other than Home."""
        context = self.context
        if event.scancode in self._pressed_keys or event.scancode in self._joystick_keys:
            return
        is_viewport_visible = not context.session.comparisons.is_visible
        key_label = get_shortcut_label(event) if is_shortcut(event) else get_key_label(event)
        if context.network_page.has_phases and (ui_action := get_key_bindings(context, KeyScope.PHASES).get(key_label)):
            self._run_repeating_action(event, ui_action)
        elif key_label == "Space" and self.modes.current.is_space_fire_key and is_viewport_visible:
            self._press_joystick_key(event, "use")
        elif ui_action := get_key_bindings(context, KeyScope.WINDOW).get(key_label):
            ui_action.handler(context)
        elif is_viewport_visible and not is_shortcut(event):
            self._handle_viewport_key(event)

    def handle_home_key(self, event: pygame.Event) -> None:
        """Run the action that the key in `event` is bound to on the Home page."""
        bindings = get_key_bindings(self.context, KeyScope.HOME)
        if ui_action := bindings.get(get_shortcut_label(event)) or bindings.get(get_key_label(event)):
            ui_action.handler(self.context)

    def _handle_viewport_key(self, event: pygame.Event) -> None:
        context = self.context
        mode = self.modes.current
        has_joystick = mode.world.controls.has_joystick_actions
        world_keys = list(JOYSTICK_KEYS) if has_joystick else [action.key for action in mode.world.actions]
        bindings = get_key_bindings(context, KeyScope.VIEWPORT)
        key_name = next(
            (name for name in get_key_candidates(event) if name in world_keys or name.upper() in bindings), None
        )
        if key_name is None:
            return
        if key_name in world_keys and has_joystick:
            self._press_joystick_key(event, key_name)
        elif key_name in world_keys:
            action = world_keys.index(key_name)
            self._pressed_keys[event.scancode] = action
            press_world_action(context, action)
            if mode.has_key_repeat:
                self._start_key_repeat(
                    event, lambda: press_world_action(context, action) if mode is self.modes.current else None
                )
        else:
            self._run_repeating_action(event, bindings[key_name.upper()])

    def _run_repeating_action(self, event: pygame.Event, ui_action: UiAction) -> None:
        if ui_action.has_key_repeat:
            self._pressed_keys[event.scancode] = None
            self._start_key_repeat(event, partial(ui_action.handler, self.context))
        ui_action.handler(self.context)

    @property
    def _joystick_action(self) -> int:
        return get_joystick_action(self.modes.current.world, list(self._joystick_keys.values()))

    def _press_joystick_key(self, event: pygame.Event, key: str) -> None:
        mode = self.modes.current
        mode.release_action(self._joystick_action)
        self._joystick_keys[event.scancode] = key
        press_world_action(self.context, self._joystick_action)
        if mode.has_key_repeat:
            self._start_key_repeat(
                event,
                lambda: press_world_action(self.context, self._joystick_action) if mode is self.modes.current else None,
            )

    def _start_key_repeat(self, event: pygame.Event, callback: Callable[[], object]) -> None:
        self._repeat_binding = (event.scancode, callback)
        self._repeat_delay_seconds = FIRST_REPEAT_SECONDS

    def handle_key_up(self, event: pygame.Event) -> None:
        if event.scancode in self._joystick_keys:
            self.modes.current.release_action(self._joystick_action)
            del self._joystick_keys[event.scancode]
            if self._joystick_keys:
                self.modes.current.hold_action(self._joystick_action)
        action = self._pressed_keys.pop(event.scancode, None)
        if action is not None:
            self.modes.current.release_action(action)
        if self._repeat_binding and self._repeat_binding[0] == event.scancode:
            self._repeat_binding = None

    def release_all(self) -> None:
        self._pressed_keys = {}
        self._joystick_keys = {}
        self._repeat_binding = None
        self.modes.current.handle_focus_loss()

    def update(self, seconds: float) -> bool:
        """Advance the key repeat timer by `seconds`, and return whether a key repeated."""
        self._repeat_delay_seconds -= seconds
        if not self._repeat_binding or self._repeat_delay_seconds > 0:
            return False
        self._repeat_delay_seconds = REPEAT_SECONDS
        self._repeat_binding[1]()
        return True
