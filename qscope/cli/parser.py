"""The options of every command. A command's `handler` names the module and the function that implement it."""

import argparse
from collections.abc import Mapping
from itertools import pairwise

from pydantic.fields import FieldInfo

from qscope.agents.registry import LEARNERS
from qscope.api.arguments import parse_path
from qscope.game.worlds.python_files import detect_python_file_type
from qscope.game.worlds.registry import MAZE_PATHS, WORLD_SETTINGS
from qscope.game.worlds.validation import create_unknown_name_error, find_closest_name
from qscope.isolation.options import DEFAULT_CALL_TIMEOUT
from qscope.training.curves import METRIC_TITLES
from qscope.training.defaults import PRESET_FAMILIES
from qscope.training.learner_registry import LearnerRef, UserLearnerRef, is_user_learner, load_user_learner
from qscope.training.run_config import get_learner_fields

from .base_parser import Parser, create_base_parser
from .flags import add_flags, normalize_argv

WORLD_HELP = (
    f"fetch, fetch:8, fetch:6x3, fetch-compass, cartpole, mountain-car, munch[:BOARD], {', '.join(MAZE_PATHS)}, "
    "atari:GAME, a maze or .lay file, gym:ID, or FILE.py[:Name]"
)
AGENT_HELP = "a save, an .onnx file, a Stable-Baselines3 .zip, or your own .py file"
REFERENCE_ALGORITHMS_HELP = "q-learning, sarsa, expected-sarsa or monte-carlo"


def _load_user_learners(argv: list[str]) -> dict[str, UserLearnerRef]:
    """Return the user learners that --learner names in `argv`, keyed by the flag's value.

    They are loaded before parsing, because their arguments become flags.
    """
    tokens = [
        token for argument in argv for token in (argument.split("=", 1) if argument.startswith("--") else [argument])
    ]
    learner_texts = [text for flag, text in pairwise(tokens) if flag.lower() == "--learner" and is_user_learner(text)]
    is_comparison = bool(argv) and argv[0].lower() == "compare"
    return {
        text: load_user_learner(text)
        for text in learner_texts
        if not (is_comparison and detect_python_file_type(text) == "agent")
    }


def _get_user_setting_fields(user_learners: Mapping[str, UserLearnerRef]) -> dict[str, FieldInfo]:
    models = [learner.learner_class.Settings for learner in user_learners.values()]
    return {name: model.model_fields[name] for model in models for name in model.arguments}


def _add_training_options(
    command: Parser, user_learners: Mapping[str, UserLearnerRef], *, is_comparison: bool = False
) -> None:
    def get_learner_ref(text: str) -> LearnerRef:
        return user_learners.get(text, text)

    learner_help = f"the algorithm: {', '.join(LEARNERS)}, or your own FILE.py[:Name]"
    if is_comparison:
        learner_help += "; repeat it for each learner"
    action = "append" if is_comparison else "store"
    command.add_argument("--learner", metavar="NAME", type=get_learner_ref, action=action, help=learner_help)
    if is_comparison:
        command.add_argument(
            "--agent", metavar="AGENT", dest="learner", action=action, help="a trained agent, to evaluate as a baseline"
        )
    if user_learners:
        add_flags(command, "your learner's arguments", _get_user_setting_fields(user_learners))
    command.add_argument("--preset", metavar="NAME", help=f"a set of hyperparameters: {', '.join(PRESET_FAMILIES)}")
    command.add_argument(
        "--seed", metavar="N", type=int, help="the first seed" if is_comparison else "the random seed; 0 by default"
    )
    if not is_comparison:
        command.add_argument("--ladder", action="store_true", help="train on a curriculum of easier worlds first")
        command.add_argument(
            "--resume", metavar="SAVE", type=parse_path, help="resume training from a save (a checkpoint)"
        )
        command.add_argument("--world", dest="world_name", metavar="WORLD", help=argparse.SUPPRESS)
    add_flags(
        command,
        "hyperparameters (each learner accepts a subset)",
        {
            name: field
            for name, field in get_learner_fields().items()
            if name not in _get_user_setting_fields(user_learners)
        },
    )


def _add_learner_file_option(command: Parser, user_learners: Mapping[str, UserLearnerRef]) -> None:
    help_text = "for a save of your own learner, the file that defines it"
    command.add_argument(
        "--learner", metavar="FILE.py", type=lambda text: user_learners.get(text, text), help=help_text
    )


def _add_trust_option(command: Parser) -> None:
    help_text = "unpickle a Stable-Baselines3 checkpoint and its statistics, which can run any code"
    command.add_argument("--trust", action="store_true", help=help_text)


def _add_checkpoint_options(command: Parser) -> None:
    _add_trust_option(command)
    help_text = "a checkpoint's VecNormalize statistics, or none; the file beside it by default"
    command.add_argument("--vecnormalize", metavar="FILE.pkl", help=help_text)


def _add_agent_options(command: Parser, user_learners: Mapping[str, UserLearnerRef]) -> None:
    _add_checkpoint_options(command)
    _add_learner_file_option(command, user_learners)
    command.add_argument(
        "--world", dest="world_name", metavar="WORLD", help="the world in which the agent acts; a save's own by default"
    )
    command.add_argument("--best", action="store_true", help="use a save's best checkpoint instead of its latest")


def _add_worker_options(command: Parser, with_cores: bool) -> None:
    help_text = f"the timeout for one call of your own code; {DEFAULT_CALL_TIMEOUT:g} by default"
    command.add_argument("--call-timeout", metavar="SECONDS", type=float, help=help_text)
    if with_cores:
        help_text = "the number of processes that step Gymnasium environments in parallel; chosen for speed by default"
        command.add_argument("--cores", metavar="N", type=int, help=help_text)


def parse_worker_options(argv: list[str]) -> tuple[float | None, int | None]:
    """Return --call-timeout and --cores from `argv`. They are needed before `parse_arguments` runs a learner's file."""
    parser = Parser(prog="qscope", add_help=False)
    _add_worker_options(parser, with_cores=True)
    options = parser.parse_known_args(normalize_argv(argv, {}))[0]
    return options.call_timeout, None if argv[:1] == ["compare"] else options.cores


def _add_options(commands: Mapping[str, Parser], user_learners: Mapping[str, UserLearnerRef]) -> None:
    def configure_command(name: str, handler: str, *, has_world: bool = True, has_json: bool = False) -> Parser:
        command = commands[name]
        command.set_defaults(handler=handler)
        if has_json:
            command.add_argument("--json", action="store_true", help="print the result as one JSON object")
        if name not in ("lesson", "level", "edit", "book", "compile"):
            _add_worker_options(command, with_cores=name in ("learn", "train", "evaluate", "diff"))
        if has_world:
            help_text = "an argument for a Gymnasium environment's constructor; may be repeated"
            command.add_argument("--env-arg", metavar="KEY=VALUE", action="append", default=[], help=help_text)
            add_flags(command, "world settings (each world accepts a subset)", WORLD_SETTINGS)
        return command

    for name in "play", "race":
        configure_command(name, "window.play_world").add_argument("world", metavar="WORLD", nargs="?", help=WORLD_HELP)

    command = configure_command("watch", "window.watch_agent")
    command.add_argument("subject", metavar="WORLD|AGENT", nargs="?", help=f"{WORLD_HELP}; or {AGENT_HELP}")
    _add_agent_options(command, user_learners)

    command = configure_command("learn", "window.open_training")
    command.add_argument("world", metavar="WORLD", nargs="?", help=WORLD_HELP)
    command.add_argument("--pace", metavar="N|max", help="the number of steps per second")
    _add_training_options(command, user_learners)

    command = configure_command("lesson", "window.open_lesson", has_world=False)
    command.add_argument("lesson", metavar="NAME|FILE", help="a built-in lesson, or a lesson file")

    command = configure_command("level", "window.open_level", has_world=False)
    command.add_argument("level", metavar="NAME|FILE", help="a built-in level, or a level file")

    command = configure_command("replay", "window.replay_recording", has_world=False)
    command.add_argument("recording", metavar="RECORDING", type=parse_path, help="a .qplay file")
    command.add_argument("--world", dest="world_name", metavar="WORLD", help="allow this world's module to be imported")

    command = configure_command("edit", "window.edit_maze", has_world=False)
    command.add_argument("world", metavar="MAZE", nargs="?", help="a built-in maze, or a maze file")

    command = configure_command("train", "train.train_agent", has_json=True)
    command.add_argument("world", metavar="WORLD", nargs="?", help=WORLD_HELP)
    command.add_argument(
        "--until-solved", action="store_true", help="stop at the first evaluation that finds the world solved"
    )
    command.add_argument(
        "--out", metavar="FILE", type=parse_path, help="the save to write; a new file in the data directory by default"
    )
    command.add_argument("--episodes", metavar="N", type=int, help="stop after this many episodes in total")
    command.add_argument(
        "--tensorboard", metavar="DIR", type=parse_path, help="log each evaluation to DIR for TensorBoard"
    )
    _add_training_options(command, user_learners)

    command = configure_command("evaluate", "evaluate.evaluate_agent", has_json=True)
    command.add_argument("agent", metavar="AGENT", type=parse_path, help=AGENT_HELP)
    _add_agent_options(command, user_learners)
    add_flags(
        command,
        "the discount factor of Q*; the save's or the world's by default",
        {"gamma": get_learner_fields()["gamma"]},
    )

    command.add_argument(
        "--episodes",
        metavar="N",
        type=int,
        help="the number of rollouts, if the return is not exact; 100 by default, and 200 in Munch",
    )
    command.add_argument(
        "--seed", metavar="S", type=int, help="play episodes in any world, and begin episode i with reset(seed=S + i)"
    )
    command.add_argument(
        "--trace", metavar="FILE.csv", type=parse_path, help="write a row for each step; --seed is then 0 by default"
    )

    command = configure_command("diff", "diff.print_difference", has_json=True)
    command.add_argument("agent_a", metavar="A", type=parse_path, help=AGENT_HELP)
    command.add_argument("agent_b", metavar="B", type=parse_path, help="another agent, which plays in the world of A")
    _add_agent_options(command, user_learners)
    command.add_argument(
        "--episodes", metavar="N", type=int, help="the number of seeds; 100 by default, and 200 in Munch"
    )
    command.add_argument("--seed", metavar="S", type=int, default=0, help="the first seed; 0 by default")

    command = configure_command("check", "check.print_diagnosis", has_json=True)
    command.add_argument("world", metavar="WORLD|FILE", help=f"{WORLD_HELP}; or, with --like, your learner")
    command.add_argument(
        "--like",
        metavar="LEARNER",
        help=f"the reference algorithm for your learner's updates: {REFERENCE_ALGORITHMS_HELP}",
    )
    command.add_argument(
        "--seconds", metavar="S", type=float, help="the time budget for sampling an environment; 10 by default"
    )
    add_flags(command, "the discount factor of the optimal policy", {"gamma": get_learner_fields()["gamma"]})

    command = configure_command("grade", "grade.grade_submissions", has_json=True)
    command.add_argument("files", metavar="FILE...", nargs="+", help="the submissions, or directories of them")
    command.add_argument(
        "--like", metavar="LEARNER", help=f"for learners, the reference algorithm: {REFERENCE_ALGORITHMS_HELP}"
    )
    command.add_argument("--world", dest="world_name", metavar="WORLD", help="for agents: the world to solve")
    _add_trust_option(command)
    command.add_argument(
        "--out", metavar="F.csv", type=parse_path, help="the results; a new file in the data directory by default"
    )
    command.add_argument(
        "--seconds", metavar="N", type=float, default=60, help="the timeout for each file; 60 by default"
    )

    command = configure_command("solve", "solve.solve_world", has_json=True)
    command.add_argument("world", metavar="WORLD", help=WORLD_HELP)
    command.add_argument("--out", metavar="FILE", type=parse_path, help="write Q* as a save")
    solve_fields = {name: get_learner_fields()[name] for name in ("gamma", "policy")}
    add_flags(
        command,
        "the discount factor (the world's by default), and a policy to evaluate instead of computing Q*",
        solve_fields,
    )

    command = configure_command("values", "values.stream_q_values")
    command.add_argument("agent", metavar="AGENT", type=parse_path, help=AGENT_HELP)
    _add_agent_options(command, user_learners)

    command = configure_command("export", "export.export_save", has_world=False)
    command.add_argument("save", metavar="SAVE", type=parse_path, help="a .qscope file")
    command.add_argument("--curve", metavar="F.csv", type=parse_path, help="the learning curve")
    command.add_argument("--values", metavar="F.csv", type=parse_path, help="the Q-values of every state")
    command.add_argument("--plot", metavar="F.png", type=parse_path, help="the learning curve as a .png, .svg or .pdf")
    command.add_argument("--map", metavar="F.png", type=parse_path, help="the value map: .png, .svg or .pdf")
    command.add_argument(
        "--show", type=str.lower, choices=("both", "values", "arrows"), default="both", help="what the value map shows"
    )
    command.add_argument("--network", metavar="F.png", type=parse_path, help="the diagram of a neural network")
    command.add_argument("--gif", metavar="F.gif", type=parse_path, help="one rollout of the greedy policy")
    command.add_argument("--onnx", metavar="F.onnx", type=parse_path, help="the policy as an ONNX model")
    command.add_argument(
        "--learning-gif",
        metavar="F.gif",
        type=parse_path,
        help="rollouts from one start state at several stages of training",
    )
    _add_learner_file_option(command, user_learners)
    command.add_argument("--world", dest="world_name", metavar="WORLD", help="allow this world's module to be imported")

    command = configure_command("compare", "compare.compare_learners", has_json=True)
    command.add_argument("world", metavar="WORLD", help=WORLD_HELP)
    command.add_argument("--vary", metavar="NAME=A,B", action="append", default=[], help="values to try for a setting")
    command.add_argument("--seeds", metavar="N", type=int, default=10, help="the number of seeds; 10 by default")
    command.add_argument("--cores", metavar="N", type=int, help="the number of CPU cores; all by default")
    command.add_argument("--out", metavar="DIR", type=parse_path, help="the output directory; a new one by default")
    command.add_argument(
        "--episodes", metavar="N", type=int, help="the length of each run in episodes, instead of steps"
    )
    command.add_argument("--figure", metavar="NAME", help=f"the metric to plot: {', '.join(METRIC_TITLES)}")
    command.add_argument("--against", metavar="NAME", help="the varied setting of against.png; the first by default")
    _add_checkpoint_options(command)
    _add_training_options(command, user_learners, is_comparison=True)

    command = configure_command("book", "book.write_book_slides", has_world=False)
    command.add_argument(
        "names", metavar="FIGURE...", nargs="*", help="random-walk, cliff, dyna, shortcut, mountain-car"
    )
    command.add_argument(
        "--out", metavar="DIR", type=parse_path, help="the output directory; book in the data directory by default"
    )
    command.add_argument(
        "--format", type=str.lower, choices=("png", "svg", "pdf"), default="png", help="the file format"
    )

    configure_command("compile", "compile.compile_all", has_world=False)

    for command in commands.values():
        names = [action.metavar for action in command._actions if not action.option_strings]
        command.usage = f"{command.prog} {' '.join(map(str, names))} [options]"


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    """Return the parsed `argv`. Raise BadInput, with the closest valid name, for an unknown command or flag."""
    parser, commands = create_base_parser()
    user_learners = _load_user_learners(argv)
    parser.set_defaults(handler="window.open_home")
    _add_options(commands, user_learners)
    tokens = normalize_argv(argv, _get_user_setting_fields(user_learners))
    if tokens and not tokens[0].startswith("-"):
        tokens[0] = tokens[0].lower()
        if tokens[0] not in commands:
            raise create_unknown_name_error("command", argv[0], commands)
    args, unknown_arguments = parser.parse_known_args(tokens)
    if unknown_arguments:
        command = commands.get(args.command, parser)
        flags = {
            flag.lstrip("-").replace("-", "_"): flag for action in command._actions for flag in action.option_strings
        }
        closest_name = find_closest_name(
            unknown_arguments[0].partition("=")[0].lstrip("-").replace("-", "_"), flags, 0.7
        )
        command.error(
            f"{command.prog} does not take {unknown_arguments[0]!r}"
            + (f"; did you mean {flags[closest_name]}" if closest_name else "")
        )
    return args
