"""The bugs that `ReferenceUpdateRule` can simulate, each with its diagnostic message."""

_COMMON_BUGS = {
    "no-discount": "no discount: the future value is not multiplied by gamma",
    "no-alpha": "no step size: the value is set to the target, and should move only a fraction alpha of the way",
    "no-old": "the old value is not subtracted: add alpha × (target − old), not alpha × target",
    "assigned": "= where += is meant: the change replaces the old value, and should be added to it",
    "swapped": "the weights are swapped: alpha belongs on the target, and 1 − alpha on the old value",
    "reversed": "the sign of the error is reversed: it is target − old",
    "added": "the old value is added to the target: the error is target − old",
    "twice": "the old value is subtracted twice: use (1 − alpha) × old + alpha × target, and no more",
    "doubled": "+= where = is meant: (1 − alpha) × old + alpha × target is the new value itself",
    "old-outside": "the old value is lost: it is old + alpha × (target − old), with those brackets",
    "integer-table": "the table holds integers, so each value is rounded; start it at 0.0, or give it dtype=float",
    "reward-discounted": "the step's own reward is discounted too: gamma belongs only on what comes after it",
    "terminal-bootstrap": "bootstrapping from a terminal state: when terminated is True, nothing follows the reward",
}
_TD_BUGS = {
    "truncated-as-terminated": "truncation treated as termination: bootstrap when only truncated is True",
    "no-bootstrap": "it never bootstraps: add gamma × the next state's value to the reward, unless terminated",
    "inverted": "terminated is inverted: bootstrap when it is False",
    "skips-terminated": "the terminal transition is skipped: when terminated is True, the target is the reward alone",
    "skips-truncated": "a truncated transition is skipped: update on it as on any other",
    "skips-zeros": "a transition with reward 0 is skipped: it still propagates the next state's value",
    "no-reward": "the reward is left out of the target",
    "last-reward-lost": "the last reward is lost: terminated removes only the bootstrap term; check the brackets",
    "no-brackets": "brackets are missing: alpha multiplies the whole of reward + gamma × next − old",
    "old-discounted": "a bracket is misplaced: gamma multiplies the next value alone, not next − old",
    "wrong-state": "it bootstraps from state, and should from next_state",
}
_BOOTSTRAP_DESCRIPTIONS = {
    "q-learning": "the best next value, which is Q-learning",
    "sarsa": "the value of next_action, which is SARSA",
    "expected-sarsa": "the mean under ε-greedy, which is Expected SARSA",
    "same-action": "the next state's value for the action just taken",
    "least": "the minimum next value",
    "mean": "the unweighted mean of the next values",
    "sum": "the sum of the next values",
    "argmax": "the index of the best action (argmax), not its value",
    "floored": "the best next value or 0, as when a search for the largest starts from 0",
    "but-last": "the best of all the next values but the last, as when a range stops one short",
    "but-first": "the best of all the next values but the first",
    "greedy-short": "a mean in which the best action lacks its exploration probability, epsilon / actions",
    "others-only": "a mean in which exploring never picks the best action",
    "probs-swapped": "a mean in which epsilon and 1 − epsilon are swapped",
    "ties": "a mean in which each of the tied best actions gets all of 1 − epsilon",
    "redrawn": "some other action than the one that is taken next",
}
_EXPECTED_BOOTSTRAPS = {
    "q-learning": "the best value of next_state",
    "sarsa": "the value of the action that is taken next; learn can ask for next_action",
    "expected-sarsa": "next_state's mean value, where each action has epsilon / actions and the best 1 − epsilon more",
}
_MONTE_CARLO_BUGS = {
    "earlier-rewards": "it sums the rewards before a step, and should those after it: go through the episode backward",
    "whole-return": "every step gets the whole episode's return, and should get only the rewards from that step on",
    "own-reward": "the rewards are not added up: going backward, the return is reward + gamma × the return so far",
    "one-late": "a step's own reward is missing from its return: add the reward before you update",
    "far-first": "the discount order is reversed: the nearest reward counts in full, and the last one least",
    "from-the-start": "the discount counts from the episode's start, and should from the step that is updated",
    "last-visit": "it learns from the last visit, not the first: going backward, the first one met is the latest",
    "by-state": "a first visit is identified by the state alone, and should be by the state and the action",
    "never-cleared": "the episode's steps are never cleared: empty the list after the update",
    "merges-truncated": "a truncated episode is merged with the next: accept truncated, and end the episode on it",
}
REFERENCE_ALGORITHMS = (*_EXPECTED_BOOTSTRAPS, "monte-carlo")


def get_known_bugs(reference_algorithm: str) -> dict[str, str]:
    """Return the diagnostic message of each bug that applies to `reference_algorithm`, by name."""
    if reference_algorithm not in _EXPECTED_BOOTSTRAPS:
        return _COMMON_BUGS | _MONTE_CARLO_BUGS
    bootstrap_bugs = {
        name: f"the wrong bootstrap value: it takes {description}, "
        f"and should take {_EXPECTED_BOOTSTRAPS[reference_algorithm]}"
        for name, description in _BOOTSTRAP_DESCRIPTIONS.items()
        if name != reference_algorithm and (name != "redrawn" or reference_algorithm == "sarsa")
    }
    return _COMMON_BUGS | _TD_BUGS | bootstrap_bugs
