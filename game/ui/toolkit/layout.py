"""Computation of the visible panels and their rectangles, in layout units."""

import math
from collections.abc import Callable

from pygame import FRect

MIN_WINDOW_SIZE = (1024, 640)
DEFAULT_WINDOW_SIZE = (1280, 800)
MIN_THREE_COLUMN_SIZE = (1090, 680)  # minimum size at which all panels are visible together
TEXT_SIZE = 13
LARGE_TEXT_SCALE = 1.28
MARGIN = 14
GAP = 10
STATUS_BAR_HEIGHT = 42
TAB_BAR_HEIGHT = 36
RUN_STATUS_HEIGHT = 244
BOTTOM_PANELS_HEIGHT = 212
VIEWPORT_MARGIN = 110
MIN_NETWORK_HEIGHT = 230
MIN_PHASES_HEIGHT = 164
MAX_PHASES_HEIGHT = 234
COLLAPSED_PHASES_HEIGHT = 54  # only its buttons; the equations move to a tab of the network panel
MIN_WIDE_LAYOUT_GAIN = 1.05  # minimum board enlargement for a wide viewport with the panels below it

GAME_MODES = "play", "duel"  # modes in which the training panel is hidden by default
HeightForWidth = Callable[[float], float]  # returns a panel's height for a given width


def compute_ui_scale(size: tuple[int, int], density: float, large_text: bool) -> float:
    """Return the pixels per layout unit for a window of `size` and pixel `density`, enlarged if `large_text`."""
    max_scale = min(size[0] / MIN_WINDOW_SIZE[0], size[1] / MIN_WINDOW_SIZE[1])
    preferred_scale = max(0.93 * density, min(size[0] / DEFAULT_WINDOW_SIZE[0], size[1] / DEFAULT_WINDOW_SIZE[1]))
    scale = min(preferred_scale, max_scale)
    if not large_text:
        return scale
    # Font sizes are integer pixels, and the text must be at least 25% larger after rounding.
    min_font_pixels = math.ceil(1.25 * round(TEXT_SIZE * scale)) - 0.49
    return max(scale * LARGE_TEXT_SCALE, min_font_pixels / TEXT_SIZE)


def is_compact(window: FRect) -> bool:
    """Return whether `window` is so small that the side panels must share one tabbed column."""
    return window.width < MIN_THREE_COLUMN_SIZE[0] or window.height < MIN_THREE_COLUMN_SIZE[1]


def compute_home_layout(window: FRect) -> dict[str, FRect]:
    compact = is_compact(window)
    margin = MARGIN if compact else 37
    title = FRect(margin + 3, 4 if compact else 22, window.width - 2 * margin - 6, 48 if compact else 66)
    body = FRect(margin, title.bottom + (0 if compact else 6), window.width - 2 * margin, 0)
    body.height = window.height - body.top - STATUS_BAR_HEIGHT
    worlds, remaining_rect = _split_bottom(body, 0.54 * body.height, gap=4 if compact else 18)
    lessons, files = _split_right(remaining_rect, 0.33 * remaining_rect.width)
    footer = FRect(title.left - 4, body.bottom, title.width + 4, STATUS_BAR_HEIGHT)
    return {"worlds": worlds, "chapters": lessons, "files": files, "title": title, "footer": footer}


def compute_layout(
    window: FRect,
    page: str,
    tab: str,
    get_lesson_height: HeightForWidth | None,
    aspect_ratio: float | None = None,
    is_training_visible: bool = False,
) -> dict[str, FRect]:
    """Return the rectangle of each visible panel in `window`, by name.

    `page` is a mode name or "compare", and `aspect_ratio` is that of the board.
    """
    compact = is_compact(window)
    top, body, footer = _split_bars(window)
    if page == "compare":
        results, form = _split_right(body, 290 if get_lesson_height else min(280, max(240, body.width * 0.228)))
        panels = {"results": results, **_layout_with_lesson("form", form, get_lesson_height)}
    else:
        if page == "race" or (page in GAME_MODES and not is_training_visible):  # two scenes fill the width
            viewport, decision = _split_right(body, (270 if compact else 290) + (0 if page == "race" else 40))
            side_panels = {"card": decision}
        elif compact:
            viewport, column = _split_right(body, min(380, max(320, body.width * 0.36)))
            side_panels = _layout_tabs(column, page, tab)
        else:
            remaining_rect, training = _split_right(body, min(280, body.width * 0.228))
            viewport, middle_column = _split_right(remaining_rect, min(350, body.width * 0.3))
            decision, curve = _split_bottom(middle_column, max(176, body.height * 0.35))
            wide_viewport, bottom_row = _split_bottom(remaining_rect, max(BOTTOM_PANELS_HEIGHT, body.height * 0.31))
            if (
                page != "edit"
                and aspect_ratio
                and _compute_board_width(wide_viewport, aspect_ratio, get_lesson_height)
                > MIN_WIDE_LAYOUT_GAIN * _compute_board_width(viewport, aspect_ratio, get_lesson_height)
            ):
                viewport = wide_viewport
                decision, curve = _split_right(bottom_row, max(250, bottom_row.width * 0.3))
            side_panels = {
                **({"editor": middle_column} if page == "edit" else {"card": decision, "curve": curve}),
                "training": training,
            }
        panels = {**_layout_with_lesson("stage", viewport, get_lesson_height), **side_panels}
    return {"top": top, **panels, "footer": footer}


def compute_network_layout(
    window: FRect, page: str, get_lesson_height: HeightForWidth | None, has_top_bar: bool
) -> dict[str, FRect]:
    """Return the layout of the network page in `window`, for the mode `page`. Only Learn has the phases."""
    top, body, footer = _split_bars(window, has_top_bar)
    panels = {}
    if get_lesson_height and is_compact(window):  # its text needs fewer lines at the full width
        panels["lesson"], body = _split_bottom(body, body.height - GAP - get_lesson_height(body.width))
        get_lesson_height = None
    if page == "learn":
        phases_height = min(max(body.height * 0.33, MIN_PHASES_HEIGHT), MAX_PHASES_HEIGHT)
        if body.height - phases_height < MIN_NETWORK_HEIGHT:
            phases_height = COLLAPSED_PHASES_HEIGHT
        body, panels["phases"] = _split_bottom(body, phases_height)
    # The viewport's controls need a wide column, so a narrow window shows only its scene.
    has_viewport = page != "learn" and window.width >= MIN_WINDOW_SIZE[0]
    column_width = min(max(body.width * 0.265, 230), 400)
    if has_viewport:
        column_width = max(body.width * (0.5 if page == "race" else 0.38), 420)
    column, network = _split_right(body, body.width - GAP - column_width)
    stage, maps = _split_bottom(column, column.height * (0.32 if has_viewport else 0.49))
    return {
        **({"top": top} if has_top_bar else {}),
        "stage" if has_viewport else "network stage": stage,
        **_layout_with_lesson("network", network, get_lesson_height),
        "network maps": maps,
        **panels,
        "footer": footer,
    }


def compute_presentation_layout(window: FRect, page: str, get_lesson_height: HeightForWidth | None) -> dict[str, FRect]:
    """Return the layout of `window` with only the main panel of `page`, its lesson if any, and the status bar."""
    _, body, footer = _split_bars(window, has_top_bar=False)
    return {
        **_layout_with_lesson("results" if page == "compare" else "stage", body, get_lesson_height),
        "footer": footer,
    }


def _split_bars(window: FRect, has_top_bar: bool = True) -> tuple[FRect, FRect, FRect]:
    """Return the top bar, the body and the status bar of `window`."""
    top_height = 44 if is_compact(window) else 52
    top = FRect(MARGIN, 0, window.width - 2 * MARGIN, top_height if has_top_bar else GAP)
    body = FRect(top.bottomleft, (top.width, window.height - top.height - STATUS_BAR_HEIGHT))
    return top, body, FRect(body.bottomleft, (body.width, STATUS_BAR_HEIGHT))


def _compute_board_width(viewport: FRect, aspect_ratio: float, get_lesson_height: HeightForWidth | None) -> float:
    return min(
        viewport.width - 28,
        (_layout_with_lesson("stage", viewport, get_lesson_height)["stage"].height - VIEWPORT_MARGIN) * aspect_ratio,
    )


def _layout_tabs(column: FRect, page: str, tab: str) -> dict[str, FRect]:
    tabs, remaining_rect = _split_bottom(column, column.height - TAB_BAR_HEIGHT, gap=0)
    curve, run_status = _split_bottom(remaining_rect, max(RUN_STATUS_HEIGHT, remaining_rect.height * 0.54))
    panels_by_tab = {
        "decision": {"editor" if page == "edit" else "card": remaining_rect},
        "progress": {"curve": curve, "report": run_status},
        "settings": {"training": remaining_rect},
    }
    return {"tabs": tabs, **panels_by_tab[tab]}


def _layout_with_lesson(name: str, area: FRect, get_lesson_height: HeightForWidth | None) -> dict[str, FRect]:
    if get_lesson_height is None:
        return {name: area}
    lesson_rect, remaining_rect = _split_bottom(area, area.height - GAP - get_lesson_height(area.width))
    return {"lesson": lesson_rect, name: remaining_rect}


def _split_right(area: FRect, width: float) -> tuple[FRect, FRect]:
    """Return the remainder of `area`, and a column of `width` at its right edge."""
    right = FRect(area.right - width, area.top, width, area.height)
    return FRect(area.topleft, (area.width - GAP - width, area.height)), right


def _split_bottom(area: FRect, height: float, gap: float = GAP) -> tuple[FRect, FRect]:
    """Return the remainder of `area`, and a row of `height` at its bottom edge."""
    bottom = FRect(area.left, area.bottom - height, area.width, height)
    return FRect(area.topleft, (area.width, area.height - gap - height)), bottom
