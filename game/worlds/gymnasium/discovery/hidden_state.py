"""Distinguish randomness from hidden state, by testing whether an action's outcome depends on the preceding path.

Each of two paths is replayed with many seeds. A hidden variable that each seed resamples, such as a dealt card, gives
the same distribution on both paths.
"""

from collections import Counter
from itertools import islice

from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS, TRUNCATED, decode_legal_actions
from qscope.game.worlds.findings import Finding, format_truncated
from qscope.game.worlds.gymnasium.runtime.spaces import unflatten_observation

from .explorer import Observation, StateNode, TransitionExplorer, WitnessTrajectory

MAX_CANDIDATES = 12
SAMPLES_PER_PATH = 24
MAX_STEPS_PER_PATH = 4000
MIN_FREQUENCY_GAP = 0.75
MAX_REPORTED_FIELDS = 3
SampledTransition = tuple[Observation, float, int]


def _sample_transitions(
    explorer: TransitionExplorer, node: StateNode, witness: WitnessTrajectory
) -> Counter[SampledTransition]:
    """Replay `witness` with many seeds, and count the outcomes of its last action whenever it is taken in `node`."""
    runner = explorer.runner
    counts = Counter[SampledTransition]()
    *path, action = witness.action_sequence.actions
    max_seed_count = max(3 * SAMPLES_PER_PATH, MAX_STEPS_PER_PATH // (len(path) + 1))
    for seed in islice(explorer.iterate_seeds(witness.start_state), max_seed_count):
        runner.reset(seed)
        is_on_path = True
        for path_action in path:
            current_node = explorer.find_node(runner.observation)
            is_legal = current_node is not None and path_action in current_node.legal_actions
            is_on_path = is_legal and runner.step(path_action)[1] == RUNNING
            if not is_on_path:
                break
        if is_on_path and tuple(runner.observation) == node.observation:
            reward, status = runner.step(action)
            counts[tuple(runner.observation), round(reward, 9), RUNNING if status == TRUNCATED else status] += 1
            if counts.total() >= SAMPLES_PER_PATH:
                break
    return counts


def find_hidden_state(explorer: TransitionExplorer) -> Finding | None:
    """Return a finding if two paths that `explorer` sampled to one observation give different outcomes."""
    candidates = []
    for node in explorer.nodes:
        for outcomes in node.transition_counts.values():
            witnesses = [
                witness
                for outcome in outcomes.values()
                for witness in (outcome.first_witness, outcome.other_reward_witness)
                if witness
            ]
            candidates += [(node, witnesses[0], second_witness) for second_witness in witnesses[1:]]
    candidates.sort(key=lambda candidate: candidate[1].length + candidate[2].length)
    stride = max(1, len(candidates) // (MAX_CANDIDATES // 2))
    selected_candidates = dict.fromkeys([*candidates[: MAX_CANDIDATES // 2], *candidates[::stride]])
    for node, first_witness, second_witness in selected_candidates:
        if (
            first_witness.action_sequence.actions == second_witness.action_sequence.actions
            and first_witness.start_state == second_witness.start_state
        ):
            continue
        first_counts = _sample_transitions(explorer, node, first_witness)
        if first_counts.total() != SAMPLES_PER_PATH:
            continue
        second_counts = _sample_transitions(explorer, node, second_witness)
        max_count_gap = max(((first_counts - second_counts) | (second_counts - first_counts)).values(), default=0)
        if second_counts.total() == SAMPLES_PER_PATH and max_count_gap >= MIN_FREQUENCY_GAP * SAMPLES_PER_PATH:
            return Finding(
                "hidden-state",
                _format_finding(explorer, node, (first_witness, first_counts), (second_witness, second_counts)),
                second_witness.action_sequence,
            )
    return None


def _format_finding(
    explorer: TransitionExplorer, node: StateNode, *samples: tuple[WitnessTrajectory, Counter[SampledTransition]]
) -> str:
    pool = explorer.runner.pool

    first_observation, second_observation = (counts.most_common(1)[0][0][0] for _, counts in samples)
    differing_indices = [
        index for index in range(len(pool.fields)) if first_observation[index] != second_observation[index]
    ][:MAX_REPORTED_FIELDS]

    def format_observation(observation: Observation) -> str:
        return format_truncated(unflatten_observation(pool.observation_space, iter(observation)))

    def format_difference(observation: Observation) -> str:
        """Format `observation`. A long one is reduced to the differing fields, which truncation could hide."""
        if len(pool.fields) <= 2 * MAX_REPORTED_FIELDS:
            return format_observation(observation)
        differences = [f"{pool.fields[index].name} = {observation[index]:g}" for index in differing_indices]
        return ", ".join(differences) if differences else "the same observation"

    def format_outcome(witness: WitnessTrajectory, counts: Counter[SampledTransition]) -> str:
        observation, reward, status = counts.most_common(1)[0][0]
        status_text = {RUNNING: "", TERMINATED_SUCCESS: " and succeeds"}.get(status, " and terminates")
        path_text = f"after one path of length {witness.length - 1:,}"
        legal_labels = [
            pool.action_labels[legal_action]
            for legal_action in decode_legal_actions(observation[len(pool.fields) :], len(pool.actions))
        ]
        mask_text = f" with {format_truncated(', '.join(legal_labels))} legal" if pool.mask_size else ""
        return (
            f"{path_text} it leads to {format_difference(observation)}{mask_text}, has reward {reward:g}{status_text}"
        )

    action = pool.actions[samples[0][0].action_sequence.actions[-1]]
    return (
        f"action {action} in state {format_observation(node.observation)} depends on the path that led there: "
        f"{format_outcome(*samples[0])}; {format_outcome(*samples[1]).replace('one path', 'another')}. "
        "Add the hidden state to the observation"
    )
