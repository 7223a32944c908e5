"""Construct an environment from a Gymnasium id, a .py file, a class or a function."""

import importlib
import inspect
import re
import sys
import traceback
import uuid
import warnings
import weakref
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from qscope.game.worlds.atari.registration import register_ale_ids
from qscope.game.worlds.python_files import parse_file_reference
from qscope.game.worlds.validation import BadInput
from qscope.game.worlds.world_types import Origin
from qscope.isolation.activity import USER_CODE_ERRORS, timed_call
from qscope.isolation.randomness import RngState, UnseededGeneratorError, seed_new_generators, use_rng_state
from qscope.isolation.server import claim_process, is_worker_process
from qscope.isolation.user_files import format_user_error, run_user_file

from .arguments import encode_arguments
from .installed_ids import find_registering_module
from .old_gym.adapter import create_adapted_env
from .old_gym.modules import install_gym_substitute
from .registration import DEFAULT_FACTORY_NAME, EntryPoint, find_entry_point

_CONSTRUCTOR_RNG_STATE = RngState.from_seed(0)
_sources: weakref.WeakValueDictionary[str, "EnvSource"] = weakref.WeakValueDictionary()
_worker_sources: list["EnvSource"] = []  # a worker keeps its loaded file and its idle copies between requests


def _load_entry_point(path: Path, name: str | None, is_saved: bool) -> EntryPoint:
    claim_process(path)
    install_gym_substitute()
    previous_specs = dict(gymnasium.registry)
    try:
        # Every worker must load the same module, even if it draws a map at import.
        with use_rng_state(_CONSTRUCTOR_RNG_STATE), seed_new_generators(0):
            module = run_user_file(path, "environment")
    except USER_CODE_ERRORS as error:
        raise BadInput(format_user_error(error)) from None
    specs = [spec for spec in gymnasium.registry.values() if previous_specs.get(spec.id) is not spec]
    return find_entry_point(module, path, name, specs, is_saved)


def _find_callers_spec(env_id: str) -> Any:
    """Return the registration of `env_id` if the calling program has made it, since a worker would not know it."""
    spec = gymnasium.registry.get(env_id)
    return None if spec is None or str(spec.entry_point).startswith(("gymnasium.", "ale_py.")) else spec


@timed_call("its import")
def _import_registering_package(env_id: str) -> None:
    """Import the package that registers `env_id`, since the id does not exist until then."""
    module_name = "minigrid" if env_id.startswith("MiniGrid-") else env_id.rpartition(":")[0]
    install_gym_substitute()
    if module_name:
        with use_rng_state(_CONSTRUCTOR_RNG_STATE):
            importlib.import_module(module_name)
    register_ale_ids(env_id)


def _find_spec(name: str) -> EnvSpec:
    """Return the registration of `name`, which is [MODULE:]ID. An id with no version means the latest."""
    env_id = name.rpartition(":")[2]
    namespace, env_name, version = parse_env_id(env_id)
    if version is None:
        env_id = get_env_id(namespace, env_name, find_highest_version(namespace, env_name))
    try:
        return gymnasium.spec(env_id)
    except (gymnasium.error.NameNotFound, gymnasium.error.NamespaceNotFound):
        if module_name := find_registering_module(env_id):
            hint = f"the installed module {module_name} registers it, so open gym:{module_name}:{env_id}"
            if not name.startswith(f"{module_name}:"):
                raise BadInput(f"that id exists only once its module is imported; {hint}") from None
        raise


def _format_missing_arguments(error: BaseException) -> str:
    """Return a hint that names the constructor arguments that `error` reports as missing, if any."""
    match = re.search(r"missing \d+ required [\w-]+ arguments?: ((?:'\w+'(?:,? and |, )?)+)", str(error))
    cause = error.__cause__ or error  # Gymnasium raises a TypeError again, with more text
    caller = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(cause.__traceback__)][-1:]
    if not (match and "".join(caller).startswith((__package__, "gymnasium."))):  # or the user's code made the call
        return ""
    return "; add " + " ".join(f"--env-arg {name}=VALUE" for name in re.findall(r"'(\w+)'", match[1]))


@timed_call("close")
def _close_envs(envs: list[Any]) -> None:
    pygame = sys.modules.get("pygame")
    if not is_worker_process() and pygame and pygame.display.get_init():
        return  # `close` usually calls pygame.quit, which would destroy the caller's window
    for env in envs:
        with suppress(*USER_CODE_ERRORS):
            env.close()


def _get_source(key: str, pickled_constructor: bytes | None) -> "EnvSource":
    if (source := _sources.get(key)) is None:
        source = EnvSource.__new__(EnvSource)
        source.initialize_process_state(key, cloudpickle.loads(pickled_constructor) if pickled_constructor else None)
        source._pickled_constructor = pickled_constructor
        if is_worker_process():
            _worker_sources.append(source)
    return source


class EnvSource:
    """A picklable environment constructor. Each process has one instance, which owns that process's copies."""

    _pickled_constructor: bytes | None = None

    def __init__(self, origin: Origin, args: Mapping[str, Any], is_saved: bool = False) -> None:
        self.encoded_args = encode_arguments(args)
        self.args = deepcopy(dict(args))
        # False if identically seeded copies would always draw the same random numbers.
        self.is_construction_seeded = True
        self.needs_adapter = False  # it has an old Gym signature, though it may not use `gym`
        self.has_unreliable_boxes = False  # its observations leave an integer Box, which the old Gym never checked
        self.path: Path | None = None
        self._is_saved = is_saved
        self._entry_name: str | None = None
        if "render_mode" in args:
            raise BadInput("Qscope sets render_mode itself; leave it out")
        constructor = None
        if isinstance(origin, str) and (file_reference := parse_file_reference(origin)):
            self.path, self._entry_name = file_reference
            if not self.path.is_file():
                raise BadInput(f"{self.path}: no such file; check the path")
            self.title = self.name = self.path.name  # until the file is loaded
        elif isinstance(origin, str):
            if not origin:
                raise BadInput("gym: needs the id of an environment, as in gym:FrozenLake-v1")
            self.title = origin
            self.name = f"gym:{origin}"
            constructor = _find_callers_spec(origin)
        elif callable(origin):
            self.title = getattr(origin, "__name__", "environment")
            self.name = f"python:{self.title}"
            constructor = origin
        else:
            type_name = type(origin).__name__
            raise BadInput(
                f"invalid world of type {type_name}; expected a name, an environment class or a factory function"
            )
        self.is_callers_code = constructor is not None
        self.initialize_process_state(uuid.uuid4().hex, constructor)

    def initialize_process_state(self, key: str, constructor: Any) -> None:
        """Register this source under `key` in the current process, with `constructor` and no environments."""
        self._key = key
        self._constructor: Any = constructor
        self._envs: list[Any] = []
        self.idle_envs: list[Any] = []
        _sources[key] = self
        weakref.finalize(self, _close_envs, self._envs)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_callers_code and self._pickled_constructor is None:
            self._pickled_constructor = cloudpickle.dumps(self._constructor)
        local_names = "_constructor", "_pickled_constructor", "_envs", "idle_envs"
        state = {name: value for name, value in vars(self).items() if name not in local_names}
        return _get_source, (self._key, self._pickled_constructor), state

    @property
    def origin(self) -> Origin:
        return self._constructor if self.is_callers_code and callable(self._constructor) else self.name

    def _load_constructor(self) -> Any:
        if self._constructor is None and self.path:
            entry_name, self._constructor = _load_entry_point(self.path, self._entry_name, self._is_saved)
            self.name = f"{self.path}:{entry_name}"
            self.title = self.path.stem if entry_name == DEFAULT_FACTORY_NAME else entry_name
        return self.title if self._constructor is None else self._constructor

    def accepts_render_mode(self) -> bool:
        constructor = self._load_constructor()
        constructor = getattr(constructor, "entry_point", constructor)
        parameters = inspect.signature(constructor).parameters.values() if callable(constructor) else None
        return parameters is None or any(
            parameter.name == "render_mode" or parameter.kind == parameter.VAR_KEYWORD for parameter in parameters
        )

    def create_env(self, **options: Any) -> Any:
        """Return a new environment. `options` override the user's constructor arguments."""
        constructor = self._load_constructor()
        args = deepcopy({**self.args, **options})  # an environment may modify its arguments
        try:
            with warnings.catch_warnings(action="ignore"):
                if isinstance(constructor, str):
                    _import_registering_package(constructor)
                    constructor = _find_spec(constructor)
                if not self.is_construction_seeded:
                    return self._call_constructor(constructor, args)
                # Seeding makes a constructor's random choices, such as a map, equal in every copy and run.
                must_verify = self.is_callers_code and not self._envs
                with use_rng_state(_CONSTRUCTOR_RNG_STATE), seed_new_generators(0, verify=must_verify):
                    return self._call_constructor(constructor, args)
        except UnseededGeneratorError:
            raise
        except (gymnasium.error.Error, BadInput) as error:
            raise BadInput(f"cannot open {self.name}: {' '.join(str(error).split())}") from None
        except USER_CODE_ERRORS as error:  # an environment's own code may raise anything
            cause = format_user_error(error) + _format_missing_arguments(error)
            raise BadInput(f"cannot open {self.name}: {cause}") from None

    @timed_call("its constructor")
    def _call_constructor(self, constructor: Any, args: dict[str, Any]) -> Any:
        has_own_process = self.path is not None
        self._envs.append(env := create_adapted_env(constructor, self.needs_adapter, has_own_process, **args))
        return env

    def is_first_env(self, env: Any) -> bool:
        """Return whether `env`, from a later call of the constructor, is the same object as the first environment."""
        first_env = self._envs[0]
        return len(self._envs) > 1 and getattr(env, "unwrapped", env) is getattr(first_env, "unwrapped", first_env)
