"""Rendering of a board's cells to one surface."""

from functools import lru_cache

import numpy as np
import pygame
from pygame import Surface

from qscope.core.mdp import Array

from .canvas import OVERSAMPLE, render_antialiased


@lru_cache(maxsize=8)
def _compute_wedge_indices(columns: int, rows: int, cell_size: int) -> Array:
    """Return 4 × cell index + wedge index (up, right, down, left) for each pixel [x, y]."""
    column, x_offset = np.divmod(np.arange(columns * cell_size)[:, None], cell_size)
    row, y_offset = np.divmod(np.arange(rows * cell_size), cell_size)
    is_right_of_diagonal = x_offset > y_offset
    is_below_antidiagonal = x_offset + y_offset >= cell_size
    return (
        4 * (row * columns + column) + np.where(is_right_of_diagonal, is_below_antidiagonal, 3 - is_below_antidiagonal)
    ).astype(np.int32)


def _render_cells(colours: Array, cell_size: int, has_wedges: bool) -> Surface:
    """Render `colours` [row, column, wedge]. Without `has_wedges`, each cell has its first wedge's colour."""
    rows, columns = colours.shape[:2]
    surface = Surface((columns * cell_size, rows * cell_size), 0, 32)
    packed_colours = colours.astype(np.uint32) @ np.array([1 << shift for shift in surface.get_shifts()[:3]], np.uint32)
    if has_wedges:
        pygame.surfarray.blit_array(surface, packed_colours.take(_compute_wedge_indices(columns, rows, cell_size)))
    else:
        pygame.surfarray.blit_array(surface, packed_colours[..., 0].repeat(cell_size, 1).repeat(cell_size, 0).T)
    return surface


@lru_cache(maxsize=8)
def _render_cell_border(cell_size: int, colour: str, has_wedges: bool) -> Surface:
    """Render a cell overlay that rounds the corners and, with `has_wedges`, separates the wedges."""

    def paint(oversampled: Surface) -> None:
        bounds = oversampled.get_rect()
        gap = max(2, cell_size * OVERSAMPLE // 26)
        oversampled.fill(colour)
        pygame.draw.rect(oversampled, (*pygame.Color(colour)[:3], 0), bounds.inflate(-gap, -gap), 0, bounds.width // 14)
        inner_rect = bounds.inflate(-2 * gap, -2 * gap)
        for endpoints in (
            ((inner_rect.topleft, inner_rect.bottomright), (inner_rect.topright, inner_rect.bottomleft))
            if has_wedges
            else ()
        ):
            pygame.draw.line(oversampled, (*pygame.Color(colour)[:3], 70), *endpoints, OVERSAMPLE)

    return render_antialiased((cell_size, cell_size), paint, colour)


def render_grid(colours: Array, cell_size: int, wedge_mask: Array, border_colour: str) -> Surface:
    """Render `colours` [row, column, wedge] at `cell_size` pixels per cell, with wedges in `wedge_mask`."""
    surface = _render_cells(colours, cell_size, bool(wedge_mask.any()))
    if cell_size >= 14:
        borders = [_render_cell_border(cell_size, border_colour, has_wedges) for has_wedges in (False, True)]
        cells = ((x, y, has_wedges) for y, row in enumerate(wedge_mask.tolist()) for x, has_wedges in enumerate(row))
        surface.fblits([(borders[has_wedges], (x * cell_size, y * cell_size)) for x, y, has_wedges in cells])
    return surface
