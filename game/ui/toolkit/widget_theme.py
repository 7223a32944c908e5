"""The pygame_gui theme for the current colours and window scale."""

import json
from dataclasses import asdict
from functools import lru_cache
from string import Template
from typing import Any

import pygame
from pygame_gui import UIManager

from qscope.core.directories import ASSETS_DIRECTORY
from qscope.game.rendering.primitives.fonts import FONTS
from qscope.game.rendering.primitives.theme import THEMES, Theme

from .layout import TEXT_SIZE, compute_ui_scale, is_compact


class LayerUiManager(UIManager):
    """The UIManager of one layer. All layers share a theme, and only the top one receives the pointer position."""

    def __init__(self, widget_theme: "WidgetTheme") -> None:
        self.widget_theme = widget_theme
        self.is_on_top = True
        super().__init__(widget_theme.size, enable_live_theme_updates=False)

    def create_new_theme(self, theme_path: Any = None) -> Any:
        if self.widget_theme.gui_theme is None:
            self.widget_theme.gui_theme = super().create_new_theme(self.widget_theme.build_theme_dict())
        return self.widget_theme.gui_theme

    def calculate_scaled_mouse_position(self, position: tuple[int, int]) -> tuple[int, int]:
        return (
            (int(position[0] * self.widget_theme.density), int(position[1] * self.widget_theme.density))
            if self.is_on_top
            else (-1, -1)
        )


class WidgetTheme:
    def __init__(self, size: tuple[int, int], scale: float, density: float, theme: Theme) -> None:
        self.size = size
        self.scale = scale
        self.theme = theme
        self.density = density  # pixels per pointer unit: 2 on many HiDPI screens
        self.gui_theme: Any = None
        self.area = pygame.FRect(0, 0, size[0] / scale, size[1] / scale)
        self.is_compact = is_compact(self.area)

    def to_layout_point(self, position: tuple[int, int]) -> tuple[float, float]:
        return position[0] * self.density / self.scale, position[1] * self.density / self.scale

    @property
    def pointer_position(self) -> tuple[float, float]:
        return self.to_layout_point(pygame.mouse.get_pos())

    def build_theme_dict(self) -> dict[str, Any]:
        sizes = {
            name: round(length * self.scale) for name, length in (("size", TEXT_SIZE), ("radius", 6), ("padding", 10))
        }
        fonts = {"regular": FONTS[False].as_posix(), "strong": FONTS[True].as_posix()}
        template = Template((ASSETS_DIRECTORY / "widgets.json").read_text(encoding="utf-8"))
        return json.loads(template.substitute(**asdict(self.theme), **sizes, **fonts))


@lru_cache(maxsize=4)
def get_widget_theme(size: tuple[int, int], density: float, theme: str, large_text: bool) -> WidgetTheme:
    """Return the widget theme for `size`, `density`, `theme` and `large_text`.

    Recent results are cached, because each holds widget shapes that are slow to render.
    """
    return WidgetTheme(size, compute_ui_scale(size, density, large_text), density, THEMES[theme])
