"""An active training challenge: the displayed run, and its evaluation over several seeds."""

import math

from qscope.game.services.jobs import Job, JobRunner
from qscope.game.services.players import Player
from qscope.game.services.training_client import TrainingClient
from qscope.game.viewmodels.formatting import format_count, format_fixed, format_number, format_percent
from qscope.training.interactive.step_rate import MAX_RATE, STEP_RATES
from qscope.training.run_config import RunConfig
from qscope.training.run_state import RunState

from .challenges import Challenge, ChallengeResult
from .reward_design import PlacedRewards

TARGET_DURATION_SECONDS = 5
AGENT_NAME = "Your agent"
METRIC_LABELS = {
    "wins": "a win rate",
    "score": "a return",
    "training_score": "a training return",
    "estimate": "a best Q at the start",
}


class ChallengeSession:
    def __init__(self, challenge: Challenge, training: TrainingClient, jobs: JobRunner) -> None:
        self.challenge = challenge
        self._training = training
        self._jobs = jobs
        self._run_config = challenge.create_initial_config()
        self._job = Job(is_done=True)
        self._evaluated_config: RunConfig | None = None
        self.result: ChallengeResult | None = None  # for the current settings
        self.evaluated_agent: Player | None = None  # the policy of `result`, in a design challenge
        self.failed_attempts = 0
        self.world = challenge.world  # with `rewards`
        self.rewards: PlacedRewards = {}
        self._start_run(self._run_config)

    def set_rewards(self, rewards: PlacedRewards) -> None:
        """Restart in the maze that has `rewards`. The current mode stays, and must be an editor."""
        assert self.challenge.reward_design
        self.world = self.challenge.reward_design.build_world(rewards)
        self.rewards = rewards
        self._training.set_edited_world(self.world)
        self._training.has_pending_edit = False  # a warm start would keep values from the previous rewards
        self._start_run(self._run_config)

    def adopt_world(self) -> None:
        """Restart in the open world if it is another valid design of the challenge's maze, as after Continue."""
        world = self._training.target_world
        design = self.challenge.reward_design
        if design and world is not self.world and (rewards := design.read_rewards(world)) is not None:
            self.world = world
            self.rewards = rewards
            self._start_run(self._run_config)

    def _start_run(self, run_config: RunConfig) -> None:
        """Restart with `run_config`. Every change restarts, so that the displayed run is the one that is evaluated."""
        self.cancel_evaluation()
        self._run_config = run_config
        self._evaluated_config = None
        self.result = None
        self.evaluated_agent = None
        self._initial_error_count = self._training.worker.error_count  # a further error means divergence
        self._training.start_run(run_config, silent=True)
        self._training.mark_config_temporary()
        vector_steps = self.challenge.spec.steps / getattr(run_config.build_settings(self.challenge.world), "worlds", 1)
        self._training.set_step_rate(
            next(
                (step_rate for step_rate in STEP_RATES[1:] if step_rate * TARGET_DURATION_SECONDS >= vector_steps),
                MAX_RATE,
            )
        )

    def adopt_run(self, run_state: RunState) -> None:
        """Use `run_state`, which training has just resumed, as the attempt. Restart if the challenge disallows it."""
        world = self.challenge.world
        initial_config = self.challenge.restrict_config(RunConfig(run_state.learner))
        initial_settings = dict(initial_config.build_settings(world))
        overrides = {name: value for name, value in run_state.initial_settings if value != initial_settings.get(name)}
        run_config = self.challenge.restrict_config(RunConfig(initial_config.learner, overrides=overrides))
        if (run_config.learner, run_config.build_settings(world)) != (run_state.learner, run_state.initial_settings):
            self._start_run(run_config)
            return
        self._run_config = run_config
        self._training.run_config = run_config
        self._training.initial_config = run_config
        self._training.mark_config_temporary()

    def cancel_evaluation(self) -> None:
        self._job.cancel()

    def select_learner(self, learner: str) -> None:
        """Restart with `learner` and the current overrides."""
        self._start_run(self.challenge.restrict_config(RunConfig(learner, overrides=self._run_config.overrides)))

    def update(self) -> bool:
        """Restart if the configuration has changed, and return whether it has. Evaluate the run once it has stopped."""
        training = self._training
        snapshot = self._training.snapshot
        if training.run_config != self._run_config:
            self._start_run(self.challenge.restrict_config(training.run_config))
            return True
        if not (snapshot and training.worker.is_synced and training.are_settings_applied) or training.status.is_running:
            return False
        has_stopped = (
            snapshot.steps >= snapshot.settings.steps or training.worker.error_count > self._initial_error_count
        )
        if has_stopped and self._evaluated_config is None:
            self.start_evaluation()
        return False

    @property
    def is_evaluating(self) -> bool:
        return not (self._job.is_done or self._job.is_cancelled)

    def start_evaluation(self) -> None:
        """Evaluate the current configuration in the background, unless that is in progress or done."""

        def store_result(result: ChallengeResult) -> None:
            self.result = result
            if result.policy:
                self.evaluated_agent = Player(AGENT_NAME, run_config.build_settings(self.world).gamma, result.policy)
            if not result.is_won:
                self.failed_attempts += 1

        if not self.is_evaluating and self.result is None:
            run_config = self._run_config
            rewards = self.rewards
            self._evaluated_config = run_config
            label = f"Evaluating {self.challenge.spec.seeds} runs"
            self._job = self._jobs.start_job(
                lambda job: self.challenge.evaluate_config(run_config, job.set_progress, rewards=rewards),
                store_result,
                label,
            )

    def _format_metric(self, value: float) -> str:
        if math.isnan(value):
            return "none"
        if self.challenge.spec.measure == "wins":
            return format_percent(value)
        return format_number(float(f"{value:.3g}"))

    @property
    def objective_text(self) -> str:
        spec = self.challenge.spec
        minimum = None if spec.at_least is None else self._format_metric(spec.at_least)
        maximum = None if spec.at_most is None else self._format_metric(spec.at_most)
        if minimum and maximum:
            target = f"{minimum} to {maximum}"
        elif minimum:
            target = f"{minimum} or more"
        else:
            target = f"{maximum} or less"
        target = target.replace("100% or more", "100%")
        budget = f"{format_fixed(spec.steps, 0)} steps"
        runs = f"{self.challenge.required_passes} of {spec.seeds} runs"
        goal = "the whole route" if spec.rewards else f"{METRIC_LABELS[spec.measure]} of {target}"
        limits = {
            "reward": spec.rewards and spec.rewards.count,
            "input": spec.max_inputs,
            "hidden unit": spec.max_units,
        }
        limit_text = " and ".join(format_count(limit, noun) for noun, limit in limits.items() if limit)
        return f"Goal: {goal} after {budget}, in {runs}{limit_text and f', with at most {limit_text}'}."

    @property
    def results_text(self) -> str:
        pairs = zip(self.result.pass_flags, self.result.metric_values, strict=True) if self.result else ()
        return "   ".join(f"{'✓' if passed else '✗'} {self._format_metric(value)}" for passed, value in pairs)
