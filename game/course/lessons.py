"""Lesson files, each a sequence of pages that configure a world and a learner and give instructions."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from qscope.experiments.comparison import MAX_SEEDS
from qscope.experiments.variants import Variant
from qscope.game.viewmodels.network.phases import Phase
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.registry import override_world_settings
from qscope.game.worlds.validation import create_unknown_name_error, read_toml, validate_fields
from qscope.training.curves import METRIC_TITLES
from qscope.training.interactive.step_rate import parse_step_rate
from qscope.training.learner_registry import get_learner_class
from qscope.training.run_config import RunConfig

from .content_files import ContentDirectory, EnvConfig, LearnerConfig, create_run_config, create_world

_CONTENT_DIRECTORY = ContentDirectory("lesson")
BUILTIN_LESSONS = _CONTENT_DIRECTORY.builtin_paths
get_user_directory = _CONTENT_DIRECTORY.get_user_directory
MAX_TEXT_LENGTH = 330  # characters that fit beside the viewport at the minimum window size
MAX_QUESTION_LENGTH = 160
USER_CHAPTER = "Your lessons"
MAX_CONTROLS = 6  # controls that fit in the training panel at the minimum window size

ModeName = Literal["play", "watch", "learn", "race", "compare"]
MapName = Literal["value", "state", "action", "visits", "error", "looks"]
AgentName = Literal["learner", "tutor", "half", "early", "random", "optimum"]
TabName = Literal["decision", "progress", "settings"]


@dataclass(frozen=True)
class LessonPage:
    """One page of a lesson, parsed from a `[[part]]` table."""

    text: str
    question: str
    answer: str
    world: World
    mode: ModeName
    config: RunConfig
    step_rate: float
    map_name: str  # empty for the learner's default map
    agent: AgentName
    variants: tuple[Variant, ...]
    seeds: int
    episodes: int | None
    metric: str  # empty for the world's default metric
    controls: tuple[str, ...]  # the settings that must be visible
    tab: TabName
    phase: Phase | None  # of the network page; None if that page is closed
    trained_steps: int  # the step up to which the run is trained when this page opens


@dataclass(frozen=True)
class Lesson:
    name: str  # the key under which its completion is stored
    path: Path
    title: str
    summary: str
    pages: tuple[LessonPage, ...]

    @property
    def world(self) -> World:
        return self.pages[0].world


class _VariantConfig(LearnerConfig):
    label: str = Field(min_length=1, max_length=40)


class _PageConfig(LearnerConfig, EnvConfig):
    text: str
    question: str = Field("", max_length=MAX_QUESTION_LENGTH)
    answer: str = ""
    mode: ModeName = "learn"
    pace: float | str = "auto"
    map: MapName | None = None
    agent: AgentName = "learner"
    contender: list[_VariantConfig] = []
    seeds: int = Field(10, ge=1, le=MAX_SEEDS)
    episodes: int | None = Field(None, ge=1, le=10**9)
    figure: str | None = None
    sliders: list[str] = Field([], max_length=MAX_CONTROLS)
    tab: TabName | None = None
    network: bool = False
    phase: int | None = Field(None, ge=1, le=len(Phase))
    trained_steps: int = Field(0, ge=0)


class _LessonFile(LearnerConfig, EnvConfig):
    title: str = Field(min_length=1, max_length=60)
    summary: str = Field("", max_length=160)
    chapter: str = Field("", max_length=40)
    part: list[dict[str, Any]] = Field(min_length=1, max_length=50)


class LessonInfo(NamedTuple):
    name: str
    path: Path
    chapter: str
    title: str


def list_lessons() -> list[LessonInfo]:
    """Return the built-in lessons and then the user's, grouped by chapter. Files are validated only when opened."""
    chapters: dict[str, list[LessonInfo]] = {}
    for path, values in _CONTENT_DIRECTORY.read_files(fallback={}):
        chapter = str(values.get("chapter") or USER_CHAPTER)
        title = str(values.get("title") or path.stem)
        chapters.setdefault(chapter, []).append(LessonInfo(_CONTENT_DIRECTORY.get_name(path), path, chapter, title))
    return [lesson for lessons in chapters.values() for lesson in lessons]


def read_lesson(name_or_path: str) -> Lesson:
    """Return the lesson at `name_or_path`. Raise BadInput if it is unknown or its file is invalid."""
    path = _CONTENT_DIRECTORY.find_path(name_or_path)
    try:
        lesson_file = validate_fields(_LessonFile, read_toml(path))
        return Lesson(
            _CONTENT_DIRECTORY.get_name(path),
            path,
            lesson_file.title,
            lesson_file.summary,
            _parse_pages(lesson_file, path.parent),
        )
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _parse_pages(lesson_file: _LessonFile, directory: Path) -> tuple[LessonPage, ...]:
    pages: list[LessonPage] = []
    world = create_world(lesson_file, "lesson", lesson_file.title, directory)
    learner_configs: list[LearnerConfig] = [lesson_file]
    for page_number, values in enumerate(lesson_file.part, 1):
        try:
            page_config = validate_fields(_PageConfig, values)
            if page_config.world is not None or page_config.maze is not None:
                world = create_world(page_config, "lesson", lesson_file.title, directory)
            elif page_config.world_settings:
                world = override_world_settings(world, page_config.world_settings)
            if page_config.model_fields_set & LearnerConfig.model_fields.keys():  # otherwise the previous run continues
                learner_configs = [lesson_file, page_config]
            page = _parse_page(page_config, world, learner_configs)
            continues_run = pages and pages[-1].world is world and pages[-1].config == page.config
            if continues_run and page.mode != "compare" and "trained_steps" not in page_config.model_fields_set:
                page = replace(page, trained_steps=pages[-1].trained_steps)
            pages.append(page)
        except BadInput as error:
            raise BadInput(f"part {page_number}: {error}") from None
    return tuple(pages)


def _parse_page(page_config: _PageConfig, world: World, learner_configs: list[LearnerConfig]) -> LessonPage:
    text = " ".join(page_config.text.split())
    question = " ".join(page_config.question.split())
    answer = " ".join(page_config.answer.split())
    labels = {variant.label for variant in page_config.contender}
    # The answer replaces the text, below the question.
    for name, length in ("text", len(text) + len(question)), ("answer", len(answer) + len(question)):
        if length > MAX_TEXT_LENGTH:
            subject = f"{name} and question have" if question else f"{name} has"
            raise BadInput(f"{subject} {length} characters and the limit is {MAX_TEXT_LENGTH}; split it into two parts")
    if question and not answer:
        raise BadInput("question is set but answer is missing; add an answer")
    if page_config.episodes and page_config.mode != "compare":
        raise BadInput(f'episodes requires mode = "compare", but mode is "{page_config.mode}"')
    if page_config.figure is not None and page_config.figure not in METRIC_TITLES:
        raise create_unknown_name_error("figure", page_config.figure, METRIC_TITLES)
    if len(page_config.contender) not in ((2, 3, 4) if page_config.mode == "compare" else (0,)):
        raise BadInput(
            f'mode = "{page_config.mode}" has {len(page_config.contender)} [[part.contender]] tables; '
            'expected two to four for mode = "compare" and none for other modes'
        )
    if len(labels) < len(page_config.contender):
        raise BadInput("two [[part.contender]] tables have the same label; labels must be unique")
    variants = tuple(
        Variant(variant.label, create_run_config(world, [learner_configs[0], page_config, variant]))
        for variant in page_config.contender
    )
    # Settings of the whole lesson or of a comparison may apply to only some of its runs.
    is_shared = isinstance(learner_configs[-1], _LessonFile) or bool(getattr(learner_configs[-1], "contender", None))
    run_config = create_run_config(world, learner_configs, is_shared)
    _validate_trained_steps(page_config, world, run_config)
    step_rate = parse_step_rate(str(page_config.pace))
    metric = page_config.figure or ("score" if variants else "")
    controls = _select_controls(page_config, text, run_config)
    tab = page_config.tab or ("settings" if controls else "progress" if metric else "decision")
    return LessonPage(
        text=text,
        question=question,
        answer=answer,
        world=world,
        mode=page_config.mode,
        config=run_config,
        step_rate=step_rate,
        map_name=page_config.map or "",
        agent=page_config.agent,
        variants=variants,
        seeds=page_config.seeds,
        episodes=page_config.episodes,
        metric=metric,
        controls=controls,
        tab=tab,
        phase=_select_phase(page_config, run_config),
        trained_steps=page_config.trained_steps,
    )


def _validate_trained_steps(page_config: _PageConfig, world: World, run_config: RunConfig) -> None:
    """Raise BadInput unless the run of `run_config` on `world` can reach `page_config.trained_steps`."""
    if not page_config.trained_steps:
        return
    if page_config.mode == "compare":
        raise BadInput('mode = "compare" starts its own runs, so it takes no trained_steps')
    total_steps = run_config.build_settings(world).steps
    if page_config.trained_steps > total_steps:
        raise BadInput(
            f"trained_steps is {page_config.trained_steps:,}, but the run has only {total_steps:,} steps; "
            "raise settings.steps"
        )


def _select_phase(page_config: _PageConfig, run_config: RunConfig) -> Phase | None:
    """Return the phase that `page_config` selects on the network page, or None if it does not open that page."""
    if page_config.phase and page_config.mode != "learn":
        raise BadInput(f'phase requires mode = "learn", but mode is "{page_config.mode}"')
    if page_config.phase and "network" in page_config.model_fields_set and not page_config.network:
        raise BadInput("phase opens the network page, but network is false")
    if not (page_config.network or page_config.phase):
        return None
    if page_config.mode == "compare":
        raise BadInput('mode = "compare" has no network page, so it takes no network')
    if page_config.mode == "learn" and get_learner_class(run_config.learner).family != "net":
        raise BadInput(f'the network page requires learner = "dqn", but the learner is {run_config.learner}')
    if page_config.sliders or page_config.figure:
        raise BadInput("the network page shows no settings and no learning curve, so it takes no sliders or figure")
    return Phase((page_config.phase or 1) - 1)


def _select_controls(page_config: _PageConfig, text: str, run_config: RunConfig) -> tuple[str, ...]:
    """Return the settings in `page_config.sliders`, followed by those whose titles occur in `text`."""
    if page_config.mode in ("race", "compare"):
        if page_config.sliders:
            raise BadInput(f'mode = "{page_config.mode}" shows no settings, so it takes no sliders')
        return ()
    settings_class = get_learner_class(run_config.learner).Settings
    for name in page_config.sliders:
        if name not in settings_class.model_fields:
            raise create_unknown_name_error(f"{run_config.learner} setting", name, settings_class.model_fields)
    # Titles such as Steps and Input are also common words, so the match is case-sensitive.
    mentioned_settings = [
        name
        for name, field in settings_class.model_fields.items()
        if name not in settings_class.unused_fields
        and re.search(rf"(?<!\w){re.escape(field.title or name)}(?!\w| to win| per episode| ε)", text)
    ]
    return tuple(dict.fromkeys([*page_config.sliders, *mentioned_settings]))[:MAX_CONTROLS]
