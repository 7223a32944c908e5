"""The base classes of worlds: any world, one with dynamics over arrays, and one whose states can be enumerated.

A *state* holds everything needed to continue an episode, and is immutable. An agent receives an *observation* of it: a
vector that can be encoded as a state index, features, planes or an image.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from qscope.core.cancellation import CancelToken
from qscope.core.jit import compile_dynamics
from qscope.core.mdp import (
    RESET_NOISE_SIZE,
    Array,
    Dynamics,
    EnvBatch,
    TabularMDP,
    TransitionModel,
    decode_legal_actions,
    is_terminal,
)

from .array_envs import ArrayEnvs
from .findings import CheckReport, Finding
from .observing import Observable
from .specs import Capabilities, Controls, EvaluationSpec, Presentation
from .tabulation import tabulate_transitions
from .validation import BadInput, validate_fields
from .world_types import Action, Origin, State, StepResult, WorldSettings


class World(Observable):
    """An environment. This class has its dynamics, and its base has the observation space.

    Four frozen dataclasses describe it to the evaluator and the window. `tabular` is the interface for exact solvers.
    """

    Settings: ClassVar[type[WorldSettings]] = WorldSettings

    # Identity
    name: str  # the identifier in a save
    family: str  # selects the default hyperparameters
    settings: WorldSettings
    findings: tuple[Finding, ...] = ()  # problems detected when the world was opened
    downsampled_world: "World | None" = None  # the world whose `with_full_resolution` returned this one

    # Dynamics
    actions: tuple[Action, ...]
    max_steps: int
    gamma = 0.95
    success_return = np.inf  # an episode with this return is a success, however it ends
    is_rewindable = False  # environment states can be restored, so a run supports Back and undo

    # Specifications
    capabilities = Capabilities()
    controls = Controls()
    evaluation = EvaluationSpec()
    presentation: Presentation

    @property
    def tabular(self) -> "FiniteWorld | None":
        """The interface to the states, start states and transitions, or None if the states cannot be enumerated."""
        return None

    @property
    def tabular_mdp(self) -> TabularMDP:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """Exclude the cached properties, which are large or hold compiled code."""
        cached_names = {name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: value for name, value in vars(self).items() if name not in cached_names}

    @classmethod
    def from_variant(cls, variant: str, /, **settings: Any) -> "World":
        """Create a world from `variant`, the text after the colon in its name, and `settings`."""
        constructor: Callable[..., World] = cls
        return constructor(variant, **settings)

    @property
    def origin(self) -> Origin:
        """The name, path or factory that the user passed to open this world."""
        return self.name

    @property
    def source_path(self) -> Path | None:
        """The user's Python file that defines this world, if any."""
        return None

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def evaluation_limit(self) -> int:
        """The step at which an evaluation episode is truncated, if the world has not ended it."""
        return self.max_steps

    # Single episodes, for interactive play

    @abstractmethod
    def sample_start(self, rng: np.random.Generator) -> State:
        """Sample a start state with `rng`."""

    def sample_similar_start(self, other: State, rng: np.random.Generator) -> State:
        """Sample a start state with `rng` that has the same map as the state `other`."""
        return self.sample_start(rng)

    def get_cached_start(self) -> State:
        """Return a start state that runs no user code, if the world has such code, which may block; else None."""
        return None

    @abstractmethod
    def step(self, state: State, action: int, noise: float = 0.0) -> StepResult:
        """Return the result of `action` in `state`. `noise`, uniform in [0, 1), supplies the randomness."""

    @abstractmethod
    def observe(self, state: State) -> Array:
        """Return the agent's observation of `state`."""

    def create_display_state(self, observation: Array) -> State:
        """Return a state for `observation` that can be rendered, but may not be valid for `step`."""
        return observation

    def with_full_resolution(self) -> "World":
        """Return this world without image downsampling, for external agents."""
        return self

    def get_legal_actions(self, state: State) -> list[int]:
        mask_bits = self.observe(state)[self.mask_offset :].tolist() if self.mask_offset else ()
        return decode_legal_actions(mask_bits, self.n_actions)

    def to_env_action(self, action: int) -> Any:
        """Convert the index `action` to an element of the Gymnasium environment's action space."""
        return action

    def get_info(self, state: State, previous_observation: Array | None) -> dict[str, Any]:
        """Return the info dict of the step from `previous_observation` to `state`, or of the reset if that is None."""
        return {}

    @abstractmethod
    def pack_start(self, start: State) -> Array:
        """Serialize the start state `start` as an array, for a recording."""

    @abstractmethod
    def unpack_start(self, packed_start: Array) -> State | None:
        """Deserialize `packed_start`, or return None if it is not a start state of this world."""

    # Batches of environments, for learners

    @abstractmethod
    def create_envs(self, count: int) -> EnvBatch:
        """Create a batch of `count` environments."""

    # Action masks

    def parse_masked_state(self, value: Any, action_mask: Any) -> Array:
        """Parse `value` as `parse_state` does. In a world with masks, store `action_mask` in it unless None."""
        return self.parse_state(value)

    def parse_action_mask(self, action_mask: Any) -> Array:
        """Return whether `action_mask` allows each action, as a boolean array."""
        legal = np.ravel(action_mask).astype(bool)
        if len(legal) != self.n_actions or not legal.any():
            raise BadInput(
                f"invalid action_mask={action_mask!r:.60}; "
                f"expected {self.n_actions} entries with at least one legal action"
            )
        return legal

    # Descriptions and diagnostics

    def describe(self) -> dict[str, Any]:
        """Return the description from which `restore_world` rebuilds this world."""
        return {"name": self.name, "settings": self.settings.model_dump()}

    def serialize(self) -> dict[str, Any]:
        """Return the result of `describe`, plus any metadata needed to interpret a file's arrays."""
        return self.describe()

    def is_named_by(self, origin: Origin) -> bool:
        """Return whether `origin` refers to the user code that this world runs."""
        return False

    def get_notes(self) -> list[str]:
        """Return notes for the user on how this world was interpreted."""
        return []

    def search_for_errors(self, seconds: float, cancel_token: CancelToken) -> CheckReport:
        """Return the results of longer rollouts than those on opening, which sample for about `seconds` at most."""
        return CheckReport()

    # Related worlds

    @property
    def phases(self) -> dict[int, "World"]:
        """The worlds that replace this one, by training step in ascending order. All have the same states."""
        return {}

    def get_phase(self, steps: int) -> "World":
        """Return the phase that is active after `steps` training steps."""
        return [self, *(world for start_step, world in self.phases.items() if start_step <= steps)][-1]

    def build_curriculum(self) -> list["World"]:
        """Return easier worlds followed by this one, or an empty list if it has no curriculum."""
        return []

    def _apply_settings(self, settings: dict[str, Any], native_limit: int) -> None:
        self.settings = validate_fields(self.Settings, settings)
        self.max_steps = self.settings.max_steps or native_limit


class ArrayWorld(World):
    """A fully observable world that is defined by three functions over arrays.

    Interactive play and user scripts call `dynamics` as Python; learners and the solver call the same functions
    compiled. `dynamics.index` must also accept an array with one state per column.
    """

    dynamics: Dynamics
    constants: Array
    is_rewindable = True
    capabilities = Capabilities(is_fast=True, is_state_editable=True)
    evaluation = EvaluationSpec(quick_eval_episodes=None)

    def sample_start(self, rng: np.random.Generator) -> Array:
        state = np.zeros(self.state_size)
        self.dynamics.reset(self.constants, state, rng.random(RESET_NOISE_SIZE))
        return state

    def step(self, state: Array, action: int, noise: float = 0.0) -> StepResult:
        next_state = np.array(state, dtype=np.float64)
        reward, status = self.dynamics.step(self.constants, next_state, action, noise)
        return StepResult(next_state, float(reward), int(status))

    def observe(self, state: Array) -> Array:
        return state

    def pack_start(self, start: Array) -> Array:
        return start

    def unpack_start(self, packed_start: Array) -> Array | None:
        if len(packed_start) == self.state_size and self.is_valid(packed_start[None])[0]:
            return packed_start.copy()
        return None

    def create_envs(self, count: int) -> EnvBatch:
        return ArrayEnvs(self.dynamics, self.constants, self.state_size, count)

    def get_state_indices(self, states: Array) -> Array:
        return np.asarray(self.dynamics.index(self.constants, states.T)).astype(np.int64)


class FiniteWorld(ArrayWorld):
    """A world whose states can be enumerated, so that it can be solved exactly."""

    is_finite = True
    is_solved_by_steps = False  # there is one success outcome, so success rate and episode length suffice
    has_goal = True  # some termination is marked as a success
    is_model_estimated = False  # transition probabilities were sampled, so the solved values are estimates
    is_return_estimated = False  # returns are estimates too, if only because start states were sampled
    reward_noise = 0.0  # the largest standard deviation of a reward that the model holds as a mean
    live_world: World | None = None  # the environment of which this is the transition model
    unsolvable_reason = ""  # why no policy counts as solving it, if none does
    invalid_model_reason = ""  # how `live_world` contradicted the transition model, once it has
    # (noise, probability): one noise value for each possible outcome of a step.
    noise_outcomes: Sequence[tuple[float, float]] = ((0.0, 1.0),)

    @property
    def tabular(self) -> "FiniteWorld":
        return self

    @abstractmethod
    def list_states(self) -> Array:
        """Return every state, in the order of `dynamics.index`."""

    @abstractmethod
    def list_starts(self) -> tuple[Array, Array]:
        """Return the indices of the start states, and their probabilities."""

    def compute_transitions(self) -> TransitionModel:
        """Compute the transition model, by default by stepping with each of `noise_outcomes`."""
        dynamics = compile_dynamics(self.dynamics)
        states = self.states
        arguments = states, self.is_valid(states), self.n_actions, np.array(self.noise_outcomes)
        return TransitionModel(*tabulate_transitions(dynamics.step, dynamics.index, self.constants, *arguments))

    @cached_property
    def transition_table(self) -> TransitionModel:
        return self.compute_transitions()

    def has_same_spaces(self, other: World) -> bool:
        """Return whether `other` has the same states and the same actions, in the same order."""
        return (
            other.tabular is not None
            and other.actions == self.actions
            and np.array_equal(other.tabular.states, self.states)
        )

    def get_nonterminal_mask(self) -> Array:
        """Return a mask of the valid states that are not exclusively terminal."""
        next_states = self.transition_table.next_states
        terminates = is_terminal(self.transition_table.statuses)
        is_nonterminal = self.is_valid(self.states)
        is_nonterminal[next_states[terminates]] = False
        is_nonterminal[next_states[~terminates]] = True
        is_nonterminal[self.list_starts()[0]] = True
        return is_nonterminal

    @cached_property
    def tabular_mdp(self) -> TabularMDP:
        is_nonterminal = self.get_nonterminal_mask()
        terminal_indices = self.transition_table.next_states[is_terminal(self.transition_table.statuses)]
        terminal_counts = (
            np.bincount(terminal_indices, minlength=self.n_states) * self.is_valid(self.states) * ~is_nonterminal
        )
        return TabularMDP(
            self.states, np.flatnonzero(is_nonterminal), np.flatnonzero(terminal_counts), self.transition_table
        )

    def get_most_likely_step(self, state: Array, action: int) -> tuple[StepResult, bool]:
        """Return the most probable result of `action` in `state`, and whether its next state is certain."""
        likeliest_noise, _ = max(reversed(self.noise_outcomes), key=lambda outcome: round(outcome[1], 9))
        result = self.step(state, action, likeliest_noise)
        return result, all(
            (self.step(state, action, noise).state == result.state).all() for noise, _ in self.noise_outcomes[:-1]
        )

    @property
    def bounds(self) -> tuple[Array, Array]:
        states = self.states[:, : len(self.field_names)].astype(int)
        return states.min(axis=0), states.max(axis=0)

    def get_representative_states(self) -> Array:
        return self.states[self.is_valid(self.states)]

    @cached_property
    def states(self) -> Array:
        return np.ascontiguousarray(self.list_states(), dtype=np.float64)

    def to_jsonable_state(self, state: Array) -> Any:
        return state.astype(int).tolist()
