"""The names that tabular learners commonly give to their methods, parameters and attributes.

Each pattern matches a whole name in lower case without underscores, so `qtable` covers `q_table` and `QTable`.
"""

import re
from collections.abc import Iterable, Mapping

# In order of precedence. Another name counts too if it matches UPDATE_METHOD. See `is_update_method`.
UPDATE_METHOD_NAMES = (
    *("learn", "update", "update_q", "update_Q", "update_q_table", "update_Q_table", "update_qtable"),
    *("update_q_value", "update_q_values", "update_Q_value", "update_table", "updateQ", "updateQTable", "train"),
)
UPDATE_METHOD = r"\w*(learn|update|train|sarsa|backup)\w*|step|observe\w*|fit|td\w*|bellman\w*"

_EPSILON = r"(epsilon|eps|explor(e|ation)(rate|prob|proba|probability)?)"
_ALPHA = r"(alpha|lr|learningrate|learnrate|stepsize)"
_INITIAL = r"(initial|init|start|starting|max|0)"
_FINAL = r"(final|end|min|minimum|floor)"
_DECAY = r"(decay|decrease|decrement|reduce|anneal|adjust|update|step)"
_ACTIONS = r"(actions?|acts?|moves)"
_STATES = r"(states?|obs|observations?)"
_COUNT_PREFIX = r"(n|nb|nr|no|num|number|total)(of)?"
_COUNT_SUFFIX = r"(space)?(n|num|count|size|dim|dims)"
_LEGAL = r"(legal|valid|available|possible|allowed)"

# In order of precedence.
ACT_METHODS = (
    r"(choose|select|take|sample|pick|get|decide)(next)?action",
    r"\w*(epsilon|eps|e)greedy\w*|(choose|select|take|sample|pick|get)\w*action\w*|sample|choose|decide",
    r"act|action|policy",
)
DECAY_METHOD = rf"{_DECAY}({_EPSILON}|{_ALPHA}|parameters|params|rates)?|({_EPSILON}|{_ALPHA}){_DECAY}"
EPISODE_END_METHOD = r"(on)?((end|finish|after)(of)?episode|episode(end|ended|done|finished))"
RESET_METHOD = r"(reset|clear)(memory|history|(eligibility)?traces?|eligibility)?"  # only if the script calls it so
EPISODE_START_METHOD = rf"(on)?((start|begin|new|reset)episode|episode(start|begin))|{RESET_METHOD}"
CONFIG_CLASS = r"\w*(config|configuration|cfg|params|parameters|settings|args|options|namespace)"
VALUE_GETTER = r"(get|predict)?(q(s|vals?|values?)?|actionvalues?)(for|of)?(state)?"
# In order of precedence.
TABLE_ATTRIBUTES = (
    r"q(s|sa|vals?|values?)?(table|tab|matrix|dict|function|func)?|(state)?actionvalues?(table|function)?",
    r"q\w*|\w*qtable|tableq|(value)?table|values",
)
KEY_FUNCTION = r"\w*(key|discreti[sz]e|digiti[sz]e|hash|index|idx|encode|tuple|bucket|bin|state|obs)\w*"
ACTION_LABELS = r"(all|possible)?(actions|moves)(list|set)?|action(space|list|set|names|choices|possibilities)"

HYPERPARAMETERS = {
    "alpha": rf"{_INITIAL}?{_ALPHA}(alpha|{_INITIAL})?",
    "gamma": r"gamma|(discount(ing)?(factor|rate)?|rewarddecay)(gamma)?",
    "epsilon": rf"{_INITIAL}?{_EPSILON}{_INITIAL}?",
    "epsilon_decay": rf"({_EPSILON}(decay|dec|decr|decrement|delta)|decay{_EPSILON}?)(rate|factor|steps?)?",
    "epsilon_min": rf"{_FINAL}{_EPSILON}|{_EPSILON}{_FINAL}|minexplor\w*",
}
# For a required argument to which the script gives no value. A decay of 1 is passed only where Qscope sets ε.
HYPERPARAMETER_DEFAULTS = {"alpha": 0.1, "gamma": 0.95, "epsilon": 0.1, "epsilon_decay": 1.0, "epsilon_min": 0.01}

# What Qscope passes to a constructor, and provides as attributes of `env` and as global variables.
WORLD_PARAMETERS = {
    "env": r"(gym)?(env|environment)",
    "action_count": rf"{_COUNT_PREFIX}{_ACTIONS}|{_ACTIONS}{_COUNT_SUFFIX}|na",
    "state_count": rf"{_COUNT_PREFIX}{_STATES}|{_STATES}{_COUNT_SUFFIX}|{_STATES}(space)?shape|ns",
    "actions": rf"{_LEGAL}?actions|{_ACTIONS}(space|list|set)",
    "states": rf"(all)?states|{_STATES}(space|list|set)",
    "grid_side": rf"(grid|maze|board|map|world|env)?(size|width|height)|(grid|{_COUNT_PREFIX})?(rows?|cols?|columns)",
    "action_function": rf"get{_LEGAL}?actions|action(s)?(fn|func|function)",
    "seed": r"(random|rng)?seed|randomstate",
    "rng": r"rng",
}
# What Qscope passes to a method, besides the transition and the hyperparameters.
METHOD_PARAMETERS = {
    "env": WORLD_PARAMETERS["env"],
    "action_space": r"actionspace",
    "action_count": WORLD_PARAMETERS["action_count"],
    "legal_actions": rf"(next)?{_LEGAL}(next)?{_ACTIONS}(next)?|(next)?actions",
    "action_mask": r"(next)?(action)?mask",
    "table": TABLE_ATTRIBUTES[0],
    "episode": r"(i|current|cur)?(episode|ep)(num|number|no|idx|index|count|i)?",
    "true": r"(is)?(train|training|explore|exploring)(mode)?",
    "false": r"(is)?(greedy|deterministic|exploit|eval|evaluate|evaluation|test|testing)(mode|only)?",
    "info": r"info",
}

_TRANSITION_SCALARS = {
    "reward": r"(current|immediate|step|next)?(reward|rew|rwd|r)(t|1|t1|tp1|value)?",
    "terminated": r"(is)?(next)?(state)?(terminated|terminal|termination|term)(state|flag)?",
    "done": r"(is|episode|game)?(done|d|finished|over|end|ended)(flag)?",
    "truncated": r"(is)?(truncated|truncation|trunc)",
}
_TRANSITION_SEQUENCES = {"state": r"state|observation|obs|ob|position|pos|st|s|o", "action": r"action|act|a"}
_EARLIER = r"prev|previous|old|last"
_LATER = r"next|nxt|new|future|following|successor|resulting|prime|dash|tp1|after|n|p"
_NEUTRAL = r"current|curr|cur|this|chosen|selected|taken|discrete|idx|index|id|key|tuple|t"
_LATER_RANK = 10


def normalize_name(name: str) -> str:
    """Return `name` in the form that the patterns match."""
    return name.replace("_", "").lower()


def matches_pattern(name: str, pattern: str) -> bool:
    return re.fullmatch(pattern, normalize_name(name)) is not None


def find_role(name: str, patterns: Mapping[str, str]) -> str | None:
    """Return the key of the first of `patterns` that `name` matches, or None."""
    return next((role for role, pattern in patterns.items() if matches_pattern(name, pattern)), None)


def _rank_in_time(name: str, noun: str) -> int | None:
    """Return a number that orders the names of one `noun` in time, as in old_state < state < state2 < next_state."""
    affix = f"(?:{_EARLIER}|{_LATER}|{_NEUTRAL})"
    match = re.fullmatch(rf"({affix}*?)(?:{noun})({affix}*)(\d?)", normalize_name(name))
    if match is None:
        return None
    words = re.findall(f"{_EARLIER}|{_LATER}|{_NEUTRAL}", match[1] + match[2])
    if name.endswith("_") or any(re.fullmatch(_LATER, word) for word in words):
        return _LATER_RANK
    return -1 if any(re.fullmatch(_EARLIER, word) for word in words) else int(match[3] or 0)


def assign_transition_roles(parameter_names: Iterable[str]) -> dict[str, str]:
    """Return the part of a transition that each of `parameter_names` denotes. Ambiguous names are left out.

    A part is state, action, reward, next_state, next_action, terminated, truncated or done.
    """
    names = list(parameter_names)
    roles = {name: role for name in names if (role := find_role(name, _TRANSITION_SCALARS))}
    for role, noun in _TRANSITION_SEQUENCES.items():
        ranks = {name: rank for name in names if name not in roles and (rank := _rank_in_time(name, noun)) is not None}
        ordered_names = sorted(ranks, key=ranks.__getitem__)
        if len(ranks) == 1 and _LATER_RANK in ranks.values():
            roles[ordered_names[0]] = f"next_{role}"
        elif len(set(ranks.values())) == len(ranks) <= 2:
            roles.update(zip(ordered_names, (role, f"next_{role}"), strict=False))
    return {name: roles[name] for name in names if name in roles}


def is_update_method(name: str, parameter_names: Iterable[str]) -> bool:
    """Return whether a method called `name`, with `parameter_names`, learns from one transition."""
    roles = set(assign_transition_roles(parameter_names).values())
    return matches_pattern(name, UPDATE_METHOD) and {"state", "action", "reward"} <= roles
