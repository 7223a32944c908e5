"""Generate a command-line flag for each setting from its pydantic field."""

import argparse
import ast
import math
import re
from collections.abc import Mapping
from typing import Any, get_args

from pydantic.fields import FieldInfo

from qscope.api.arguments import NewRunOptions, get_setting_fields
from qscope.game.worlds import BadInput
from qscope.policies.stable_baselines.checkpoints import CheckpointOptions

SettingFields = Mapping[str, FieldInfo]
_BOOLEAN_STRINGS = {"true", "false", "yes", "no", "on", "off", "1", "0"}
_LITERAL_VALUES = {"true": True, "false": False, "none": None, "null": None, "inf": math.inf, "-inf": -math.inf}
_DEST_PREFIX = "setting:"


def _format_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_flags(parser: argparse.ArgumentParser, title: str, fields: SettingFields) -> None:
    """Add a flag for each of `fields` to `parser`, in a group named `title`.

    Values stay strings for the settings models to validate, and have no default here, since that depends on the world.
    """
    group = parser.add_argument_group(title)
    for name, field in fields.items():
        choices = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
        help_text = f"{field.title}. {field.description}" + (f" One of {', '.join(choices)}." if choices else "")
        metavar = "true|false" if field.annotation is bool else "N" if field.annotation is int else "X"
        group.add_argument(
            _format_flag(name), dest=_DEST_PREFIX + name, metavar=metavar, help=help_text.replace("%", "%%")
        )
        if field.annotation is bool:
            negated_flag = _format_flag(f"no_{name}")
            group.add_argument(
                negated_flag, dest=_DEST_PREFIX + name, action="store_const", const="false", help="Set it to false."
            )


def normalize_argv(argv: list[str], user_fields: SettingFields) -> list[str]:
    """Return `argv` with flag names normalised, and with negative numbers and booleans joined to their flags by "=".

    argparse would misread those values otherwise. `user_fields` are the settings of the user's learners.
    """
    normalized = []
    remaining = list(argv)
    boolean_flags = {
        _format_flag(name)
        for name, field in {**get_setting_fields(), **user_fields}.items()
        if field.annotation is bool
    }
    while remaining and remaining[0] != "--":
        argument = remaining.pop(0)
        if argument.startswith("--"):
            flag, equals, value = argument.partition("=")
            argument = flag.lower().replace("_", "-") + equals + value
            next_argument = remaining[0] if remaining else ""
            if argument in boolean_flags:
                argument += f"={remaining.pop(0) if next_argument.lower() in _BOOLEAN_STRINGS else 'true'}"
            elif not equals and re.match(r"-[\d.]", next_argument):
                argument += f"={remaining.pop(0)}"
        normalized.append(argument)
    return normalized + remaining


def _parse_env_arg(text: str) -> tuple[str, Any]:
    """Parse `text` as KEY=VALUE. VALUE is a Python literal, with case-insensitive true and false, or else a string."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and name.isidentifier()):
        raise BadInput(f"cannot read --env-arg {text!r}; write KEY=VALUE, as in is_slippery=false")
    try:
        return name, _LITERAL_VALUES[value.lower()] if value.lower() in _LITERAL_VALUES else ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError):
        return name, value


def get_overrides(args: argparse.Namespace) -> dict[str, Any]:
    """Return the learner and world settings that are given as flags in `args`."""
    texts = {
        name.removeprefix(_DEST_PREFIX): text for name, text in vars(args).items() if name.startswith(_DEST_PREFIX)
    }
    texts["env_args"] = dict(map(_parse_env_arg, getattr(args, "env_arg", ()))) or None
    return {name: text for name, text in texts.items() if text is not None}


def get_checkpoint_options(args: argparse.Namespace) -> CheckpointOptions:
    """Return the options for a Stable-Baselines3 checkpoint that are given as flags in `args`."""
    return CheckpointOptions(args.trust, args.vecnormalize)


def get_new_run_options(args: argparse.Namespace) -> NewRunOptions:
    """Return the options of a new run that are given as flags in `args`."""
    return NewRunOptions(learner=args.learner, preset=args.preset, seed=args.seed, ladder=args.ladder)
