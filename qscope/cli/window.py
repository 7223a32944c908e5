"""The handlers of the commands that open the window."""

from argparse import Namespace

from qscope.api import launch_builders
from qscope.api.window import open_window
from qscope.game.app.launch_options import LaunchOptions

from .flags import get_checkpoint_options, get_new_run_options, get_overrides


def open_home(args: Namespace) -> int:
    return open_window(lambda: LaunchOptions(show_home=True))


def play_world(args: Namespace) -> int:
    return open_window(lambda: launch_builders.create_play_launch(args.command, args.world, get_overrides(args)))


def watch_agent(args: Namespace) -> int:
    return open_window(
        lambda: launch_builders.create_watch_launch(
            args.subject, args.world_name, get_overrides(args), args.best, args.learner, get_checkpoint_options(args)
        )
    )


def open_training(args: Namespace) -> int:
    return open_window(
        lambda: launch_builders.create_learn_launch(
            args.world or args.world_name,
            get_overrides(args),
            get_new_run_options(args),
            resume=args.resume,
            pace=args.pace,
        )
    )


def open_lesson(args: Namespace) -> int:
    return open_window(lambda: launch_builders.create_lesson_launch(args.lesson))


def open_level(args: Namespace) -> int:
    return open_window(lambda: launch_builders.create_level_launch(args.level))


def replay_recording(args: Namespace) -> int:
    return open_window(lambda: launch_builders.create_replay_launch(args.recording, args.world_name))


def edit_maze(args: Namespace) -> int:
    return open_window(lambda: launch_builders.create_edit_launch(args.world))
