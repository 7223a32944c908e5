"""The Compare page's results table."""

from typing import Any

from pygame import FRect

from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.viewmodels.comparison_outcome import ComparisonOutcome
from qscope.game.viewmodels.formatting import format_compact, format_fixed

from .variant_controls import VARIANT_LETTERS

ROW_HEIGHT = 22
NOTE_HEIGHT = 17
HEADINGS = {
    "": 3,
    "END SOLVED": 1.3,
    "TRAINING RETURN": 1.7,
    "FINAL RETURN ± SD": 1.9,
    "SOLVED AT STEP": 1.6,
    "SECONDS": 1,
}
SHORT_HEADINGS = {"": 3, "SOLVED": 1.4, "TRAINING": 1.3, "RETURN ± SD": 2.4, "AT STEP": 1.3}


def _format_metric(value: float) -> str:
    return format_fixed(value, 2 if abs(value) < 100 else 0)


def _format_cells(summary: dict[str, Any], is_prediction: bool, is_provisional: bool) -> list[str]:
    """Return the cells of `summary`, which covers at least one run. `is_provisional` if none has finished."""
    score_text = _format_metric(summary["score"])
    if summary["seeds"] > 1:
        score_text += f" ± {_format_metric(summary['score_sd'])}"
    cells = [
        "–" if summary["solved"] is None else f"{summary['solved']} of {summary['seeds']}",
        "–" if summary["earned"] is None else _format_metric(summary["earned"]),
        format_fixed(summary["error"], 3) if is_prediction else score_text,
    ]
    if summary["solved_steps"] is not None:
        return [*cells, format_compact(summary["solved_steps"]), format_fixed(summary["solved_seconds"], 3)]
    unsolved_text = "not yet" if is_provisional else "half or fewer" if summary["solved"] else "never"
    return [*cells, "–" if summary["solved"] is None else unsolved_text, "–"]


def _format_note(outcome: ComparisonOutcome, index: int, is_live: bool) -> str:
    """Return the state of the runs of the variant at `index`; empty if all have finished without a fault."""
    summary = outcome.summaries[index]
    result = outcome.results[index]
    names = ("diverged", "failed") if is_live else ("diverged", "failed", "unfinished")
    parts = [f"{summary[name]} {name}" for name in names if summary[name]]
    if is_live:
        parts.insert(0, f"{len(result.trials)} of {result.seed_count} seeds finished")
    if previews := outcome.previews[index]:
        fraction = max(preview.fraction for preview in previews)
        parts.append(f"{len(previews)} in progress ({'up to ' if len(previews) > 1 else ''}{fraction:.0%})")
    text = ", ".join(parts)
    return f"{text}; {summary['failure']}" if summary["failure"] else text


def compute_table_height(outcome: ComparisonOutcome, is_live: bool) -> float:
    """Return the height of the table of `outcome`. If `is_live`, its runs are still in progress."""
    note_count = sum(bool(_format_note(outcome, index, is_live)) for index in range(len(outcome.results)))
    return ROW_HEIGHT * (len(outcome.results) + 1) + NOTE_HEIGHT * note_count


def draw_table(ui: UiBuilder, area: FRect, outcome: ComparisonOutcome, is_live: bool) -> None:
    """Draw a row for each variant of `outcome` in `area`. If `is_live`, its runs are still in progress."""
    headings = HEADINGS if area.width >= 640 else SHORT_HEADINGS
    is_prediction = outcome.is_prediction
    headings = {
        ("FINAL ERROR" if is_prediction and "± SD" in name else name): width for name, width in headings.items()
    }
    columns = split_columns(area, list(headings.values()))
    for column, title in zip(columns, headings, strict=True):
        ui.canvas.draw_text(title, column.right, area.top + 11, 11, ui.theme.dim, bold=True, align=1)
    y = area.top + 33
    for index, (result, summary) in enumerate(zip(outcome.results, outcome.summaries, strict=True)):
        label = f"{VARIANT_LETTERS[index]}  {result.variant.label}"
        ui.canvas.draw_text(label, area.left, y, 13, ui.theme.series[index], width=columns[0].width)
        is_provisional = not result.trials
        cells = _format_cells(summary, is_prediction, is_provisional) if summary["seeds"] else ["–"] * len(columns)
        for column, text in zip(columns[1:], cells, strict=False):
            ui.canvas.draw_text(text, column.right, y, 13, ui.theme.dim if is_provisional else None, align=1)
        if note := _format_note(outcome, index, is_live):
            y += NOTE_HEIGHT
            colour = ui.theme.bad if result.failures else ui.theme.dim
            ui.canvas.draw_text(note, area.left + 17, y, 12, colour, width=area.width - 17)
        y += ROW_HEIGHT
    tooltip = "Training return is the mean return during training. Step and seconds are medians, until first solved."
    if is_live:
        tooltip += " Grey numbers are from the runs in progress, until one finishes."
    ui.add_hit_area("table", area, tooltip)
