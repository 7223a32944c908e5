"""The command names and descriptions. It has no slow imports, so --help and --version respond immediately."""

import argparse
from typing import Any, NoReturn

from qscope import __version__
from qscope.core.errors import BadInput

STANDALONE_FLAGS = ("-h", "--help", "--version")
WINDOW_COMMANDS = ("play", "race", "watch", "learn", "replay")  # those that may load the user's code first
COMMANDS = {
    "play": "Play a world by keyboard.",
    "race": "Race an agent from the same start.",
    "watch": "Watch an agent's greedy policy.",
    "learn": "Open the window and start training.",
    "lesson": "Open a lesson.",
    "level": "Open a level, to play for its stars.",
    "replay": "Step through a recorded episode.",
    "edit": "Open the maze editor.",
    "train": "Train an agent without a window, and save the run.",
    "evaluate": "Evaluate an agent's greedy policy.",
    "diff": "Play two agents on the same seeds, and find where their episodes differ.",
    "check": "Diagnose errors in an environment, a learner, a level or a lesson.",
    "grade": "Grade learners or agents into a CSV. This runs their code, and is not a sandbox.",
    "solve": "Solve a finite world exactly, by dynamic programming.",
    "values": "Read one JSON state a line; write its Q-values, one JSON list a line.",
    "export": "Export a save's learning curve, Q-values, rollouts or policy for other tools.",
    "compare": "Compare learners or hyperparameters on the same seeds.",
    "book": "Reproduce the figures of Sutton and Barto's book, as slides.",
    "compile": "Compile every learner and world now, to avoid the delay on first use.",
}


class Parser(argparse.ArgumentParser):
    """An argument parser that raises BadInput instead of exiting, and accepts no abbreviated flags."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}; see {self.prog} --help")


def create_base_parser() -> tuple[Parser, dict[str, Parser]]:
    """Return the main parser and each command's parser by name, without the commands' options."""
    description = "Play, watch and step through Q-learning. With no command, it opens Home."
    parser = Parser(prog="qscope", description=description, epilog="Each command has its own --help.")
    parser.add_argument("--version", action="version", version=f"qscope {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary, usage=argparse.SUPPRESS)
    return parser, commands.choices
