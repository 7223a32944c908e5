"""The state that persists between window sessions: preferences, high scores and course progress."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from .json_store import JsonStore


class _PersistentModel(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True, extra="allow")  # a newer release may add to it


class Preferences(_PersistentModel):
    theme: Literal["dark", "light"] = "dark"
    large_text: bool = False
    show_values: bool = True
    sound: bool = True
    best: dict[str, float] = {}  # the user's best scores


class LastSession(_PersistentModel):
    """The session that Continue restores: a level or a lesson with its optional run, or only a run."""

    kind: Literal["level", "lesson", "run"]
    opens: str  # a built-in level's or lesson's name, or the path of any other
    title: str
    goal: str = ""  # the level's objective
    part_index: int = Field(0, ge=0)  # the lesson's page
    mode: str = "learn"
    run_path: str | None = None
    world_origin: str | None = None  # the environment that the user had open, whose code may run again
    learner_origin: str | None = None  # likewise, the user's learner, as FILE.py:Name
    edited_world: dict[str, Any] | None = None  # `World.describe()` of a maze or board changed in the editor


class ContentIdentity(_PersistentModel):
    title: str
    path: str


class Progress(_PersistentModel):
    stars: list[str] = []  # each a level's name and a goal: "cliff play"
    lessons: list[str] = []  # the completed lessons
    owners: dict[
        str, ContentIdentity
    ] = {}  # by name, the user's file that first earned a star or a completion under it
    last: LastSession | None = None
    files: list[str] = []  # opened from outside the data directory, newest first


class ComparisonForm(_PersistentModel):
    rows: list[tuple[str, str]] = Field(min_length=1, max_length=4)  # each a learner's name and its typed settings
    seeds: int = Field(ge=1)
    episodes: int | None = Field(ge=1)
    figure: str


class ComparisonForms(_PersistentModel):
    by_title: dict[str, ComparisonForm] = {}  # keyed by the world's title


def get_comparison_forms_store(report_warning: Callable[[str], object]) -> JsonStore[ComparisonForms]:
    return JsonStore("comparisons", ComparisonForms, report_warning)


def get_preferences_store(report_warning: Callable[[str], object] = lambda text: None) -> JsonStore[Preferences]:
    return JsonStore("preferences", Preferences, report_warning)


def get_progress_store(report_warning: Callable[[str], object] = lambda text: None) -> JsonStore[Progress]:
    return JsonStore("progress", Progress, report_warning)
