"""The window's layers: a base layer for the panels, and one above it for each open dialog."""

from collections.abc import Callable, Mapping
from typing import Any

import pygame
from pygame import FRect, Surface

from qscope.game.rendering.primitives.canvas import Canvas

from .dialog import ConfirmDialog, Dialog, Menu, PromptDialog
from .layer import Layer
from .layout import STATUS_BAR_HEIGHT
from .widget_theme import WidgetTheme


class LayerStack:
    base_layer: Layer  # set by `set_widget_theme`

    def __init__(self, before_dialog: Callable[[], object]) -> None:
        self._before_dialog = before_dialog
        self.dialogs: dict[Dialog, Layer] = {}

    @property
    def top_layer(self) -> Layer:
        return next(reversed(self.dialogs.values()), self.base_layer)

    @property
    def top_dialog(self) -> Dialog | None:
        return next(reversed(self.dialogs), None)

    def set_widget_theme(self, widget_theme: WidgetTheme) -> None:
        """Recreate every layer with `widget_theme`. Menus close, because their anchors move."""
        self.base_layer = Layer(widget_theme, Surface(widget_theme.size, 0, 32), self.open_menu)
        for dialog, previous_layer in list(self.dialogs.items()):
            if isinstance(dialog, Menu):
                dialog.close()
            else:
                if isinstance(dialog, PromptDialog) and previous_layer.focused_control and previous_layer.is_typing:
                    dialog.input_text = previous_layer.focused_control.widget.get_text()
                self._create_dialog_layer(
                    dialog, previous_layer.focus[1] if previous_layer.focus else "", previous_layer.is_focus_visible
                )

    def open_dialog(self, dialog: Dialog) -> None:
        self._before_dialog()
        self.top_layer.end_drag(self.top_layer.widget_theme.pointer_position)
        dialog.on_close = self._remove_dialog
        self._create_dialog_layer(
            dialog, dialog.initial_focus, self.top_layer.is_focus_visible or isinstance(dialog, PromptDialog)
        )

    def _remove_dialog(self, dialog: Dialog) -> None:
        self.dialogs.pop(dialog, None)

    def _create_dialog_layer(self, dialog: Dialog, focus: str, is_focus_visible: bool) -> None:
        widget_theme = self.base_layer.widget_theme
        layer = Layer(widget_theme, Surface(widget_theme.size, pygame.SRCALPHA), self.open_menu)
        self.dialogs[dialog] = layer
        dialog.rect = dialog.compute_rect(layer)
        dialog.paint(layer)
        layer.set_focus((dialog, focus), is_visible=is_focus_visible)

    def open_menu(
        self, anchor_rect: FRect, options: Mapping[Any, str], current: Any, on_select: Callable[[Any], object]
    ) -> None:
        self.open_dialog(Menu(anchor_rect, options, current, on_select))

    def open_menu_under(
        self, button_name: str, options: Mapping[Any, str], on_select: Callable[[Any], object], current: Any = None
    ) -> None:
        """Open a menu of `options` under the control `button_name`, or at the top centre if that is not visible."""
        rects = [
            control.rect for (_, name), control in self.base_layer.get_all_controls().items() if name == button_name
        ]
        # The button is absent in presentation mode.
        anchor_rect = rects[0] if rects else FRect(self.base_layer.widget_theme.area.midtop, (0, 0))
        self.open_menu(anchor_rect, options, current, on_select)

    def open_prompt(self, text: str, confirm_label: str, input_text: str, on_result: Callable[[str], object]) -> None:
        self.open_dialog(PromptDialog(text, confirm_label, input_text, on_result))

    def open_confirmation(self, text: str, confirm_label: str, on_confirm: Callable[[], object]) -> None:
        self.open_dialog(ConfirmDialog(text, confirm_label, on_confirm))

    def update_widgets(self, seconds: float, has_recent_input: bool) -> None:
        for layer in (self.base_layer, *self.dialogs.values()):
            layer.manager.is_on_top = layer is self.top_layer
            if has_recent_input or layer.pending_frames:  # widgets change only on input or a repaint
                layer.manager.update(seconds)
                layer.pending_frames = max(0, layer.pending_frames - 1)

    def compose_layers(self, target: Surface) -> Canvas:
        canvas = self._compose_base(target)
        area = self.base_layer.widget_theme.area
        footer = FRect(0, area.height - STATUS_BAR_HEIGHT, area.width, STATUS_BAR_HEIGHT)  # messages are not dimmed
        for dialog, layer in self.dialogs.items():
            if dialog.has_backdrop:
                layer.draw_backdrop(target, canvas.to_pixel_rect(footer).top)
            target.blit(layer.surface, canvas.to_pixel_rect(dialog.rect), canvas.to_pixel_rect(dialog.rect))
            layer.draw_controls(canvas)
        return canvas

    def capture_screenshot(self) -> Surface:
        """Return an image of the window without its dialogs."""
        return self._compose_base(self.base_layer.surface.copy()).surface

    def _compose_base(self, target: Surface) -> Canvas:
        canvas = Canvas(target, self.base_layer.widget_theme.scale, self.base_layer.widget_theme.theme)
        target.blit(self.base_layer.surface)
        self.base_layer.draw_controls(canvas)
        return canvas
