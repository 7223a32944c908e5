"""A world that calls its Gymnasium environment on every step."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qscope.core.cancellation import CancelToken
from qscope.core.mdp import MASK_BITS_PER_FIELD, RESET_NOISE_SIZE, RUNNING, TRUNCATED, Array, EnvBatch
from qscope.game.worlds.findings import ActionSequence, CheckReport
from qscope.game.worlds.observing import is_integer_below
from qscope.game.worlds.specs import Capabilities, Controls, EvaluationSpec
from qscope.game.worlds.world_types import StepResult
from qscope.isolation.host import Handle

from .discovery.probe import DEFAULT_STEP_LIMIT
from .runtime.batch import BatchSpec, GymEnvs, noise_to_seed
from .runtime.hosts import VIEWPORT_OWNER, EnvHosts, Lease
from .runtime.runner import EnvRunner, GymState
from .runtime.state_indexer import StateIndexer
from .world import EnvInfo, GymWorld

UNKNOWN_SEQUENCE = ActionSequence(0)
RESOURCE_BATCH_SIZE = 4  # of evaluation episodes, where each copy may hold a process or a licence


@dataclass(eq=False)
class _EpisodeRunner:
    lease: Lease
    handle: Handle[EnvRunner]
    step_count: int


def _replay_sequence(runner: EnvRunner, action_sequence: ActionSequence) -> GymState:
    return runner.replay_actions(action_sequence).get_state()


def _step_runner(runner: EnvRunner, action: int) -> tuple[float, int, GymState, bool]:
    return *runner.step(action), runner.get_state(), runner.pool.has_success_key


class LiveGymWorld(GymWorld):
    """A Gymnasium world that is stepped directly, with no transition model."""

    def __init__(self, hosts: EnvHosts, env_info: EnvInfo, indexer: StateIndexer, settings: dict[str, Any]) -> None:
        super().__init__(hosts, env_info, indexer, settings)
        if all(indexer.whole) and self.n_states:
            self.family = "aliased" if indexer.aliased else "counted"
        else:
            self.family = "vector"
        self.capabilities = Capabilities(is_external=True, step_seconds=self.pool.step_seconds)
        has_explicit_success = self.pool.has_success_key or bool(self.pool.success_states)
        self.success_return = (
            np.inf if self.pool.reward_threshold is None or has_explicit_success else self.pool.reward_threshold
        )
        self._evaluation = self._create_evaluation_spec(
            has_success_signal=self.pool.reward_threshold is not None or has_explicit_success,
            has_sequential_episodes=not self.pool.are_copies_independent,
            batch_size=RESOURCE_BATCH_SIZE if self.pool.holds_resources else EvaluationSpec.batch_size,
        )
        if not all(indexer.whole):
            self.controls = Controls(steps_per_second=self.pool.render_fps or 30.0, noop_actions=env_info.noop_actions)

    @property
    def evaluation(self) -> EvaluationSpec:  # type: ignore[override]
        """Return the evaluation spec, updated if the environment first reported `is_success` after it was opened."""
        if self.pool.has_success_key and not self._evaluation.has_success_signal:
            self._evaluation = replace(self._evaluation, has_success_signal=True)
        return self._evaluation

    @property
    def evaluation_limit(self) -> int:
        """Return the step limit of an evaluation episode.

        A limit inferred from random rollouts may not hold for a better policy, so truncation is then left to the
        environment.
        """
        is_inferred = self.env_info.has_native_limit and not (self.pool.time_limit or self.settings.max_steps)
        return max(DEFAULT_STEP_LIMIT, 10 * self.max_steps) if is_inferred else self.max_steps

    def get_notes(self) -> list[str]:
        notes = super().get_notes()
        if reason := self.env_info.no_model_reason:
            return [*notes, f"{self.title} has no transition model, since {reason}"]
        return notes

    def search_for_errors(self, seconds: float, cancel_token: CancelToken) -> CheckReport:
        report = super().search_for_errors(seconds, cancel_token)
        cause = self.env_info.no_model_reason or "its observations are not integers"
        kinds = "reward-loop", "early-exit", "no-prize", "no-success", "hidden-state"
        report.skipped |= dict.fromkeys(kinds, f"it has no transition model, since {cause}")
        return report

    def sample_start(self, rng: np.random.Generator) -> GymState:
        return self.replay_actions(ActionSequence(noise_to_seed(rng.random(RESET_NOISE_SIZE)[0])))

    def get_cached_start(self) -> GymState:
        start = self.env_info.initial_state
        return replace(start, observation=np.resize(start.observation, self.state_size))

    def replay_actions(self, action_sequence: ActionSequence) -> GymState:
        (lease,) = self.hosts.acquire(owner=VIEWPORT_OWNER)
        handle = lease.host.create_object(EnvRunner, self.pool)
        state = handle.call(_replay_sequence, action_sequence)
        return replace(state, runner=_EpisodeRunner(lease, handle, len(state.action_sequence.actions)))

    def step(self, state: GymState, action: int, noise: float = 0.0) -> StepResult:
        runner = state.runner
        # A runner cannot step backward, so an earlier state is reached by replay.
        if runner is None or runner.step_count != len(state.action_sequence.actions) or not runner.lease.host.is_alive:
            runner = self.replay_actions(state.action_sequence).runner
        runner.step_count += 1
        reward, status, next_state, has_success_key = runner.handle.call(_step_runner, int(action))
        self.pool.has_success_key |= has_success_key
        is_truncated = status == RUNNING and runner.step_count >= self.evaluation_limit
        return StepResult(replace(next_state, runner=runner), reward, TRUNCATED if is_truncated else status)

    def observe(self, state: GymState) -> Array:
        return state.observation

    def create_display_state(self, observation: Array) -> GymState:
        return GymState(observation, UNKNOWN_SEQUENCE)

    def get_info(self, state: GymState, previous_observation: Array | None) -> dict[str, Any]:
        return state.info

    def get_action_sequence(self, state: GymState) -> ActionSequence | None:
        return None if state.action_sequence is UNKNOWN_SEQUENCE else state.action_sequence

    def pack_start(self, start: GymState) -> Array:
        return np.append(start.observation, start.action_sequence.seed)

    def unpack_start(self, packed_start: Array) -> GymState | None:
        seeds = packed_start[self.state_size :]
        return self.replay_actions(ActionSequence(int(seeds[0]))) if len(seeds) and 0 <= seeds[0] < 2**63 else None

    def create_envs(self, count: int) -> EnvBatch:
        spec = BatchSpec(self.pool, count, self.state_size, self.indexer.constants, self.max_steps)
        return GymEnvs(spec, self.hosts, world=self)

    def get_representative_states(self) -> Array | None:
        return np.pad(self.indexer.list_states(), ((0, 0), (0, self.pool.mask_size))) if self.n_states else None

    def is_valid(self, states: Array) -> Array:
        are_fields_valid = self.pool.integer_bounds.contains_rows(states)
        are_masks_valid = is_integer_below(
            states[:, len(self.field_names) :], [2**MASK_BITS_PER_FIELD] * self.pool.mask_size
        )
        return super().is_valid(states) & are_fields_valid & are_masks_valid
