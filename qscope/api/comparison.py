"""Compare learners or hyperparameters on the same seeds."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qscope.agents.registry import LEARNERS
from qscope.core.cancellation import CancelToken
from qscope.core.errors import CodeRequiredError
from qscope.core.formatting import format_table
from qscope.evaluation.evaluator import evaluate_policy
from qscope.evaluation.metrics import EvaluationMetrics
from qscope.experiments.comparison import raise_first_failure, run_variants
from qscope.experiments.results import VariantResult, has_solved_criterion
from qscope.experiments.run_cache import RunCache
from qscope.experiments.variants import build_variants
from qscope.export import comparisons, plots, tables
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.python_files import detect_python_file_type
from qscope.game.worlds.validation import create_unknown_name_error
from qscope.policies.agent_files import LoadedAgent
from qscope.policies.stable_baselines.checkpoints import CheckpointOptions
from qscope.storage.outputs import validate_output_directory
from qscope.training.curves import METRIC_TITLES
from qscope.training.learner_registry import UserLearnerRef

from .agent_loading import AgentLike, is_sb3_agent, open_agent
from .arguments import (
    LearnerLike,
    Overrides,
    PathLike,
    WorldLike,
    parse_integer,
    parse_path,
    parse_setting_value,
    resolve_policy,
    resolve_run_config,
    resolve_world,
    split_settings,
)
from .exact_solution import validate_solvability
from .export import write_or_show_figure
from .progress import handle_stop_signals, log, open_progress_bar
from .worker_options import accepts_worker_options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = (
    *("label", "solved", "diverged", "failed", "unfinished", "score", "score_error", "score_sd"),
    *("earned", "error", "solved_steps", "solved_seconds"),
)
COLUMN_HEADINGS = {
    "solved": "ends solved",
    "score_error": "standard error",
    "earned": "training return",
    "solved_steps": "first solved, steps",
    "solved_seconds": "seconds",
}


def _summarize_agent(label: str, world: World, metrics: EvaluationMetrics) -> dict[str, Any]:
    """Return the summary row of a trained agent with evaluation `metrics` in `world`."""
    return dict.fromkeys(("label", "learner", "seeds", *COLUMNS, "failure")) | {
        "label": label,
        "seeds": 1,
        "solved": int(metrics.solved) if has_solved_criterion(world, [metrics]) else None,
        "diverged": 0,
        "failed": 0,
        "unfinished": 0,
        "score": metrics.score,
        "score_error": metrics.score_error,
    }


class Comparison:
    """The result of `compare`. Its attributes are the keys of `compare --json`."""

    def __init__(
        self, job: "ComparisonJob", results: Sequence[VariantResult], agent_rows: Sequence[dict[str, Any]]
    ) -> None:
        self._job = job
        self._world = job.world
        self._results = results
        self.world = job.world.title
        self.seeds = job.seed_count if results else 1
        self._agent_rows = agent_rows
        self.results = [*(result.compute_summary() for result in results), *agent_rows]

    def count_runs(self, column: str) -> int:
        """Return the total of `column` over the learners' rows: "seeds" (finished), "failed" or "unfinished"."""
        return sum(row[column] for row in self.results[: len(self._results)])

    def _create_figure(self, metric: str | None = None, against: str | None = None) -> "Figure":
        metric = _parse_metric_name(metric) or self._job.metric
        if against:
            return comparisons.create_sensitivity_figure(
                self._world, self._results, self._job.parse_varied_name(against), metric
            )
        agent_scores = {row["label"]: row["score"] for row in self._agent_rows}
        return comparisons.create_comparison_figure(self._world, self._results, metric, agent_scores)

    @property
    def curves(self) -> dict[str, list[Any]]:
        """The learning curves: the columns of `curves.csv`, in the form that `pandas.DataFrame` accepts."""
        names, batches = tables.build_comparison_table(self._world, self._results)
        rows = list(chain.from_iterable(batches))
        return {name: [row[index] for row in rows] for index, name in enumerate(names)}

    def plot(self, path: PathLike | None = None, *, figure: str | None = None, against: str | None = None) -> "Figure":
        """Return a plot of the mean learning curves of the metric `figure`.

        With `against`, the name of a varied setting, plot the metric against that setting instead. The plot is written
        to `path` (.png, .svg or .pdf) or, without one, shown in a notebook.
        """
        return write_or_show_figure(self._create_figure(figure, against), path)

    def save(self, folder: PathLike) -> Path:
        """Write the table, curves, plots and each variant's best run to the directory `folder`, and return it."""
        output_directory = parse_path(folder)
        job = self._job
        validate_output_directory(output_directory, job.output_files)
        input_paths = [parse_path(agent) for agent in job.trained_agents if isinstance(agent, str | os.PathLike)]
        comparisons.write_comparison(
            output_directory, self._world, self._results, job.metric, job.x_setting, self._agent_rows, input_paths
        )
        return output_directory

    def __repr__(self) -> str:
        rows = [
            row
            | {"solved": None if row["solved"] is None or not row["seeds"] else f"{row['solved']} of {row['seeds']}"}
            for row in self.results
        ]
        omitted = {name for name in ("failed", "unfinished") if not self.count_runs(name)}
        if all(row["solved"] is None for row in rows):
            omitted |= {"solved", "solved_steps", "solved_seconds"}
        columns = [name for name in COLUMNS if name not in omitted]
        headings = [COLUMN_HEADINGS.get(name, name.replace("_", " ")) for name in columns]
        return format_table([headings, *([row[name] for name in columns] for row in rows)])

    def _repr_png_(self) -> bytes:
        return plots.render_png(self._create_figure())


def _to_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _parse_vary(vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    value_lists = {name: _to_list(vary[name]) for name in vary} if isinstance(vary, Mapping) else None
    if value_lists is None or not all(value_lists.values()):
        raise BadInput(f"cannot read vary={vary!r:.60}; give settings and their values, as in {{'alpha': [0.1, 0.5]}}")
    return {name: [parse_setting_value(name, value) for value in values] for name, values in value_lists.items()}


def _parse_metric_name(metric: str | None) -> str | None:
    if metric is not None and (metric := str(metric).strip().lower()) not in METRIC_TITLES:
        raise create_unknown_name_error("figure", metric, METRIC_TITLES)
    return metric


def is_trained_agent(entry: Any) -> bool:
    """Return whether `entry` specifies a trained agent rather than a learner."""
    if isinstance(entry, UserLearnerRef | type | None):
        return False
    if not isinstance(entry, str | os.PathLike):
        return True
    if file_type := detect_python_file_type(entry):
        return file_type == "agent"
    return entry not in LEARNERS and (bool(Path(entry).suffix) or os.path.isfile(entry) or is_sb3_agent(entry))


class ComparisonJob:
    """A comparison. The constructor validates the arguments, and `execute` runs it."""

    def __init__(
        self,
        world: WorldLike,
        settings: Overrides,
        *,
        learners: Any,
        vary: Mapping[str, Iterable[Any]],
        seeds: int,
        seed: int | None,
        preset: str | None,
        cores: int | None,
        episodes: int | None = None,
        figure: str | None = None,
        against: str | None = None,
        checkpoint_options: CheckpointOptions | None = None,
    ) -> None:
        if cores is not None and parse_integer("cores", cores) < 1:
            raise BadInput(f"cores cannot be {cores}: it must be 1 or more")
        self.core_count = min(int(cores), os.cpu_count() or 1) if cores else -1
        self.seed_count = parse_integer("seeds", seeds)
        world_settings, overrides = split_settings(settings)
        self.episodes = None if episodes is None else parse_integer("episodes", episodes)
        self.varied_settings = _parse_vary(vary)
        self.metric = _parse_metric_name(figure)
        if against:
            self.x_setting: str | None = self.parse_varied_name(against)
        else:
            self.x_setting = next((name for name in vary if len(self.varied_settings[name]) > 1), None)
        for name in vary:
            if name in overrides or name in world_settings:
                raise BadInput(f"{name} is both set and varied; leave one out")
        base_world = resolve_world(world, world_settings)
        self.world = base_world
        entries = _to_list(learners) or [None]
        self.trained_agents = [entry for entry in entries if is_trained_agent(entry)]
        self._checkpoint_options = checkpoint_options or CheckpointOptions()
        if self._checkpoint_options.vecnormalize is not None and not any(map(is_sb3_agent, self.trained_agents)):
            raise BadInput("--vecnormalize is for a Stable-Baselines3 model; add one with --agent, or leave it out")
        base_configs = [
            resolve_run_config(base_world, entry, preset, seed, {}) for entry in entries if not is_trained_agent(entry)
        ]
        if not base_configs and (overrides or vary):
            raise BadInput(
                f"settings do not apply to trained agents; add a learner, or omit {', '.join([*overrides, *vary])}"
            )
        learner_refs = [config.learner for config in base_configs]
        if "td" in learner_refs and "policy" in overrides:
            overrides = {**overrides, "policy": resolve_policy(overrides["policy"], base_world)}
        if "td" in learner_refs and "policy" in vary:
            self.varied_settings["policy"] = [
                resolve_policy(policy, base_world) for policy in self.varied_settings["policy"]
            ]
        self.variants = (
            build_variants(base_world, learner_refs, self.varied_settings, overrides, preset, base_configs[0].seed)
            if base_configs
            else []
        )
        if (
            self.metric
            and self.variants
            and not any(variant.has_metric(self.metric, base_world) for variant in self.variants)
        ):
            raise BadInput(f"none of these runs has the metric {self.metric}; choose another, such as greedy")
        self.cache = RunCache()
        self.output_files = comparisons.get_output_files(self.variants, self.x_setting)
        for variant_world in {base_world, *(variant.world or base_world for variant in self.variants)}:
            configs = [variant.config for variant in self.variants if variant.world is variant_world]
            validate_solvability(variant_world, *(config.build_settings(variant_world).gamma for config in configs))

    def parse_varied_name(self, name: str) -> str:
        """Return the normalised setting `name`, or raise BadInput if that setting is not varied."""
        if (name := name.strip().lower().replace("-", "_")) not in self.varied_settings:
            raise BadInput(f"cannot plot against {name}, which is not varied; add --vary {name}=…")
        return name

    def _open_agent(self, agent: AgentLike) -> LoadedAgent:
        """Load `agent`. If it is a save that requires its learner's code, try each learner of this comparison."""
        options = self._checkpoint_options if is_sb3_agent(agent) else None
        try:
            return open_agent(agent, self.world, {}, False, checkpoint_options=options)
        except CodeRequiredError:
            for learner in dict.fromkeys(variant.config.learner for variant in self.variants):
                with suppress(BadInput):  # the save belongs to another learner
                    return open_agent(agent, self.world, {}, False, learner)
            raise

    def execute(self, cancel_token: CancelToken, progress: bool = True) -> Comparison:
        """Return the runs that finished before `cancel_token` was cancelled, with a progress bar if `progress` is true.

        Raise the first failure if every run failed.
        """
        evaluation_token = CancelToken(condition=lambda: cancel_token.is_cancelled, error_type=KeyboardInterrupt)
        agent_rows: dict[str, dict[str, Any]] = {}
        for agent in self.trained_agents:
            label, world, policy, gamma, _ = self._open_agent(agent)
            label = f"{label} ({len(agent_rows) + 1})" if label in agent_rows else label
            with closing(policy):
                metrics = evaluate_policy(world, policy, gamma, cancel_token=evaluation_token)
            agent_rows[label] = _summarize_agent(label, world, metrics)
        with open_progress_bar(self.world.title, progress) as show_progress:
            results = run_variants(
                self.world,
                self.variants,
                self.seed_count,
                episodes=self.episodes,
                cores=self.core_count,
                progress=show_progress,
                cancel_token=cancel_token,
                store=self.cache,
            )
        if not any(result.trials or result.unfinished_count for result in results):
            raise_first_failure(results)
        if self.cache.loaded_count:
            log.warning(f"reused {self.cache.loaded_count} finished runs from {self.cache.directory}")
        for result in results:
            if result.failures:
                seed, message = result.failures[0]
                count = f"{len(result.failures)} of {self.seed_count} runs"
                log.warning(f"{result.variant.label}: {count} failed; seed {seed}: {message}")
        return Comparison(self, results, list(agent_rows.values()))

    def release_cache(self, comparison: Comparison) -> None:
        """Delete the cached runs if `comparison` is complete, and otherwise log how to resume it."""
        if not (comparison.count_runs("failed") or comparison.count_runs("unfinished")):
            self.cache.delete_runs()
        elif cached_count := self.cache.loaded_count + self.cache.stored_count:
            run_count = self.seed_count * len(self.variants)
            log.warning(f"{cached_count} of {run_count} runs are stored; the same comparison resumes from there")


@accepts_worker_options
def compare(
    world: WorldLike,
    learners: Iterable[LearnerLike | AgentLike] | LearnerLike | None = None,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = 10,
    seed: int = 0,
    preset: str | None = None,
    cores: int | None = None,
    episodes: int | None = None,
    figure: str | None = None,
    against: str | None = None,
    trust: bool = False,
    vecnormalize: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Run each learner with each combination of the values in `vary` on the same seeds, as `qscope compare` does.

    After a failed run or an interruption, the same call repeats only the runs that did not finish.

    Args:
        world: A world's name or file, or a class or function that creates a Gymnasium environment.
        learners: Algorithm names, or your own .py files or classes. A trained agent among them is evaluated once.
        vary: The values to try for each setting, as in `{"alpha": [0.1, 0.5]}`.
        seeds: The number of seeds for each variant.
        seed: The first seed.
        preset: The name of a set of hyperparameters.
        cores: The number of CPU cores to use; all by default.
        episodes: The length of each run in episodes, instead of steps.
        figure: The metric to plot.
        against: The varied setting on the x axis of the sensitivity plot; the first by default.
        trust: Allow Stable-Baselines3 checkpoints to be unpickled, which can run any code.
        vecnormalize: The VecNormalize statistics of every such checkpoint; by default, the file beside each.
        progress: Whether to show a progress bar.
        **settings: World settings, and hyperparameters for each learner that has them. Also `call_timeout`.
    """
    learners = settings.pop("learner", None) if learners is None else learners  # the flag's name
    job = ComparisonJob(
        world,
        settings,
        learners=learners,
        vary=vary or {},
        seeds=seeds,
        seed=seed,
        preset=preset,
        cores=cores,
        episodes=episodes,
        figure=figure,
        against=against,
        checkpoint_options=CheckpointOptions(trust, vecnormalize),
    )
    with handle_stop_signals() as cancel_token:
        comparison = job.execute(cancel_token, progress)
    job.release_cache(comparison)
    if comparison.count_runs("unfinished"):
        raise KeyboardInterrupt
    return comparison
