"""Handlers that switch between pages, and that open and close dialogs."""

from qscope.game.ui.dialogs.findings import FindingsDialog
from qscope.game.ui.dialogs.saves import SavesDialog

from .context import ActionContext


def show_home(context: ActionContext, is_from_game: bool = True) -> None:
    """Show the Home page. If `is_from_game` is true, Continue and Esc return to the current game."""
    session = context.session
    context.has_game_to_resume = is_from_game
    session.modes.current.handle_focus_loss()
    context.catalog.refresh()
    session.selection.is_home_visible = True
    session.selection.is_presenting = False


def get_continue_title(context: ActionContext) -> str:
    """Return the title of the level, lesson or world that Continue resumes in `context`, or an empty string."""
    level_session = context.levels.current
    lesson_session = context.lessons.current
    last_visit = context.session.progress_store.current.last
    if context.has_game_to_resume:
        if level_session:
            return level_session.level.title
        return lesson_session.lesson.title if lesson_session else context.session.training.world.title
    return last_visit.title if last_visit else ""


def continue_last_visit(context: ActionContext) -> None:
    """Return from Home to the current game of `context`, or else restore the last recorded visit."""
    if context.has_game_to_resume:
        context.session.selection.is_home_visible = False
    elif last_visit := context.session.progress_store.current.last:
        context.visit_tracker.restore_visit(last_visit)


def enter_mode(context: ActionContext, name: str) -> None:
    """Enter the mode `name`."""
    context.session.modes.enter_mode(name)


def show_comparison(context: ActionContext) -> None:
    """Show the Compare page for the world of `context`."""
    session = context.session
    training = session.training
    world = training.target_world if training.target_world.phases else training.world
    session.comparisons.show_for_world(
        world, training.run_config, training.initial_config, session.user_learners.get_learner_titles(world)
    )
    session.modes.current.handle_focus_loss()


def show_saves(context: ActionContext) -> None:
    """Open the Saves dialog on the layer stack of `context`."""
    context.stack.open_dialog(SavesDialog(context.session.jobs, context.opener, context.save_prompt, context.stack))


def show_findings(context: ActionContext) -> None:
    """Open the dialog that lists the findings about the environment of `context`."""
    inspector = context.session.inspector
    inspector.has_new_findings = False
    context.stack.open_dialog(
        FindingsDialog(context.session.training.world, inspector.findings, context.opener.replay_finding)
    )


def toggle_presentation(context: ActionContext) -> None:
    """Hide or restore the panels around the viewport of `context`."""
    session = context.session
    session.selection.is_presenting = not session.selection.is_presenting
    if session.selection.is_presenting:
        session.messages.show_message("P or Esc brings the panels back.")
    else:
        session.messages.clear()


def handle_escape(context: ActionContext) -> None:
    """End the first that is active in `context`: a dialog, Home, a rewind, a joystick game, or a view."""
    session = context.session
    context.viewport.cancel_cell_selection()
    session.messages.clear()
    if dialog := context.stack.top_dialog:
        dialog.close()
    elif session.selection.is_home_visible:
        session.selection.is_home_visible = not context.has_game_to_resume
    elif session.training.status.rewind_progress is not None:
        session.training.cancel_rewind()
    elif session.modes.current.is_space_fire_key and session.modes.current.is_running:
        session.modes.current.handle_focus_loss()
    elif session.is_network_visible and not session.selection.is_presenting and not context.lessons.current:
        session.selection.network.toggle_page()
    else:
        session.selection.is_presenting = False
