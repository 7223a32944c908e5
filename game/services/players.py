"""The agents that can act in the viewport, including pretrained agents and agents trained in the background."""

from dataclasses import dataclass

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.core.mdp import Array
from qscope.game.worlds import World
from qscope.policies.agent_files import LoadedAgent
from qscope.policies.pretrained import read_pretrained_policies
from qscope.training.run import Run
from qscope.training.run_config import RunConfig, get_default_learner

from .jobs import Job, JobRunner

AGENT_TITLES = {
    "rookie": "Rookie",
    "amateur": "Amateur",
    "pro": "Pro",
    "tutor": "Trained agent",
    "half": "Half-trained",
    "early": "Beginner",
    "learner": "Your learner",
    "optimum": "Optimum",
    "random": "Random",
}
# Each of these opponents is the trained agent with this probability of a random action.
OPPONENT_RANDOM_RATES = {"rookie": 0.6, "amateur": 0.3, "pro": 0.1}
OPPONENT_ORDER = (*OPPONENT_RANDOM_RATES, "tutor", "optimum")  # the opponents in a race, weakest first
TRAINED_AGENT_KEYS = ("tutor", "half", "early", *OPPONENT_RANDOM_RATES)
MAX_POLICY_SNAPSHOTS = 4


@dataclass(frozen=True, eq=False)
class Player:
    """A named agent that acts in the viewport."""

    name: str
    gamma: float
    policy: Policy | None = None
    visit_counts: Array | None = None
    pending_message: str = ""  # why it cannot act yet; if empty, a player without a policy acts at random
    random_action_prob: float = 0.0

    def peek_action_scores(self, state: Array) -> Array | None:
        """Return the action scores at `state`, or None without a policy or while a user's agent has not responded."""
        return self.policy.poll_action_scores(state) if self.policy else None

    def close(self) -> None:
        if self.policy:
            self.policy.close()

    def select_action(
        self, action_scores: Array | None, legal_actions: list[int], rng: np.random.Generator
    ) -> tuple[int, str]:
        """Return one of `legal_actions` and a description of how it was selected.

        The action is drawn uniformly with `rng` if `action_scores` is None, and otherwise with probability
        `random_action_prob`.
        """
        if action_scores is None or (self.random_action_prob and rng.random() < self.random_action_prob):
            return legal_actions[rng.integers(len(legal_actions))], "at random"
        if self.policy and self.policy.target_policy_probs is not None:
            return self.policy.sample_action(action_scores, rng), "sampled"
        best_action = legal_actions[action_scores[legal_actions].argmax()]
        is_tie = (action_scores == action_scores[best_action]).sum() > 1
        return best_action, "the first of a tie" if is_tie else "greedily"


def create_player(agent: LoadedAgent) -> tuple[World, Player]:
    """Return the world that the window shows for `agent`, and its player."""
    world = agent.world
    if world.downsampled_world:  # the window's learner uses downsampled observations
        agent.policy.observe = world.observe
        world = world.downsampled_world
    return world, Player(agent.name, agent.gamma, agent.policy, agent.visit_counts)


class PretrainedAgent:
    """A world's pretrained policies, loaded in the background."""

    def __init__(self, world: World, jobs: JobRunner) -> None:
        self._gamma = RunConfig(get_default_learner(world)).build_settings(world).gamma
        self._policy_snapshots = dict[str, Policy]()
        self.job = jobs.start_job(lambda job: read_pretrained_policies(world), self._policy_snapshots.update)

    def get_player(self, agent_key: str) -> Player:
        """Return the player for `agent_key`. It has a pending message until its policy is loaded."""
        policy = self._policy_snapshots.get(agent_key)
        return Player(
            AGENT_TITLES[agent_key], self._gamma, policy, pending_message="" if policy else "Getting the agent ready…"
        )


class BackgroundTrainedAgent:
    """Trains a separate learner with the world's defaults, so that the user's learner still starts untrained."""

    def __init__(self, world: World, jobs: JobRunner) -> None:
        run_config = RunConfig(get_default_learner(world))
        self.world = world
        self.gamma = run_config.build_settings(world).gamma
        self.latest_snapshot: tuple[Policy, Array] | None = None
        # Taken each time the step count doubles, until an evaluation is solved.
        self._policy_snapshots: list[Policy] = []
        self.job = jobs.start_job(lambda job: self._train_agent(run_config, job))

    def _train_agent(self, run_config: RunConfig, job: Job) -> None:
        run = Run.from_config(self.world, run_config)
        snapshot_step = 0
        publish_seconds = -1.0
        is_solved = False
        while run.steps < run.total_steps:
            # Evaluations only select the snapshots, and may cost more than training, so they stop once solved.
            if run.is_evaluation_due and not is_solved:
                is_solved = run.record_evaluation(job).metrics.solved
            if not is_solved and run.steps >= 2 * snapshot_step:
                retained_snapshots = self._policy_snapshots[1 - MAX_POLICY_SNAPSHOTS :]
                self._policy_snapshots = [*retained_snapshots, run.learner.snapshot_policy()]
                snapshot_step = run.steps
            run.advance_slice(run.total_steps, seconds=0.03, should_evaluate=False)
            if run.seconds > publish_seconds + 0.3 or run.steps >= run.total_steps:
                self.latest_snapshot = (run.learner.snapshot_policy(), run.learner.visit_counts.copy())
                publish_seconds = run.seconds
            job.set_progress(run.steps / run.total_steps)

    def get_player(self, agent_key: str) -> Player:
        """Return the player for `agent_key`: the latest policy for "tutor", and otherwise an earlier snapshot."""
        pending_message = "" if self.job.is_done else f"Training an agent… {self.job.progress:.0%}"
        if agent_key == "tutor" or not self._policy_snapshots:
            policy, visit_counts = self.latest_snapshot or (None, None)
            return Player(AGENT_TITLES[agent_key], self.gamma, policy, visit_counts, pending_message)
        policy_snapshot = self._policy_snapshots[
            max(0, len(self._policy_snapshots) - (2 if agent_key == "half" else 4))
        ]
        return Player(
            AGENT_TITLES[agent_key],
            self.gamma,
            None if pending_message else policy_snapshot,
            pending_message=pending_message,
        )
