"""Identify a Stable-Baselines3 checkpoint from the JSON and the text in it. Nothing here unpickles."""

import json
import os
import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qscope.core.errors import BadInput

SUFFIX = ".zip"
DATA_ENTRY = "data"
WEIGHTS_ENTRY = "policy.pth"
SYSTEM_ENTRY = "system_info.txt"
TENSORFLOW_ENTRY = "parameter_list"
ZOO_ARGUMENTS_FILE = "args.yml"
MAX_ENTRY_BYTES = 2**28
MAX_LISTED_FILES = 5
# A checkpoint does not name its algorithm. The first of these attributes that it holds identifies it.
ALGORITHM_BY_ATTRIBUTE = {
    "top_quantiles_to_drop_per_net": "TQC",
    "target_entropy": "SAC",
    "policy_delay": "TD3",
    "n_delta": "ARS",
    "n_quantiles": "QR-DQN",
    "exploration_fraction": "DQN",
    "cg_max_steps": "TRPO",
    "clip_range": "PPO",
    "gae_lambda": "A2C",
}
ALGORITHM_BY_POLICY_MODULE = {"maskable": "MaskablePPO", "recurrent": "RecurrentPPO"}  # with PPO's attributes
CONTRIB_ALGORITHMS = ("QR-DQN", "RecurrentPPO", "MaskablePPO")  # whose policy classes are sb3-contrib's


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    algorithm: str
    step_count: int
    spaces_text: str
    python_version: str  # major.minor, or empty if the file does not record it


@dataclass(frozen=True)
class CheckpointOptions:
    """The values of `--trust` and `--vecnormalize`."""

    trust: bool = False
    vecnormalize: Any = None  # a path; False or "none" for no normalization; None to search beside the checkpoint

    def __post_init__(self) -> None:
        if not isinstance(self.trust, bool):
            raise BadInput(f"trust cannot be {self.trust!r:.40}: it must be True or False")

    @property
    def is_normalization_disabled(self) -> bool:
        is_keyword = isinstance(self.vecnormalize, str) and self.vecnormalize.strip().lower() == "none"
        return is_keyword or self.vecnormalize is False


def is_sb3_model(agent: Any) -> bool:
    """Return whether `agent` has the interface of a Stable-Baselines3 model."""
    return hasattr(getattr(agent, "policy", None), "obs_to_tensor")


def format_file_names(paths: list[Path]) -> str:
    """Return the first few of `paths`, and the count of the others."""
    omitted_count = len(paths) - MAX_LISTED_FILES
    return ", ".join(map(str, paths[:MAX_LISTED_FILES])) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _has_checkpoint_entries(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {DATA_ENTRY, WEIGHTS_ENTRY} <= set(archive.namelist())
    return False


def list_checkpoints(directory: Path) -> list[Path]:
    """Return the checkpoints that are directly in `directory`."""
    return sorted(filter(_has_checkpoint_entries, directory.glob(f"*{SUFFIX}")))


def find_checkpoint(path: Path) -> Path | None:
    """Return the checkpoint file that `path` names, or None if it names none.

    Like `model.save`, `path` may omit .zip or have another suffix. It may also be a directory with one checkpoint, or
    a run of RL Zoo, which stands for its final model.
    """
    if os.path.isfile(path):
        return path if path.suffix.lower() == SUFFIX or _has_checkpoint_entries(path) else None
    if os.path.isfile(archive_path := Path(f"{path}{SUFFIX}")):
        return archive_path
    if not os.path.isdir(path):
        return path if path.suffix.lower() == SUFFIX else None
    files = list_checkpoints(path)
    files = [file for file in files if (file.with_suffix("") / ZOO_ARGUMENTS_FILE).is_file()] or files
    if len(files) > 1:
        raise BadInput(f"{path} holds {len(files)} checkpoints; name one of {format_file_names(files)}")
    return files[0] if files else None


def read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    """Return the entry `name` of `archive`, or raise ValueError if it exceeds MAX_ENTRY_BYTES."""
    if archive.getinfo(name).file_size > MAX_ENTRY_BYTES:
        raise ValueError(f"its entry {name} exceeds {MAX_ENTRY_BYTES >> 20} MB")
    return archive.read(name)


def _format_space(entry: dict[str, Any]) -> str:
    """Return the type and the size of a space, from the attributes that its JSON `entry` has beside the pickle."""
    type_name = re.findall(r"\w+", entry[":type:"])[-1]
    if type_name == "Dict":
        return "a Dict"
    size = entry.get("n") or entry.get("nvec") or "×".join(map(str, entry.get("_shape") or entry.get("shape") or ()))
    return f"{type_name:.20}({' '.join(str(size).split()):.40})"


def _identify_algorithm(data: dict[str, Any]) -> str:
    algorithm = next((name for attribute, name in ALGORITHM_BY_ATTRIBUTE.items() if attribute in data), "model")
    module_names = str(data["policy_class"].get("__module__")).split(".")
    return next((name for module, name in ALGORITHM_BY_POLICY_MODULE.items() if module in module_names), algorithm)


def _validate_entries(path: Path, names: list[str]) -> None:
    if TENSORFLOW_ENTRY in names:
        raise BadInput(f"{path} is a model of Stable Baselines 2, for TensorFlow; only Stable-Baselines3's are read")
    if DATA_ENTRY not in names or WEIGHTS_ENTRY not in names:
        raise BadInput(
            f"{path} is not a Stable-Baselines3 checkpoint, which holds {DATA_ENTRY} and {WEIGHTS_ENTRY}; "
            "if it is an archive of other files, extract it"
        )


def read_checkpoint(path: Path) -> Checkpoint:
    """Return the description of the checkpoint `path`, or raise BadInput if it is invalid or unsupported."""
    if not os.path.isfile(path):
        raise BadInput(f"{path}: no such file; check the path")
    try:
        with zipfile.ZipFile(path) as archive:
            _validate_entries(path, archive.namelist())
            data = json.loads(read_entry(archive, DATA_ENTRY))
            system_info = read_entry(archive, SYSTEM_ENTRY) if SYSTEM_ENTRY in archive.namelist() else b""
        algorithm = _identify_algorithm(data)
        action_text = _format_space(data["action_space"])
        spaces_text = f"observations in {_format_space(data['observation_space'])} and actions in {action_text}"
        step_count = int(data.get("num_timesteps", 0))
    except BadInput:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        RuntimeError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise BadInput(f"{path} is not a valid checkpoint: {type(error).__name__}: {error!s:.200}") from None
    if action_text.startswith("Box"):
        raise BadInput(
            f"{path} is a Stable-Baselines3 {algorithm} with continuous actions, {action_text}; "
            "Qscope supports only discrete actions"
        )
    version_match = re.search(rb"Python: (\d+\.\d+)", system_info)
    return Checkpoint(path, algorithm, step_count, spaces_text, version_match[1].decode() if version_match else "")
