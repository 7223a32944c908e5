"""Routing of pygame events to layers, dialogs and actions."""

from dataclasses import dataclass
from pathlib import Path

import pygame

from qscope.game.app.file_opener import FileOpener

from .actions.context import ActionContext
from .actions.navigation import handle_escape
from .key_handler import KeyHandler
from .toolkit.dialog import Menu
from .toolkit.layer_stack import LayerStack
from .tooltips import TooltipManager

ARROW_DIRECTIONS = {pygame.K_LEFT: (-1, 0), pygame.K_RIGHT: (1, 0), pygame.K_UP: (0, -1), pygame.K_DOWN: (0, 1)}
POINTER_EVENTS = (pygame.MOUSEMOTION, pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP)


@dataclass(eq=False)
class EventRouter:
    stack: LayerStack
    key_handler: KeyHandler
    context: ActionContext
    tooltips: TooltipManager
    opener: FileOpener

    def route_event(self, event: pygame.Event) -> bool:
        """Dispatch `event`, and return whether the window may need a redraw."""
        top_layer = self.stack.top_layer
        if event.type in POINTER_EVENTS:
            return self._route_pointer_event(event)
        if event.type == pygame.MOUSEWHEEL:
            control = top_layer.get_control_at(top_layer.widget_theme.pointer_position)
            if control and control.on_wheel:
                control.on_wheel(event.y)
        elif event.type == pygame.KEYDOWN:
            previous_focus = top_layer.focus
            self._route_key_down(event)
            if top_layer.focus != previous_focus:
                self.tooltips.track_focus(top_layer.focus)
        elif event.type == pygame.KEYUP:
            self.key_handler.handle_key_up(event)
        elif event.type == pygame.TEXTINPUT and top_layer.is_typing:
            top_layer.manager.process_events(event)
        elif event.type == pygame.WINDOWFOCUSLOST:
            self.key_handler.release_all()
        elif event.type == pygame.DROPFILE:
            dialog = self.stack.top_dialog
            if not (dialog and dialog.handle_dropped_file(Path(event.file))):
                self.opener.open_path(Path(event.file))
        else:
            return event.type == pygame.WINDOWEXPOSED
        return True

    def _route_pointer_event(self, event: pygame.Event) -> bool:
        top_layer = self.stack.top_layer
        dialog = self.stack.top_dialog
        menu = dialog if isinstance(dialog, Menu) else None
        self.tooltips.record_input(is_pointer=event.type == pygame.MOUSEMOTION)
        if event.type == pygame.MOUSEMOTION and not (top_layer.active_drag or menu):
            return False
        if (
            event.type == pygame.MOUSEBUTTONDOWN
            and menu
            and not menu.rect.collidepoint(top_layer.widget_theme.to_layout_point(event.pos))
        ):
            menu.close()
        else:
            top_layer.handle_pointer_event(event)
        return True

    def _route_key_down(self, event: pygame.Event) -> None:
        top_layer = self.stack.top_layer
        dialog = self.stack.top_dialog
        vertical_offset = {pygame.K_UP: -1, pygame.K_DOWN: 1}.get(event.key)
        self.tooltips.record_input(is_pointer=False)
        if event.key == pygame.K_ESCAPE:
            top_layer.set_focus(None, commit_text=False)
            handle_escape(self.context)
        elif vertical_offset and dialog:
            dialog.handle_vertical_key(vertical_offset, top_layer)
        elif self.context.session.selection.is_home_visible and not dialog:
            self._route_home_key(event)
        elif not top_layer.handle_key_down(event) and not dialog:
            if event.key not in (pygame.K_LSHIFT, pygame.K_RSHIFT):
                top_layer.set_focus(None)
            self.key_handler.handle_key_down(event)

    def _route_home_key(self, event: pygame.Event) -> None:
        top_layer = self.stack.top_layer
        if event.key in ARROW_DIRECTIONS:
            top_layer.move_focus_toward(ARROW_DIRECTIONS[event.key])
        elif event.key == pygame.K_SPACE and top_layer.focused_control and top_layer.focused_control.on_activate:
            top_layer.focused_control.on_activate()
        elif not top_layer.handle_key_down(event):
            self.key_handler.handle_home_key(event)
