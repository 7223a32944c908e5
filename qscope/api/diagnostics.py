"""Diagnose errors in an environment, a learner, a level or a lesson."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qscope.core.formatting import format_table
from qscope.evaluation.reference_solution import compute_reference_solution
from qscope.evaluation.sampling import compute_standard_error
from qscope.experiments.world_checks import DEFAULT_SAMPLING_SECONDS, diagnose_world
from qscope.game.course.lessons import read_lesson
from qscope.game.course.levels import Level, read_level
from qscope.game.viewmodels.formatting import format_count
from qscope.game.worlds import BadInput
from qscope.game.worlds.findings import CheckReport
from qscope.game.worlds.python_files import detect_python_file_type
from qscope.game.worlds.solver.optimal_values import get_transition_model
from qscope.game.worlds.world_types import WorldError
from qscope.storage.library import detect_toml_file_type
from qscope.training.learner_registry import is_user_learner, load_user_learner
from qscope.training.run_config import RunConfig

from .arguments import WorldLike, parse_path, resolve_world, split_settings
from .worker_options import accepts_worker_options


@dataclass(frozen=True)
class Diagnosis:
    """The result of `check`. Its fields, apart from `verdict`, are the keys of `check --json`."""

    findings: list[dict[str, str]]  # each has the keys "kind" and "text"
    verdict: str = "nothing found"  # the summary that is shown if `findings` is empty
    passed: list[str] = field(default_factory=list)  # the kinds that were searched for, and not found
    skipped: list[dict[str, str]] = field(default_factory=list)  # each has the keys "kind" and "reason"
    baselines: list[dict[str, Any]] = field(default_factory=list)  # policy, mean_return, return_error and episodes

    def __repr__(self) -> str:
        sections = ["\n".join(f"{finding['kind']}: {finding['text']}" for finding in self.findings) or self.verdict]
        kinds_by_reason: dict[str, list[str]] = {}
        for entry in self.skipped:
            kinds_by_reason.setdefault(entry["reason"], []).append(entry["kind"])
        sections.append("\n".join(f"skipped {', '.join(kinds)}: {reason}" for reason, kinds in kinds_by_reason.items()))
        if self.baselines:
            headings = "baseline", "mean return", "standard error", "episodes"
            sections.append(format_table([headings, *(list(baseline.values()) for baseline in self.baselines)]))
        return "\n\n".join(filter(None, sections))


def _create_diagnosis(report: CheckReport) -> Diagnosis:
    return Diagnosis(
        [{"kind": finding.kind, "text": finding.text} for finding in report.findings],
        passed=report.passed,
        skipped=[{"kind": kind, "reason": reason} for kind, reason in report.skipped.items()],
        baselines=[
            {
                "policy": policy,
                "mean_return": float(np.mean(returns)),
                "return_error": compute_standard_error(np.array(returns)),
                "episodes": len(returns),
            }
            for policy, returns in report.baselines
        ],
    )


def _diagnose_learner(learner: Any, like: str) -> Diagnosis:
    from qscope.grading.conformance import check_conformance, parse_reference_algorithm

    like = parse_reference_algorithm(like)
    if not is_user_learner(learner):
        raise BadInput(f"--like requires the .py file of a user-defined learner, not {learner!s:.60}")
    conformance = check_conformance(load_user_learner(learner).learner_class.code, like)
    summary = f"it updates as {like} does, on all {conformance.matched_step_count} steps"
    return Diagnosis(
        [{"kind": conformance.finding_kind, "text": conformance.text}] if conformance.finding_kind else [], summary
    )


def _find_unreachable_objectives(level: Level) -> Iterator[str]:
    """Yield a message for each objective of `level` that the exact solution proves unreachable."""
    world = level.world
    play_objective = level.play
    race_objective = level.beat
    if world.tabular is None:
        return
    reference = compute_reference_solution(world, world.gamma)
    if world.evaluation.has_success_signal and reference.optimal_metrics and not reference.optimal_metrics.win_rate:
        yield reference.warning or "even the optimal policy never wins"
    elif reference.optimal_metrics and len(world.tabular.noise_outcomes) == 1:
        if (
            play_objective
            and play_objective.score is not None
            and len(get_transition_model(world.tabular).start_indices) == 1
            and play_objective.score > reference.optimal_metrics.score
        ):
            optimal_score = reference.optimal_metrics.score
            required_score = play_objective.score
            yield f"[play] asks for a score of {required_score:g}, and the optimal policy scores {optimal_score:g}"
        if race_objective and race_objective.opponent == "tutor":
            yield "the trained agent plays this world perfectly, so a race is at best a draw; choose the pro"


def _diagnose_level(name: str) -> Diagnosis:
    level = read_level(name)
    findings = [{"kind": "out-of-reach", "text": text} for text in _find_unreachable_objectives(level)]
    challenge = level.train
    summaries = []
    if challenge is None:
        return Diagnosis(findings)
    configs = {
        "start": challenge.create_initial_config(),
        **({"solution": challenge.create_solution_config()} if challenge.spec.solution else {}),
    }
    for config_name, config in configs.items():
        result = challenge.evaluate_config(
            config, rewards=challenge.solution_rewards if config_name == "solution" else {}
        )
        outcome = "wins" if result.is_won else "loses"
        metrics_text = ", ".join(f"{value:.3g}" for value in result.metric_values)
        summaries.append(
            f"its {config_name} {outcome}, with {metrics_text}" + f" ({result.verdict})" * bool(result.verdict)
        )
        if result.is_won == (config_name == "start"):
            findings.append({"kind": f"{config_name}-{outcome}", "text": summaries[-1]})
    return Diagnosis(findings, "; ".join(summaries))


@accepts_worker_options
def check(
    world: WorldLike,
    *,
    like: str | None = None,
    gamma: float | None = None,
    seconds: float | None = None,
    **settings: Any,
) -> Diagnosis:
    """Diagnose errors in `world`, or in a level or lesson file, as `qscope check` does.

    `gamma` is the discount factor of the optimal policy, and `settings` are the world's settings. With `like`, the name
    of a built-in algorithm, `world` is your own learner, whose updates are compared with that algorithm's. `seconds`
    is the time budget for sampling a Gymnasium environment.
    """
    if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
        raise BadInput(f"seconds cannot be {seconds!r:.40}: it must be a positive number")
    if like is not None:
        if gamma is not None or seconds or settings:
            raise BadInput("--like supplies the learner's transitions and settings; leave the other options out")
        return _diagnose_learner(world, like)
    if isinstance(world, str | os.PathLike) and detect_python_file_type(world) == "learner":
        raise BadInput(f"{world} is a learner; specify the reference algorithm, as in --like q-learning")
    if isinstance(world, str | os.PathLike) and (file_type := detect_toml_file_type(parse_path(world))):
        if gamma is not None or settings:
            raise BadInput(f"a {file_type} file defines its settings; omit gamma and the other setting options")
        if file_type == "lesson":
            return Diagnosis([], f"it opens, with {format_count(len(read_lesson(os.fspath(world)).pages), 'part')}")
        return _diagnose_level(os.fspath(world))
    world_settings, overrides = split_settings({"gamma": gamma, **settings})
    try:
        resolved_world = resolve_world(world, world_settings)
    except WorldError as error:
        if error.finding is None:
            raise
        return _create_diagnosis(CheckReport([error.finding]))
    gamma = RunConfig.from_world(resolved_world, overrides=overrides).build_settings(resolved_world).gamma
    return _create_diagnosis(diagnose_world(resolved_world, gamma, seconds=seconds or DEFAULT_SAMPLING_SECONDS))
