"""The comparison of each world, and the most recent outcomes of all comparisons."""

from collections.abc import Callable, Iterable

from qscope.game.viewmodels.comparison_outcome import ComparisonOutcome
from qscope.game.worlds import World
from qscope.storage.preferences import ComparisonForms, get_comparison_forms_store
from qscope.training.learner_registry import LearnerRef
from qscope.training.run_config import RunConfig

from .comparison import Comparison
from .comparison_rows import VariantRow
from .jobs import JobRunner

MAX_OUTCOME_COUNT = 12  # in memory; the runs of older ones remain in the run cache


class ComparisonRegistry:
    """Holds comparisons by world title, so that they persist across edits, reloads and settings changes."""

    def __init__(self, jobs: JobRunner, report_warning: Callable[[str], object]) -> None:
        self._jobs = jobs
        self._forms_file = get_comparison_forms_store(report_warning)
        self._by_title: dict[str, Comparison] = {}
        self.current: Comparison | None = None
        self.is_visible = False  # whether its page replaces the viewport
        self.outcomes: list[ComparisonOutcome] = []  # newest first

    def show_comparison(self, comparison: Comparison) -> None:
        comparison.on_outcome = self._add_outcome
        self.current = comparison
        self.is_visible = True

    def show_for_world(
        self, world: World, run_config: RunConfig, initial_config: RunConfig, learners: Iterable[LearnerRef]
    ) -> None:
        """Show the comparison of `world`: the modified one, else the stored one, else a default.

        A stored comparison is restored only if it uses `learners` alone. The default compares `run_config` with
        `initial_config`.
        """
        if self.is_visible:
            return
        comparison = self.current
        if not (comparison and comparison.world is world and comparison.is_modified):
            comparison = self._by_title.get(world.title) or self._restore_comparison(world, learners)
            if not (comparison and comparison.is_modified):
                comparison = Comparison.create_default(world, run_config, initial_config)
            comparison.world = world
            self._by_title[world.title] = comparison
        self.show_comparison(comparison)

    def _restore_comparison(self, world: World, learners: Iterable[LearnerRef]) -> Comparison | None:
        """Return the comparison that a previous launch stored for `world`, if all its learners are in `learners`."""
        form = self._forms_file.read().by_title.get(world.title)
        learners_by_name = {str(learner): learner for learner in learners}
        if form is None or any(name not in learners_by_name for name, _ in form.rows):
            return None
        rows = [VariantRow(learners_by_name[name], text) for name, text in form.rows]
        comparison = Comparison(world, rows, form.seeds, form.figure, form.episodes)
        comparison.initial_form = None
        comparison.load_finished_runs(self._jobs)
        return comparison

    def toggle_run(self) -> None:
        """Run the current comparison, or cancel it if it is running."""
        if self.current:
            self.current.toggle_run(self._jobs)
            self.store_forms()

    def store_forms(self) -> None:
        """Write the forms of the modified comparisons in the background."""
        forms = {title: comparison.get_form() for title, comparison in self._by_title.items() if comparison.is_modified}

        def merge_forms(stored: ComparisonForms) -> ComparisonForms:
            return stored.model_copy(update={"by_title": stored.by_title | forms})

        if forms:
            self._jobs.start_job(lambda job: self._forms_file.update(merge_forms))

    def handle_world_edit(self, previous_title: str, world: World) -> None:
        """Register the comparison of `previous_title` for `world`, whose title an edit may have changed."""
        if previous_title in self._by_title:
            self._by_title.setdefault(world.title, self._by_title[previous_title])

    def _add_outcome(self, outcome: ComparisonOutcome) -> None:
        self.outcomes = [outcome, *self.outcomes][:MAX_OUTCOME_COUNT]

    def hide_comparison(self) -> None:
        self.is_visible = False

    def select_hidden_comparison(self, comparison: Comparison | None) -> None:
        """Hide the comparison page and make `comparison` the current comparison."""
        self.current = comparison
        self.is_visible = False
