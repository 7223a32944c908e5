"""Level files, which define up to three objectives in a world: play it, beat an agent, and train an agent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from qscope.core.mdp import Array
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.validation import read_toml, validate_fields

from .challenges import Challenge, ChallengeConfig, ShortText
from .content_files import ContentDirectory, EnvConfig, TomlModel, create_world

_CONTENT_DIRECTORY = ContentDirectory("level")
BUILTIN_LEVELS = _CONTENT_DIRECTORY.builtin_paths
OBJECTIVES = ("play", "beat", "train")
USER_GROUP = "Your levels"


class PlayObjective(TomlModel):
    """The `[play]` table of a level file. Without `over_par` or `score`, the objective is to win."""

    text: ShortText = ""
    over_par: int | None = Field(None, ge=0)
    score: float | None = None
    games: int = Field(1, ge=1, le=20)  # consecutive games


class BeatObjective(TomlModel):
    """The `[beat]` table of a level file."""

    text: ShortText = ""
    opponent: Literal["rookie", "amateur", "pro", "tutor"] = "rookie"
    pokes: int | None = Field(None, ge=1)  # if set, the objective is a duel instead of a race
    starts: list[Any] = Field([], max_length=1000)  # the start states of its races; if empty, the world's own


class _LevelFile(EnvConfig):
    title: str = Field(min_length=1, max_length=40)
    group: str = Field("", max_length=40)
    play: PlayObjective | None = None
    beat: BeatObjective | None = None
    train: ChallengeConfig | None = None


@dataclass(frozen=True)
class Level:
    name: str  # the key under which its stars are stored
    path: Path
    title: str
    world: World
    play: PlayObjective | None
    beat: BeatObjective | None
    train: Challenge | None
    race_starts: tuple[Array, ...]

    @property
    def objectives(self) -> tuple[str, ...]:
        return tuple(objective for objective in OBJECTIVES if getattr(self, objective))


class LevelInfo(NamedTuple):
    name: str
    path: Path
    group: str
    title: str
    objectives: tuple[str, ...]


def list_levels() -> list[LevelInfo]:
    """Return the built-in levels and then the user's, by group. Files are validated only when opened."""
    groups: dict[str, list[LevelInfo]] = {}
    for path, values in _CONTENT_DIRECTORY.read_files(fallback=dict.fromkeys(OBJECTIVES)):
        group = str(values.get("group") or USER_GROUP)
        title = str(values.get("title") or path.stem)
        objectives = tuple(objective for objective in OBJECTIVES if objective in values)
        groups.setdefault(group, []).append(
            LevelInfo(_CONTENT_DIRECTORY.get_name(path), path, group, title, objectives)
        )
    return [level for levels in groups.values() for level in levels]


def read_level(name_or_path: str) -> Level:
    """Return the level at `name_or_path`. Raise BadInput if it is unknown or its file is invalid."""
    path = _CONTENT_DIRECTORY.find_path(name_or_path)
    try:
        level_file = validate_fields(_LevelFile, read_toml(path))
        world = create_world(level_file, "level", level_file.title, path.parent)
        _validate_objectives(level_file, world)
        challenge = Challenge(world, level_file.train) if level_file.train else None
        race_starts = _parse_race_starts(level_file.beat, world) if level_file.beat else ()
    except BadInput as error:
        raise BadInput(str(error) if path in BUILTIN_LEVELS.values() else f"{path}: {error}") from None
    return Level(
        _CONTENT_DIRECTORY.get_name(path),
        path,
        level_file.title,
        world,
        level_file.play,
        level_file.beat,
        challenge,
        race_starts,
    )


def _parse_race_starts(beat: BeatObjective, world: World) -> tuple[Array, ...]:
    if not beat.starts:
        return ()
    if beat.pokes or not world.capabilities.is_state_editable:
        raise BadInput(f"beat.starts cannot set the state of {'a duel' if beat.pokes else world.title}")
    try:
        states = world.parse_states(beat.starts)
    except BadInput as error:
        raise BadInput(f"beat.starts: {error}") from None
    if world.tabular is not None:
        is_nonterminal = world.tabular.get_nonterminal_mask()[world.get_state_indices(states)]
        if not is_nonterminal.all():
            raise BadInput(f"beat.starts: {beat.starts[int(is_nonterminal.argmin())]} is a terminal state")
    return tuple(states)


def _validate_objectives(level_file: _LevelFile, world: World) -> None:
    if not (level_file.play or level_file.beat or level_file.train):
        raise BadInput("a level needs a goal: a [play], [beat] or [train] table")
    has_par = world.tabular is not None and world.evaluation.has_success_signal and not world.evaluation.is_score_based
    if level_file.play and level_file.play.over_par is not None and not has_par:
        raise BadInput(
            f"play.over_par requires a minimum step count, which {world.title} does not have; set play.score instead"
        )
    if level_file.play and level_file.play.score is None and not world.evaluation.has_success_signal:
        raise BadInput(f"play.score is required, because {world.title} has no success signal")
    if level_file.beat and level_file.beat.pokes and not world.controls.supports_impulse:
        raise BadInput(f'beat.pokes requires world = "cartpole", not {world.title}')
