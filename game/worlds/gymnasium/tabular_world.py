"""A Gymnasium environment with a known transition model, as a finite world with compiled dynamics."""

from typing import Any

import numpy as np

from qscope.core.cancellation import CancelToken
from qscope.core.jit import inlined
from qscope.core.mdp import ILLEGAL_VALUE, TERMINATED, TERMINATED_SUCCESS, Array, Dynamics, TransitionModel
from qscope.game.worlds.findings import ActionSequence, CheckReport, Finding
from qscope.game.worlds.specs import Capabilities
from qscope.game.worlds.state_lookup import find_state_index
from qscope.game.worlds.world import FiniteWorld
from qscope.game.worlds.world_types import StepResult

from .discovery.env_model import EnvModel, Transition
from .discovery.explorer import StateNode
from .discovery.probe import MAX_STEP_LIMIT
from .discovery.timeouts import find_timeout_termination
from .live_world import LiveGymWorld
from .runtime.hosts import EnvHosts
from .runtime.runner import EnvRunner
from .runtime.state_indexer import StateIndexer
from .world import EnvInfo, GymWorld

# The indices of the header of `constants`: two counts, and then the offset of each section.
(
    ACTION_COUNT,
    START_COUNT,
    STARTS_OFFSET,
    ROWS_OFFSET,
    TRANSITIONS_OFFSET,
    STATES_OFFSET,
    INDEXER_OFFSET,
    HEADER_SIZE,
) = range(8)
CUMULATIVE_PROB, NEXT_STATE, REWARD, STATUS, TRANSITION_SIZE = range(5)


@inlined
def _load_state(constants: Array, state: Array, state_index: float) -> None:
    offset = int(constants[STATES_OFFSET] + state_index * len(state))
    for field_index in range(len(state)):
        state[field_index] = constants[offset + field_index]


def reset(constants: Array, state: Array, noise: Array) -> None:
    """Write to `state` the start state that `noise[0]` selects from the start distribution in `constants`."""
    offset = int(constants[STARTS_OFFSET])
    start_count = int(constants[START_COUNT])
    low = 0
    high = start_count - 1
    while low < high:
        middle = (low + high) // 2
        if noise[0] >= constants[offset + middle]:
            low = middle + 1
        else:
            high = middle
    _load_state(constants, state, constants[offset + start_count + low])


def step(constants: Array, state: Array, action: int, noise: float) -> tuple[float, int]:
    """Advance `state` in place by the transition of `action` that `noise` selects. Return the reward and the status."""
    pair_index = (
        find_state_index(constants[int(constants[INDEXER_OFFSET]) :], state) * int(constants[ACTION_COUNT]) + action
    )
    offset = int(constants[TRANSITIONS_OFFSET] + constants[int(constants[ROWS_OFFSET]) + pair_index] * TRANSITION_SIZE)
    while noise >= constants[offset + CUMULATIVE_PROB]:
        offset += TRANSITION_SIZE
    _load_state(constants, state, constants[offset + NEXT_STATE])
    return constants[offset + REWARD], int(constants[offset + STATUS])


def get_state_index(constants: Array, state: Array) -> Any:
    return find_state_index(constants[int(constants[INDEXER_OFFSET]) :], state)


def _compute_cumulative_probs(probabilities: Array, row_offsets: Array) -> Array:
    """Return the cumulative sums of `probabilities` within each row that `row_offsets` delimits.

    The last sum of a row is exactly 1, so that every uniform sample selects an entry.
    """
    cumulative_probs = np.cumsum(probabilities)
    cumulative_probs -= np.repeat(np.append(0, cumulative_probs)[row_offsets[:-1]], np.diff(row_offsets))
    cumulative_probs[row_offsets[1:] - 1] = 1
    return cumulative_probs


def _search_timeout(runner: EnvRunner, cancel_token: CancelToken, policy: Any) -> list[Finding]:
    finding = find_timeout_termination(runner, policy, MAX_STEP_LIMIT, cancel_token)
    return [finding] if finding else []


class TabularGymWorld(GymWorld, FiniteWorld):
    """A Gymnasium world that is simulated from its published or estimated transition model."""

    live_world: LiveGymWorld
    family = "table"
    dynamics = Dynamics(reset, step, get_state_index)
    capabilities = Capabilities(is_external=True, is_fast=True, is_state_editable=True)

    def __init__(
        self,
        hosts: EnvHosts,
        env_info: EnvInfo,
        indexer: StateIndexer,
        settings: dict[str, Any],
        nodes: list[StateNode],
        model: EnvModel,
    ) -> None:
        super().__init__(hosts, env_info, indexer, settings)
        self.live_world = LiveGymWorld(hosts, env_info, indexer, settings)
        statuses = {transition.status for transitions in model.transitions.values() for transition in transitions}
        if self.pool.has_succeeded and TERMINATED_SUCCESS not in statuses:
            # Success does not terminate an episode, so the model has no goal state.
            has_success_signal = self.has_goal = False
        else:
            has_success_signal = self.pool.has_success_key or model.is_published
            self.has_goal = self.pool.has_success_key or model.infer_successes()
        self.is_model_estimated = model.is_estimated
        self.is_return_estimated = model.is_estimated or model.are_starts_estimated
        self.reward_noise = model.reward_noise
        self.unsolvable_reason = next(
            (finding.text for finding in self.findings if finding.kind == "no-termination"), ""
        )
        observations = np.array([node.observation for node in nodes], float)
        indexed_nodes = zip(indexer.get_state_indices(observations).tolist(), nodes, strict=True)
        self._nodes: dict[int, StateNode] = dict(
            sorted(indexed_nodes, key=lambda indexed_node: indexed_node[1].is_nonterminal)
        )
        self._states = np.zeros((self.n_states, self.state_size))
        self._states[: len(indexer.list_states()), : len(self.field_names)] = indexer.list_states()
        self._states[list(self._nodes)] = [node.observation for node in self._nodes.values()]
        self._known_mask = np.isin(np.arange(self.n_states), list(self._nodes)) | (not indexer.states)
        # A state that neither discovery nor a published model knows has no value, like a terminal state.
        self.terminal_mask = np.ones(self.n_states, bool)
        self.terminal_mask[[state_index for state_index, _ in model.transitions]] = False
        self.terminal_mask[list(self._nodes)] = [not node.is_nonterminal for node in self._nodes.values()]
        self._start_distribution = np.array(list(model.start_probs)), np.array(list(model.start_probs.values()))
        self._transitions = transition_model = self._build_transitions(model)
        self.evaluation = self._create_evaluation_spec(
            has_success_signal=has_success_signal,
            max_terminal_reward=float(
                transition_model.rewards[transition_model.statuses == TERMINATED_SUCCESS].max(initial=0)
            ),
            quick_eval_episodes=None,
        )
        transition_rows = np.column_stack(
            [
                _compute_cumulative_probs(transition_model.transition_probs, transition_model.row_offsets),
                transition_model.next_states,
                transition_model.rewards,
                transition_model.statuses,
            ]
        )
        starts = np.append(
            _compute_cumulative_probs(self._start_distribution[1], np.array([0, len(model.start_probs)])),
            self._start_distribution[0],
        )
        sections = [
            starts,
            transition_model.row_offsets,
            transition_rows.ravel(),
            self._states.ravel(),
            indexer.constants,
        ]
        header = self.n_actions, len(model.start_probs), *np.cumsum([HEADER_SIZE, *map(len, sections[:-1])])
        self.constants = np.concatenate([header, *sections])

    def _build_transitions(self, model: EnvModel) -> TransitionModel:
        transitions_by_pair = []
        for state_index in range(self.n_states):
            node = self._nodes.get(state_index)
            for action in range(self.n_actions):
                is_illegal = node is not None and node.is_nonterminal and action not in node.legal_actions
                terminal_transitions = [Transition(1, state_index, ILLEGAL_VALUE if is_illegal else 0, TERMINATED)]
                transitions = terminal_transitions
                if not is_illegal:
                    transitions = model.transitions.get((state_index, action), terminal_transitions)
                transitions_by_pair.append([transition for transition in transitions if transition.probability > 0])
        probabilities, next_states, rewards, statuses = np.array(
            [transition for transitions in transitions_by_pair for transition in transitions]
        ).T
        row_offsets = np.cumsum([0, *map(len, transitions_by_pair)], dtype=np.int32)
        return TransitionModel(
            row_offsets, next_states.astype(np.int32), probabilities.copy(), rewards.copy(), statuses.astype(np.int8)
        )

    def get_notes(self) -> list[str]:
        if not self.is_model_estimated:
            return super().get_notes()
        cause = f"{self.title} is stochastic or has untried actions"
        return [*super().get_notes(), f"{cause}, so Q* is an estimate; scores come from the environment itself"]

    def search_for_errors(self, seconds: float, cancel_token: CancelToken) -> CheckReport:
        """Also search for a time limit that is reported as a termination, beyond the step limit of discovery."""
        report = super().search_for_errors(seconds, cancel_token)
        report.passed += "hidden-state", "no-success"
        if self.is_model_estimated or not self.pool.has_success_key:
            report.skipped["no-success"] = "it is stochastic, or its info has no is_success"
        if (policy := self.env_info.survival_policy) and not self.env_info.has_native_limit:
            report.findings[:0] = self.run_error_search(_search_timeout, cancel_token, policy)
        return report

    def compute_transitions(self) -> TransitionModel:
        return self._transitions

    def get_most_likely_step(self, state: Array, action: int) -> tuple[StepResult, bool]:
        model = self._transitions
        pair_index = int(self.get_state_indices(state[None])[0]) * self.n_actions + action
        indices = range(model.row_offsets[pair_index], model.row_offsets[pair_index + 1])
        next_states = model.next_states[indices]
        probabilities = model.transition_probs[indices]
        best_index = max(indices, key=lambda index: probabilities[next_states == model.next_states[index]].sum())
        result = StepResult(
            self._states[model.next_states[best_index]].copy(),
            float(model.rewards[best_index]),
            int(model.statuses[best_index]),
        )
        return result, bool((next_states == model.next_states[best_index]).all())

    def list_states(self) -> Array:
        return self._states

    def get_representative_states(self) -> Array:
        return self._states[self._known_mask]

    def list_starts(self) -> tuple[Array, Array]:
        return self._start_distribution

    def is_valid(self, states: Array) -> Array:
        state_indices = self.get_state_indices(np.nan_to_num(states))
        field_count = len(self.field_names)
        return (
            self._known_mask[state_indices]
            & (self._states[state_indices, :field_count] == states[:, :field_count]).all(axis=1)
            & self.live_world.is_valid(states)
        )

    def is_observable(self, states: Array) -> Array:
        return self.live_world.is_valid(states)  # discovery may have missed a rare state

    def get_known_mask_bits(self, observation: Array) -> Array:
        node = self._find_node(observation)
        if node is None or node.observation[: len(self.field_names)] != tuple(observation):
            return super().get_known_mask_bits(observation)
        return np.array(node.observation[len(self.field_names) :], float)

    def _find_node(self, state: Array) -> StateNode | None:
        return self._nodes.get(int(self.get_state_indices(state[None])[0]))

    def get_info(self, state: Array, previous_observation: Array | None) -> dict[str, Any]:
        node = self._find_node(state)
        predecessor = None if previous_observation is None else tuple(previous_observation.tolist())
        return node.infos.get(predecessor, {}) if node else {}

    def get_action_sequence(self, state: Array) -> ActionSequence | None:
        return node.witness.action_sequence if (node := self._find_node(state)) else None
