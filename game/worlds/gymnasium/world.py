"""The base class of Gymnasium worlds: actions, observations and rendering."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict

from qscope.core.cancellation import CancelToken
from qscope.core.mdp import Array, Encoding
from qscope.game.worlds.findings import ActionSequence, CheckReport, Finding
from qscope.game.worlds.python_files import refers_to_env
from qscope.game.worlds.specs import EvaluationSpec, Presentation
from qscope.game.worlds.validation import BadInput
from qscope.game.worlds.world import World
from qscope.game.worlds.world_types import Action, Origin, State, WorldError
from qscope.isolation.activity import REQUEST_CANCEL_TOKEN
from qscope.isolation.host import Handle
from qscope.isolation.messages import Sources

from .discovery.explorer import Observation
from .discovery.sampled_checks import SAMPLED_KINDS, SamplingOptions, run_sampled_checks
from .discovery.timeouts import SurvivalAction
from .runtime.actions import get_mask_entry
from .runtime.hosts import VIEWPORT_OWNER, EnvHosts, Lease
from .runtime.old_gym.porting import PortingReport
from .runtime.rendering import Renderer
from .runtime.runner import EnvPool, EnvRunner, GymState
from .runtime.spaces import flatten_observation, unflatten_observation
from .runtime.state_indexer import StateIndexer

DIGIT_KEY_COUNT = 10  # the keys 0 to 9
MAX_RENDER_FAILURES = 3
# The kinds of finding that the probe and the validation of every step look for.
RUNTIME_KINDS = ("old-api", "not-seeded", "outside-space", "not-finite", "vector-reward", "raises", "hangs", "crashes")
_render_lock = threading.Lock()  # for a renderer in this process; a worker serves one request at a time


@dataclass
class EnvInfo:
    """The results of inspecting an environment."""

    pool: EnvPool
    findings: list[Finding]
    has_native_limit: bool
    initial_state: GymState
    probe_observations: Array  # [step, field], from random play
    noop_actions: tuple[int, ...] = (0,)
    no_model_reason: str = ""  # why an environment with integer observations has no transition model
    survival_policy: dict[Observation, SurvivalAction] = field(default_factory=dict)
    porting_report: PortingReport | None = None  # if the environment has the old Gym's API


class GymWorld(World):
    """A world backed by a Gymnasium environment that runs in a host."""

    gamma = 0.99
    presentation = Presentation(view_name="gym", objective="Score as much as you can")

    def __init__(self, hosts: EnvHosts, env_info: EnvInfo, indexer: StateIndexer, settings: dict[str, Any]) -> None:
        self.hosts = hosts
        self.env_info = env_info
        self.pool = env_info.pool
        self.indexer = indexer
        self.name = self.pool.source.name
        self.title = self.pool.source.title
        # An action's key is its own number where that is a digit, as in Discrete(4, start=1), and otherwise its index.
        are_digits = all(type(action) is int and 0 <= action < DIGIT_KEY_COUNT for action in self.pool.actions)
        digits = self.pool.actions if are_digits else range(len(self.pool.actions))
        self.actions = tuple(
            Action(label, str(digit) if digit < DIGIT_KEY_COUNT else "")
            for digit, label in zip(digits, self.pool.action_labels, strict=True)
        )
        self.field_names = tuple(field.name for field in self.pool.fields)
        self.n_states = indexer.n_rows
        self.bin_constants = indexer.constants if indexer.counts else None
        self.mask_offset = len(self.field_names) if indexer.masked else 0
        self.findings = tuple(env_info.findings)
        self._apply_settings(settings, indexer.step_limit)
        self.can_render = self.pool.can_render
        self._render_failure_count = 0  # consecutive failures
        self._renderer: tuple[Lease, Handle[Renderer]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_renderer": None}

    def _create_evaluation_spec(self, **fields: Any) -> EvaluationSpec:
        """Return a spec with `fields`, the environment's reward threshold, and whether Qscope set the step limit."""
        is_limit_imposed = not (self.env_info.has_native_limit or self.settings.max_steps)
        return EvaluationSpec(reward_threshold=self.pool.reward_threshold, is_limit_imposed=is_limit_imposed, **fields)

    def run_error_search(self, search: Callable[..., Any], cancel_token: CancelToken, *args: Any) -> Any:
        """Return `search(runner, cancel_token, *args)` from a host, or the findings of the error that it raises."""
        (lease,) = self.hosts.acquire()
        host_token = cancel_token if lease.host.is_local else REQUEST_CANCEL_TOKEN
        try:
            runner = lease.host.create_object(EnvRunner, self.pool)
            return lease.host.wait_for_result(lease.host.submit(search, runner, host_token, *args), cancel_token)
        except WorldError as error:
            return [error.finding] if error.finding else []

    @property
    def origin(self) -> Origin:
        return self.pool.source.origin

    @property
    def source_path(self) -> Path | None:
        return self.pool.source.path

    @property
    def sources(self) -> Sources:
        return self.hosts.sources

    @property
    def state_size(self) -> int:
        return len(self.field_names) + self.pool.mask_size

    @cached_property
    def is_integer(self) -> tuple[bool, ...]:
        return tuple(self.indexer.whole)

    @property
    def extent(self) -> tuple[Array, Array] | None:
        return None if all(self.is_integer) else (np.array(self.indexer.lows), np.array(self.indexer.highs))

    def get_notes(self) -> list[str]:
        notes = [report.note] if (report := self.env_info.porting_report) else []
        return notes + [f"{name} is text, so it is left out of the observation" for name in self.pool.text_keys]

    def search_for_errors(self, seconds: float, cancel_token: CancelToken) -> CheckReport:
        has_time_limit = self.env_info.has_native_limit or bool(self.settings.max_steps)
        options = SamplingOptions(seconds, self.max_steps, has_time_limit, self.tabular is not None)
        report = self.run_error_search(run_sampled_checks, cancel_token, options)
        if not isinstance(report, CheckReport):
            report = CheckReport(report, skipped=dict.fromkeys(SAMPLED_KINDS, "the environment failed first"))
        report.passed = [*RUNTIME_KINDS, *SAMPLED_KINDS]
        # The changes for Gymnasium are not in `findings`, which every run logs as warnings.
        if porting_report := self.env_info.porting_report:
            report.findings.append(Finding("old-api", porting_report.changes))
        return report

    def is_named_by(self, origin: Origin) -> bool:
        return refers_to_env(origin, self.name) if isinstance(origin, str | os.PathLike) else origin == self.origin

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        args = self.pool.source.encoded_args
        return {**description, "settings": {**description["settings"], "env_args": args}} if args else description

    def serialize(self) -> dict[str, Any]:
        return {**self.describe(), "layout": self.indexer.model_dump()}

    def get_state_indices(self, states: Array) -> Array:
        return self.indexer.get_state_indices(states)

    def get_encoding(self, name: str) -> Encoding:
        return self.indexer.create_encoding(self.field_names)

    def parse_observation(self, value: Any) -> Array:
        """Return the observation `value` as a flat array, without an action mask."""
        try:
            return super().parse_state(flatten_observation(self.pool.observation_space, value))
        except KeyError as error:
            raise BadInput(f"a state of {self.title} needs the key {error}") from None

    def parse_state(self, value: Any) -> Array:
        """Parse `value`, which is an observation or {"observation": …, "action_mask": …}."""
        space_keys = self.pool.observation_space.keys() if isinstance(self.pool.observation_space, Dict) else None
        if isinstance(value, dict) and value.keys() == {"observation", "action_mask"} != space_keys:
            return self.parse_masked_state(value["observation"], value["action_mask"])
        return self.parse_masked_state(value, None)

    def parse_masked_state(self, value: Any, action_mask: Any) -> Array:
        observation = self.parse_observation(value)
        if not self.mask_offset:
            return observation
        action_mask = get_mask_entry(value) if action_mask is None else action_mask
        if action_mask is None:
            return np.append(observation, self.get_known_mask_bits(observation))
        try:
            return np.append(observation, self.pool.action_table.pack_mask(action_mask))
        except ValueError as error:
            raise BadInput(f"invalid action_mask={action_mask!r:.80}; {error}") from None

    def get_known_mask_bits(self, observation: Array) -> Array:
        """Return the mask that always comes with `observation`, or raise BadInput if that is unknown."""
        raise BadInput(
            f"the legal actions of {self.title} do not follow from this observation; pass action_mask= in Python, "
            'or write the state as {"observation": …, "action_mask": …}'
        )

    def parse_action_mask(self, action_mask: Any) -> Array:
        try:
            return super().parse_action_mask(self.pool.action_table.parse_mask(action_mask))
        except ValueError as error:
            raise BadInput(f"invalid action_mask={action_mask!r:.80}; {error}") from None

    def to_jsonable_state(self, state: Array) -> Any:
        return unflatten_observation(self.pool.observation_space, iter(state))

    def to_env_action(self, action: int) -> Any:
        return deepcopy(self.pool.actions[action])

    def render(self, state: State, interpolation: float = 1.0) -> Array | None:
        """Return the environment's image of `state`, or None if it cannot render or `state` cannot be replayed."""
        action_sequence = self.get_action_sequence(state)
        if not self.can_render or action_sequence is None:
            return None
        expected_observation = self.observe(state)[: len(self.field_names)].tolist()
        try:
            if self._renderer is None or not self._renderer[0].host.is_alive:
                (lease,) = self.hosts.acquire(owner=VIEWPORT_OWNER)
                self._renderer = lease, lease.host.create_object(Renderer, self.pool)
            with _render_lock if self.hosts.is_local else nullcontext():
                pixels = self._renderer[1].call(Renderer.render, action_sequence, expected_observation)
        except BadInput:
            # The worker also serves the viewport's steps, so `render` may not have caused its exit.
            self._render_failure_count += 1
            has_worker_ended = self._renderer is not None and not self._renderer[0].host.is_alive
            self.can_render = has_worker_ended and self._render_failure_count < MAX_RENDER_FAILURES
            raise
        self._render_failure_count = 0
        return pixels

    @abstractmethod
    def get_action_sequence(self, state: State) -> ActionSequence | None:
        """Return a seed and actions that lead to `state`, or None if none are known."""
