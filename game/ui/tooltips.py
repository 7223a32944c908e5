"""Tooltips for the hovered or focused control."""

import time
from collections.abc import Hashable

import pygame
from pygame import FRect

from qscope.game.rendering.primitives.canvas import Canvas

from .toolkit.layer import Layer
from .viewport import Viewport

SHOW_DELAY_SECONDS = 0.55
HIDE_DELAY_SECONDS = 6
HOVER_VALUES_SECONDS = 5


class TooltipManager:
    def __init__(self, viewport: Viewport) -> None:
        self._viewport = viewport
        self.text = ""
        self.last_input_time = 0.0
        self._is_pointer_active = False  # whether the last input was pointer motion
        self._navigated_focus: Hashable = None  # the focus that the last key moved to; no other focus has a tooltip

    def record_input(self, *, is_pointer: bool) -> None:
        self.last_input_time = time.monotonic()
        self._is_pointer_active = is_pointer
        self._navigated_focus = None

    def track_focus(self, focus: Hashable) -> None:
        """Enable the tooltip of `focus`, which the user reached by keyboard."""
        self._navigated_focus = focus

    def _is_describing_focus(self, top_layer: Layer) -> bool:
        return top_layer.is_focus_visible and top_layer.focus is not None and top_layer.focus == self._navigated_focus

    def update(self, top_layer: Layer) -> bool:
        """Update the tooltip text for `top_layer`, and return whether it changed."""
        previous_text = self.text
        self.text = self._get_text(top_layer, time.monotonic() - self.last_input_time)
        return self.text != previous_text

    def _get_text(self, top_layer: Layer, idle_seconds: float) -> str:
        is_keyboard_focus = self._is_describing_focus(top_layer)
        control = (
            top_layer.focused_control
            if is_keyboard_focus
            else top_layer.get_control_at(top_layer.widget_theme.pointer_position)
        )
        if (
            control is None
            or top_layer.active_drag
            or not (is_keyboard_focus or (self._is_pointer_active and pygame.mouse.get_focused()))
        ):
            return ""
        if control is top_layer.controls.get(self._viewport, {}).get("scene"):
            return self._viewport.get_hover_text() if idle_seconds < HOVER_VALUES_SECONDS else ""
        return (
            control.tooltip
            if SHOW_DELAY_SECONDS < idle_seconds < HIDE_DELAY_SECONDS and not top_layer.is_typing
            else ""
        )

    def draw(self, canvas: Canvas, top_layer: Layer) -> None:
        if not self.text:
            return
        x, y = (
            top_layer.focused_control.rect.midbottom
            if self._is_describing_focus(top_layer) and top_layer.focused_control
            else top_layer.widget_theme.pointer_position
        )
        width = min(canvas.measure_text(self.text) + 2, 320)
        box = FRect(x - 10, y + 20, width + 20, 18 * len(canvas.wrap_text(self.text, width)) + 12)
        # Over the viewport, draw it above the pointer so that it does not cover the action labels.
        if box.bottom > top_layer.widget_theme.area.bottom or self._viewport.rect.collidepoint(x, y):
            box.bottom = y - 36
        box.clamp_ip(top_layer.widget_theme.area)
        canvas.draw_box(box, canvas.theme.back)
        canvas.draw_box(box, canvas.theme.dim, stroke=1)
        canvas.draw_paragraph(self.text, box.inflate(-20, -12))
