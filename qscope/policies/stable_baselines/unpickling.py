"""Load a trusted checkpoint and its statistics. These functions run only in a worker process.

Only the policy network is built. The schedules, buffers and optimizer stay unread, since they serve training alone
and often fail to load under another version of Python or Stable-Baselines3.
"""

import base64
import io
import json
import os
import pickle
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qscope.core.errors import BadInput
from qscope.core.optional_imports import import_optional
from qscope.isolation.activity import USER_CODE_ERRORS, timed_call
from qscope.isolation.user_files import format_user_error

from .checkpoints import CONTRIB_ALGORITHMS, DATA_ENTRY, WEIGHTS_ENTRY, Checkpoint, read_entry
from .runner import ModelRunner

PICKLE_KEY = ":serialized:"
UNPICKLED_ATTRIBUTES = (
    *("policy_class", "policy_kwargs", "observation_space", "action_space"),
    *("gamma", "_last_obs", "_last_original_obs"),
)
LIBRARY_PACKAGES = ("stable_baselines3", "sb3_contrib")
# Before version 1.7 the shared extractor had one name in a state dict, and not three.
EXTRACTOR_ALIASES = ("pi_features_extractor.", "vf_features_extractor.")
PYTHON_VERSION = "{}.{}".format(*sys.version_info)


class _Placeholder:
    """Replaces an object that inference does not use: a space's random number generator, or the optimizer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        return

    def __setstate__(self, state: Any) -> None:
        return


class _Unpickler(pickle.Unpickler):
    """Reads the old Gym's spaces as Gymnasium's, and rejects the bytecode of another Python, which would crash."""

    def __init__(self, payload: bytes, python_version: str = "") -> None:
        super().__init__(io.BytesIO(payload))
        self._python_version = python_version or PYTHON_VERSION

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(("numpy.random.", "gym.utils.seeding")):
            return _Placeholder
        if module.startswith("gym.spaces"):
            return super().find_class("gymnasium.spaces", name)
        if module.startswith("cloudpickle") and name == "_builtin_type" and self._python_version != PYTHON_VERSION:
            raise BadInput(
                f"it holds the bytecode of a class from its training script, for Python {self._python_version}, "
                f"and this is {PYTHON_VERSION}; use that version, or define the class in a module and save it again"
            )
        return super().find_class(module, name)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise BadInput(
            f"cannot load {path}: it imports the module {error.name}; put that module beside it, or install it"
        ) from None
    except BadInput as error:
        raise BadInput(f"cannot load {path}: {error}") from None
    except USER_CODE_ERRORS as error:
        raise BadInput(f"cannot load {path}: {format_user_error(error):.400}") from None


def _build_network(attributes: dict[str, Any], weights: bytes) -> Any:
    import torch

    for name in "observation_space", "action_space":
        attributes[name].seed(0)  # replaces the placeholder, since a CNN samples its space to size its layers
    policy_class = attributes["policy_class"]
    options = {name: value for name, value in attributes["policy_kwargs"].items() if name != "device"}
    if isinstance(layers := options.get("net_arch"), list) and layers and isinstance(layers[0], dict):
        options["net_arch"] = layers[0]  # the form before version 1.8
    if policy_class.__module__.startswith(LIBRARY_PACKAGES):
        options["optimizer_class"] = _Placeholder  # a real one imports torch's compiler, which takes seconds
    network = policy_class(attributes["observation_space"], attributes["action_space"], lambda _: 0.0, **options)
    result = network.load_state_dict(torch.load(io.BytesIO(weights), "cpu", weights_only=True), strict=False)
    aliases = EXTRACTOR_ALIASES if getattr(network, "share_features_extractor", False) else ()
    if names := [name for name in result.missing_keys if not name.startswith(aliases)] + result.unexpected_keys:
        raise BadInput(f"its weights do not fit this version of {policy_class.__name__}, at {names[0]}")
    return network


@timed_call("its import")
def load_runner(checkpoint: Checkpoint) -> ModelRunner:
    """Unpickle `checkpoint` on the CPU. It may import modules from its directory, the parent or the working one."""
    package = "sb3_contrib" if checkpoint.algorithm in CONTRIB_ALGORITHMS else "stable_baselines3"
    import_optional(package, "sb3", f"a {checkpoint.algorithm} checkpoint")
    import torch

    torch.set_num_threads(1)  # more threads slow down a small batch
    directory = checkpoint.path.absolute().parent
    sys.path[:] = [str(directory), *sys.path, os.getcwd(), str(directory.parent)]
    with _translate_errors(checkpoint.path), zipfile.ZipFile(checkpoint.path) as archive:
        attributes = json.loads(read_entry(archive, DATA_ENTRY))
        for name in UNPICKLED_ATTRIBUTES:
            if isinstance(entry := attributes.get(name), dict) and PICKLE_KEY in entry:
                attributes[name] = _Unpickler(base64.b64decode(entry[PICKLE_KEY]), checkpoint.python_version).load()
        network = _build_network(attributes, archive.read(WEIGHTS_ENTRY))
    return ModelRunner(str(checkpoint.path), network, attributes)


@timed_call("its import")
def load_statistics(runner: ModelRunner, path: Path) -> None:
    """Unpickle the VecNormalize at `path`, and apply it in `runner`."""
    with _translate_errors(path):
        normalizer = _Unpickler(path.read_bytes()).load()
    runner.set_normalizer(normalizer, str(path))
