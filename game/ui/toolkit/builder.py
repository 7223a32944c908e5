"""An immediate-mode builder: a panel draws and declares its controls in one pass. Unchanged widgets are reused."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from pygame import FRect
from pygame_gui.elements import UIButton, UITextEntryLine

from qscope.game.rendering.primitives import fonts
from qscope.game.rendering.primitives.canvas import Point

from .layer import DRAG_END, Control, DragHandler, Layer, MenuHeading
from .layout import TEXT_SIZE

Callback = Callable[[], object]
MAX_INPUT_LENGTH = 1000
WIDGET_UPDATE_FRAMES = 6


def split_columns(area: FRect, weights: Sequence[float], gap: float = 6) -> list[FRect]:
    """Split `area` into columns that are `gap` apart, with widths proportional to `weights`."""
    unit_width = (area.width - gap * (len(weights) - 1)) / sum(weights)
    left = area.left
    columns = []
    for weight in weights:
        columns.append(FRect(left, area.top, weight * unit_width, area.height))
        left += weight * unit_width + gap
    return columns


class UiBuilder:
    def __init__(self, layer: Layer, owner: Hashable) -> None:
        self.layer = layer
        self.owner = owner
        self.canvas = layer.canvas
        self.theme = layer.widget_theme.theme
        self.is_compact = layer.widget_theme.is_compact
        self.controls: dict[str, Control] = {}

    def _find_reusable_control(self, name: str, style_key: Hashable) -> Control | None:
        previous_control = self.layer.controls.get(self.owner, {}).get(name)
        return previous_control if previous_control and previous_control.style_key == style_key else None

    def add_hit_area(
        self,
        name: str,
        rect: FRect,
        tooltip: str = "",
        *,
        on_activate: Callback | None = None,
        on_adjust: Callable[[int], object] | None = None,
        on_drag: DragHandler | None = None,
        on_wheel: Callable[[int], object] | None = None,
    ) -> None:
        """Register `rect` as the control `name`, with a `tooltip` and input handlers but no widget."""
        self.controls[name] = Control(rect, tooltip, on_activate, on_adjust, on_drag, on_wheel)

    def add_button(
        self,
        name: str,
        rect: FRect,
        text: str,
        action: Callback,
        tooltip: str,
        *,
        style: str = "",
        enabled: bool = True,
    ) -> None:
        canvas = self.canvas
        layer = self.layer
        owner = self.owner
        max_width = canvas.to_pixels(rect.width - (32 if style == "#choice" else 6))
        display_text = fonts.truncate_text(
            fonts.sanitize_text(text), canvas.to_pixels(TEXT_SIZE), style == "#accent", max_width
        )
        style_key = tuple(canvas.to_pixel_rect(rect)), style, enabled
        previous_control = self._find_reusable_control(name, style_key)
        label = display_text.replace(".", ".\u200b")  # pygame_gui takes a dotted label for a translation key

        def handle_click() -> None:
            control = layer.controls.get(owner, {}).get(name)
            if control and control.on_activate:
                control.on_activate()

        widget = (
            previous_control.widget
            if previous_control
            else UIButton(
                canvas.to_pixel_rect(rect), label, layer.manager, object_id=style or None, command=handle_click
            )
        )
        if previous_control and previous_control.text != display_text:
            widget.set_text(label)
        if not previous_control or previous_control.text != display_text:
            layer.pending_frames = WIDGET_UPDATE_FRAMES
        if not previous_control and not enabled:
            widget.disable()
        self.controls[name] = Control(
            rect, tooltip, action if enabled else None, widget=widget, style_key=style_key, text=display_text
        )

    def add_dropdown(
        self,
        name: str,
        rect: FRect,
        options: Mapping[Any, str],
        current: Any,
        on_select: Callable[[Any], object],
        tooltip: str,
        *,
        text: str | None = None,
    ) -> None:
        """Add a dropdown of `options` that passes the selected key to `on_select`. `text` overrides its label."""

        def adjust_value(offset: int) -> None:
            keys = [key for key in options if type(key) is not MenuHeading]
            on_select(keys[(keys.index(current) + offset) % len(keys)] if current in keys else keys[0])

        def open_menu() -> None:
            self.layer.open_menu(rect, options, current, on_select)

        self.add_button(name, rect, text or options.get(current, ""), open_menu, tooltip, style="#choice")
        self.controls[name].on_adjust = adjust_value

    def add_text_field(
        self,
        name: str,
        rect: FRect,
        text: str,
        on_commit: Callable[[str], object],
        tooltip: str,
        on_enter: Callback | None = None,
    ) -> None:
        """Add a text field that passes edited text to `on_commit` when it loses the focus or Enter is pressed."""
        style_key = tuple(self.canvas.to_pixel_rect(rect))
        text = fonts.sanitize_text(text)
        previous_control = self._find_reusable_control(name, style_key)
        widget = (
            previous_control.widget
            if previous_control
            else UITextEntryLine(self.canvas.to_pixel_rect(rect), self.layer.manager)
        )
        if not previous_control or (previous_control.text != text and self.layer.focus != (self.owner, name)):
            widget.set_text_length_limit(max(MAX_INPUT_LENGTH, len(text)))
            widget.set_text(text)
            self.layer.pending_frames = WIDGET_UPDATE_FRAMES
        self.controls[name] = Control(
            rect, tooltip, on_enter, widget=widget, style_key=style_key, text=text, on_commit=on_commit
        )

    def add_slider(
        self,
        name: str,
        rect: FRect,
        label: str,
        display_text: str,
        stops: Sequence[float],
        value: float,
        on_change: Callable[[float], object],
        tooltip: str,
        *,
        on_edit: Callback | None = None,
        commit_on_release: bool = False,
    ) -> None:
        """Add a slider at `value` that snaps to the sorted `stops` and passes the selected one to `on_change`.

        With `commit_on_release`, `on_change` is not called until the drag ends. A click on the label calls `on_edit`.
        """
        canvas = self.canvas
        theme = self.theme
        last_index = len(stops) - 1
        track = FRect(rect.left + 6, rect.bottom - 10, rect.width - 12, 4)
        pending_values = self.layer.pending_slider_values
        if name in pending_values:
            value = pending_values[name]
            display_text = f"{pending_values[name]:g}"
        index = min(bisect_left(stops, value), last_index)
        is_between_stops = index > 0 and value < stops[index] < float("inf")
        fraction = (
            index - ((stops[index] - value) / (stops[index] - stops[index - 1]) if is_between_stops else 0)
        ) / last_index
        value_rect = canvas.draw_text(display_text, rect.right, rect.top + 8, 13, bold=True, align=1)
        canvas.draw_text(label, rect.left, rect.top + 8, 13, theme.dim, width=rect.width - value_rect.width - 6)
        canvas.draw_box(track.inflate(12, 0), theme.line, 2)
        canvas.draw_box(FRect(rect.left, track.top, 6 + fraction * track.width, 4), theme.accent, 2)
        canvas.draw_circle((track.left + fraction * track.width, track.centery), 7, theme.text)
        applied_value = [value]

        def handle_drag(point: Point, phase: int) -> None:
            stop = stops[min(max(round((point[0] - track.left) / track.width * last_index), 0), last_index)]
            if commit_on_release and phase != DRAG_END:
                pending_values[name] = stop
                return
            pending_values.pop(name, None)
            if stop != applied_value[0]:
                applied_value[0] = stop
                on_change(stop)

        def adjust_value(offset: int) -> None:
            on_change(stops[min(max(index + (min(offset, 0) if is_between_stops else offset), 0), last_index)])

        self.add_hit_area(
            name,
            FRect(rect.left, rect.top + 16, rect.width, rect.height - 16),
            tooltip,
            on_drag=handle_drag,
            on_adjust=adjust_value,
            on_activate=on_edit,
        )
        self.controls[name].focus_rect = rect.inflate(8, 0)
        if on_edit:
            self.add_hit_area(
                f"{name} value",
                FRect(rect.left, rect.top, rect.width, 16),
                f"{tooltip} Click to type a value.",
                on_drag=lambda _, phase: on_edit() if phase == DRAG_END else None,
            )

    def add_link(
        self, name: str, text: str, x: float, y: float, action: Callback, tooltip: str, align: float = 0
    ) -> FRect:
        """Draw `text` at (`x`, `y`) as a link that calls `action`, and return its bounding rectangle."""
        rect = self.canvas.draw_text(text, x, y, 13, self.theme.accent, align=align)
        self.add_hit_area(name, rect.inflate(6, 8), tooltip, on_activate=action)
        return rect

    def draw_heading(self, text: str, x: float, y: float) -> FRect:
        return self.canvas.draw_text(text, x, y, 12, self.theme.dim, bold=True)

    def draw_progress_bar(self, rect: FRect, fraction: float, colour: str) -> None:
        self.canvas.draw_box(rect, self.theme.line, rect.height / 2)
        self.canvas.draw_box(
            FRect(rect.topleft, (rect.width * min(max(fraction, 0), 1), rect.height)), colour, rect.height / 2
        )
