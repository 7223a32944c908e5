"""The network page's Replay buffer tab: how full it is, where its transitions lie, and which were sampled."""

import math

import numpy as np
from pygame import FRect

from qscope.agents.deep.analysis.step_trace import StepTrace
from qscope.core.mdp import Array, FrameSpec
from qscope.game.rendering.network import heatmaps
from qscope.game.rendering.overlays.saliency import convert_to_rgb
from qscope.game.rendering.primitives.theme import DIVERGING_RAMP, apply_colour_ramp
from qscope.game.ui.network_model import NetworkPageModel
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.viewmodels.formatting import format_percent
from qscope.game.viewmodels.network.diagram import NetworkDiagram
from qscope.game.viewmodels.network.phases import Phase
from qscope.game.viewmodels.network.state_slice import StateSlice

BAR_AREA_HEIGHT = 62
NOTE_HEIGHT = 34
MIN_MAP_HEIGHT = 30
MAX_THUMBNAILS = 32
DENSITY_RAMP = np.array([DIVERGING_RAMP[1], (44, 78, 132), (110, 170, 235)])


def draw_replay_tab(ui: UiBuilder, area: FRect, page: NetworkPageModel, diagram: NetworkDiagram | None) -> None:
    """Draw the replay buffer of `page` in `area`, on the slice of `diagram`."""
    snapshot = page.snapshot
    if not (snapshot and snapshot.trace and diagram):
        return
    trace = snapshot.trace
    step = snapshot.env_snapshot.last_step
    observations = trace.replay_observations[:0]
    ages = np.zeros(0, int)
    row = 0
    marker_text = "The buffer is empty"
    if trace.update and page.selection.phase >= Phase.SAMPLE:
        observations = trace.update.observations
        ages = trace.update.ages
        row = page.row
        marker_text = "Dots are this batch, and the gold one is selected"
    elif step:
        observations = step.observation[None]
        ages = np.zeros(1, int)
        marker_text = "The gold dot is the newest transition"
    _draw_fill_bar(ui, FRect(area.topleft, (area.width, BAR_AREA_HEIGHT)), trace, ages, row)
    body = FRect(area.left, area.top + BAR_AREA_HEIGHT, area.width, area.height - BAR_AREA_HEIGHT - NOTE_HEIGHT - 6)
    if body.height < MIN_MAP_HEIGHT:
        return
    if frames := snapshot.world.frames:
        _draw_thumbnails(ui, body, frames, observations, row)
        note = "The newest frame of each sampled transition's state." if len(ages) > 1 else f"{marker_text}."
    else:
        _draw_density(ui, body, diagram.state_slice, trace.replay_observations, observations, row)
        note = f"The stored transitions over {diagram.state_slice.caption}: lighter cells hold more. {marker_text}."
    ui.canvas.draw_paragraph(note, FRect(area.left, body.bottom + 6, area.width, NOTE_HEIGHT), 12, ui.theme.dim)


def _draw_fill_bar(ui: UiBuilder, area: FRect, trace: StepTrace, ages: Array, row: int) -> None:
    canvas = ui.canvas
    fraction = trace.replay_size / trace.replay_capacity
    text = f"{trace.replay_size:,} of {trace.replay_capacity:,} transitions, {format_percent(fraction)} full"
    canvas.draw_text(text, area.left, area.top + 12, 13, bold=True)
    bar = FRect(area.left, area.top + 26, area.width, 12)
    ui.draw_progress_bar(bar, fraction, ui.theme.bar)
    positions = bar.left + 6 + (bar.width - 12) * (trace.replay_size - ages).clip(0) / trace.replay_capacity
    points = [(x, bar.centery) for x in positions.tolist()]
    heatmaps.draw_markers(canvas, points, 2.5)
    heatmaps.draw_markers(canvas, points[row : row + 1], 5, ui.theme.best)
    canvas.draw_text("oldest", bar.left, bar.bottom + 10, 11, ui.theme.dim)
    text = "newest; each one replaces the oldest" if fraction == 1 else "newest"
    x = max(bar.left + fraction * bar.width, bar.left + 90)
    canvas.draw_text(text, x, bar.bottom + 10, 11, ui.theme.dim, align=1)


def _draw_density(ui: UiBuilder, area: FRect, state_slice: StateSlice, stored: Array, sampled: Array, row: int) -> None:
    counts = np.zeros(state_slice.mask.shape)
    np.add.at(counts, state_slice.find_cells(stored), 1)
    pixels = apply_colour_ramp(np.sqrt(counts / max(counts.max(), 1)), DENSITY_RAMP)
    pixels[~state_slice.mask & (counts == 0)] = heatmaps.MASKED_COLOUR
    rect = heatmaps.fit_slice(area.inflate(min(2.2 * area.height - area.width, -2), -2), state_slice)
    heatmaps.draw_framed_pixels(ui.canvas, rect, pixels)
    points = heatmaps.get_cell_centres(rect, state_slice, sampled)
    heatmaps.draw_markers(ui.canvas, points, 2 if len(points) > 32 else 4)
    heatmaps.draw_markers(ui.canvas, points[row : row + 1], 6, ui.theme.best)


def _draw_thumbnails(ui: UiBuilder, area: FRect, frames: FrameSpec, observations: Array, row: int) -> None:
    first_row = row // MAX_THUMBNAILS * MAX_THUMBNAILS
    observations = observations[first_row : first_row + MAX_THUMBNAILS]
    if not len(observations):
        return
    column_count = math.ceil(math.sqrt(len(observations) * area.width / area.height * frames.height / frames.width))
    column_count = min(column_count, len(observations))
    size = area.width / column_count, area.height / math.ceil(len(observations) / column_count)
    for index, observation in enumerate(observations):
        cell = FRect(area.left + index % column_count * size[0], area.top + index // column_count * size[1], *size)
        rect = FRect(0, 0, frames.width, frames.height).fit(cell.inflate(-6, -6))
        frame = observation[: frames.size].reshape(frames)[-1].astype(np.uint8)
        heatmaps.draw_framed_pixels(ui.canvas, rect, convert_to_rgb(frame))
        if first_row + index == row:
            ui.canvas.draw_box(rect.inflate(6, 6), ui.theme.best, 2, stroke=2)
