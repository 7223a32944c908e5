"""Handlers for levels and lessons."""

from qscope.game.course.lessons import BUILTIN_LESSONS, USER_CHAPTER, get_user_directory, list_lessons
from qscope.game.course.levels import OBJECTIVES
from qscope.game.ui.toolkit.dialog import flatten_menu_groups

from .context import ActionContext
from .navigation import show_home

USER_LESSON = "own"


def is_in_level(context: ActionContext) -> bool:
    """Return whether a level is open in `context`."""
    return context.levels.current is not None


def open_level_menu(context: ActionContext, group: str | None = None) -> None:
    """Open a menu of the levels in `group`, or of all levels if it is None."""
    catalog = context.catalog
    catalog.refresh()
    groups: dict[str, dict[str, str]] = {}
    for level in catalog.get_group_levels(group) if group else catalog.levels:
        stars = "".join("★" if is_earned else "☆" for is_earned in catalog.get_stars(level))
        groups.setdefault(level.group, {})[str(level.path)] = f"{stars}  {level.title}"
    current_path = str(context.levels.current.level.path) if context.levels.current else None
    context.stack.open_menu_under(
        f"{group} levels" if group else "levels", flatten_menu_groups(groups), context.opener.open_level, current_path
    )


def select_objective(context: ActionContext, index: int) -> None:
    """Select `OBJECTIVES[index]` if the current level has that objective."""
    if (level_session := context.levels.current) and OBJECTIVES[index] in level_session.level.objectives:
        level_session.select_objective(OBJECTIVES[index])


def evaluate_challenge(context: ActionContext) -> None:
    """Start the evaluation of the challenge that is open in `context`, if any."""
    if context.levels.current and context.levels.current.challenge_session:
        context.levels.current.challenge_session.start_evaluation()


def advance_level(context: ActionContext) -> None:
    """Go to the next objective of the level in `context`, or to the next level if none remains, or else to Home."""
    level_session = context.levels.current
    assert level_session
    if objective := level_session.get_next_objective():
        level_session.select_objective(objective)
    elif level := level_session.get_next_level():
        level_session.next_action = ""
        context.opener.open_level(str(level.path))
    else:
        show_home(context)


def run_next_action(context: ActionContext) -> None:
    """Do what the level in `context` is waiting for: advance, race the player's agent, or restart without values."""
    level_session = context.levels.current
    assert level_session
    if level_session.next_action == "hide":
        level_session.restart_without_values()
    elif level_session.next_action == "race":
        level_session.race_own_agent()
    else:
        advance_level(context)


def open_lesson_menu(context: ActionContext) -> None:
    """Open a menu of the lessons by chapter, with a check mark on those completed in `context`."""

    def open_selected_lesson(name: str) -> None:
        if name == USER_LESSON:
            text = f"The path of a lesson file. Those in {get_user_directory()} are listed here."
            context.stack.open_prompt(text, "Open", "", context.opener.open_lesson)
        else:
            context.opener.open_lesson(name)

    chapters: dict[str, dict[str, str]] = {}
    for index, lesson in enumerate(list_lessons(), 1):
        name, path, chapter, title = lesson
        check_mark = "  ✓" if context.session.progress_store.is_lesson_completed(lesson) else ""
        chapters.setdefault(chapter, {})[name if name in BUILTIN_LESSONS else str(path)] = (
            f"{index}. {title}{check_mark}"
        )
    chapters.setdefault(USER_CHAPTER, {})[USER_LESSON] = "Open a lesson file…"
    context.stack.open_menu_under("Lessons", flatten_menu_groups(chapters), open_selected_lesson)


def show_next_page(context: ActionContext) -> None:
    """Go forward in the lesson that is open in `context`, or else advance its level."""
    if lesson_session := context.lessons.current:
        lesson_session.go_forward()
    elif context.levels.current:
        advance_level(context)


def show_previous_page(context: ActionContext) -> None:
    """Go back in the lesson that is open in `context`, if any."""
    if lesson_session := context.lessons.current:
        lesson_session.go_back()
