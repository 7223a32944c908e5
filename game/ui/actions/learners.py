"""Handlers for the user's own learners and for the learner's settings."""

from pathlib import Path
from typing import Any

import pygame

from qscope.game.ui.dialogs.conformance import ConformanceDialog
from qscope.game.ui.dialogs.settings import POLICY_FILE_OPTION, prompt_for_policy_file
from qscope.grading.known_bugs import REFERENCE_ALGORITHMS
from qscope.training.learner_registry import get_learner_class

from .context import ActionContext


def prompt_for_learner(context: ActionContext) -> None:
    """Prompt for the path of a learner file, and open it in `context`."""
    text = "The path of a script or notebook with a learner class, or FILE:Name. You can also drop it on the window."
    context.stack.open_prompt(text, "Open", "", context.session.user_learners.open_learner)


def create_learner(context: ActionContext) -> None:
    """Create a learner file from the template in `context`, and show its path."""

    def show_path(path: Path) -> None:
        text = "Open this file in your editor and write its update. When you save it, Reload appears below."
        context.stack.open_prompt(text, "Copy path", str(path), pygame.scrap.put_text)

    context.session.user_learners.create_from_template(show_path)


def check_learner(context: ActionContext) -> None:
    """Open a menu of reference algorithms, and check the learner of `context` against the selected one."""
    title = get_learner_class(context.session.training.run_config.learner).title

    def check_conformance(algorithm: str) -> None:
        context.session.user_learners.check_conformance(
            algorithm,
            lambda result: context.stack.open_dialog(
                ConformanceDialog(title, get_learner_class(algorithm).title, result)
            ),
        )

    context.stack.open_menu_under(
        "check",
        {algorithm: f"Against {get_learner_class(algorithm).title}" for algorithm in REFERENCE_ALGORITHMS},
        check_conformance,
    )


def update_setting(context: ActionContext, name: str, value: Any) -> None:
    """Set the learner's setting `name` to `value`, or prompt for a path if `value` is `POLICY_FILE_OPTION`."""
    if value is POLICY_FILE_OPTION:
        prompt_for_policy_file(context.stack, context.opener.open_policy)
    else:
        context.session.training.update_settings({name: value})
