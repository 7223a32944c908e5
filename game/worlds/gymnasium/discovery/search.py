"""Model discovery: sampling an environment until its transition model is known, or is shown not to exist.

Step counts alone decide what is sampled, so the model is the same on every machine. A timeout discards it entirely.
"""

import math
from dataclasses import dataclass, field

from qscope.core.mdp import is_terminal
from qscope.game.worlds.findings import Finding

from .explorer import DiscoveryTimeoutError, EnumerationError, Observation, TransitionExplorer
from .hidden_state import find_hidden_state
from .history_dependence import find_history_dependence
from .planning import plan_optimal_actions, plan_survival_policy
from .time_dependence import find_time_dependence
from .timeouts import SurvivalAction, find_timeout_termination

SAMPLING_STEPS = 120_000  # the budget for estimating the probabilities of a stochastic environment
SAMPLING_TIMEOUT_SECONDS = 300  # replaces the explorer's timeout once the states are enumerated
MAX_SAMPLING_FACTOR = 2.5  # the steps of all sampling passes, as a multiple of SAMPLING_STEPS
MIN_SAMPLES_PER_PAIR = 3
MAX_SAMPLES_PER_PAIR = 2000
MIN_TOTAL_SAMPLES = 3000
RANDOM_ROLLOUT_STEPS = 1000
MAX_REFINEMENT_ROUNDS = 6
MIN_CHANGED_VISIT_RATE = 0.1  # visits per episode to states whose optimal action has changed
HIDDEN_STATE_REASON = "its observations hide part of its state"


@dataclass
class DiscoveryResult:
    findings: list[Finding] = field(default_factory=list)
    no_model_reason: str = ""  # empty if the explorer's counts are a valid transition model
    survival_policy: dict[Observation, SurvivalAction] = field(default_factory=dict)
    has_timed_out: bool = False


def get_repeat_count(explorer: TransitionExplorer) -> int:
    """Return how often to try each state-action pair of `explorer` before it counts as deterministic."""
    return max(MIN_SAMPLES_PER_PAIR, MIN_TOTAL_SAMPLES // explorer.pair_count)


def _try_each_pair_once(explorer: TransitionExplorer) -> None:
    step_budget = SAMPLING_STEPS / 10
    tried_count = 0
    while not explorer.sample_all_pairs(1, step_budget) and not explorer.has_varying_outcomes:
        previous_count = tried_count
        tried_count = explorer.pair_count - explorer.untried_pair_count
        if tried_count == previous_count:  # the remaining pairs are further away than the budget
            step_budget *= 2


def _sample_pairs_uniformly(explorer: TransitionExplorer) -> None:
    sample_count = MIN_SAMPLES_PER_PAIR
    explorer.run_random_episodes(SAMPLING_STEPS // 20)
    while explorer.step_count < SAMPLING_STEPS and sample_count < MAX_SAMPLES_PER_PAIR:
        sample_count *= 2
        explorer.sample_all_pairs(
            sample_count, min(sample_count * explorer.pair_count, SAMPLING_STEPS - explorer.step_count)
        )


def _sample_random_pairs(explorer: TransitionExplorer, stop_at_variation: bool) -> None:
    """Sample only the pairs whose step draws a random number, since any of them may have a rare outcome."""
    end_step = explorer.step_count + SAMPLING_STEPS // 2
    sample_count = MIN_SAMPLES_PER_PAIR
    while (
        explorer.step_count < end_step
        and sample_count < MAX_SAMPLES_PER_PAIR
        and not (stop_at_variation and explorer.has_varying_outcomes)
    ):
        sample_count *= 2
        step_budget = min(sample_count * explorer.pair_count, end_step - explorer.step_count)
        explorer.sample_all_pairs(sample_count, step_budget, only_random_pairs=True)


def sample_optimal_policy(explorer: TransitionExplorer) -> None:
    """Roll out the estimated optimal policy in `explorer` until new outcomes no longer change it.

    Errors in the model matter most in the states that this policy visits.
    """
    is_stochastic = explorer.has_varying_outcomes or explorer.is_step_random
    if is_stochastic:
        round_steps = SAMPLING_STEPS // 6
    elif explorer.is_reset_random:
        round_steps = SAMPLING_STEPS // 12
    else:
        round_steps = SAMPLING_STEPS // 120
    actions = plan_optimal_actions(explorer)
    for _ in range(MAX_REFINEMENT_ROUNDS):
        outcome_count = explorer.outcome_count
        visit_rates = explorer.follow_policy(actions, round_steps)
        if explorer.outcome_count == outcome_count:
            return
        explorer.sample_all_pairs(MIN_SAMPLES_PER_PAIR, round_steps / 10)
        previous_actions = dict(enumerate(actions))
        actions = plan_optimal_actions(explorer)
        changed_rate = sum(rate for state, rate in visit_rates.items() if actions[state] != previous_actions.get(state))
        if changed_rate < MIN_CHANGED_VISIT_RATE:
            return


def _validate_sampling_time(explorer: TransitionExplorer) -> None:
    """Raise DiscoveryTimeoutError before sampling if the step time shows that it may exceed the timeout."""
    step_seconds = explorer.runner.pool.step_seconds
    if MAX_SAMPLING_FACTOR * SAMPLING_STEPS * step_seconds > explorer.timeout_seconds:
        reason = f"a step takes {1000 * step_seconds:.1f} ms, which is too slow to sample {SAMPLING_STEPS:,} of them"
        raise DiscoveryTimeoutError(reason)


def _estimate_probabilities(explorer: TransitionExplorer, search_rare_outcomes: bool) -> Finding | None:
    """Sample a stochastic environment. Return a finding if its variation comes from hidden state."""
    explorer.sample_all_pairs(MIN_SAMPLES_PER_PAIR, SAMPLING_STEPS / 10)
    if finding := find_hidden_state(explorer):
        return finding
    _validate_sampling_time(explorer)
    _sample_pairs_uniformly(explorer)
    if finding := find_time_dependence(explorer):
        return finding
    if explorer.untried_pair_count > explorer.pair_count / 10:
        raise EnumerationError(
            f"it has too many states to sample: {explorer.untried_pair_count:,} of {explorer.pair_count:,} "
            "state-action pairs are unvisited"
        )
    if not search_rare_outcomes:
        return None
    if explorer.is_step_random and len(explorer.deterministic_pairs) > explorer.pair_count / 2:
        _sample_random_pairs(explorer, stop_at_variation=False)
    sample_optimal_policy(explorer)
    return find_history_dependence(explorer)


def detect_timeout_termination(explorer: TransitionExplorer) -> DiscoveryResult:
    """Search for a time limit within `explorer.step_limit` that is reported as a termination."""
    survival_policy = plan_survival_policy(explorer)
    if finding := find_timeout_termination(explorer.runner, survival_policy, explorer.step_limit):
        return DiscoveryResult([finding], HIDDEN_STATE_REASON)
    return DiscoveryResult(survival_policy=survival_policy)


def has_varying_masks(explorer: TransitionExplorer) -> bool:
    """Return whether `explorer` has seen one non-terminal observation with different action masks."""
    field_count = len(explorer.runner.pool.fields)
    observations = [node.observation[:field_count] for node in explorer.nodes if node.is_nonterminal]
    return len(set(observations)) < len(observations)


def _find_unreachable_termination(
    explorer: TransitionExplorer, has_time_limit: bool, has_native_limit: bool
) -> Finding | None:
    pool = explorer.runner.pool
    reachable_states = f"the {len(explorer.nodes):,} reachable states"
    if pool.has_success_key and not (pool.has_succeeded or explorer.has_varying_outcomes):
        hint = "check that the goal is reachable"
        if explorer.untried_pair_count:
            hint = f"raise its limit of {explorer.step_limit:,} steps{'' if has_native_limit else ', with --max-steps'}"
        return Finding("no-success", f"is_success is never true in {reachable_states}; {hint}")
    outcomes = [
        item for node in explorer.nodes for outcomes in node.transition_counts.values() for item in outcomes.items()
    ]
    if (
        explorer.untried_pair_count
        or explorer.has_early_truncation
        or any(is_terminal(status) for (_, status), _ in outcomes)
    ):
        return None
    text = f"no episode can terminate: no action ends one in {reachable_states}"
    rewards = {outcome.first_reward for _, outcome in outcomes}
    if len(rewards) == 1 and not any(outcome.other_reward_witness for _, outcome in outcomes):
        hint = (
            f"every step has the reward {rewards.pop():g}, so all policies are equal; check the termination condition"
        )
    elif not has_time_limit:
        hint = "it has no time limit; check the termination condition, or give --max-steps for a continuing task"
    else:
        return None
    return Finding("no-termination", f"{text}, and {hint}")


def discover_model(
    explorer: TransitionExplorer,
    requested_limit: int,
    has_native_limit: bool,
    search_rare_outcomes: bool,
    is_required: bool,
) -> DiscoveryResult:
    """Fill `explorer` with the environment's transitions, or raise EnumerationError.

    `requested_limit` is the user's step limit, or 0. Without `search_rare_outcomes`, sampling is uniform.
    With `is_required`, a save has the model, so sampling has no timeout.
    """
    _try_each_pair_once(explorer)
    if (
        explorer.untried_pair_count
        and not explorer.has_varying_outcomes
        and not has_native_limit
        and requested_limit > explorer.step_limit
    ):
        explorer.step_limit = requested_limit
        _try_each_pair_once(explorer)
    explorer.run_random_episodes(RANDOM_ROLLOUT_STEPS)
    if not explorer.has_varying_outcomes:
        explorer.sample_all_pairs(get_repeat_count(explorer), math.inf)
    explorer.timeout_seconds = math.inf if is_required else SAMPLING_TIMEOUT_SECONDS
    if search_rare_outcomes and explorer.is_step_random and not explorer.has_varying_outcomes:
        _sample_random_pairs(explorer, stop_at_variation=True)
    if search_rare_outcomes and not explorer.has_varying_outcomes:
        sample_optimal_policy(explorer)
    if explorer.has_varying_outcomes and (finding := _estimate_probabilities(explorer, search_rare_outcomes)):
        return DiscoveryResult([finding], HIDDEN_STATE_REASON)
    discovery = detect_timeout_termination(explorer) if search_rare_outcomes else DiscoveryResult()
    if discovery.no_model_reason:
        return discovery
    has_time_limit = has_native_limit or requested_limit > 0
    if finding := _find_unreachable_termination(explorer, has_time_limit, has_native_limit):
        discovery.findings.append(finding)
    if explorer.has_early_truncation:
        discovery.no_model_reason = "it truncates its episodes at varying steps"
    elif has_varying_masks(explorer):
        discovery.no_model_reason = "one observation occurs with different action masks"
    return discovery
