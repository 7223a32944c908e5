"""The prompt for the file name under which a run or a maze is saved."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from qscope.core.directories import get_data_directory
from qscope.game.modes.editor import EditMode
from qscope.game.modes.manager import ModeManager
from qscope.game.services.file_saver import FileSaver
from qscope.game.services.training_client import TrainingClient
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.storage import saves
from qscope.storage.files import sanitize_file_name
from qscope.training.learner_registry import get_short_name


@dataclass(eq=False)
class SavePrompt:
    modes: ModeManager
    training: TrainingClient
    saver: FileSaver
    stack: LayerStack

    def open_prompt(self) -> None:
        """Prompt for a name, and save the maze in Edit mode or the run in any other mode."""
        mode = self.modes.current
        if isinstance(mode, EditMode):
            self._save_maze(mode)
        else:
            name = f"{self.training.world.title} {get_short_name(self.training.run_config.learner).rpartition(':')[2]}"
            self._prompt_for_name("A name for this run.", name, saves.SUFFIX, lambda path, _: self.saver.save_run(path))

    def _save_maze(self, editor: EditMode) -> None:
        def write(path: Path, name: str) -> None:
            editor.update_plan(name=name[:200])
            editor.finish_stroke()
            self.saver.save_maze(editor.world, path)

        self._prompt_for_name("A name for this maze.", editor.world.title, ".toml", write)

    def _prompt_for_name(self, text: str, name: str, suffix: str, write: Callable[[Path, str], object]) -> None:
        def save_as(input_text: str) -> None:
            path = get_data_directory() / (sanitize_file_name(input_text) + suffix)
            if path.exists():
                self.stack.open_confirmation(
                    f"“{path.name}” exists. Replace it?", "Replace", lambda: write(path, input_text)
                )
            else:
                write(path, input_text)

        self.stack.open_prompt(text, "Save", name, save_as)
