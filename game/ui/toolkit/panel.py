"""The base class of window regions that are repainted only when stale."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from pygame import FRect

from .builder import UiBuilder
from .layer import Layer

PADDING = 14


@dataclass(eq=False)
class Panel(ABC):
    """A window region. A subclass declares the objects that it displays and controls as dataclass fields."""

    rect: FRect = field(default_factory=FRect, init=False)
    is_stale: bool = field(default=True, init=False)
    last_draw_time: float = field(default=0.0, init=False)
    drawn_texts: list[tuple[str, FRect]] = field(default_factory=list, init=False)

    redraw_seconds = 0.12  # minimum interval between repaints during training
    has_background = True
    is_animated = False  # whether it is repainted while the viewport animates

    @property
    def is_urgent(self) -> bool:
        """Whether the panel must be repainted in the current frame when it is stale."""
        return self.redraw_seconds == 0

    @abstractmethod
    def draw(self, ui: UiBuilder, area: FRect) -> None: ...

    def paint(self, layer: Layer) -> None:
        """Draw the panel on `layer`, clipped to `rect`, and replace its controls there."""
        canvas = layer.canvas
        ui = UiBuilder(layer, self)
        canvas.surface.set_clip(canvas.to_pixel_rect(self.rect))
        self.drawn_texts = []
        canvas.drawn_texts = self.drawn_texts
        self.draw_background(ui)
        try:
            self.draw(ui, self.rect.inflate(-2 * PADDING, -2 * PADDING + 4) if self.has_background else self.rect)
        finally:
            layer.replace_controls(self, ui.controls)
            ui.controls = {}  # break the reference cycle, which would keep old snapshots' tables alive
            canvas.surface.set_clip(None)

    def draw_background(self, ui: UiBuilder) -> None:
        if not self.has_background:
            ui.canvas.fill_rect(self.rect, ui.theme.back)
            return
        for x in (self.rect.left, self.rect.right - 12):
            for y in (self.rect.top, self.rect.bottom - 12):
                ui.canvas.fill_rect(FRect(x, y, 12, 12), ui.theme.back)
        ui.canvas.draw_box(self.rect, ui.theme.panel, 10)
