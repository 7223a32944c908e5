"""An active lesson, which configures the window for each page and restores the user's settings when it closes."""

from copy import copy

from qscope.game.services.agent_selector import FILE_AGENT
from qscope.game.services.comparison import Comparison
from qscope.game.services.comparison_rows import VariantRow
from qscope.game.viewmodels.network.phases import Phase
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run_state import RunState

from .host import CourseHost
from .lessons import Lesson, LessonPage


class LessonSession:
    def __init__(self, host: CourseHost, lesson: Lesson) -> None:
        self._host = host
        self.lesson = lesson
        self.page_index = 0
        training = host.training
        self._previous_step_rate = training.step_rate
        self._previous_agent_key = host.agents.requested_key
        self._previous_comparison = host.comparisons.current
        self._previous_show_values = host.preferences.current.show_values
        self._user_selection = copy(host.selection)
        self._user_network_selection = copy(host.selection.network)
        self._comparisons: dict[int, Comparison] = {}  # by page index, so that results persist across pages
        self.is_answer_visible = False
        training.disable_curriculum()
        self._open_page_world()
        host.preferences.override_show_values(True)
        host.selection.select_metric("")
        self.go_to_page(0)

    def _open_page_world(self) -> None:
        self._host.set_world(self.page.world, self.page.config)
        self._host.training.mark_config_temporary()

    @property
    def page(self) -> LessonPage:
        return self.lesson.pages[self.page_index]

    @property
    def is_exited(self) -> bool:
        """Whether the user has switched to another world or another run."""
        training = self._host.training
        is_editing = self._host.modes.name == "edit"
        return not training.is_config_temporary or (training.target_world is not self.page.world and not is_editing)

    @property
    def training_progress(self) -> float | None:
        """The completed fraction of the page's `trained_steps`, or None unless the run is training up to them."""
        status = self._host.training.status
        if not (status.snapshot and status.is_running and status.vector_step_rate == MAX_RATE):
            return None
        steps = status.snapshot.steps
        return steps / self.page.trained_steps if steps < self.page.trained_steps else None

    def go_to_page(self, page_index: int) -> None:
        """Show the page at `page_index` and apply its configuration. The last page completes the lesson."""
        host = self._host
        training = self._host.training
        previous_page = self.page
        self.page_index = page_index
        self.is_answer_visible = False
        page = self.page
        if page is self.lesson.pages[-1]:
            host.progress_store.complete_lesson(self.lesson)
        host.selection.is_training_visible = bool(page.controls or page.metric)
        if page.world is not previous_page.world:
            self._open_page_world()
        self._show_network_page(page.phase is not None, page.phase or Phase.ACT)
        if page.mode == "compare":
            self._show_comparison()
            return
        if page.config != training.run_config and (
            page.config != previous_page.config or previous_page.mode == "compare"
        ):
            training.start_run(page.config)
        training.pause()  # each page's text says when to press Space
        training.set_step_rate(page.step_rate)
        self._apply_selection(page.map_name, page.metric, page.tab or self._user_selection.tab)
        host.agents.select_agent(page.agent)
        host.modes.enter_mode(page.mode)
        if page.trained_steps:
            training.train_to_step(page.trained_steps)

    def resume_run(self, run_state: RunState, mode_name: str) -> None:
        """Resume `run_state`, a run of the current page's world, in the mode `mode_name`."""
        self._host.resume_run(run_state, mode_name)
        self._host.training.mark_config_temporary()
        if self.page.mode == "compare":
            self._show_comparison()
        else:
            self._host.selection.select_map(self.page.map_name)
            self._host.agents.select_agent(self.page.agent)

    def go_forward(self) -> None:
        """Reveal the answer if it is hidden, and otherwise go to the next page."""
        if self.page.answer and not self.is_answer_visible:
            self.is_answer_visible = True
        elif self.page_index + 1 < len(self.lesson.pages):
            self.go_to_page(self.page_index + 1)

    def go_back(self) -> None:
        """Hide the answer if it is visible, and otherwise go to the previous page."""
        if self.is_answer_visible:
            self.is_answer_visible = False
        elif self.page_index:
            self.go_to_page(self.page_index - 1)

    def close(self) -> None:
        """Restore the user's settings, and start a default run unless another run has replaced the lesson's."""
        host = self._host
        training = self._host.training
        user_selection = self._user_selection
        if training.is_config_temporary:
            training.discard_temporary_config()
            training.start_run()
        self._cancel_comparisons()
        training.set_step_rate(self._previous_step_rate)
        self._apply_selection(user_selection.map_kind, user_selection.metric, user_selection.tab)
        self._show_network_page(self._user_network_selection.is_visible, self._user_network_selection.phase)
        host.selection.network.select_tab(self._user_network_selection.tab)
        host.selection.network.show_gradients(self._user_network_selection.shows_gradients)
        host.preferences.update_preferences(show_values=self._previous_show_values)
        host.selection.is_training_visible = user_selection.is_training_visible
        if host.agents.requested_key != FILE_AGENT:
            # The learner and the file agent belonged to the run that the lesson replaced.
            is_stale = self._previous_agent_key in ("learner", FILE_AGENT)
            host.agents.select_agent(None if is_stale else self._previous_agent_key)
        host.comparisons.select_hidden_comparison(self._previous_comparison)

    def _apply_selection(self, map_kind: str, metric: str, tab: str) -> None:
        selection = self._host.selection
        selection.select_map(map_kind)
        selection.select_metric(metric)
        selection.select_tab(tab)

    def _show_network_page(self, is_visible: bool, phase: Phase) -> None:
        """Open or close the network page according to `is_visible`, at `phase` and with no experiment."""
        network = self._host.selection.network
        network.is_visible = is_visible
        network.select_phase(phase)
        network.reset_experiment()

    def _show_comparison(self) -> None:
        """Show the current page's comparison. Pages that define the same runs share one comparison."""
        page = self.page
        page_index = next(index for index, other in enumerate(self.lesson.pages) if _has_same_runs(page, other))
        if page_index not in self._comparisons:
            rows = [VariantRow.from_config(variant.config, variant) for variant in page.variants]
            self._comparisons[page_index] = Comparison(page.world, rows, page.seeds, episodes=page.episodes)
        comparison = self._comparisons[page_index]
        self._cancel_comparisons(excluded=comparison)
        comparison.figure = page.metric
        self._host.comparisons.show_comparison(comparison)

    def _cancel_comparisons(self, excluded: Comparison | None = None) -> None:
        for comparison in self._comparisons.values():
            if comparison is not excluded:
                comparison.job.cancel()


def _has_same_runs(first: LessonPage, second: LessonPage) -> bool:
    return (
        first.world == second.world
        and first.variants == second.variants
        and first.seeds == second.seeds
        and first.episodes == second.episodes
    )


class LessonManager:
    """Holds the active lesson, of which there is at most one."""

    def __init__(self, host: CourseHost) -> None:
        self._host = host
        self.current: LessonSession | None = None

    def start_lesson(self, lesson: Lesson) -> LessonSession:
        self._host.training.discard_temporary_config()  # so that no run starts between two lessons
        self.close_lesson()
        self.current = LessonSession(self._host, lesson)
        return self.current

    def close_lesson(self) -> None:
        lesson_session = self.current
        self.current = None
        if lesson_session:
            lesson_session.close()

    def update(self) -> None:
        """Close the active lesson if the user has left it."""
        if self.current and self.current.is_exited:
            self.close_lesson()
