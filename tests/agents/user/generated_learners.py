"""A seeded generator of learner files that vary in names, argument order, table type and algorithm."""

import random
from typing import NamedTuple

IMPORTS = "import random\nfrom collections import defaultdict\nimport numpy as np\n"
ALGORITHMS = ("q-learning", "sarsa", "expected-sarsa")
# The parameters, and the expressions for the number of states and of actions.
CONSTRUCTORS = (
    ("env", "env.observation_space.n", "env.action_space.n"),
    ("environment", "environment.nS", "environment.nA"),
    ("n_states, n_actions", "n_states", "n_actions"),
    ("action_size, state_size", "state_size", "action_size"),
    ("num_states, numActions", "num_states", "numActions"),
    ("obs_n, act_n", "obs_n", "act_n"),
    ("state_space, action_space", "state_space", "action_space"),
    ("observation_space, action_space", "observation_space.n", "action_space.n"),
    ("states, actions", "len(states)", "len(actions)"),
    ("ncol, nrow, n_action", "ncol * nrow", "n_action"),
)
# The initial table, the expression that reads an entry, and the statement that writes one.
TABLES = (
    ("np.zeros((S, A))", "{t}[{s}, {a}]", "{t}[{s}, {a}] = {v}"),
    ("np.zeros([S, A], dtype=np.float32)", "{t}[{s}][{a}]", "{t}[{s}][{a}] = {v}"),
    ("[[0.0] * A for _ in range(S)]", "{t}[{s}][{a}]", "{t}[{s}][{a}] = {v}"),
    ("defaultdict(lambda: np.zeros(A))", "{t}[{s}][{a}]", "{t}[{s}][{a}] = {v}"),
    ("defaultdict(float)", "{t}[{s}, {a}]", "{t}[{s}, {a}] = {v}"),
    ("defaultdict(lambda: defaultdict(float))", "{t}[{s}][{a}]", "{t}[{s}][{a}] = {v}"),
    ("{}", "{t}.get(({s}, {a}), 0.0)", "{t}[{s}, {a}] = {v}"),
    ("{}", "{t}.get({s}, {{}}).get({a}, 0)", "{t}.setdefault({s}, {{}})[{a}] = {v}"),
    ("{}", "{t}.get(str({s}), [0.0] * self.n)[{a}]", "{t}.setdefault(str({s}), [0.0] * self.n)[{a}] = {v}"),
    ("{(s, a): 0.0 for s in range(S) for a in range(A)}", "{t}[({s}, {a})]", "{t}[({s}, {a})] = {v}"),
    ("{s: {a: 0.0 for a in range(A)} for s in range(S)}", "{t}[{s}][{a}]", "{t}[{s}][{a}] = {v}"),
)
# These are correct only with a termination flag.
NONZERO_TABLES = (
    ("np.random.uniform(-1, 1, (S, A))", "{t}[{s}, {a}]", "{t}[{s}, {a}] = {v}"),
    ("defaultdict(lambda: np.random.rand(A))", "{t}[{s}][{a}]", "{t}[{s}][{a}] = {v}"),
    ("{}", "{t}.get(({s}, {a}), 2.5)", "{t}[{s}, {a}] = {v}"),
    ("{}", "{t}.setdefault({s}, np.ones(self.n))[{a}]", "{t}[{s}][{a}] = {v}"),
)
STATE_NAMES = (
    ("state", "next_state"),
    ("s", "s_"),
    ("obs", "next_obs"),
    ("state", "new_state"),
    ("s0", "s1"),
    ("old_state", "state"),
    ("currentState", "nextState"),
    ("s", "s_prime"),
    ("state1", "state2"),
)
ACTION_NAMES = (("action", "next_action"), ("a", "a_"), ("a0", "a1"), ("act", "next_act"), ("action", "action2"))
HYPERPARAMETER_NAMES = (
    ("alpha", "lr", "learning_rate", "step_size"),
    ("gamma", "discount", "discount_factor", "discount_rate"),
    ("epsilon", "eps", "exploration_rate", "initial_epsilon"),
)
HYPERPARAMETER_VALUES = (0.35, 0.85, 0.15)
# The text of the correct update, and its replacement.
BUGS = {
    "no discount": ("GAMMA * future", "future"),
    "no step size": ("old + ALPHA * (target - old)", "target"),
    "old value kept": ("(target - old)", "target"),
    "sign reversed": ("(target - old)", "(old - target)"),
    "assigned": ("old + ALPHA", "ALPHA"),
    "no reward": ("REWARD + ", ""),
    "minimum": ("future = BOOTSTRAP", "future = min(values)"),
    "argmax": ("future = BOOTSTRAP", "future = np.argmax(values)"),
    "same action": ("future = BOOTSTRAP", "future = values[ACTION]"),
    "bootstraps from state": ("READ_NEXT", "READ_CURRENT"),
    "updates next_state": ("WRITE_CURRENT", "WRITE_NEXT"),
    "stores nothing": ("WRITE_CURRENT", "pass"),
    "flag ignored": (" * (not FLAG)", ""),
    "flag inverted": ("(not FLAG)", "FLAG"),
}
UPDATE_BODY = """\
        old = READ_OLD
        values = [READ_NEXT for b in range(self.n)]
        future = BOOTSTRAP
        target = REWARD + GAMMA * future * (not FLAG)
        new = old + ALPHA * (target - old)
        WRITE_CURRENT
"""


class GeneratedLearner(NamedTuple):
    source: str
    algorithm: str


def generate_learner(seed: int, bug: str | None = None) -> GeneratedLearner:
    """Return a file that defines `Student`. Its update is correct, unless `bug` names one of BUGS."""
    generator = random.Random(seed)
    choose = generator.choice
    algorithm = choose(ALGORITHMS)
    flag = choose(("done", "terminated", "is_terminal", *(() if bug and "flag" in bug else ("", ""))))
    size_parameters, state_count, action_count = choose(CONSTRUCTORS)
    initial_table, read, write = choose(TABLES + (NONZERO_TABLES if flag else ()))
    table = "self." + choose(("q_table", "Q", "q_values", "qtable", "Q_table", "q", "_q_table"))
    state, next_state = choose(STATE_NAMES)
    action, next_action = choose(ACTION_NAMES)
    reward = choose(("reward", "r", "rew"))
    update_parameters = [state, action, reward, next_state, flag, next_action * (algorithm == "sarsa")]
    update_parameters = generator.sample(
        list(filter(None, update_parameters)), len(list(filter(None, update_parameters)))
    )

    names = [choose(aliases) for aliases in HYPERPARAMETER_NAMES]
    pairs = list(zip(names, HYPERPARAMETER_VALUES, strict=True))
    style = choose(("default", "required", "script", "attribute", "global", "method"))
    expressions = [name.upper() if style == "global" else f"self.{name}" for name in names]
    header = "".join(f"{name.upper()} = {value}\n" for name, value in pairs) if style in ("global", "script") else ""
    constructor_pairs = {"global": [], "method": pairs[2:]}.get(style, pairs)
    hyperparameters = [
        name if style in ("required", "script") else f"{name}={value}" for name, value in constructor_pairs
    ]
    if style == "method":
        expressions[:2] = names[:2]
        update_parameters += [f"{name}={value}" for name, value in pairs[:2]]
    alpha, gamma, epsilon = expressions

    bootstrap = {
        "q-learning": "max(values)",
        "sarsa": f"values[{next_action}]",
        "expected-sarsa": f"(1 - {epsilon}) * max(values) + {epsilon} * np.mean(values)",
    }[algorithm]
    body = UPDATE_BODY.replace(*BUGS[bug]) if bug else UPDATE_BODY
    replacements = {
        "READ_OLD": read.format(t=table, s=state, a=action),
        "READ_NEXT": read.format(t=table, s=next_state, a="b"),
        "READ_CURRENT": read.format(t=table, s=state, a="b"),
        "WRITE_CURRENT": write.format(t=table, s=state, a=action, v="new"),
        "WRITE_NEXT": write.format(t=table, s=next_state, a=action, v="new"),
        "ACTION": action,
        "REWARD": reward,
        "FLAG": flag or "False",
        "ALPHA": alpha,
        "GAMMA": gamma,
        "BOOTSTRAP": bootstrap,
    }
    for placeholder, text in replacements.items():
        body = body.replace(placeholder, text)

    update = choose(("update", "learn", "update_q", "update_q_table", "train", "step", "updateQValue"))
    parameters = ", ".join([size_parameters, *(() if style == "attribute" else hyperparameters)])
    lines = [
        f"{IMPORTS}{header}\nclass Student:",
        f"    def __init__(self, {parameters}):",
        f"        S, A = {state_count}, {action_count}",
        "        self.n = A",
        f"        {table} = {initial_table}",
        *(f"        self.{name} = {value if style == 'attribute' else name}" for name, value in constructor_pairs),
        f"    def {update}(self, {', '.join(update_parameters)}):\n{body}",
    ]
    if act := choose(("choose_action", "get_action", "select_action", "take_action", "act", "")):
        lines += [
            f"    def {act}(self, {state}):",
            f"        if random.random() < {epsilon}:",
            "            return random.randrange(self.n)",
            f"        return np.argmax([{replacements['READ_CURRENT']} for b in range(self.n)])",
        ]
    if style != "global" and (decay := choose(("decay_epsilon", "update_epsilon", "reduce_exploration", "", ""))):
        lines += [f"    def {decay}(self):", f"        {epsilon} = max(0.05, 0.99 * {epsilon})"]
    if generator.random() < 0.25:
        getter = choose(("get_q_value", "getQValue", "get_q"))
        lines += [
            f"    def {getter}(self, state, action):",
            f"        return {read.format(t=table, s='state', a='action')}",
        ]
    if style == "script":
        sizes = ", ".join("None" for _ in size_parameters.split(","))
        lines += ["def main():", f"    return Student({sizes}, {', '.join(name.upper() for name in names)})"]
    return GeneratedLearner("\n".join(lines) + "\n", algorithm)
