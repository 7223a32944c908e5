"""The Compare page's results: the mean learning curves, the table and the final policies."""

from dataclasses import dataclass, replace

import numpy as np
from pygame import FRect

from qscope.agents.common.policy import Policy
from qscope.game.course.lesson_session import LessonManager
from qscope.game.rendering.overlays.value_map import ValueMap, unify_colour_scales
from qscope.game.services.comparison import Comparison
from qscope.game.services.comparison_registry import ComparisonRegistry
from qscope.game.services.jobs import JobRunner
from qscope.game.ui.overlay_cache import OverlayCache
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.viewmodels.comparison_outcome import ComparisonOutcome
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds import World
from qscope.game.worlds.maze.world import Maze
from qscope.training.curves import get_metric_titles
from qscope.training.learner_registry import get_short_name

from .chart import ComparisonChart, format_chart_heading
from .table import compute_table_height, draw_table
from .variant_controls import VARIANT_LETTERS

MIN_POLICIES_HEIGHT = 90  # with less, a comparison in progress gives their area to the chart


def _format_outcome(outcome: ComparisonOutcome, current_world: World) -> str:
    world = outcome.world
    is_outdated = world.title == current_world.title and world.describe() != current_world.describe()
    title = f"{world.title}, an earlier version" if is_outdated else world.title
    return f"{title}: {' / '.join(result.variant.label for result in outcome.results)}"


@dataclass(eq=False)
class CompareResults(Panel):
    comparisons: ComparisonRegistry
    lessons: LessonManager
    jobs: JobRunner

    redraw_seconds = 0.5

    def __post_init__(self) -> None:
        self._scenes: dict[tuple[int, World, Policy | None], tuple[Scene, OverlayCache]] = {}
        self._chart = ComparisonChart()
        self._unscaled_maps: list[ValueMap | None] = []
        self._maps: list[ValueMap | None] = []

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        comparison = self.comparisons.current
        if comparison is None:
            return
        comparison.refresh_live_outcome()
        area = self._draw_outcome_menu(ui, area, comparison)
        if (outcome := comparison.visible_outcome) is None:
            self._draw_placeholder(ui, area, comparison)
            return
        is_live = outcome is comparison.live_outcome
        table = FRect(area.topleft, (area.width, compute_table_height(outcome, is_live)))
        if not (outcome.lines or is_live):  # every run failed
            draw_table(ui, table, outcome, is_live)
            return
        free_height = area.height - table.height - 30
        has_policies = not is_live or free_height * 0.48 >= MIN_POLICIES_HEIGHT
        chart = FRect(area.left, area.top + 30, area.width, free_height * 0.52 if has_policies else free_height - 4)
        table.top = chart.bottom + 4
        if outcome.lines:
            self._draw_chart_header(ui, area, comparison, outcome)
            self._chart.draw(ui, chart, outcome, comparison.visible_metric, is_live)
        else:
            ui.canvas.draw_text("Starting the first runs", *chart.center, 15, ui.theme.dim, align=0.5)
        draw_table(ui, table, outcome, is_live)
        if has_policies:
            policies_rect = FRect(area.left, table.bottom + 8, area.width, area.bottom - table.bottom - 8)
            self._draw_final_policies(ui, policies_rect, outcome, is_live)

    def _draw_chart_header(
        self, ui: UiBuilder, area: FRect, comparison: Comparison, outcome: ComparisonOutcome
    ) -> None:
        metric = comparison.visible_metric
        titles = get_metric_titles(outcome.is_prediction)
        ui.add_dropdown(
            "figure",
            FRect(area.right - 180, area.top, 180, 27),
            {name: title for name, title in titles.items() if name in outcome.lines},
            metric,
            lambda name: setattr(comparison, "figure", name),
            "What the curves show.",
        )
        ui.draw_heading(
            format_chart_heading(outcome, metric, outcome is comparison.live_outcome), area.left, area.top + 12
        )

    def _draw_outcome_menu(self, ui: UiBuilder, area: FRect, comparison: Comparison) -> FRect:
        """Draw a dropdown of results if there are others or this is another world's. Return the rest of `area`."""
        outcome = comparison.visible_outcome
        live_outcome = comparison.live_outcome
        outcomes = self.comparisons.outcomes
        if all(other is outcome for other in outcomes) and not (
            outcome and (outcome.world is not comparison.world or (live_outcome and live_outcome is not outcome))
        ):
            return area
        options: dict[ComparisonOutcome | None, str] = {}
        if live_outcome:  # it is replaced at each update, so its key is None
            options[None] = f"In progress: {_format_outcome(live_outcome, comparison.world)}"
        options |= {other: _format_outcome(other, comparison.world) for other in outcomes}
        selected = None if outcome is live_outcome else outcome
        ui.add_dropdown(
            "outcome",
            FRect(area.left, area.top, area.width, 27),
            options,
            selected,
            comparison.select_outcome,
            "The recent comparisons, newest first.",
            text=_format_outcome(selected, comparison.world) if selected else options.get(None, "Earlier results"),
        )
        return FRect(area.left, area.top + 33, area.width, area.height - 33)

    def _draw_placeholder(self, ui: UiBuilder, area: FRect, comparison: Comparison) -> None:
        text = "Press Run to train each learner on the same seeds." if comparison.job.is_done else "Loading results"
        rows = comparison.rows if self.lessons.current else []
        labels = [
            row.provided_variant.label if row.provided_variant else f"{get_short_name(row.learner)} {row.settings_text}"
            for row in rows
        ]
        y = area.centery - 13 * len(labels)
        ui.canvas.draw_text(text, area.centerx, y, 15, ui.theme.dim, align=0.5)
        for index, label in enumerate(labels):
            colour = ui.theme.series[index]
            ui.canvas.draw_text(
                f"{VARIANT_LETTERS[index]}  {label}", area.centerx, y + 34 + 26 * index, 15, colour, align=0.5
            )

    def _update_scenes(self, outcome: ComparisonOutcome) -> list[tuple[Scene, OverlayCache]]:
        """Return the scene of each final policy of `outcome`. Successive live outcomes share unchanged scenes."""
        scenes = {}
        for index, (result, policy) in enumerate(zip(outcome.results, outcome.policies, strict=True)):
            key = index, result.final_world, policy
            if key not in self._scenes:
                start = outcome.world.get_cached_start()
                start = start if start is not None else outcome.world.sample_start(np.random.default_rng(1))
                scene = Scene(result.final_world, start, policy=policy)
                self._scenes[key] = scene, OverlayCache(self.jobs, scene)
            scenes[key] = self._scenes[key]
        self._scenes = scenes
        return list(scenes.values())

    def _draw_final_policies(self, ui: UiBuilder, area: FRect, outcome: ComparisonOutcome, is_live: bool) -> None:
        if is_live and all(policy is None for policy in outcome.policies):
            text = "Each final policy appears when its first seed finishes."
            ui.canvas.draw_text(text, *area.center, 12, ui.theme.dim, align=0.5)
            return
        scenes = self._update_scenes(outcome)
        overlays = [
            overlay_cache.get_overlay(scene, overlay_cache.view.choose_map_kind(scene.policy), None, True)
            for scene, overlay_cache in scenes
        ]
        value_maps = [overlay.map for overlay in overlays]
        if value_maps != self._unscaled_maps:  # views repaint for each new map
            self._unscaled_maps = value_maps
            self._maps = unify_colour_scales(value_maps)
        for index, ((scene, overlay_cache), rect) in enumerate(
            zip(scenes, split_columns(area, [1] * len(scenes), 14), strict=True)
        ):
            content_name = "values" if outcome.results[index].is_prediction else "policy"
            caption = f"final {content_name}, seed 0" if rect.width >= 140 else f"{content_name}, seed 0"
            if scene.policy is None:
                caption = "none yet" if is_live else "none for seed 0"
            ui.canvas.draw_text(
                f"{VARIANT_LETTERS[index]}: {caption}",
                rect.centerx,
                rect.top + 8,
                12,
                ui.theme.series[index],
                align=0.5,
            )
            # A maze draws its wind labels above the board.
            margin = 34 if isinstance(scene.world, Maze) and scene.world.spec.wind else 22
            overlay_cache.view.draw_policy(
                ui.canvas,
                FRect(rect.left, rect.top + margin, rect.width, rect.height - margin),
                scene,
                replace(overlays[index], map=self._maps[index]),
            )
