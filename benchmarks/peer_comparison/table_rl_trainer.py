"""A trainer that uses table-rl."""

import numpy as np
from gymnasium.spaces import Discrete
from table_rl.explorers import ConstantEpsilonGreedy
from table_rl.learners import QLearning
from table_rl.step_size_schedulers import ConstantStepSize

from qscope.core.mdp import Array

from .harness import Harness
from .lookup_env import LookupEnv, build_transition_table


def train(harness: Harness) -> None:
    world = harness.world
    settings = harness.settings
    action_count = world.n_actions
    with harness.pause_timer():
        env = LookupEnv(world, build_transition_table(world), list(range(world.n_states)), Discrete(world.n_states))
    np.random.seed(harness.seed)
    explorer = ConstantEpsilonGreedy(settings.epsilon, action_count)
    agent = QLearning(
        world.n_states, action_count, ConstantStepSize(settings.alpha), explorer, settings.gamma, settings.initial_q
    )

    def get_q_values(states: Array) -> Array:
        return agent.q[world.get_state_indices(states)]

    state, _ = env.reset(seed=harness.seed)
    harness.start_training_timer()
    for steps in range(1, settings.steps + 1):
        state, reward, terminated, truncated, _ = env.step(agent.act(state, True))
        agent.observe(state, reward, terminated, truncated, True)
        if terminated or truncated:
            state, _ = env.reset()
        if not harness.record_progress(steps, get_q_values, steps == settings.steps):
            break
