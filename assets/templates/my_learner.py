"""A Q-learner, with its update left for you to write. Save this file, and Qscope offers to reload it."""

from collections import defaultdict


class MyLearner:
    def __init__(self, actions, alpha=0.5, gamma=0.95):
        # Each argument with a default gets a slider.
        self.alpha = alpha  # the step size: the fraction of the TD error that is applied
        self.gamma = gamma  # the discount factor: the weight of a reward one step later
        self.q = defaultdict(lambda: [0.0] * actions)  # self.q[state][action]

    def q_values(self, state):
        """Return a Q-value for each action in `state`. Qscope draws them, and selects actions from them."""
        return self.q[state]

    def learn(self, state, action, reward, next_state, terminated):
        """Called after every step. `terminated` is True if that step ended the episode."""
        # 1. The target is the reward, plus gamma times the maximum Q-value of next_state.
        #    If `terminated`, the target is the reward alone.
        # 2. Move self.q[state][action] a fraction alpha of the way to the target.
