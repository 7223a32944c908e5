"""The table of actions, from which key bindings, buttons, tooltips and the Help dialog's key names are derived."""

from collections.abc import Callable
from functools import partial

from pygame import FRect

from qscope.game.ui.dialogs.help import HelpDialog
from qscope.game.ui.toolkit.builder import Callback, UiBuilder
from qscope.game.viewmodels.network.phases import Phase

from . import course, learners, navigation, network, playback
from .context import ActionContext
from .playback import get_mode
from .ui_action import KeyScope, UiAction

HOME = KeyScope.HOME
WINDOW = KeyScope.WINDOW
VIEWPORT = KeyScope.VIEWPORT
PHASES = KeyScope.PHASES


def show_help(context: ActionContext) -> None:
    """Open the Help dialog, with the key of each action, on the layer stack of `context`."""
    key_labels = {action.id: action.key_label for action in ACTION_TABLE if action.keys}
    context.stack.open_dialog(HelpDialog(context.session.preferences, key_labels))


def _declare_mode_action(name: str, description: str, key: str = "") -> UiAction:
    handler = partial(navigation.enter_mode, name=name)
    return UiAction(name, handler, title=name.title(), description=description, keys={WINDOW: key} if key else {})


def _declare_objective_action(number: int) -> UiAction:
    handler = partial(course.select_objective, index=number - 1)
    return UiAction(f"objective_{number}", handler, keys={VIEWPORT: str(number)}, is_enabled=course.is_in_level)


def _declare_phases_action(
    action_id: str, handler: Callable[[ActionContext], object], key: str, description: str = ""
) -> UiAction:
    return UiAction(action_id, handler, description=description, keys={PHASES: key}, has_key_repeat=True)


ACTION_TABLE = (
    # Pages and dialogs
    UiAction(
        "Home",
        navigation.show_home,
        title="Home",
        description="The worlds, levels, lessons and your files",
        keys={WINDOW: "H"},
    ),
    UiAction("continue", navigation.continue_last_visit, description="Go on where you left off"),
    UiAction(
        "Compare",
        navigation.show_comparison,
        title="Compare",
        description="Run learners or settings side by side on the same seeds",
    ),
    UiAction(
        "Help",
        show_help,
        title="Help",
        description="What the numbers mean, the keys, theme and text size",
        keys={WINDOW: "F1", HOME: "F1"},
    ),
    UiAction("presentation", navigation.toggle_presentation, keys={WINDOW: "P"}),
    # Modes
    _declare_mode_action("play", "You act, with an agent's values to go by", "F2"),
    _declare_mode_action("race", "You against an agent, from the same start", "F3"),
    _declare_mode_action("watch", "An agent follows its greedy policy; pause it, step it, drag it", "F4"),
    _declare_mode_action("learn", "See training itself, one update at a time or at full speed", "F5"),
    _declare_mode_action("duel", "Topple an agent with as few pokes as you can"),
    _declare_mode_action("edit", "Paint a maze, or a board of Munch"),
    # Files
    UiAction("save", lambda context: context.save_prompt.open_prompt(), keys={WINDOW: "Ctrl+S"}),
    UiAction(
        "save_maze",
        lambda context: context.save_prompt.open_prompt(),
        description="Save it as a maze file, which can also be edited by hand",
    ),
    UiAction(
        "Saves",
        navigation.show_saves,
        title="Saves",
        description="Save, open, rename and delete runs and recordings",
        keys={WINDOW: "Ctrl+O", HOME: "Ctrl+O"},
    ),
    UiAction(
        "Export",
        lambda context: context.exports.open_menu(),
        title="Export",
        description="CSV, plots, screenshots, GIFs and recordings",
    ),
    UiAction(
        "check",
        learners.check_learner,
        title="Check learner",
        description="See whether your learner matches the textbook's update rule",
        is_enabled=lambda context: bool(context.session.user_learners.current),
    ),
    UiAction(
        "findings",
        navigation.show_findings,
        description="What is wrong with this environment",
        is_enabled=lambda context: bool(context.session.inspector.findings),
    ),
    # Lessons and levels. A presentation remote sends Page Down and Page Up.
    UiAction(
        "Lessons", course.open_lesson_menu, title="Lessons", description="Short guided experiments, one idea each"
    ),
    UiAction("next_page", course.show_next_page, keys={WINDOW: "Page Down"}),
    UiAction("previous_page", course.show_previous_page, keys={WINDOW: "Page Up"}),
    UiAction("levels", course.open_level_menu, description="Choose a level", keys={WINDOW: "L", HOME: "L"}),
    *map(_declare_objective_action, (1, 2, 3)),
    UiAction(
        "judge",
        course.evaluate_challenge,
        title="Evaluate now",
        description="Skip the animation",
        keys={VIEWPORT: "J"},
        is_enabled=course.is_in_level,
    ),
    # Playback. Space also advances a level or runs a comparison, while the "toggle" button only affects the mode.
    UiAction("run_or_advance", playback.run_or_advance, keys={WINDOW: "Space"}),
    UiAction("toggle", lambda context: get_mode(context).toggle_running(), description="Run or pause (Space)"),
    UiAction(
        "step",
        lambda context: get_mode(context).step_forward(),
        description="Advance one step",
        keys={VIEWPORT: "N"},
        has_key_repeat=True,
    ),
    UiAction(
        "back",
        lambda context: get_mode(context).step_back(),
        description="Go back one step",
        keys={VIEWPORT: "B", WINDOW: "Ctrl+Z"},
        has_key_repeat=True,
    ),
    UiAction(
        "restart",
        lambda context: get_mode(context).restart_episode(),
        description="Start a new episode",
        keys={VIEWPORT: "R"},
    ),
    UiAction(
        "faster",
        lambda context: get_mode(context).adjust_step_rate(1),
        keys={VIEWPORT: "+"},
        is_enabled=playback.has_step_rates,
    ),
    UiAction(
        "slower",
        lambda context: get_mode(context).adjust_step_rate(-1),
        keys={VIEWPORT: "-"},
        is_enabled=playback.has_step_rates,
    ),
    UiAction(
        "train",
        lambda context: context.session.modes.toggle_training(),
        description="Train in the background, or pause",
        keys={VIEWPORT: "T"},
    ),
    UiAction(
        "run_to",
        lambda context: context.viewport.open_run_to_menu(),
        description="Train until a chosen stop condition is met",
    ),
    # The network page. The arrows navigate there, so that browsing cannot force an action.
    UiAction("network", network.toggle_page, description="Look inside the agent's neural network", keys={WINDOW: "I"}),
    _declare_phases_action("next_phase", network.show_next_phase, "N", "Show the next phase, or take the next step"),
    _declare_phases_action("previous_phase", network.show_previous_phase, "B", "Show the previous phase or step"),
    _declare_phases_action("phase_right", network.show_next_phase, "RIGHT"),
    _declare_phases_action("phase_left", network.show_previous_phase, "LEFT"),
    _declare_phases_action("next_transition", partial(network.move_transition, offset=1), "DOWN"),
    _declare_phases_action("previous_transition", partial(network.move_transition, offset=-1), "UP"),
    *(
        _declare_phases_action(f"phase_{phase + 1}", partial(network.select_phase, phase=phase), str(phase + 1))
        for phase in Phase
    ),
    # Overlays
    UiAction("next_map", lambda context: context.viewport.cycle_map(), keys={VIEWPORT: "M"}),
    UiAction("values", lambda context: context.session.preferences.toggle_values(), keys={VIEWPORT: "V"}),
)
ACTIONS = {action.id: action for action in ACTION_TABLE}


def run_action(context: ActionContext, action_id: str) -> None:
    """Call the handler of the action `action_id` with `context`."""
    ACTIONS[action_id].handler(context)


def get_key_bindings(context: ActionContext, scope: KeyScope) -> dict[str, UiAction]:
    """Return the actions that have a key in `scope` and are enabled in `context`, by key name."""
    return {
        action.keys[scope]: action for action in ACTIONS.values() if scope in action.keys and action.is_enabled(context)
    }


def bind_action(context: ActionContext, action_id: str) -> tuple[Callback, str]:
    """Return a callback that runs the action `action_id` in `context`, and the action's tooltip."""
    return partial(run_action, context, action_id), ACTIONS[action_id].tooltip


def add_action_button(
    ui: UiBuilder, context: ActionContext, action_id: str, rect: FRect, *, text: str = "", style: str = ""
) -> None:
    """Add a button in `rect` that runs the action `action_id` in `context`. `text` overrides the action's title."""
    ui.add_button(action_id, rect, text or ACTIONS[action_id].title, *bind_action(context, action_id), style=style)
