"""The options with which the window is launched."""

from dataclasses import dataclass
from pathlib import Path

from qscope.game.services.players import Player
from qscope.game.worlds import World
from qscope.training.run_config import RunConfig
from qscope.training.run_state import RunState


@dataclass(frozen=True)
class LaunchOptions:
    mode: str = "play"
    world: World | None = None
    run_config: RunConfig | None = None
    use_curriculum: bool = False
    step_rate: float | None = None
    file: Path | None = None  # a save, a recording, a checkpoint or a user's agent
    trusted_world: World | None = None  # the world that the user specified for `file`; its code may run
    statistics_name: str = ""  # the value of --vecnormalize, if `file` is a Stable-Baselines3 checkpoint
    run_state: RunState | None = None  # an already loaded run to resume
    agent: Player | None = None  # an already loaded agent to select
    use_best: bool = False  # use a save's best checkpoint instead of its latest
    lesson: str | None = None
    level: str | None = None
    show_home: bool = False
