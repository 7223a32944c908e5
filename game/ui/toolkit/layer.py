"""A UI layer: a surface on which panels draw, their controls, and the keyboard focus."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pygame
from pygame import FRect
from pygame_gui.elements import UITextEntryLine

from qscope.game.rendering.primitives.canvas import Canvas, Point

from .widget_theme import LayerUiManager, WidgetTheme

DRAG_START, DRAG_MOVE, DRAG_END = range(3)
DragHandler = Callable[[Point, int], object]
# The parameters are anchor_rect, options, current and on_select.
MenuOpener = Callable[[FRect, Mapping[Any, str], Any, Callable[[Any], object]], object]


class MenuHeading(str):
    """A menu key that labels the entries below it and cannot be selected."""

    __slots__ = ()


@lru_cache(maxsize=1)
def _create_backdrop(size: tuple[int, int]) -> pygame.Surface:
    backdrop = pygame.Surface(size, pygame.SRCALPHA)
    backdrop.fill((0, 0, 0, 140))
    return backdrop


@dataclass(eq=False)
class Control:
    rect: FRect
    tooltip: str = ""
    on_activate: Callable[[], object] | None = None  # Enter, or a click where there is neither widget nor drag
    on_adjust: Callable[[int], object] | None = None  # the left and right arrows
    on_drag: DragHandler | None = None
    on_wheel: Callable[[int], object] | None = None
    widget: Any = None
    style_key: Hashable = None  # the widget is built again when this changes
    text: str = ""
    focus_rect: FRect | None = None  # the focus ring's bounds, if they include a label
    on_commit: Callable[[str], object] | None = None  # receives a text field's new content

    @property
    def is_focusable(self) -> bool:
        return bool(self.on_activate or self.on_adjust or self.on_commit)


@dataclass(eq=False)
class Layer:
    widget_theme: WidgetTheme
    surface: pygame.Surface
    open_menu: MenuOpener
    controls: dict[Hashable, dict[str, Control]] = field(default_factory=dict)  # by owner, then by name
    focus: tuple[Hashable, str] | None = None
    is_focus_visible: bool = False  # true if the keyboard set the focus
    active_drag: DragHandler | None = None
    pending_slider_values: dict[str, float] = field(default_factory=dict)  # values during a drag, by slider name
    pending_frames: int = 0  # frames that pygame_gui still needs to finish drawing a changed widget

    def __post_init__(self) -> None:
        self.manager = LayerUiManager(self.widget_theme)
        self.canvas = Canvas(self.surface, self.widget_theme.scale, self.widget_theme.theme)

    def get_all_controls(self) -> dict[tuple[Hashable, str], Control]:
        return {
            (owner, name): control
            for owner, owner_controls in self.controls.items()
            for name, control in owner_controls.items()
        }

    def replace_controls(self, owner: Hashable, controls: dict[str, Control]) -> None:
        """Set the `controls` of `owner`, and destroy its widgets that are no longer used."""
        reused_widget_ids = {id(control.widget) for control in controls.values()}
        for previous_control in self.controls.get(owner, {}).values():
            if previous_control.widget and id(previous_control.widget) not in reused_widget_ids:
                previous_control.widget.kill()
                self.pending_frames = max(self.pending_frames, 1)  # it is drawn until pygame_gui is next updated
        self.controls[owner] = controls

    @property
    def focused_control(self) -> Control | None:
        return self.controls.get(self.focus[0], {}).get(self.focus[1]) if self.focus else None

    @property
    def is_typing(self) -> bool:
        return bool(self.focused_control and self.focused_control.on_commit)

    def get_control_at(self, point: Point) -> Control | None:
        return next(
            (
                candidate
                for candidate in reversed(self.get_all_controls().values())
                if candidate.rect.collidepoint(point)
            ),
            None,
        )

    def set_focus(
        self, key: tuple[Hashable, str] | None, *, is_visible: bool = False, commit_text: bool = True
    ) -> None:
        """Focus the control `key`. A text field that loses the focus commits its text if `commit_text` is true."""
        previous_control = self.focused_control
        has_moved = key != self.focus
        self.focus = key
        self.is_focus_visible = is_visible
        next_control = self.focused_control
        self.manager.set_focus_set(next_control.widget if next_control and next_control.on_commit else None)
        if next_control and next_control.on_commit and is_visible:
            next_control.widget.select_range = [0, len(next_control.widget.get_text())]
        if previous_control and previous_control.on_commit and has_moved:
            input_text = previous_control.widget.get_text()
            previous_control.widget.set_text(previous_control.text)  # the new value is displayed once it is accepted
            if commit_text and input_text != previous_control.text:
                previous_control.on_commit(input_text)

    def move_focus(self, offset: int) -> None:
        keys = [key for key, control in self.get_all_controls().items() if control.is_focusable]
        if keys:
            index = keys.index(self.focus) + offset if self.focus in keys else min(offset, 0)
            self.set_focus(keys[index % len(keys)], is_visible=True)

    def move_focus_toward(self, direction: tuple[int, int]) -> None:
        """Focus the nearest control in `direction`. Lateral distance counts double."""
        focused_control = self.focused_control
        focusable_rects = {
            key: candidate.rect for key, candidate in self.get_all_controls().items() if candidate.is_focusable
        }
        if focused_control is None:
            self.move_focus(1)
            return

        def project_offset(rect: FRect) -> tuple[float, float]:
            offset = pygame.Vector2(rect.center) - focused_control.rect.center
            return offset.dot(direction), abs(offset.cross(direction))

        offsets = {key: project_offset(rect) for key, rect in focusable_rects.items()}
        distances = {
            key: forward_offset + 2 * lateral_offset
            for key, (forward_offset, lateral_offset) in offsets.items()
            if forward_offset > 8
        }
        same_row_distances = {
            key: distance
            for key, distance in distances.items()
            if abs(focusable_rects[key].centery - focused_control.rect.centery) < 24
        }
        if choices := (same_row_distances if direction[0] and same_row_distances else distances):
            self.set_focus(min(choices, key=choices.__getitem__), is_visible=True)

    def handle_key_down(self, event: pygame.Event) -> bool:
        """Pass `event` to the focused control, and return whether it was consumed."""
        control = self.focused_control
        is_enter = event.key in (pygame.K_RETURN, pygame.K_KP_ENTER)
        if event.key == pygame.K_TAB:
            self.move_focus(-1 if event.mod & pygame.KMOD_SHIFT else 1)
        elif control is None:
            return False
        elif control.on_commit and is_enter:
            self.set_focus(None)
            if control.on_activate:
                control.on_activate()
        elif control.on_commit and event.key != pygame.K_ESCAPE:
            self.manager.process_events(event)
        elif is_enter and control.on_activate:
            control.on_activate()
        elif event.key in (pygame.K_LEFT, pygame.K_RIGHT) and control.on_adjust:
            control.on_adjust(1 if event.key == pygame.K_RIGHT else -1)
        else:
            return False
        return True

    def handle_pointer_event(self, event: pygame.Event) -> None:
        point = self.widget_theme.to_layout_point(event.pos)
        control = self.get_control_at(point)
        if event.type == pygame.MOUSEMOTION:
            if self.active_drag:
                self.active_drag(point, DRAG_MOVE)
            return
        if event.button != pygame.BUTTON_LEFT:
            return
        if event.type == pygame.MOUSEBUTTONUP:
            self.manager.process_events(event)
            self.end_drag(point)
            return
        field_key = next(
            (key for key, candidate in self.get_all_controls().items() if candidate is control and candidate.on_commit),
            None,
        )
        self.set_focus(field_key)
        if control and control.widget:
            self.manager.process_events(event)
        elif control and control.on_drag:
            self.active_drag = control.on_drag
            control.on_drag(point, DRAG_START)
        elif control and control.on_activate:
            control.on_activate()

    def end_drag(self, point: Point) -> None:
        drag_handler = self.active_drag
        self.active_drag = None
        if drag_handler:
            drag_handler(point, DRAG_END)

    def draw_backdrop(self, target: pygame.Surface, height: int) -> None:
        """Dim the top `height` pixels of `target`."""
        target.blit(_create_backdrop(self.widget_theme.size), (0, 0), (0, 0, self.widget_theme.size[0], height))

    def draw_controls(self, target: Canvas) -> None:
        self.manager.draw_ui(target.surface)
        for control in self.get_all_controls().values():
            if isinstance(control.style_key, tuple) and "#choice" in control.style_key and control.on_adjust:
                x = control.rect.right - 14
                y = control.rect.centery
                target.draw_polygon([(x - 4, y - 2), (x + 4, y - 2), (x, y + 3)], target.theme.dim)
        if self.focused_control and (self.is_focus_visible or isinstance(self.focused_control.widget, UITextEntryLine)):
            target.draw_box(
                (self.focused_control.focus_rect or self.focused_control.rect).inflate(4, 4),
                target.theme.text,
                8,
                stroke=2,
            )
