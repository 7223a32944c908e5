"""The status text and the metric rows that describe the current run."""

from dataclasses import dataclass
from enum import IntEnum

from qscope.evaluation.reference_solution import ReferenceSolution
from qscope.game.services.training_client import TrainingClient
from qscope.game.viewmodels.formatting import (
    format_compact,
    format_duration,
    format_fixed,
    format_number,
    format_percent,
    format_significant,
)
from qscope.training.interactive.snapshot import RunSnapshot
from qscope.training.learner_registry import get_learner_class
from qscope.training.run_state import EvaluationRecord

MIN_ETA_SECONDS = 10


class MetricPriority(IntEnum):
    """The priority of a metric row. When space is short, the rows of lowest priority are dropped first."""

    LOW = 0
    MEDIUM = 1
    HIGH = 2


@dataclass(frozen=True)
class MetricRow:
    name: str
    value: str  # empty for a heading
    tooltip: str
    priority: MetricPriority = MetricPriority.HIGH
    is_success: bool = False


def get_started_snapshot(snapshot: RunSnapshot | None) -> RunSnapshot | None:
    """Return `snapshot` if its run has taken a step or was warm-started, and otherwise None."""
    return snapshot if snapshot and (snapshot.steps or snapshot.is_warm_start) else None


def get_train_label(training: TrainingClient) -> str:
    """Return the label of the train button for the state of `training`."""
    snapshot = training.snapshot
    if training.status.is_running:
        return "Pause"
    if not (snapshot and snapshot.steps):
        return "Train"
    return "Train more" if snapshot.steps >= snapshot.settings.steps else "Resume"


def build_metric_rows(training: TrainingClient, solution: ReferenceSolution | None) -> list[MetricRow]:
    """Return the status row, the run's metrics and, under a heading, the latest evaluation of `training`.

    `solution` is the world's reference solution, if it has been computed.
    """
    snapshot = get_started_snapshot(training.snapshot)
    status = _format_status(training, solution)
    is_prediction = bool(get_learner_class(training.run_config.learner).constant_arrays)
    if is_prediction:
        tooltip = "Solved means that the values are within 2% of the policy's true values."
    elif solution and solution.warning:
        tooltip = f"Here {solution.warning}."
    else:
        tooltip = "Solved means that the greedy policy performs like the optimal policy."
    rows = [MetricRow("Status", status, tooltip, is_success=status.startswith("Solved"))]
    if snapshot:
        rows += _build_run_rows(snapshot)
    if snapshot and snapshot.latest_evaluation:
        if is_prediction:
            rows += _build_prediction_rows(snapshot.latest_evaluation)
        else:
            rows += _build_evaluation_rows(snapshot.latest_evaluation, solution)
        if snapshot.world.capabilities.is_slow and (episode_count := snapshot.latest_evaluation.metrics.episodes):
            tooltip = "The number of evaluation episodes. A slow environment is evaluated on few."
            rows.append(MetricRow("Episodes scored", f"{episode_count:,}", tooltip))
    return rows


def select_by_priority(rows: list[MetricRow], max_rows: int) -> list[MetricRow]:
    """Return the `max_rows` highest-priority `rows` in their original order. HIGH rows are always included."""
    top_rows = sorted(rows, key=lambda row: -row.priority)[: max(max_rows, 0)]
    return [row for row in rows if row in top_rows or row.priority == MetricPriority.HIGH]


def get_worst_start(training: TrainingClient) -> tuple[float, ...] | None:
    """Return the worst start state of the latest evaluation of `training`, or None if there is none."""
    snapshot = get_started_snapshot(training.snapshot)
    return snapshot.latest_evaluation.metrics.worst if snapshot and snapshot.latest_evaluation else None


def _format_status(training: TrainingClient, solution: ReferenceSolution | None) -> str:
    snapshot = training.snapshot
    is_running = training.status.is_running
    if snapshot is None:
        return "No run" if training.worker.is_synced else "Getting ready…"
    if snapshot.steps < snapshot.end_step and not is_running:
        return "Looking back"
    is_solved = (
        get_started_snapshot(snapshot) and snapshot.latest_evaluation and snapshot.latest_evaluation.metrics.solved
    )
    if solution and not solution.is_solvable and not is_solved and snapshot.policy.target_policy_probs is None:
        return "No win to learn"
    if is_running:
        return "Solved, training" if is_solved else "Training"
    if is_solved or not get_started_snapshot(snapshot):
        return "Solved" if is_solved else "Not started"
    if snapshot.steps < snapshot.settings.steps:
        return "Paused"
    has_solved_criterion = snapshot.world.evaluation.has_success_signal or snapshot.world.is_finite
    return "Finished, not solved" if has_solved_criterion else "Finished"


def _format_return(episode_return: float) -> str:
    if abs(episode_return) < 10:
        return format_fixed(episode_return, 2)
    return format_fixed(episode_return, 1 if abs(episode_return) < 1000 else 0)


def _format_standard_error(error: float) -> str:
    if error < 1:
        return format_significant(error, 2)
    return format_significant(error, 1 if error < 10 else 0)


def _build_run_rows(snapshot: RunSnapshot) -> list[MetricRow]:
    rows = [
        MetricRow("Steps", f"{snapshot.steps:,}", "Steps taken in the world so far."),
        MetricRow("Episodes", f"{snapshot.episodes:,}", "Episodes finished so far.", MetricPriority.MEDIUM),
    ]
    if not get_learner_class(snapshot.learner).is_interactive:
        rows = [
            MetricRow("Steps", f"{snapshot.steps:,}", "States backed up so far."),
            MetricRow("Sweeps", f"{snapshot.episodes:,}", "Passes over all the states so far."),
        ]
    if (remaining_seconds := snapshot.remaining_seconds or 0) > MIN_ETA_SECONDS:
        rows.insert(
            1,
            MetricRow(
                "Time left", format_duration(remaining_seconds), "Estimated training time remaining, at full speed."
            ),
        )
    if "change" in snapshot.learner_metrics:
        tooltip = "The largest change of any value in the last sweep."
        rows.append(
            MetricRow(
                "Largest change", format_compact(snapshot.learner_metrics["change"]), tooltip, MetricPriority.MEDIUM
            )
        )
    for stage in reversed(snapshot.stages):
        cost_text = f"{format_compact(stage.steps)}, {stage.seconds:.2f} s"
        if not stage.solved:
            cost_text += " ✗"
        tooltip = "A curriculum stage: its steps and training time."
        rows.append(MetricRow(stage.title, cost_text, tooltip, MetricPriority.MEDIUM))
    if snapshot.best_evaluation and snapshot.policy.target_policy_probs is None:
        best_evaluation = snapshot.best_evaluation
        tooltip = "The return and the step of the best periodic evaluation. A save includes that checkpoint."
        best_text = f"{_format_return(best_evaluation.metrics.score)} at {format_compact(best_evaluation.steps)}"
        rows.append(MetricRow("Best checkpoint", best_text, tooltip, MetricPriority.LOW))
    if "loss" in snapshot.learner_metrics:
        tooltip = "The last batch's mean squared error."
        rows.append(MetricRow("Loss", format_number(snapshot.learner_metrics["loss"]), tooltip, MetricPriority.LOW))
    return rows


def _build_prediction_rows(evaluation: EvaluationRecord) -> list[MetricRow]:
    metrics = evaluation.metrics
    rows = [
        MetricRow(
            f"EVALUATED AT STEP {evaluation.steps:,}", "", "The values are periodically compared with the true V."
        )
    ]
    if metrics.estimate is not None and metrics.value is not None and metrics.error is not None:
        rows += [
            MetricRow(
                "V at the start", format_significant(metrics.estimate, 3), "The estimated value of the start state."
            ),
            MetricRow(
                "True V there",
                format_significant(metrics.value, 3),
                "The policy's true value, computed from the transition model.",
            ),
            MetricRow(
                "Error vs true V",
                format_significant(metrics.error, 3),
                "The root mean square error over the states that the policy visits.",
            ),
        ]
    return rows


def _build_evaluation_rows(evaluation: EvaluationRecord, solution: ReferenceSolution | None) -> list[MetricRow]:
    metrics = evaluation.metrics
    rows = [
        MetricRow(
            f"EVALUATED AT STEP {evaluation.steps:,}", "", "The policy is periodically evaluated without exploration."
        )
    ]
    if metrics.stuck is not None and metrics.win_rate is not None:
        optimum = solution.optimal_metrics if solution else None
        optimal_win_rate = (optimum.win_rate or 0) if optimum else 1
        wins_text = format_percent(metrics.win_rate)
        if optimal_win_rate < 0.995:
            wins_text += f" (best {format_percent(optimal_win_rate)})"
        steps_text = "–" if metrics.mean_steps is None else format_fixed(metrics.mean_steps, 1)
        if optimum and optimum.mean_steps and metrics.win_rate > 0.95 * optimal_win_rate:
            steps_text += f" (best {optimum.mean_steps:.1f})"
        loop_tooltip = "The fraction of start states from which the greedy policy never terminates."
        rows += [
            MetricRow("Wins", wins_text, "The win rate without exploration, and that of the optimal policy."),
            MetricRow("Stuck in a loop", format_percent(metrics.stuck), loop_tooltip),
            MetricRow("Steps to win", steps_text, "The mean length of the winning episodes, and the optimum."),
        ]
    elif metrics.win_rate is not None and solution and solution.world.evaluation.is_score_based:
        tooltip = "The win rate without exploration, over a sample of episodes."
        rows.append(MetricRow("Wins", format_percent(metrics.win_rate), tooltip))
    return_text = _format_return(metrics.score)
    if metrics.score_error:
        return_text += f" ± {_format_standard_error(metrics.score_error)}"
    sample_note = f", over {metrics.episodes:,} fixed episodes; ± is the standard error" if metrics.episodes else ""
    rows.append(MetricRow("Evaluation return", return_text, f"The mean return without exploration{sample_note}."))
    if metrics.error is not None:
        tooltip = "The mean absolute error of Q against Q*."
        rows.append(MetricRow("Error vs Q*", format_fixed(metrics.error, 3), tooltip, MetricPriority.MEDIUM))
    return rows
