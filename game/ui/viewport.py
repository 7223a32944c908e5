"""The viewport: the rendered world and its playback controls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pygame import FRect

from qscope.agents.common.controls import STOP_AT_EPISODE_END, STOP_AT_SUCCESS
from qscope.game.modes.editor import EditMode
from qscope.game.modes.manager import ModeManager
from qscope.game.rendering.overlays.banner import draw_banner
from qscope.game.rendering.overlays.value_map import MAP_TITLES
from qscope.game.rendering.primitives.canvas import Point
from qscope.game.rendering.worlds.base import WorldView
from qscope.game.services.background_solver import BackgroundSolver
from qscope.game.services.jobs import JobRunner
from qscope.game.services.preference_store import PreferenceStore
from qscope.game.services.training_client import TrainingClient
from qscope.game.services.view_selection import ViewSelection
from qscope.game.viewmodels.formatting import format_percent, format_significant, get_key_name
from qscope.game.viewmodels.scene import Banner, Scene
from qscope.training.interactive.controller import UNTIL_SOLVED
from qscope.training.learner_registry import get_learner_class

from .overlay_cache import OverlayCache
from .toolkit.builder import Callback, UiBuilder, split_columns
from .toolkit.layer import DRAG_END, DRAG_START
from .toolkit.layer_stack import LayerStack
from .toolkit.panel import Panel
from .toolkit.sound import SoundPlayer

PICK_CELL = "cell"
STACKED_MARGIN = 60  # height reserved for a heading and a legend
MIN_SINGLE_LINE_WIDTH = 350  # minimum width for a scene's heading and counter to share a line


@dataclass(eq=False)
class Viewport(Panel):
    modes: ModeManager
    training: TrainingClient
    solver: BackgroundSolver
    selection: ViewSelection
    jobs: JobRunner
    stack: LayerStack
    preferences: PreferenceStore
    bind_action: Callable[[str], tuple[Callback, str]]  # returns the callback and the tooltip of an action ID

    redraw_seconds = 0.0
    is_animated = True

    def __post_init__(self) -> None:
        self.scenes = self.modes.current.build_scenes()
        self.overlay_caches = [OverlayCache(self.jobs, self.scenes[0])]
        self.decision_key: tuple[object, ...] = ()  # identifies the state and the values that were last drawn
        self.decision_panel: Panel | None = None  # marked stale whenever `decision_key` changes
        self.is_picking_cell = False  # the next click selects the cell to train until
        self._drag_target: str | None = None
        self._sound_player = SoundPlayer()
        self._last_sound_key = ("", b"")

    @property
    def view(self) -> WorldView:
        return self.overlay_caches[0].view

    @property
    def map_kind(self) -> str:
        options = self.get_map_options()
        preferred_kinds = self.selection.map_kind, self.view.choose_map_kind(self.modes.current.agent.policy)
        return next((kind for kind in preferred_kinds if kind in options), "action")

    def get_map_options(self) -> dict[str, str]:
        """Return the title of each map kind that is available for the current agent and world."""
        if self.view.custom_maps:
            return dict(self.view.custom_maps)
        agent = self.modes.current.agent
        is_tabular = self.training.world.tabular is not None
        has_q = agent.policy is None or agent.policy.has_q_values
        is_prediction = agent.policy is not None and agent.policy.target_policy_probs is not None
        is_available = {
            "value": has_q or self.view.has_per_action_map,
            "state": agent.policy is not None and agent.policy.has_state_values,
            "visits": agent.visit_counts is not None,
            "error": is_tabular and (has_q or is_prediction),
        }
        names = MAP_TITLES if has_q else {**MAP_TITLES, "value": "Probability", "error": "Error vs true"}
        return {kind: name for kind, name in names.items() if is_available.get(kind, True)}

    def cycle_map(self) -> None:
        kinds = list(self.get_map_options())
        self.selection.select_map(kinds[(kinds.index(self.map_kind) + 1) % len(kinds)])

    def cancel_cell_selection(self) -> None:
        self.is_picking_cell = False

    def open_run_to_menu(self) -> None:
        """Open the menu of stop conditions, and train until the selected one is met."""

        def select_stop(stop: Any) -> None:
            if stop == PICK_CELL:
                self.is_picking_cell = True
            else:
                self.training.run_until(stop)

        cell_option = {PICK_CELL: "A cell that you click"} if self.training.world.tabular is not None else {}
        is_interactive = get_learner_class(self.training.run_config.learner).is_interactive
        stops: dict[Any, str] = {
            STOP_AT_EPISODE_END: f"The end of this {'episode' if is_interactive else 'sweep'}",
            **({STOP_AT_SUCCESS: "The next win"} if is_interactive else {}),
            **cell_option,
            UNTIL_SOLVED: "Solved",
        }
        self.stack.open_menu_under("run_to", stops, select_stop)

    def _sync_overlay_caches(self) -> None:
        world = self.scenes[0].world
        view_world = self.view.world
        is_same_board = (
            isinstance(self.modes.current, EditMode)
            and view_world.presentation.view_name == world.presentation.view_name
        )
        is_same_board = is_same_board and (view_world.width, view_world.height) == (world.width, world.height)  # type: ignore[attr-defined]
        if len(self.overlay_caches) != len(self.scenes) or (view_world is not world and not is_same_board):
            self.overlay_caches = [OverlayCache(self.jobs, scene) for scene in self.scenes]
            self._drag_target = None

    def update_scenes(self) -> None:
        """Build this frame's `scenes`, and their views."""
        self.scenes = self.modes.current.build_scenes()
        scene = self.scenes[0]
        arrays = scene.observation, scene.values, scene.probabilities
        key = (
            scene.policy,
            scene.status,
            scene.counter_text,
            *(None if array is None else array.tobytes() for array in arrays),
        )
        if key != self.decision_key and self.decision_panel:
            self.decision_panel.is_stale = True
        self.decision_key = key
        self._sync_overlay_caches()

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        canvas = ui.canvas
        self.update_scenes()
        self._play_step_sound(self.scenes[0])
        self.is_picking_cell = self.is_picking_cell and self.modes.name == "learn"
        available_rect = FRect(area.topleft, (area.width, area.height - 40))
        ui.add_hit_area("scene", available_rect, on_drag=self._handle_drag, on_wheel=self._handle_wheel)
        self._draw_controls(ui, FRect(area.left, area.bottom - 30, area.width, 30))
        solution = self.solver.solution
        for scene, overlay_cache, scene_rect in zip(
            self.scenes, self.overlay_caches, self._compute_scene_rects(available_rect), strict=True
        ):
            scene_rect = self._draw_caption(ui, scene_rect, scene)
            true_policy = solution.get_true_values(scene.policy) if solution else None
            overlay_cache.view.draw(
                canvas,
                scene_rect,
                scene,
                overlay_cache.get_overlay(scene, self.map_kind, true_policy, not self.modes.current.is_running),
            )
            self.is_stale = self.is_stale or overlay_cache.is_stale or overlay_cache.view.is_stale
            for index, dropdown in enumerate(overlay_cache.view.dropdowns):
                ui.add_dropdown(f"chooser {self.overlay_caches.index(overlay_cache)} {index}", *dropdown)
            banner = (
                Banner("Click a cell", "Training stops when the agent gets there.")
                if self.is_picking_cell
                else scene.banner
            )
            if banner:
                draw_banner(canvas, scene_rect, banner, overlay_cache.view.occupied)

    def _compute_scene_rects(self, available_rect: FRect) -> list[FRect]:
        """Split `available_rect` among the scenes: in columns, or in two rows if that gives larger boards."""
        aspect = self.scenes[0].world.presentation.aspect_ratio
        height = available_rect.height / 2 - 6
        if (
            len(self.scenes) == 1
            or not aspect
            or min(available_rect.width, (height - STACKED_MARGIN) * aspect) < 0.55 * available_rect.width
        ):
            return split_columns(available_rect, [1] * len(self.scenes), 36)
        return [
            FRect(available_rect.left, top, available_rect.width, height)
            for top in (available_rect.top, available_rect.bottom - height)
        ]

    def _play_step_sound(self, scene: Scene) -> None:
        """Play the sound of the latest step in `scene`, except while training runs in Learn mode."""
        get_sound_event = scene.world.presentation.get_sound_event
        if not (get_sound_event and self.preferences.current.sound):
            return
        self._sound_player.ensure_started()
        previous_key = self._last_sound_key
        self._last_sound_key = (scene.counter_text, scene.state.tobytes())
        if (
            previous_key == self._last_sound_key
            or scene.previous_observation is None
            or (self.modes.name == "learn" and self.modes.current.is_running)
        ):
            return
        if np.array_equal(scene.previous_state, scene.previous_observation):  # false after a step back
            self._sound_player.play_sound(get_sound_event(scene.previous_observation, scene.state, scene.status))

    def _draw_caption(self, ui: UiBuilder, area: FRect, scene: Scene) -> FRect:
        """Draw the heading and counter of `scene`, and return the rest of `area`."""
        canvas = ui.canvas
        y = area.top + 10
        counter_offset = 20 if area.width < MIN_SINGLE_LINE_WIDTH else 0
        if counter_offset:
            canvas.draw_text(scene.counter_text, area.left, y + counter_offset, 13, ui.theme.dim)
            heading_width = area.width
        else:
            heading_width = (
                canvas.draw_text(scene.counter_text, area.right, y, 13, ui.theme.dim, align=1).left - area.left - 10
            )
        canvas.draw_text(scene.heading, area.left, y, 15, bold=True, width=heading_width)
        return FRect(area.left, area.top + 30 + counter_offset, area.width, area.height - 30 - counter_offset)

    def _draw_controls(self, ui: UiBuilder, row: FRect) -> None:
        mode = self.modes.current
        buttons = mode.get_buttons()
        has_map = self.view.has_map
        widths = [
            max(50, ui.canvas.measure_text("Pause" if action_id == "toggle" else text) + 20)
            for text, action_id in buttons
        ]
        x = row.left
        for (text, action_id), width in zip(buttons, widths, strict=True):
            style = "#accent" if action_id == "toggle" else ""
            callback, tooltip = self.bind_action(action_id)
            ui.add_button(action_id, FRect(x, row.top, width, row.height), text, callback, tooltip, style=style)
            x += width + 5
        right = row.right
        if has_map and self.scenes[0].has_overlay:
            width = 134 if self.view.custom_maps else 114
            rect = FRect(right - width, row.top, width, row.height)
            tooltip = "What the map's colour shows (M)."
            ui.add_dropdown("map", rect, self.get_map_options(), self.map_kind, self.selection.select_map, tooltip)
            right = rect.left - 4
        if mode.world.controls.has_buffered_steering and self.modes.name != "edit":
            is_sound_on = self.preferences.current.sound
            rect = FRect(right - 84, row.top, 84, row.height)
            ui.add_button(
                "sound",
                rect,
                "Sound on" if is_sound_on else "Sound off",
                lambda: self.preferences.update_preferences(sound=not is_sound_on),
                "Turn sound off or on.",
            )
            right = rect.left - 4
        if mode.step_rates:
            rect = FRect(x + 6, row.top - 3, min(190, right - x - 14), row.height + 4)
            label = "Speed" if self.modes.name in ("play", "race") else "Pace"
            ui.add_slider(
                "pace",
                rect,
                label,
                mode.format_step_rate(),
                mode.step_rates,
                mode.step_rate,
                mode.set_step_rate,
                "How fast it goes (+ and −).",
            )

    def _handle_drag(self, point: Point, phase: int) -> None:
        view = self.view
        mode = self.modes.current
        cell = view.get_cell_at(point)
        if isinstance(mode, EditMode):
            if phase == DRAG_END:
                mode.finish_stroke()
            elif cell and cell[0] < mode.world.width and cell[1] < mode.world.height:
                mode.extend_stroke(*cell)
        elif view.world is not self.training.world:
            return
        elif self.is_picking_cell:
            if phase == DRAG_END:
                self.is_picking_cell = False
                if cell:
                    self.training.run_until_states(view.get_cell_state_mask(cell))
        elif phase == DRAG_START and (action := view.get_action_at(point)) is not None:
            mode.press_action(action)
            mode.release_action(action)
        elif mode.is_draggable:
            state = self.scenes[0].state
            if phase == DRAG_START:
                self._drag_target = view.find_drag_target(point, state)
            if self._drag_target:
                new_state = view.apply_drag(self._drag_target, point, state)
                if not np.array_equal(new_state, state):
                    self.scenes[0].state = new_state
                    mode.set_state(new_state)
            if phase == DRAG_END or self._drag_target == "poke":
                self._drag_target = None

    def _handle_wheel(self, wheel_delta: int) -> None:
        state = self.scenes[0].state
        new_state = self.view.apply_rotation(state, -wheel_delta)
        if self.modes.current.is_draggable and self.view.world is self.training.world and new_state is not state:
            self.modes.current.set_state(new_state)

    def get_hover_text(self) -> str:
        """Return the Q-values or action probabilities of the cell under the pointer, or an empty string."""
        point = self.stack.base_layer.widget_theme.pointer_position
        for scene, overlay_cache in zip(self.scenes, self.overlay_caches, strict=False):
            cell = overlay_cache.view.get_cell_at(point)
            value_map = overlay_cache.overlay.map
            if cell and value_map and not self._drag_target and np.less(cell[::-1], value_map.cell_values.shape).all():
                values = value_map.q[cell[1], cell[0], overlay_cache.view.get_layer_index(scene.state)]
                if not np.isnan(values).any():
                    names = overlay_cache.view.get_action_names() or map(
                        partial(get_key_name, scene.world), range(len(values))
                    )
                    return " | ".join(
                        f"{name} {format_significant(value) if value_map.has_q else format_percent(value)}"
                        for name, value in zip(names, values, strict=True)
                    )
        return ""
