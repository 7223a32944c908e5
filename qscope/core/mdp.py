"""The types and protocols that worlds and learners share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from .cancellation import NEVER_CANCELLED, CancelToken

Array = NDArray[Any]

# Step statuses. The next state's value is 0 after TERMINATED and TERMINATED_SUCCESS, but not after TRUNCATED.
# They are plain integers: NumPy compares an IntEnum member far more slowly, and promotes int8 arrays to int64 with it.
RUNNING, TRUNCATED, TERMINATED, TERMINATED_SUCCESS = range(4)
FAILED = -1  # the environment raised an exception, so no step was taken
RESET_NOISE_SIZE = 4  # the number of uniform samples that a reset may use
ILLEGAL_VALUE = -1e30  # the Q-table entry of a masked action
# Illegal-action bits follow a state's fields, this many per element, which float32 represents exactly.
MASK_BITS_PER_FIELD = 22


def is_terminal(status: Any) -> Any:
    """Return whether `status` terminates the episode, elementwise for an array. Compiled code may call this."""
    return status >= TERMINATED


def decode_legal_actions(bits: Sequence[float], n_actions: int) -> list[int]:
    """Return the actions below `n_actions` that are not set in the illegal-action words `bits`."""
    if not len(bits):
        return list(range(n_actions))
    return [
        action
        for start, word in zip(range(0, n_actions, MASK_BITS_PER_FIELD), map(int, bits), strict=False)
        if word != 2**MASK_BITS_PER_FIELD - 1
        for action in range(start, min(start + MASK_BITS_PER_FIELD, n_actions))
        if not word >> (action - start) & 1
    ]


class Dynamics(NamedTuple):
    """A world's transition functions. Their randomness is `noise`, uniform in [0, 1), so steps are reproducible."""

    reset: Callable[..., None]  # (constants, state, noise): fills `state`
    step: Callable[..., tuple[float, int]]  # (constants, state, action, noise): updates `state`; returns reward, status
    index: Callable[..., Any]  # (constants, state): returns the Q-table row index


class EnvStepError(Exception):
    """Raised by compiled code when a step's status is FAILED. `EnvBatch.get_failure` returns the cause."""


class EnvBatch(Protocol):
    """A batch of environments that compiled code steps one at a time, regardless of their implementation."""

    dynamics: Dynamics
    constants: Array
    states: Array  # the observations, one row per environment

    @property
    def is_lost(self) -> bool:
        """Whether the worker process that held the environments has ended, so that they need a reset."""

    def get_failure(self) -> BaseException:
        """Return the exception behind the last FAILED step."""

    def get_world_state(self, observation: Array, is_episode_end: bool = False) -> Any:
        """Return the full state of environment 0 for `observation`; the final state if `is_episode_end`."""


@runtime_checkable
class HostedEnvBatch(EnvBatch, Protocol):
    """Environments that run user code, possibly in worker processes, where each request costs a round trip."""

    is_remote: bool
    prefers_hosted_loop: bool  # they are in one worker, and a step takes less time than a round trip

    def prefetch_steps(self, actions: Array, noises: Array) -> None:
        """Start every environment's next step with `actions`. A finished one is reset with a seed from `noises`."""

    def submit_steps(self, indices: Array, actions: Array) -> None:
        """Start the next step of the environments at the ascending `indices`, and reset none."""

    def create_in_host(self, factory: Callable[["WorldSpec"], Any]) -> Any:
        """Return a handle to `factory(spec)` in the worker, where `spec.create_envs` returns these environments."""

    def call_in_host(
        self, function: Callable[..., Any], *args: Any, cancel_token: CancelToken = NEVER_CANCELLED
    ) -> Any:
        """Return `function(envs, *args)` from the worker, where `envs` are these environments."""

    def add_failure(self, error: BaseException) -> None:
        """Make `error` the result of the next call of `get_failure`."""

    def get_final_successes(self) -> Array:
        """Return which environments reported success on their last step, even if that step truncated the episode."""


class ImageEnvBatch(EnvBatch, Protocol):
    """Environments with image observations, whose step may take as long as a gradient update."""

    has_lost_life: Array  # whether each environment lost a life on its last step
    arrays: dict[str, Array]  # the arrays that a save needs, besides the observations, to render the environments

    def prefetch_steps(self, actions: Array, noises: Array) -> None:
        """Submit each environment's next `actions` and `noises`. The steps may run concurrently."""

    def get_state(self) -> Mapping[str, Array]:
        """Return the state that `set_state` restores, in a rewindable world. It is never written to a file."""

    def set_state(self, state_dict: Mapping[str, Array]) -> None: ...


def encode_one_hot(columns: Array, sizes: Sequence[int]) -> Array:
    """One-hot encode each of the integer `columns` with its entry of `sizes`, and concatenate the blocks."""
    encoded = np.zeros((len(columns), sum(sizes)), np.float32)
    indices = columns.astype(np.int64) + np.cumsum([0, *sizes[:-1]])
    encoded[np.arange(len(columns))[:, None], indices] = 1
    return encoded


class FeatureSpec(NamedTuple):
    """A per-field encoding: scaled continuous fields, followed by one-hot integer fields."""

    scales: Array  # float32
    lows: Array
    one_hot_sizes: Array  # 0 for a continuous field

    def create_encoding(self, names: Sequence[str] = ()) -> "Encoding":
        is_one_hot = self.one_hot_sizes > 0
        scales = self.scales[~is_one_hot]
        lows = self.lows[is_one_hot]
        sizes = self.one_hot_sizes[is_one_hot]

        def encode(states: Array) -> Array:
            numbers = states[:, : len(is_one_hot)].astype(np.float32, copy=False)
            if not len(sizes):
                return numbers * scales
            blocks = encode_one_hot((numbers[:, is_one_hot] - lows).clip(0, sizes - 1), sizes.tolist())
            return np.hstack([numbers[:, ~is_one_hot] * scales, blocks])

        order = [*np.flatnonzero(~is_one_hot), *np.flatnonzero(is_one_hot)] if names else []
        segments = tuple((names[field], max(int(self.one_hot_sizes[field]), 1)) for field in order)
        return Encoding((len(scales) + int(sizes.sum()),), encode, features=self, segments=segments)


class FrameSpec(NamedTuple):
    """The shape of the frame stack at the start of an image observation: uint8 frames, oldest first."""

    count: int  # type: ignore[assignment]
    height: int
    width: int
    channels: int

    @property
    def size(self) -> int:
        return self.count * self.height * self.width * self.channels

    def create_encoding(self, vector_features: "Encoding | None" = None) -> "Encoding":
        def encode(states: Array) -> Array:
            return np.ascontiguousarray(states[:, : self.size], np.uint8).reshape(-1, *self)

        return Encoding(tuple(self), encode, frames=self, vector_features=vector_features)


@dataclass(frozen=True)
class Encoding:
    """A mapping from observations to neural network inputs: features, planes or an image."""

    shape: tuple[int, ...]
    encode: Callable[[Array], Array]
    category_count: int = 0  # if positive, values are integers below this, to be one-hot encoded
    patch_size: int = 0  # if positive, values are an RGB image with this many pixels per cell side
    features: FeatureSpec | None = None  # set if `encode` is a per-field encoding
    plane_names: tuple[str, ...] = ()  # the name of each plane, if the values are planes
    segments: tuple[tuple[str, int], ...] = ()  # the name and length of each segment, if the values are a vector
    frames: FrameSpec | None = None  # set if the values are a frame stack
    vector_features: "Encoding | None" = None  # the encoding of any fields that follow the frames
    # If a learner has removed inputs, these index the world's own encoding, which `features` still describes.
    removed_segments: tuple[int, ...] = ()
    source_columns: tuple[int, ...] = ()  # the elements that remain


class NamedFeatures(NamedTuple):
    """Hand-crafted features of a state-action pair."""

    titles: Mapping[str, str]  # keyed by the feature's name in settings
    # Compiled; (constants, state, features): fills `features` for each action in order.
    fill_features: Callable[..., None]
    constants: Array


class TransitionModel(NamedTuple):
    """Transitions in CSR format: those of state s and action a start at `row_offsets[s * n_actions + a]`."""

    row_offsets: Array
    next_states: Array
    transition_probs: Array
    rewards: Array
    statuses: Array


class TabularMDP(NamedTuple):
    """The full model of a finite world, for planning algorithms."""

    states: Array
    nonterminal_states: Array  # state indices, excluding walls and terminal states
    terminal_states: Array  # indices of the states whose value is 0
    transitions: TransitionModel


class WorldSpec(Protocol):
    """A learner's read-only view of a world. In this interface, a state is an observation."""

    title: str
    n_states: int  # the number of Q-table rows; 0 if the world has no tabular representation
    max_steps: int
    success_return: float
    input_types: tuple[str, ...]
    mask_offset: int  # the offset of the illegal-action bits in a state; 0 if there is no action mask
    is_finite: bool  # `get_representative_states` returns every state
    has_named_features: bool
    is_rewindable: bool

    @property
    def frames(self) -> FrameSpec | None: ...
    @property
    def named_features(self) -> NamedFeatures: ...
    @property
    def tabular_mdp(self) -> TabularMDP: ...
    @property
    def extent(self) -> tuple[Array, Array] | None: ...
    @property
    def is_integer(self) -> tuple[bool, ...]: ...
    @property
    def state_size(self) -> int: ...
    @property
    def n_actions(self) -> int: ...
    def create_envs(self, count: int) -> EnvBatch: ...
    def get_state_indices(self, states: Array) -> Array: ...
    def get_representative_states(self) -> Any: ...
    def is_valid(self, states: Array) -> Array: ...
    def get_encoding(self, name: str) -> Encoding: ...
