"""Run one environment and validate all of its outputs, since compiled code does no bounds checking."""

import math
import re
import reprlib
import weakref
from array import array
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import getitem
from typing import Any

import gymnasium
import numpy as np

from qscope.core.mdp import MASK_BITS_PER_FIELD, RUNNING, TERMINATED, TERMINATED_SUCCESS, TRUNCATED, Array
from qscope.game.worlds.findings import ActionSequence, Finding
from qscope.game.worlds.validation import BadInput
from qscope.game.worlds.world_types import WorldError
from qscope.isolation.activity import USER_CODE_ERRORS, CallInterruptedError, timed_call
from qscope.isolation.user_files import format_user_error

from .actions import MASK_KEYS, ActionTable, get_mask_entry
from .image_space import ImageSpace
from .old_gym.adapter import find_adapter
from .old_gym.results import InvalidResultError, has_info
from .source import EnvSource
from .spaces import (
    MAX_VECTOR_SIZE,
    IntegerBounds,
    ObservationField,
    count_numbers,
    create_flattener,
    find_image_spaces,
    list_fields,
    list_text_keys,
    mark_as_vector,
    sort_space_keys,
    to_standard_space,
)
from .wrappers import (
    get_time_limit,
    has_attribute,
    holds_resources,
    iterate_layers,
    reject_running_statistics,
    scale_time_limits,
)

MAX_INFO_DEPTH = 3  # of the dicts in an `info`
# The errors of a call of `reset` with Gymnasium's arguments, and of a wrapper that unpacks the result of `step`.
_OLD_SIGNATURE_PATTERN = re.compile(r"reset\(\) got an unexpected keyword|values to unpack \(expected 5, got [34]\)")


def _format_observation(observation: Any) -> str:
    """Format `observation` for an error message. A large array is summarized by its shape and range."""
    if isinstance(observation, np.ndarray) and observation.size > 12 and observation.dtype.kind in "biuf":
        return f"of shape {observation.shape}, with values from {observation.min():g} to {observation.max():g},"
    return f"{observation!r:.80}"


@dataclass(frozen=True, eq=False)
class GymState:
    """A state of an environment, which cannot be copied but is restored by replaying its seed and actions."""

    observation: Array
    action_sequence: ActionSequence
    info: dict[str, Any] = field(default_factory=dict)
    runner: Any = None  # a reference to a runner that may still be in this state
    raw_observation: Any = None  # the environment's original observation, if its image has been downsampled


def flatten_info(info: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Return `info` as immutable scalars and strings under dotted keys that start with `prefix`.

    Action masks are omitted, since they are stored in the observation.
    """
    flat_info: dict[str, Any] = {}
    for key, value in info.items():
        if type(value) is dict and prefix.count(".") < MAX_INFO_DEPTH:
            flat_info |= flatten_info(value, f"{prefix}{key}.")
        elif key not in MASK_KEYS:
            flat_info[f"{prefix}{key}"] = value if type(value) in (int, float, bool, str) else _to_scalar(value)
    return flat_info


def _to_scalar(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.item() if value.size == 1 else str(value.ravel()[:8].tolist())
    return reprlib.repr(value)


def _flatten_with_image(
    path: tuple[Any, ...], read_image: Callable[[Any], Array], read_vector: Callable[[Any], list[Any]], observation: Any
) -> Any:
    """Return the image at `path` in `observation`, followed by its vector fields.

    The result is an `array`, since filling a list would take longer than the environment's step.
    """
    values = array("f", read_image(reduce(getitem, path, observation)).astype(np.float32).tobytes())
    values.extend(read_vector(observation))
    return values


class EnvPool:
    """The declared and observed properties of an environment. It is picklable, and creates copies in any process."""

    def __init__(self, source: EnvSource, sort_keys: bool = False) -> None:
        self.source = source
        env = source.create_env()
        for space in "observation_space", "action_space":
            if not isinstance(getattr(env, space, None), gymnasium.Space):
                raise BadInput(f"{source.name} has no Gymnasium {space}; set self.{space}, from gymnasium.spaces")
        reject_running_statistics(env, source.title)
        self.action_table = ActionTable(env, source.name)
        self.action_labels = self.action_table.labels
        self.actions = self.action_table.values
        self.has_mutable_actions = not isinstance(env.action_space, gymnasium.spaces.Discrete)
        self.observation_space = to_standard_space(
            sort_space_keys(env.observation_space) if sort_keys else env.observation_space
        )
        has_several_images = len(find_image_spaces(self.observation_space)) > 1
        if has_several_images and count_numbers(self.observation_space, with_images=True) <= MAX_VECTOR_SIZE:
            self.observation_space = mark_as_vector(self.observation_space)
        self.text_keys = list_text_keys(self.observation_space)
        self._configure_observations(should_downsample=True)
        spec = getattr(env, "spec", None)
        metadata = getattr(env, "metadata", {})
        self.render_fps = float(metadata.get("render_fps") or 0)
        takes_mode_in_render = (adapter := find_adapter(env)) is not None and adapter.has_render_mode_parameter
        self.render_options = {} if takes_mode_in_render else {"render_mode": "rgb_array"}  # for the constructor
        self.can_render = "rgb_array" in metadata.get("render_modes", ()) and (
            takes_mode_in_render or source.accepts_render_mode()
        )
        self.holds_resources = holds_resources(env)
        self.step_seconds = 0.0
        self.are_copies_independent = True  # episodes in parallel copies are distributed as those of a plain loop
        self.time_limit = get_time_limit(env)
        self._limit_scaling: tuple[int, int] | None = None
        self.is_builtin = all(type(layer).__module__.startswith("gymnasium.") for layer in iterate_layers(env))
        self.is_builtin &= source.name.startswith("gym:")
        self.is_seeded_once = False  # a seed restarts its sequence of episodes, so only a first reset may have one
        self.success_states = frozenset[int]()  # the observations that `P` shows to be goals
        self.reward_threshold: float | None = getattr(spec, "reward_threshold", None)
        self.first_env = env  # the copy from which `P` is read, in the process that opened it
        self.mask_size = 0  # the number of bit fields after an observation that encode its illegal actions
        self.has_success_key = False  # an `info` has had the key is_success
        self.has_succeeded = False

    def __getstate__(self) -> dict[str, Any]:
        local_names = "first_env", "flatten", "image_space", "fields", "integer_bounds"
        return {name: value for name, value in vars(self).items() if name not in local_names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._configure_observations(self.is_downsampled)

    @property
    def free_envs(self) -> list[Any]:
        return self.source.idle_envs

    def _configure_observations(self, should_downsample: bool) -> None:
        self.fields = list_fields(self.observation_space)
        if self.source.has_unreliable_boxes:  # a real field that is out of bounds is a finding, and not an error
            self.fields = [item._replace(is_integer=False) if item.is_from_box else item for item in self.fields]
        self.flatten = create_flattener(self.observation_space)
        self.is_downsampled = should_downsample
        self.image_space: ImageSpace | None = None
        self.image_size = 0  # the number of leading observation fields that belong to the image
        if len(image_spaces := find_image_spaces(self.observation_space)) > 1:
            size = count_numbers(self.observation_space, with_images=True)
            problem = f"{len(image_spaces)} images, and {size:,} numbers in all"
            hint = f"stack them as the channels of one, or observe at most {MAX_VECTOR_SIZE:,} numbers"
            raise BadInput(f"{self.source.name} observes {problem}; {hint}")
        for path, space in image_spaces:
            self.image_space = image_space = ImageSpace(space)
            self.image_size = image_space.frames.size if should_downsample else space.low.size
            self.fields = [ObservationField("pixel", -math.inf, math.inf, False)] * self.image_size + self.fields
            read_image = image_space.to_bytes if should_downsample else image_space.validate_image
            self.flatten = partial(_flatten_with_image, path, read_image, self.flatten)
        self.integer_bounds = IntegerBounds(self.fields)

    def with_full_resolution(self) -> "EnvPool":
        pool = copy(self)
        pool._configure_observations(should_downsample=False)
        return pool

    def acquire_env(self) -> Any:
        """Return an unused environment. The caller appends it to `free_envs` when it is done."""
        try:
            return self.free_envs.pop()
        except IndexError:
            env = self.create_env()
            if self.source.is_first_env(env):
                title = self.source.title
                raise BadInput(
                    f"{title} returned the same environment instance twice; it must create a new instance on each call"
                ) from None
            return env

    def create_env(self, **options: Any) -> Any:
        env = self.source.create_env(**options)
        if self._limit_scaling:
            scale_time_limits(env, *self._limit_scaling)
        return env

    def extend_time_limit(self, requested_limit: int, native_limit: int) -> None:
        """Make every copy, which truncates its episodes at `native_limit`, truncate them at `requested_limit`."""
        self._limit_scaling = requested_limit, native_limit
        self.free_envs.clear()

    def enable_action_masks(self) -> None:
        self.mask_size = -(-len(self.actions) // MASK_BITS_PER_FIELD)


class EnvRunner:
    """An environment and its current episode. The environment returns to the pool when the runner is collected."""

    def __init__(self, pool: EnvPool, env: Any = None) -> None:
        self.pool = pool
        self.env = pool.acquire_env() if env is None else env
        self.seed = 0
        self.actions = list[int]()
        self.observation: list[Any] = []  # the observation, and then the mask's bits
        self.info: dict[str, Any] = {}
        self.is_truncated = False  # the flag of the last step, which may also have terminated
        self.raw_observation: Any = None
        self._mask_owner: Any = None  # the layer with sb3-contrib's `action_masks`, which a reset may create
        self._release_env = weakref.finalize(self, pool.free_envs.append if env is None else id, self.env)

    @property
    def action_sequence(self) -> ActionSequence:
        return ActionSequence(self.seed, tuple(self.actions))

    @timed_call("reset")
    def reset(self, seed: int, pass_seed: bool = True) -> list[Any]:
        """Start an episode with `seed`, and return its observation. Without `pass_seed`, `seed` is only recorded."""
        self.seed = seed
        self.actions = []
        self.observation = []
        try:
            result = self.env.reset(seed=seed if pass_seed else None)
        except USER_CODE_ERRORS as error:
            raise self._wrap_error(error, None) from None
        if not has_info(result, self.pool.observation_space):
            raise self._create_error(
                "old-api", None, "reset returned no info, as in the old Gym; return observation, info"
            )
        layers = iterate_layers(self.env)
        self._mask_owner = next((layer for layer in layers if has_attribute(layer, "action_masks")), None)
        return self._record_observation(result[0], result[1], None)

    @timed_call("step")
    def step(self, action: int) -> tuple[float, int]:
        """Take `action`, store the next observation in `self.observation`, and return the reward and the status."""
        pool = self.pool
        try:
            result = self.env.step(deepcopy(pool.actions[action]) if pool.has_mutable_actions else pool.actions[action])
        except USER_CODE_ERRORS as error:
            raise self._wrap_error(error, action) from None
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            hint = "return observation, reward, terminated, truncated, info"
            raise self._create_error(
                "old-api", action, f"step did not return five values, as in the old Gym; {hint}"
            ) from None
        try:
            reward = float(reward if type(reward) in (float, int) else np.asarray(reward).item())
            if not math.isfinite(reward):
                raise ValueError
        except (TypeError, ValueError):
            if isinstance(reward, list | tuple | dict | np.ndarray):
                hint = "return one number, such as a weighted sum, and put its terms in info"
                raise self._create_error("vector-reward", action, f"the reward is {reward!r:.60}; {hint}") from None
            raise self._create_error(
                "not-finite", action, f"the reward is {reward}; it must be a finite number"
            ) from None
        self._record_observation(observation, info, action, bool(terminated), bool(truncated))
        self.actions.append(action)
        if "is_success" in info:
            pool.has_success_key = True
            pool.has_succeeded |= bool(info["is_success"])
        if terminated:
            is_success = info["is_success"] if "is_success" in info else self.observation[0] in pool.success_states
            return reward, TERMINATED_SUCCESS if is_success else TERMINATED
        return reward, TRUNCATED if truncated else RUNNING

    def _record_observation(
        self, raw_observation: Any, info: Any, action: int | None, terminated: bool = False, truncated: bool = False
    ) -> list[Any]:
        pool = self.pool
        try:
            observation = pool.flatten(raw_observation)
            is_finite = math.isfinite(sum(observation[pool.image_size :]))
            is_in_space = len(observation) == len(pool.fields)
        except (TypeError, LookupError, ValueError):
            is_finite = True
            is_in_space = False
        if not is_finite:
            raise self._create_error(
                "not-finite", action, f"the observation is {raw_observation!r:.80}; its values must be finite"
            )
        if not (is_in_space and pool.integer_bounds.contains(observation)):
            raise self._create_error(
                "outside-space",
                action,
                f"the observation {_format_observation(raw_observation)} is not in {pool.observation_space!r:.80}",
            )
        if not isinstance(info, dict):
            raise self._create_error("old-api", action, f"info is {info!r:.40}; return a dict, which may be empty")
        if pool.mask_size:
            observation.extend(
                [0] * pool.mask_size if terminated else self._read_mask_bits(raw_observation, info, action, truncated)
            )
        self.observation = observation
        self.info = info
        self.is_truncated = truncated
        self.raw_observation = raw_observation
        return observation

    def _get_mask(self, observation: Any, info: dict[str, Any], action: int | None) -> Any:
        mask = get_mask_entry(info)
        if mask is None and self._mask_owner is not None:
            try:
                mask = self._mask_owner.action_masks
                mask = mask() if callable(mask) else mask
            except USER_CODE_ERRORS as error:
                raise self._wrap_error(error, action) from None
        return get_mask_entry(observation) if mask is None else mask

    @timed_call("action_masks")
    def has_mask(self) -> bool:
        """Return whether the environment offers an action mask in its current state."""
        return self._get_mask(self.raw_observation, self.info, None) is not None

    def _read_mask_bits(self, observation: Any, info: dict[str, Any], action: int | None, truncated: bool) -> list[int]:
        mask = self._get_mask(observation, info, action)
        try:
            if mask is not None:
                return self.pool.action_table.pack_mask(mask)
        except ValueError as error:
            if not truncated:  # no action follows a truncation, so its mask may be empty
                raise self._create_error("outside-space", action, f"action_mask is {mask!r:.80}; {error}") from None
        return [0] * self.pool.mask_size

    @timed_call("render")
    def render(self) -> Array:
        return np.asarray(self.env.render())

    def _wrap_error(self, error: BaseException, action: int | None) -> WorldError:
        if isinstance(error, InvalidResultError):
            return self._create_error("old-api", action, str(error))
        kind = "hangs" if isinstance(error, CallInterruptedError) else "raises"
        if not find_adapter(self.env) and _OLD_SIGNATURE_PATTERN.search(str(error)):
            kind = "old-api"
        return self._create_error(kind, action, format_user_error(error))

    def _create_error(self, kind: str, action: int | None, cause: str) -> WorldError:
        self._release_env.detach()  # the environment may be permanently broken, so it is not reused
        state_text = "" if self.pool.image_space else f" in state {self.observation[: min(len(self.pool.fields), 12)]}"
        context = "on reset"
        if action is not None:
            context = f"on step {len(self.actions) + 1:,}, action {self.pool.actions[action]}{state_text}"
        text = f"{self.pool.source.title} failed {context}: {' '.join(cause.split())}"
        return WorldError(text, Finding(kind, text, None if action is None else self.action_sequence))

    def get_state(self) -> GymState:
        raw_observation = deepcopy(self.raw_observation) if self.pool.image_space else None
        return GymState(
            np.array(self.observation, float), self.action_sequence, flatten_info(self.info), None, raw_observation
        )

    def replay_actions(self, action_sequence: ActionSequence) -> "EnvRunner":
        """Reset and replay `action_sequence`, stopping if the episode ends. Return this runner."""
        self.reset(action_sequence.seed)
        for action in action_sequence.actions:
            if self.step(action)[1] != RUNNING:
                break
        return self
