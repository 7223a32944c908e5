"""Sample the outcomes of each action. Only `reset` and `step` are called, so any environment is supported."""

import itertools
import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from qscope.core.mdp import RUNNING, TRUNCATED, decode_legal_actions
from qscope.game.worlds.findings import ActionSequence
from qscope.game.worlds.gymnasium.runtime.runner import EnvPool, EnvRunner, flatten_info
from qscope.game.worlds.gymnasium.runtime.state_indexer import MAX_NARROW_ACTIONS, MAX_STATES

from .randomness import GeneratorMonitor

Observation = tuple[Any, ...]
TIMEOUT_SECONDS = 60  # for enumerating the states
# If over MAX_NOVELTY_RATE of the first NOVELTY_STEPS steps reach new states, there are too many to enumerate.
NOVELTY_STEPS = 3000
MAX_NOVELTY_RATE = 0.7
MAX_OBSERVATION_VALUE = 2**24
MAX_LEGAL_ACTIONS = 256  # of one state; choosing the least tried action takes time in proportion
# Beyond these observation and action counts, the state limit falls, so that a model's memory stays bounded.
MAX_NARROW_FIELDS = 256
MAX_STORED_FIELDS = 4_000_000
MAX_WIDE_PAIRS = 1_000_000
MAX_SEED_ATTEMPTS = 12_000
VARYING_INFO_VALUE = "(varies)"
MAX_LOGGED_STEPS = 200_000
NO_PREVIOUS_PAIR = -1  # substitutes for the previous state-action pair, on the first step of an episode
MONITORED_RESETS = 20
# The number of consecutive resets with no new samples after which all start states are assumed to be known.
MIN_UNPRODUCTIVE_RESETS = 200
UNPRODUCTIVE_RESETS_PER_START = 8


class EnumerationError(Exception):
    """The states cannot be enumerated. The message gives the reason."""


class DiscoveryTimeoutError(EnumerationError):
    """The explorer exceeded its `timeout_seconds`, so a faster machine may still find a model."""


@dataclass(eq=False)
class WitnessTrajectory:
    """A trajectory that reaches an outcome: the first `length` of `actions`, which an episode's witnesses share."""

    seed: int
    actions: list[int]
    length: int
    start_state: int

    @property
    def action_sequence(self) -> ActionSequence:
        return ActionSequence(self.seed, tuple(self.actions[: self.length]))


@dataclass(eq=False)
class TransitionCount:
    """The visit count and reward statistics of one transition."""

    first_witness: WitnessTrajectory
    first_reward: float
    count: int = 0
    total_reward: float = 0.0
    total_squared_reward: float = 0.0
    other_reward_witness: WitnessTrajectory | None = None  # an occurrence with a different reward


@dataclass(eq=False)
class StateNode:
    """A discovered state, and the transitions sampled from it."""

    observation: Observation
    legal_actions: list[int]
    witness: WitnessTrajectory
    infos: dict[Observation | None, dict[str, Any]] = field(default_factory=dict)  # by predecessor; None for a reset
    is_nonterminal: bool = False  # an episode has been seen to continue from this state
    action_counts: Counter[int] = field(default_factory=Counter)
    transition_counts: defaultdict[int, dict[tuple[int, int], TransitionCount]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    action_by_successor: dict[int, int] = field(default_factory=dict)  # the likeliest action for each next state

    def record_info(self, info: dict[str, Any], previous_observation: Observation | None) -> None:
        recorded_info = self.infos.setdefault(previous_observation, {})
        for key, value in flatten_info(info).items():
            if recorded_info.setdefault(key, value) != value:
                recorded_info[key] = VARYING_INFO_VALUE


def get_state_limit(pool: EnvPool) -> int:
    """Return the largest number of states that a transition model of the environment of `pool` may have."""
    limit = MAX_STATES
    if len(pool.fields) > MAX_NARROW_FIELDS:
        limit = min(limit, MAX_STORED_FIELDS // len(pool.fields))
    if len(pool.actions) > MAX_NARROW_ACTIONS:
        limit = min(limit, MAX_WIDE_PAIRS // len(pool.actions))
    return limit


class TransitionExplorer:
    """A sampler that enumerates the states of an environment and counts the outcomes of each action."""

    def __init__(self, pool: EnvPool, step_limit: int) -> None:
        self.runner = EnvRunner(pool)
        self.step_limit = step_limit
        self.nodes: list[StateNode] = []
        self.seeds_by_start: defaultdict[int, list[int]] = defaultdict(list)  # by start state
        self.step_count = 0
        self.has_varying_outcomes = False
        self.has_early_truncation = False
        self.step_log: list[tuple[int, int, float, bool]] = []  # state-action pair, step, reward, terminated
        self.transition_log: list[tuple[int, int, int, int]] = []  # previous pair, pair, next state, status
        self.outcome_count = 0  # distinct transitions and rewards
        self.is_step_random = False  # whether `step` has drawn a random number
        self.is_reset_random = False
        self.deterministic_pairs: set[int] = set()  # pairs that draw no random number; filled once a step is stochastic
        self._random_pairs: set[int] = set()
        self._only_random_pairs = False
        self._previous_pair = NO_PREVIOUS_PAIR
        self.runner.reset(0)
        self._monitor = GeneratorMonitor(self.runner.env)
        self._generator_states = self._monitor.capture_states()  # as of the last reset
        self.witness_by_length: dict[int, WitnessTrajectory] = {}
        self._state_indices: dict[Observation, int] = {}
        self._target_sample_count = 1
        self._undersampled_states = set[int]()
        self._rng = random.Random(0)
        self._reset_count = 0
        self._start_state = 0
        self._seed_attempt_count = 0
        self.timeout_seconds: float = TIMEOUT_SECONDS
        self._cpu_start = time.thread_time()

    @property
    def pair_count(self) -> int:
        return sum(len(node.legal_actions) for node in self.nodes if node.is_nonterminal)

    @property
    def untried_pair_count(self) -> int:
        return sum(len(node.legal_actions) - len(node.action_counts) for node in self.nodes if node.is_nonterminal)

    def sample_all_pairs(self, sample_count: int, max_steps: float, only_random_pairs: bool = False) -> bool:
        """Sample each state-action pair `sample_count` times. Return False if that takes more than `max_steps`.

        With `only_random_pairs`, skip the pairs that are known to be deterministic.
        """
        self._only_random_pairs = only_random_pairs
        self._target_sample_count = sample_count
        end_step = self.step_count + max_steps
        unproductive_count = 0
        exhausted_starts = set[int]()
        self._undersampled_states = {
            state_index
            for state_index, node in enumerate(self.nodes)
            if node.is_nonterminal and self._is_undersampled(state_index)
        }
        while unproductive_count < MIN_UNPRODUCTIVE_RESETS + UNPRODUCTIVE_RESETS_PER_START * len(self.seeds_by_start):
            if self.step_count >= end_step:
                return False
            start_count = len(self.seeds_by_start)
            state = self._reset()
            is_productive = state not in exhausted_starts and self._explore_episode(state, end_step)
            if is_productive:
                exhausted_starts = set()
            elif not self.has_varying_outcomes:
                exhausted_starts.add(state)
            has_progressed = is_productive or len(self.seeds_by_start) > start_count
            unproductive_count = 0 if has_progressed else unproductive_count + 1
        return True

    def run_random_episodes(self, step_count: int) -> None:
        """Run whole random episodes for about `step_count` steps, since directed exploration takes only short paths."""
        end_step = self.step_count + step_count
        while self.step_count < end_step:
            state: int | None = self._reset()
            while state is not None:
                state = self._step(state, self._rng.choice(self.nodes[state].legal_actions))

    def follow_policy(self, actions: list[int], step_count: int) -> dict[int, float]:
        """Play whole episodes of `actions[state]` for about `step_count` steps. Return visits per episode, by state."""
        end_step = self.step_count + step_count
        visit_counts: Counter[int] = Counter()
        episode_count = 0
        while self.step_count < end_step:
            episode_count += 1
            state: int | None = self._reset()
            while state is not None:
                visit_counts[state] += 1
                state = self._step(
                    state, actions[state] if state < len(actions) else self._select_least_tried_action(state)
                )
        return {state: count / episode_count for state, count in visit_counts.items()}

    def find_node(self, observation: list[Any]) -> StateNode | None:
        state_index = self._state_indices.get(tuple(observation))
        return None if state_index is None else self.nodes[state_index]

    def iterate_seeds(self, start: int) -> Iterator[int]:
        """Yield distinct seeds that reset to the state `start`: the known seeds first, then newly found ones."""
        seeds = self.seeds_by_start[start]
        for index in itertools.count():
            while index == len(seeds) and self._seed_attempt_count < MAX_SEED_ATTEMPTS:
                self._seed_attempt_count += 1
                self._reset()
            if index == len(seeds):
                return
            yield seeds[index]

    def _list_sampled_actions(self, state: int) -> list[int]:
        actions = self.nodes[state].legal_actions
        if not self._only_random_pairs:
            return actions
        first_pair = state * len(self.runner.pool.actions)
        return [action for action in actions if first_pair + action not in self.deterministic_pairs]

    def _is_undersampled(self, state: int) -> bool:
        action_counts = self.nodes[state].action_counts
        return any(
            action_counts.get(action, 0) < self._target_sample_count for action in self._list_sampled_actions(state)
        )

    def _explore_episode(self, start: int, end_step: float) -> bool:
        """Run an episode from `start` toward the nearest undersampled pairs. Return whether it sampled any."""
        state: int | None = start
        is_productive = False
        path = dict[int, int]()
        has_no_path = False
        while state is not None and self._undersampled_states and self.step_count < end_step:
            if state in self._undersampled_states:
                is_productive = True
                path = {}
            elif state not in path and not has_no_path:
                path = self._find_path(state)
                has_no_path = not path
            # In a stochastic environment, another sample is more useful than a reset.
            if has_no_path and not self.has_varying_outcomes:
                break
            state = self._step(state, path[state] if state in path else self._select_least_tried_action(state))
        return is_productive

    def _select_least_tried_action(self, state: int) -> int:
        node = self.nodes[state]
        actions = self._list_sampled_actions(state) or node.legal_actions
        return min(actions, key=lambda action: node.action_counts.get(action, 0) + self._rng.random())

    def _find_path(self, start: int) -> dict[int, int]:
        """Return the action for each state on the shortest known path from `start` to an undersampled state.

        The result is empty if no such path fits within the step limit.
        """
        parents = {start: start}
        queue = deque([(start, self.step_limit - len(self.runner.actions) - 1)])
        while queue:
            state, remaining_steps = queue.popleft()
            if state in self._undersampled_states:
                path = {}
                while state != start:
                    parent = parents[state]
                    path[parent] = self.nodes[parent].action_by_successor[state]
                    state = parent
                return path
            for next_state in self.nodes[state].action_by_successor if remaining_steps > 0 else ():
                if next_state not in parents:
                    parents[next_state] = state
                    queue.append((next_state, remaining_steps - 1))
        return {}

    def _reset(self) -> int:
        self._reset_count += 1
        self._previous_pair = NO_PREVIOUS_PAIR
        if self.is_step_random or self.has_varying_outcomes:
            self.runner.reset(self._reset_count)
        else:
            self.is_step_random = self._monitor.capture_states() != self._generator_states
            is_monitored = self._reset_count <= MONITORED_RESETS
            states = self._monitor.capture_states_before_reset(self._reset_count) if is_monitored else []
            self.runner.reset(self._reset_count)
            if is_monitored:
                self.is_reset_random |= self._monitor.has_reset_used_rng(states, self._reset_count)
            self._generator_states = self._monitor.capture_states()
        self._start_state = self._state_indices.get(tuple(self.runner.observation), len(self.nodes))
        self.seeds_by_start[self._record_state(is_nonterminal=True)].append(self._reset_count)
        return self._start_state

    def _create_witness(self) -> WitnessTrajectory:
        return WitnessTrajectory(self.runner.seed, self.runner.actions, len(self.runner.actions), self._start_state)

    def _record_state(self, is_nonterminal: bool, previous_observation: Observation | None = None) -> int:
        observation = tuple(self.runner.observation)
        pool = self.runner.pool
        state_index = self._state_indices.get(observation)
        if state_index is None:
            if any(value % 1 or abs(value) > MAX_OBSERVATION_VALUE for value in observation):
                raise EnumerationError("its observations are not all integers")
            if len(self.nodes) >= (state_limit := get_state_limit(pool)):
                raise EnumerationError(f"it has over {state_limit:,} states")
            state_index = self._state_indices[observation] = len(self.nodes)
            legal_actions = decode_legal_actions(observation[len(pool.fields) :], len(pool.actions))
            self.nodes.append(StateNode(observation, legal_actions, self._create_witness()))
        if self.runner.info:
            self.nodes[state_index].record_info(self.runner.info, previous_observation)
        if is_nonterminal and not self.nodes[state_index].is_nonterminal:
            if len(self.nodes[state_index].legal_actions) > MAX_LEGAL_ACTIONS:
                raise EnumerationError(f"a state has over {MAX_LEGAL_ACTIONS} legal actions")
            self.nodes[state_index].is_nonterminal = True
            self._undersampled_states.add(state_index)
        if self.step_count == NOVELTY_STEPS and len(self.nodes) > MAX_NOVELTY_RATE * NOVELTY_STEPS:
            raise EnumerationError(
                f"it has too many states to enumerate: {self.step_count:,} steps reached {len(self.nodes):,}"
            )
        # CPU time does not pass while the process is suspended or the machine is busy. A sleeping step uses none.
        if max(time.thread_time() - self._cpu_start, self.step_count * pool.step_seconds) > self.timeout_seconds:
            raise DiscoveryTimeoutError(f"model discovery did not finish in {self.timeout_seconds:g} seconds")
        return state_index

    def _step_and_classify(self, pair: int, action: int) -> tuple[float, int]:
        """Step the environment, and record on the first visit to `pair` whether that draws a random number."""
        is_classified = pair in self.deterministic_pairs or pair in self._random_pairs
        if is_classified or not (self.is_step_random or self.has_varying_outcomes):
            return self.runner.step(action)
        states = self._monitor.capture_states()
        result = self.runner.step(action)
        has_drawn = self._monitor.capture_states() != states
        self.is_step_random |= has_drawn
        (self._random_pairs if has_drawn else self.deterministic_pairs).add(pair)
        return result

    def _step(self, state: int, action: int) -> int | None:
        """Take `action` in `state` and record the transition. Return the next state, or None if the episode ended."""
        pair = state * len(self.runner.pool.actions) + action
        reward, status = self._step_and_classify(pair, action)
        is_last_step = len(self.runner.actions) >= self.step_limit
        self.has_early_truncation |= status == TRUNCATED and not is_last_step
        is_done = is_last_step or status != RUNNING
        status = RUNNING if status == TRUNCATED else status
        next_state = self._record_state(status == RUNNING, self.nodes[state].observation)
        node = self.nodes[state]
        if self.step_count < MAX_LOGGED_STEPS:
            length = len(self.runner.actions)
            self.transition_log.append((self._previous_pair, pair, next_state, status))
            self.step_log.append((pair, length, reward, status != RUNNING))
            if length not in self.witness_by_length:
                self.witness_by_length[length] = self._create_witness()
        self._previous_pair = pair
        outcomes = node.transition_counts[action]
        if (outcome := outcomes.get((next_state, status))) is None:
            self.has_varying_outcomes |= bool(outcomes)
            self.outcome_count += 1
            outcome = outcomes[next_state, status] = TransitionCount(self._create_witness(), reward)
        if not outcome.other_reward_witness and abs(reward - outcome.first_reward) > 1e-9 * max(1, abs(reward)):
            outcome.other_reward_witness = self._create_witness()
            self.has_varying_outcomes = True
            self.outcome_count += 1
        outcome.count += 1
        outcome.total_reward += reward
        outcome.total_squared_reward += reward * reward
        self.step_count += 1
        node.action_counts[action] += 1
        if status == RUNNING and (best_action := node.action_by_successor.setdefault(next_state, action)) != action:
            is_more_likely = (
                outcome.count * node.action_counts[best_action]
                > node.transition_counts[best_action][next_state, status].count * node.action_counts[action]
            )
            node.action_by_successor[next_state] = action if is_more_likely else best_action
        if state in self._undersampled_states and not self._is_undersampled(state):
            self._undersampled_states.discard(state)
        return None if is_done else next_state
