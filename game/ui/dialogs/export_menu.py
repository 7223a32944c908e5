"""The Export menu."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Concatenate, ParamSpec

from qscope.core.directories import get_data_directory
from qscope.game.modes.manager import ModeManager
from qscope.game.services.comparison import Comparison
from qscope.game.services.file_saver import FileSaver
from qscope.game.services.jobs import Job
from qscope.game.services.training_client import TrainingClient
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.worlds import BadInput
from qscope.storage.files import reserve_unique_path
from qscope.training.run_state import RunState

P = ParamSpec("P")
EXPORT_LABELS = {
    "screenshot": "Screenshot (PNG)",
    "episode": "This episode (GIF)",
    "recording": "This episode (recording, to replay here)",
    "learning": "Learning, from random to expert (GIF)",
    "plot": "Learning curve (PNG)",
    "curve": "Learning curve (CSV)",
    "map": "The learner's map, for a slide (PNG)",
    "network": "The learner's network, for a slide (PNG)",
    "values": "The learner's values (CSV)",
    "agent": "The learner's agent (ONNX)",
}
CHECKPOINT_EXPORTS = ("values", "agent", "map", "network")


@dataclass(eq=False)
class ExportMenu:
    modes: ModeManager
    training: TrainingClient
    saver: FileSaver
    stack: LayerStack

    def open_menu(self) -> None:
        self.stack.open_menu_under("Export", EXPORT_LABELS, self.run_export)

    def run_export(self, kind: str) -> None:
        """Start the export `kind`, a key of EXPORT_LABELS. Raise BadInput if there is nothing to export."""
        from qscope.export import gifs, map_figure, network_figure, onnx_graph, plots, screenshots, tables

        episode = self.modes.current.episode
        agent = self.modes.current.agent

        def write_export(
            suffix: str, write: Callable[Concatenate[Path, P], object], *arguments: P.args, **options: P.kwargs
        ) -> Path:
            path = reserve_unique_path(get_data_directory() / "exports", f"{self.training.world.title} {kind}", suffix)
            write(path, *arguments, **options)
            return path

        run_exporters: dict[str, Callable[[RunState, Job], Path]] = {
            "learning": lambda run_state, job: write_export(
                ".gif", gifs.write_learning_gif, run_state, job.set_progress
            ),
            "plot": lambda run_state, job: write_export(".png", plots.write_plot, run_state),
            "map": lambda run_state, job: write_export(".png", map_figure.write_map, run_state),
            "network": lambda run_state, job: write_export(".png", network_figure.write_network, run_state),
            "curve": lambda run_state, job: write_export(".csv", tables.write_curve, run_state),
            "values": lambda run_state, job: write_export(".csv", tables.write_values, run_state, job.set_progress),
            "agent": lambda run_state, job: write_export(".onnx", onnx_graph.write_onnx, run_state),
        }
        if kind in run_exporters:
            if kind not in CHECKPOINT_EXPORTS and not (self.training.snapshot and self.training.snapshot.steps):
                raise BadInput("there is no training run to export yet; press Train first")
            self.saver.start_run_write(run_exporters[kind], "Exporting", complete=kind not in CHECKPOINT_EXPORTS)
        elif kind == "recording":
            self.saver.save_recording(episode)
        elif kind == "screenshot":
            surface = self.stack.capture_screenshot()
            self.saver.start_write(lambda job: write_export(".png", screenshots.write_png, surface))
        elif not episode.transitions:
            raise BadInput("there is no episode to export yet; play or watch one first")
        else:
            # A frame shows the values of its state alone, which are not those of a policy with a hidden state.
            policy = None if agent.policy and agent.policy.hidden_size else agent.policy
            episode_arguments = (episode.world, episode.states, policy)
            status = episode.transitions[-1].status
            self.saver.start_write(
                lambda job: write_export(
                    ".gif", gifs.write_episode_gif, *episode_arguments, job.set_progress, status=status
                ),
                "Exporting",
            )

    def export_comparison(self, comparison: Comparison) -> None:
        from qscope.export import comparisons

        outcome = comparison.outcome
        metric = comparison.visible_metric
        assert outcome

        def write_files(job: Job) -> Path:
            output_directory = reserve_unique_path(
                get_data_directory() / "exports", f"{outcome.world.title} comparison", ""
            )
            comparisons.write_comparison(output_directory, outcome.world, outcome.results, metric)
            return output_directory

        self.saver.start_write(write_files, "Exporting")
