"""Handlers of the network page."""

from qscope.game.viewmodels.network.phases import Phase

from .context import ActionContext


def toggle_page(context: ActionContext) -> None:
    """Open or close the network page of `context`. From Compare or the editor, it opens in Learn mode."""
    session = context.session
    if session.comparisons.is_visible or session.modes.name == "edit":
        session.modes.enter_mode("learn")
        session.selection.network.is_visible = True
    else:
        session.selection.network.toggle_page()


def show_next_phase(context: ActionContext) -> None:
    """Show the next phase on the network page of `context`."""
    context.network_page.step_forward()


def show_previous_phase(context: ActionContext) -> None:
    """Show the previous phase on the network page of `context`."""
    context.network_page.step_back()


def select_phase(context: ActionContext, phase: Phase) -> None:
    """Show `phase` of the current step."""
    context.network_page.selection.select_phase(phase)


def move_transition(context: ActionContext, offset: int) -> None:
    """Select the transition `offset` rows below the current one in the batch."""
    page = context.network_page
    page.selection.select_row(page.row + offset)
