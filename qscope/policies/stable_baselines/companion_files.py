"""The files that training leaves beside a checkpoint: VecNormalize statistics and RL Zoo's arguments.

They are searched as bytes and text. Neither a pickle nor Zoo's YAML, which can run code too, is loaded.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .checkpoints import ZOO_ARGUMENTS_FILE, list_checkpoints

ZOO_STATISTICS_FILE = "vecnormalize.pkl"
ZOO_CONFIG_FILE = "config.yml"
HEADER_BYTES = 200  # a pickle begins with the name of its object's class
MAX_ARGUMENTS_BYTES = 2**16


class StatisticsSearch(NamedTuple):
    candidates: list[Path]  # the files of VecNormalize statistics beside the checkpoint that no other one has by name
    selected: Path | None  # the only one that can be the checkpoint's
    is_paired: bool  # its name or RL Zoo's layout assigns `selected` to the checkpoint


def _read_prefix(path: Path, byte_count: int) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(byte_count)
    return b""


def is_statistics_file(path: Path) -> bool:
    """Return whether `path` was written by `VecNormalize.save`."""
    return b"VecNormalize" in _read_prefix(path, HEADER_BYTES)


def _list_zoo_arguments(checkpoint_path: Path) -> list[Path]:
    """Return RL Zoo's args.yml, which is in a subdirectory of a run, and beside a model from the Hugging Face Hub."""
    directory = checkpoint_path.parent
    return [*directory.glob(ZOO_ARGUMENTS_FILE), *sorted(directory.glob(f"*/{ZOO_ARGUMENTS_FILE}"))]


def _get_pairing_key(path: Path) -> str:
    """Return a key that is equal for rl_model_500_steps.zip and rl_model_vecnormalize_500_steps.pkl."""
    return re.sub(r"[\W_]", "", path.stem.lower()).replace("vecnormalize", "")


def find_statistics(checkpoint_path: Path) -> StatisticsSearch:
    """Search the directory of `checkpoint_path` for its VecNormalize statistics."""
    directory = checkpoint_path.parent
    zoo_files = [path.with_name(ZOO_STATISTICS_FILE) for path in _list_zoo_arguments(checkpoint_path)]
    candidates = sorted(filter(is_statistics_file, {*directory.glob("*.pkl"), *zoo_files}))
    paired_files = [path for path in candidates if _get_pairing_key(path) == _get_pairing_key(checkpoint_path)]
    if not paired_files and len(zoo_files) == 1:
        paired_files = [path for path in candidates if path in zoo_files]
    if len(paired_files) == 1:
        return StatisticsSearch(candidates, paired_files[0], True)
    other_keys = {_get_pairing_key(path) for path in list_checkpoints(directory) if path != checkpoint_path}
    are_others_paired = other_keys <= set(map(_get_pairing_key, candidates))
    candidates = [path for path in candidates if _get_pairing_key(path) not in other_keys]
    is_unique = len(candidates) == 1 and are_others_paired
    return StatisticsSearch(candidates, candidates[0] if is_unique else None, False)


def list_zoo_env_options(checkpoint_path: Path) -> list[str]:
    """Return the names of the options with which RL Zoo changed the environment of `checkpoint_path`."""
    paths = [
        path.with_name(name) for path in _list_zoo_arguments(checkpoint_path) for name in (path.name, ZOO_CONFIG_FILE)
    ]
    text = b"".join(_read_prefix(path, MAX_ARGUMENTS_BYTES) for path in paths).decode(errors="replace")
    # Each option is a YAML pair of its name and its value. AtariWrapper is applied, so it is not listed.
    pairs = re.findall(r"- - ((?:vec_)?env_wrapper|env_kwargs)\s+- (.*)", text)
    return sorted(
        {name for name, value in pairs if value.strip() not in ("null", "{}") and "AtariWrapper" not in value}
    )


def suggest_world(checkpoint_path: Path) -> str | None:
    """Return the world for the environment on which RL Zoo trained `checkpoint_path`, if that is known."""
    argument_files = _list_zoo_arguments(checkpoint_path)
    arguments = _read_prefix(argument_files[0], MAX_ARGUMENTS_BYTES) if len(argument_files) == 1 else b""
    if not (match := re.search(rb"- env\s+- ([\w/-]+)-v(\d+)", arguments)):
        return None
    name = match[1].decode()
    if game_match := re.fullmatch(r"(\w+)NoFrameskip|ALE/(\w+)", name):
        return f"atari:{(game_match[1] or game_match[2]).lower()}"
    import gymnasium

    # Gymnasium removes old versions, such as LunarLander-v2.
    env_ids = [env_id for env_id in gymnasium.registry if env_id.rpartition("-v")[0] == name]
    trained_id = f"{name}-v{match[2].decode()}"
    return f"gym:{trained_id if trained_id in env_ids else env_ids[-1]}" if env_ids else None
