"""The `check` command's diagnostics for a world: runtime errors, and reward design errors that its optimal policy
reveals.
"""

from dataclasses import replace

import numpy as np

from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.errors import UnboundedValueError
from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS, Array
from qscope.game.worlds import FiniteWorld, World
from qscope.game.worlds.findings import CheckReport, Finding, format_truncated
from qscope.game.worlds.solver.markov_chain import MarkovChain
from qscope.game.worlds.solver.optimal_values import get_transition_model, solve_world
from qscope.game.worlds.solver.transition_model import UNREACHABLE

DEFAULT_SAMPLING_SECONDS = 10.0
REWARD_KINDS = ("reward-loop", "early-exit", "no-prize")
# A finding of each key is left out beside one of these kinds, which names the same fault more exactly.
SUPERSEDING_KINDS = {
    "timeout-as-termination": {"hidden-state"},
    "no-termination": {"no-success"},
    "constant-observation": {"ignored-action", "no-termination"},
}
FALLBACK_GAMMA = 0.9999
MAX_REPORTED_CYCLE_LENGTH = 6
MIN_START_PROBABILITY = 0.1
SUCCESS_PENALTY_FACTOR = 5  # a success that costs more than this many of the costliest steps is reported


def diagnose_world(
    world: World, gamma: float, cancel_token: CancelToken = NEVER_CANCELLED, seconds: float = DEFAULT_SAMPLING_SECONDS
) -> CheckReport:
    """Return the report on `world`, with one finding per kind.

    `gamma` is the discount of the optimal policy, and `seconds` limits the sampling of a Gymnasium environment.
    """
    report = world.search_for_errors(seconds, cancel_token)
    findings = [*world.findings, *report.findings]
    if world.tabular is not None and world.tabular.has_goal:
        findings += _find_reward_exploits(world.tabular, gamma) or _find_missing_success_reward(world.tabular)
        report.passed += REWARD_KINDS
    else:
        reason = "no termination is marked as a success" if world.tabular else "it has no transition model"
        report.skipped = dict.fromkeys(REWARD_KINDS, reason) | report.skipped
    found_kinds = {finding.kind for finding in findings}
    reported_findings: dict[str, Finding] = {}
    for finding in findings:
        if found_kinds.isdisjoint(SUPERSEDING_KINDS.get(finding.kind, ())):
            reported_findings.setdefault(finding.kind, finding)
    if len(reported_findings) > 1:  # that checker stops at its first failure, which is usually one of the others
        reported_findings.pop("gymnasium-checker", None)
    return CheckReport(
        list(reported_findings.values()),
        [kind for kind in report.passed if kind not in found_kinds and kind not in report.skipped],
        {kind: reason for kind, reason in report.skipped.items() if kind not in found_kinds},
        report.baselines,
    )


def compute_optimal_actions(world: FiniteWorld, gamma: float) -> Array:
    try:
        return solve_world(world, gamma).q_values.argmax(axis=1)
    except UnboundedValueError:  # at γ 1 a positive cycle is unbounded, which is the error to report
        return solve_world(world, FALLBACK_GAMMA).q_values.argmax(axis=1)


def _find_reward_exploits(world: FiniteWorld, gamma: float) -> list[Finding]:
    model = get_transition_model(world)
    actions = compute_optimal_actions(world, gamma)
    chain = MarkovChain.from_actions(model, np.arange(model.n_states), actions)
    starts = model.start_indices[model.min_steps_to_goal[model.start_indices] < min(UNREACHABLE, world.max_steps + 1)]
    success_probs = replace(chain, rewards=(chain.statuses == TERMINATED_SUCCESS).astype(float)).compute_values(1)
    failing_starts = starts[success_probs[starts] < 0.5 * model.compute_max_success_probs()[starts]]
    is_nonterminating = chain.find_states_reaching(chain.find_nonterminating_states())[failing_starts]
    has_step_cost = _get_step_rewards(world).min(initial=0) < 0
    findings = []
    for state_indices, create_finding in (
        (failing_starts[is_nonterminating], _create_reward_loop_finding),
        (failing_starts[~is_nonterminating & has_step_cost], _create_early_exit_finding),
    ):
        # In an estimated model, a rare start state may fail only because of sampling error.
        if (
            model.start_probs[np.isin(model.start_indices, state_indices)].sum()
            > MIN_START_PROBABILITY * world.is_model_estimated
        ):
            findings.append(
                create_finding(world, actions, state_indices[model.min_steps_to_goal[state_indices].argmin()], gamma)
            )
    return findings


def _get_step_rewards(world: FiniteWorld) -> Array:
    """Return the rewards of nonterminal transitions that change the state.

    An action that was never sampled is modelled as a self-transition with a cost, so those are excluded.
    """
    model = get_transition_model(world)
    changes_state = model.next_states != np.repeat(
        np.arange(model.n_states * model.n_actions) // model.n_actions, np.diff(model.row_offsets)
    )
    return model.rewards[(model.statuses == RUNNING) & changes_state]


def _get_max_success_reward(world: FiniteWorld) -> float:
    """Return the maximum reward of a success, which may be negative; NaN if no transition succeeds."""
    model = get_transition_model(world)
    return max(model.rewards[model.statuses == TERMINATED_SUCCESS].tolist(), default=np.nan)


def _find_missing_success_reward(world: FiniteWorld) -> list[Finding]:
    """Report an unrewarded success. The optimal policy may still succeed, by a tie or for lack of a better outcome."""
    success_reward = _get_max_success_reward(world)
    step_rewards = _get_step_rewards(world)
    if success_reward < SUCCESS_PENALTY_FACTOR * step_rewards.min(initial=0) and len(step_rewards):
        return [
            Finding(
                "no-prize", f"the success reward is {success_reward:.4g}, far below any step reward; check its sign"
            )
        ]
    if success_reward == 0 and not (
        step_rewards.any()
        or get_transition_model(world).rewards[get_transition_model(world).statuses == TERMINATED].any()
    ):
        return [Finding("no-prize", "the success reward is 0, like every other reward; give success a positive reward")]
    return []


def _format_state(world: FiniteWorld, state_index: int) -> str:
    return format_truncated(world.to_jsonable_state(world.states[state_index]))


def _trace_likeliest_path(world: FiniteWorld, actions: Array, start: int) -> tuple[list[int], list[float], int]:
    """Return the state indices, rewards and final status of the most probable path from `start`.

    The path ends at a termination or at a repeated state.
    """
    state_indices = [start]
    rewards = []
    status = RUNNING
    visited = set()
    while status == RUNNING and state_indices[-1] not in visited:
        visited.add(state_indices[-1])
        (state, reward, status), _ = world.get_most_likely_step(
            world.states[state_indices[-1]], int(actions[state_indices[-1]])
        )
        state_indices.append(int(world.get_state_indices(state[None])[0]))
        rewards.append(reward)
    return state_indices, rewards, status


def _create_reward_loop_finding(world: FiniteWorld, actions: Array, start: int, gamma: float) -> Finding:
    state_indices, rewards, _ = _trace_likeliest_path(world, actions, start)
    cycle_start = state_indices.index(state_indices[-1]) if state_indices[-1] in state_indices[:-1] else 0
    states = [_format_state(world, state_index) for state_index in state_indices[cycle_start:]]
    cycle_text = " → ".join(states if len(states) <= MAX_REPORTED_CYCLE_LENGTH else [*states[:3], "…", states[-1]])
    cycle_reward = sum(rewards[cycle_start:])
    cycle_length = len(rewards) - cycle_start
    action_labels = ", ".join(
        world.actions[actions[state_index]].label
        for state_index in state_indices[cycle_start:-1][:MAX_REPORTED_CYCLE_LENGTH]
    )
    hint = "Give that reward only once" if cycle_length == 1 else "Penalize undoing any rewarded action"
    summary = "a cycle earns more than success" if cycle_reward > 0 else "a cycle costs less than success"
    text = (
        f"{summary}: at γ {gamma:g} the best policy never succeeds from {_format_state(world, start)}, "
        f"where it could. It repeats {cycle_text} by {action_labels}, "
        f"which earns {cycle_reward:.4g} every {f'{cycle_length} steps' if cycle_length > 1 else 'step'}, "
        f"while success earns {_get_max_success_reward(world):.4g} once. "
        + (hint if cycle_reward > 0 else "Increase the success reward")
    )
    return Finding("reward-loop", text, start_state=tuple(world.states[start].tolist()))


def _create_early_exit_finding(world: FiniteWorld, actions: Array, start: int, gamma: float) -> Finding:
    _, rewards, status = _trace_likeliest_path(world, actions, start)
    exit_text = ""
    if status == TERMINATED:
        unit = "steps" if len(rewards) > 1 else "step"
        exit_text = f", after {len(rewards)} {unit} with a return of {sum(rewards):.4g}"
    min_steps = get_transition_model(world).min_steps_to_goal[start]
    text = (
        f"terminating early earns more than continuing: at γ {gamma:g} the best policy ends the episode "
        "without success from "
        f"{_format_state(world, start)}{exit_text}, though success is {min_steps} steps away. "
        "Increase the failure penalty, reduce the step cost, or increase the success reward"
    )
    return Finding("early-exit", text, start_state=tuple(world.states[start].tolist()))
