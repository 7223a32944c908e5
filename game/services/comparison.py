"""Comparison of two to four learners or configurations on the same seeds."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import fmean

from qscope.core.cancellation import CancelToken
from qscope.experiments.comparison import VariantProgress, raise_first_failure, run_variants
from qscope.experiments.results import VariantResult
from qscope.experiments.run_cache import RunCache
from qscope.game.viewmodels.comparison_outcome import ComparisonOutcome, OutcomeBuilder
from qscope.game.worlds import BadInput, World
from qscope.storage.preferences import ComparisonForm
from qscope.training.learner_registry import get_learner_class
from qscope.training.run_config import RunConfig, get_default_learner, get_supported_learners

from .comparison_rows import VariantRow
from .jobs import Job, JobRunner

MIN_VARIANTS = 2
MAX_VARIANTS = 4
MIN_UPDATE_SECONDS = 0.3  # between two live outcomes
UPDATE_COST_RATIO = 10  # that interval is also at least this multiple of the CPU time that the last one took
MAX_COUNTED_CPU_SECONDS = 0.15  # more than this is a one-time cost, such as an import or solving the world


class Comparison:
    """A comparison form, its background job and its latest outcome."""

    def __init__(
        self, world: World, rows: list[VariantRow], seeds: int = 10, figure: str = "greedy", episodes: int | None = None
    ) -> None:
        self.world = world
        self.rows = rows
        self.seeds = seeds
        self.figure = figure
        self.episodes = episodes  # if None, each run uses its own step budget
        self.job = Job(is_done=True)
        self.outcome: ComparisonOutcome | None = None
        self.live_outcome: ComparisonOutcome | None = None  # the results so far, while the runs are in progress
        self._newest_live_outcome: ComparisonOutcome | None = None  # written by the job's thread
        self._is_live_selected = False
        self.on_outcome: Callable[[ComparisonOutcome], object] = lambda outcome: None
        self.initial_form: ComparisonForm | None = self.get_form()  # None if restored from a previous launch

    @classmethod
    def create_default(cls, world: World, run_config: RunConfig, baseline_config: RunConfig) -> "Comparison":
        """Return a comparison in `world` of `run_config` with `baseline_config`, the run's initial configuration.

        If the two are equal, the baseline is another learner.
        """
        if not get_learner_class(run_config.learner).can_learn:
            run_config = baseline_config = RunConfig(get_default_learner(world))
        if run_config == baseline_config:
            other_learners = [name for name in get_supported_learners(world) if name != run_config.learner]
            similar_learners = [
                name
                for name in other_learners
                if get_learner_class(name).menu_category == get_learner_class(run_config.learner).menu_category
            ]
            step_overrides = {name: value for name, value in run_config.overrides.items() if name == "steps"}
            baseline_config = RunConfig(
                [*similar_learners, *other_learners, run_config.learner][0], overrides=step_overrides
            )
            if get_learner_class(run_config.learner).constant_arrays:  # both variants must evaluate the same policy
                baseline_config = run_config.merge_overrides(
                    {"n_step": int(run_config.overrides.get("n_step", 1) in (0, "0")), "trace": 0}
                )
        rows = [
            VariantRow.from_config(config.without_inactive_overrides(world)) for config in (run_config, baseline_config)
        ]
        return cls(world, rows, figure="error" if get_learner_class(run_config.learner).constant_arrays else "greedy")

    def get_form(self) -> ComparisonForm:
        rows = [(str(row.learner), row.settings_text) for row in self.rows]
        return ComparisonForm(rows=rows, seeds=self.seeds, episodes=self.episodes, figure=self.figure)

    @property
    def visible_outcome(self) -> ComparisonOutcome | None:
        """The live outcome while there is one, unless the user has selected an earlier outcome."""
        return self.live_outcome if self.live_outcome and self._is_live_selected else self.outcome

    def refresh_live_outcome(self) -> None:
        """Adopt the job's newest results. The page polls for them, since a callback would repaint every panel."""
        self.live_outcome = self._newest_live_outcome

    def select_outcome(self, outcome: ComparisonOutcome | None) -> None:
        """Show the earlier `outcome`, or the live outcome if it is None."""
        self._is_live_selected = outcome is None
        self.outcome = outcome or self.outcome

    @property
    def visible_metric(self) -> str:
        """The selected metric, or the evaluation return if the visible outcome has no curve for it."""
        outcome = self.visible_outcome
        return "greedy" if outcome and self.figure not in outcome.lines else self.figure

    @property
    def is_modified(self) -> bool:
        """Whether the user has edited the form or run the comparison."""
        return bool(self.outcome) or not self.job.is_done or self.get_form() != self.initial_form

    def start_runs(self, jobs: JobRunner) -> None:
        """Start the runs that are not in the run cache on `jobs`. A cancelled job still delivers its finished runs."""
        self._start_job(jobs, "Comparing", is_load_only=False)

    def load_finished_runs(self, jobs: JobRunner) -> None:
        """Load this form's runs from the run cache on `jobs`, without starting any."""
        with suppress(BadInput):  # the form was stored with an invalid setting, which `start_runs` reports
            self._start_job(jobs, "", is_load_only=True)

    def _start_job(self, jobs: JobRunner, label: str, *, is_load_only: bool) -> None:
        world = self.world
        variants = [row.build_variant(world) for row in self.rows]
        run_comparison = partial(run_variants, world, variants, self.seeds, episodes=self.episodes)
        builder = OutcomeBuilder(world, self.episodes)
        next_update_time = 0.0

        def publish_progress(job: Job, progress: list[VariantProgress]) -> None:
            nonlocal next_update_time
            job.progress = fmean(variant.fraction for variant in progress)
            if job.is_cancelled or time.monotonic() < next_update_time:
                return
            start_cpu_time = time.thread_time()
            self._newest_live_outcome = builder.build_outcome(progress)
            cpu_seconds = min(time.thread_time() - start_cpu_time, MAX_COUNTED_CPU_SECONDS)
            next_update_time = time.monotonic() + max(MIN_UPDATE_SECONDS, UPDATE_COST_RATIO * cpu_seconds)

        def compute_outcome(job: Job) -> None:
            outcome = None
            try:
                cache = RunCache()
                cache.delete_runs()  # a new RunCache tracks no runs, so this deletes only expired ones
                results = run_comparison(
                    cancel_token=CancelToken(condition=lambda: is_load_only or job.is_cancelled),
                    store=cache,
                    on_update=None if is_load_only else partial(publish_progress, job),
                )
                if any(result.trials or result.failures for result in results):
                    outcome = builder.build_outcome([VariantProgress(result) for result in results])
            finally:
                jobs.post_callback(partial(self._accept_outcome, outcome))
            raise_first_failure(results)

        if not is_load_only:
            empty_results = [VariantResult(variant, world, [], seed_count=self.seeds) for variant in variants]
            self._newest_live_outcome = builder.build_outcome([VariantProgress(result) for result in empty_results])
            self.refresh_live_outcome()
            self._is_live_selected = True
        self.job = jobs.start_job(compute_outcome, label=label)

    def toggle_run(self, jobs: JobRunner) -> None:
        """Start the runs on `jobs`, or cancel them if they are in progress."""
        if self.job.is_done:
            self.start_runs(jobs)
        else:
            self.job.cancel()

    def _accept_outcome(self, outcome: ComparisonOutcome | None) -> None:
        self._newest_live_outcome = None
        self.refresh_live_outcome()
        if outcome is None:
            return
        self.outcome = outcome
        if outcome.lines and self.figure not in outcome.lines:
            self.figure = "greedy"
        self.on_outcome(outcome)
