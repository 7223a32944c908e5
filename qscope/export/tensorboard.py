"""Log a run's metrics for TensorBoard during training."""

from pathlib import Path

from qscope.core.optional_imports import import_optional
from qscope.storage.files import translate_os_errors
from qscope.training.run import Run

EVALUATION_METRICS = ("score", "win_rate", "mean_steps", "estimate", "error")


class TensorBoardLogger:
    def __init__(self, log_directory: Path) -> None:
        tensorboardx = import_optional("tensorboardX", "tensorboard", "--tensorboard")
        with translate_os_errors("write in", log_directory, "choose another directory"):
            log_directory.mkdir(parents=True, exist_ok=True)
            self._writer = tensorboardx.SummaryWriter(str(log_directory.absolute()), flush_secs=5)
        self._run: Run | None = None
        self._step_offset = 0
        self._last_logged_step = 0
        self._logged_episodes = 0

    def log_evaluations(self, run: Run) -> None:
        """Log each new evaluation of `run`, with the mean of the training episodes since the previous one.

        The stages of a curriculum share one step axis.
        """
        if run is not self._run:
            self._step_offset += self._run.steps if self._run else 0
            self._run = run
            self._last_logged_step = -1
            self._logged_episodes = 0
        for evaluation in (record for record in run.get_past_evaluations() if record.steps > self._last_logged_step):
            metrics = evaluation.metrics.to_dict()
            scalars = {f"greedy/{name}": metrics[name] for name in EVALUATION_METRICS}
            scalars |= {f"learner/{name}": value for name, value in evaluation.learner_metrics.items()}
            rows = run.curve[(run.curve["steps"] <= evaluation.steps) & (run.curve["episodes"] > self._logged_episodes)]
            if len(rows):
                scalars |= {
                    f"episodes/{name}": rows[f"total_{name}"].sum() / rows["count"].sum()
                    for name in ("score", "length")
                }
                self._logged_episodes = rows["episodes"][-1]
            for tag, value in scalars.items():
                if value is not None:
                    self._writer.add_scalar(tag, float(value), self._step_offset + evaluation.steps)
            self._last_logged_step = evaluation.steps

    def close(self) -> None:
        self._writer.close()
