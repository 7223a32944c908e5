"""A run: one learner on one world. The world, settings, seed and intervention log determine it bit for bit."""

import logging
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from qscope.agents.common.controls import NO_STOP, STOP_AT_EPISODE_END
from qscope.agents.common.learner import UnsupportedEnvError
from qscope.agents.common.policy import Arrays, Policy
from qscope.agents.common.settings import MAX_STEPS, Settings
from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.mdp import Array
from qscope.evaluation.evaluator import ESTIMATED_MODEL_TOLERANCE, MAX_Z_SCORE, evaluate_policy
from qscope.evaluation.fixed_policy import compute_policy_values, resolve_target_probs
from qscope.evaluation.metrics import EvaluationMetrics
from qscope.game.worlds import BadInput, World

from .evaluation_schedule import EvaluationSchedule, compute_final_step_budget, is_periodic_budget_spent
from .learner_registry import LearnerRef, get_learner_class
from .run_config import RunConfig, get_unsupported_error
from .run_state import BestAgent, Checkpoint, EvaluationRecord, Intervention, RunState, get_settings_at_step
from .slice_sizing import compute_slice_steps

EPISODE_STOP_THRESHOLD = 1000  # with fewer episodes remaining, training stops after each; otherwise after as many steps


class Run:
    def __init__(
        self, world: World, learner: LearnerRef, settings: Settings, seed: int, initial_parameters: Arrays | None = None
    ) -> None:
        self.world = world
        self.learner_ref = learner
        self.initial_settings = settings
        self.seed = seed
        try:
            self.learner = get_learner_class(learner)(world, settings, seed)
        except UnsupportedEnvError as error:
            raise get_unsupported_error(world, learner) or BadInput(str(error)) from None
        self.initial_parameters = (
            initial_parameters
            if initial_parameters is not None and self.learner.can_warm_start(initial_parameters)
            else None
        )
        if self.initial_parameters:
            self.learner.warm_start(self.initial_parameters)
        self.assign_new_id()
        self.total_steps = settings.steps
        self.interventions: dict[int, Intervention] = {}
        self.evaluations: dict[int, EvaluationRecord] = {}
        self.best: BestAgent | None = None
        self.seconds = 0.0
        self.stops_when_solved = False  # so an evaluation must confirm a success, however slow the world is
        self._final_evaluation: EvaluationRecord | None = None  # of the current parameters, once computed
        self._is_best_verified = True  # False after a resume, until the best agent has played the current environment
        self._evaluation_schedule = EvaluationSchedule(settings.check_steps, self.learner.env_count)

    @classmethod
    def from_config(cls, world: World, config: RunConfig, initial_parameters: Arrays | None = None) -> "Run":
        """Return a new run of `config` on `world`, warm-started from `initial_parameters` if they fit."""
        run = cls(world, config.learner, config.build_settings(world), config.seed, initial_parameters)
        if run.learner.constant_arrays:
            action_probs = resolve_target_probs(world, run.initial_settings, config.overrides)
            compute_policy_values(world, action_probs, run.settings.gamma)  # raises BadInput if they are unbounded
            run.set_constant_arrays({"policy": action_probs})
        return run

    @classmethod
    def from_state_at_start(cls, run_state: RunState) -> "Run":
        """Return the run of `run_state` at step 0. Advancing it reproduces the recorded run."""
        run = cls(
            run_state.world, run_state.learner, run_state.initial_settings, run_state.seed, run_state.initial_parameters
        )
        run.set_constant_arrays(run_state.checkpoint.state_dict)
        run.total_steps = run_state.total_steps
        run.interventions = dict(run_state.interventions)
        run.evaluations = {evaluation.steps: evaluation for evaluation in run_state.evaluations}
        run._apply_logged_settings()
        return run

    @classmethod
    def from_state(cls, run_state: RunState) -> "Run":
        """Return the run of `run_state`, restored to its checkpoint."""
        run = cls.from_state_at_start(run_state)
        run.restore_checkpoint(run_state.checkpoint)
        run._is_best_verified = not run_state.world.capabilities.is_external
        return run

    def set_constant_arrays(self, arrays: Arrays) -> None:
        for name in self.learner.constant_arrays:
            self.learner.get_state_arrays()[name][:] = arrays[name]

    def assign_new_id(self) -> None:
        self.run_id = uuid.uuid4().hex[:12]  # distinguishes its autosave from those of other runs

    @property
    def steps(self) -> int:
        return self.learner.steps

    @property
    def current_world(self) -> World:
        return self.world.get_phase(self.steps)

    @property
    def _phase_start_step(self) -> int:
        """The step at which the world last changed."""
        return max((step for step in self.world.phases if step <= self.steps), default=0)

    @property
    def has_started(self) -> bool:
        """Whether the run has taken a step or was warm-started."""
        return self.steps > 0 or self.initial_parameters is not None

    @property
    def episodes(self) -> int:
        return self.learner.episodes

    @property
    def settings(self) -> Settings:
        return self.learner.settings.model_copy(update={"steps": self.total_steps})

    @property
    def config(self) -> RunConfig:
        return RunConfig.from_settings(self.world, self.learner_ref, self.settings, self.seed)

    @property
    def curve(self) -> Array:
        return self.learner.curve

    @property
    def policy(self) -> Policy:
        """The current policy, which is valid until the run next changes step."""
        return self.learner.create_policy(self.learner.get_parameters())

    @property
    def best_policy(self) -> Policy:
        return self.learner.create_policy(self.best.parameters) if self.best else self.policy

    @property
    def first_solved_evaluation(self) -> EvaluationRecord | None:
        return next((evaluation for evaluation in self.get_past_evaluations() if evaluation.metrics.solved), None)

    def get_past_evaluations(self) -> tuple[EvaluationRecord, ...]:
        return tuple(self.evaluations[steps] for steps in sorted(self.evaluations) if steps <= self.steps)

    @property
    def is_evaluation_due(self) -> bool:
        is_scheduled = self.steps not in self.evaluations and self._evaluation_schedule.is_scheduled(self.steps)
        past_metrics = (evaluation.metrics for evaluation in self.evaluations.values())
        return is_scheduled and not is_periodic_budget_spent(self.world, past_metrics, self.steps)

    def compute_evaluation(
        self, cancel_token: CancelToken = NEVER_CANCELLED, *, is_quick: bool = True
    ) -> EvaluationRecord:
        """Evaluate the current policy without changing the learner or its random number generator."""
        metrics = self._evaluate_policy(self.policy, cancel_token, is_quick=is_quick, is_preview=True)
        return EvaluationRecord(self.steps, self.seconds, metrics, self.learner.get_metrics())

    def compute_final_evaluation(self, cancel_token: CancelToken = NEVER_CANCELLED) -> EvaluationRecord:
        """Evaluate the current values on episodes that training did not select on."""
        return EvaluationRecord(
            self.steps, self.seconds, self._evaluate_policy(self.policy, cancel_token), self.learner.get_metrics()
        )

    def _evaluate_policy(
        self, policy: Policy, cancel_token: CancelToken = NEVER_CANCELLED, **options: Any
    ) -> EvaluationMetrics:
        options["must_confirm"] = self.stops_when_solved
        options["step_budget"] = 0 if options.get("is_preview") else compute_final_step_budget(self.steps)
        return evaluate_policy(
            self.current_world, policy, self.learner.settings.gamma, cancel_token=cancel_token, **options
        )

    def record_evaluation(
        self, cancel_token: CancelToken = NEVER_CANCELLED, *, is_quick: bool = True
    ) -> EvaluationRecord:
        """Evaluate the current policy, record the result, and store the parameters if they are the best so far.

        Without `is_quick`, the current and the best agent are evaluated on episodes that training did not select on.
        """
        if is_quick and self.steps not in self.evaluations:
            self.evaluations[self.steps] = self.compute_evaluation(cancel_token)
        if not is_quick and (
            self._final_evaluation is None or self.evaluations.get(self.steps) is not self._final_evaluation
        ):
            self._final_evaluation = self.compute_final_evaluation(cancel_token)
            self.evaluations[self.steps] = self._final_evaluation
            self._reevaluate_best_agent(self._final_evaluation, cancel_token)
        evaluation = self.evaluations[self.steps]
        if (
            self.best is None
            or evaluation.rank >= self.best.evaluation.rank
            or self.best.evaluation.steps < self._phase_start_step
        ):
            self.best = BestAgent(evaluation, self.learner.snapshot_policy().parameters)
        return evaluation

    def _reevaluate_best_agent(self, final_evaluation: EvaluationRecord, cancel_token: CancelToken) -> None:
        """Evaluate the best agent again, since the maximum of many noisy estimates overstates its return."""
        best = self.best
        if (
            best is None
            or best.evaluation.rank <= final_evaluation.rank
            or best.evaluation.steps < self._phase_start_step
        ):
            return
        metrics = final_evaluation.metrics
        if best.evaluation.steps != self.steps:
            metrics = self._evaluate_policy(self.best_policy, cancel_token)
        self.best = BestAgent(replace(best.evaluation, metrics=metrics), best.parameters)

    def _verify_best_agent(self) -> None:
        """Clear the earlier solved flags if the environment has changed since the save."""
        self._is_best_verified = True
        if self.best is None:
            return
        saved = self.best.evaluation.metrics
        current = self._evaluate_policy(self.best_policy, is_quick=saved.episodes is None, episodes=saved.episodes)
        error = (saved.score_error or 0) + (current.score_error or 0)
        is_estimate = self.world.tabular is not None and self.world.tabular.is_return_estimated
        relative_tolerance = ESTIMATED_MODEL_TOLERANCE if is_estimate else 1e-6
        if abs(current.score - saved.score) <= MAX_Z_SCORE * error + relative_tolerance * max(1, abs(saved.score)):
            return
        logging.getLogger("qscope").warning(
            f"{self.world.title} has changed since the save: its best agent scored {saved.score:.4g} "
            f"and now scores {current.score:.4g}, so the earlier evaluations no longer count as solved"
        )
        self.best = BestAgent(replace(self.best.evaluation, metrics=current), self.best.parameters)
        self.evaluations = {
            steps: replace(evaluation, metrics=replace(evaluation.metrics, solved=False))
            for steps, evaluation in self.evaluations.items()
            if steps < self.steps
        }

    def advance(self, until: int, stop: int = NO_STOP, *, should_evaluate: bool = True) -> bool:
        """Train toward step `until`, up to the next evaluation or intervention. Return whether `stop` was triggered."""
        if not self._is_best_verified:
            self._verify_best_agent()
        if should_evaluate and self.is_evaluation_due:
            self.record_evaluation()
        steps = self.steps
        if until <= steps:
            return False
        if self.learner.has_lost_replay:
            self.discard_future()
            self._restart_episodes()
        elif self.world.is_rewindable and self.interventions.get(steps, Intervention()).restart_count:
            self.learner.reset_episodes()
        stop_steps = [
            self._evaluation_schedule.get_next_step(steps),
            *(step for step in (*self.interventions, *self.evaluations, *self.world.phases) if step > steps),
        ]
        start_time = time.perf_counter()
        try:
            is_stopped = self.learner.learn(
                min(until, *stop_steps), self.interventions.get(steps, Intervention()).action, stop
            )
        except BaseException:
            # The elapsed time may be that of a hung call, so the steps gained or lost count at the mean rate so far.
            self.seconds *= self.steps / max(steps, 1)
            raise
        self.seconds += time.perf_counter() - start_time
        if any(steps < change_step <= self.steps for change_step in self.world.phases):
            self.learner.update_dynamics(self.current_world)
        if self.steps in self.evaluations:
            self.record_evaluation()  # recorded before a rewind; this updates the best agent
        if self.steps in self.interventions:
            self._apply_logged_settings()
        return is_stopped

    def advance_slice(self, until: int, seconds: float, *, should_evaluate: bool = True) -> None:
        """Train toward step `until` for at most about `seconds`. `should_evaluate` is passed to `advance`."""
        self.advance(min(until, self.steps + self.estimate_steps(seconds)), should_evaluate=should_evaluate)

    def advance_to(self, steps: int) -> None:
        while self.steps < steps:
            self.advance(steps)

    def stop_if_converged(self) -> None:
        """End the step budget if the sweeps have converged and the world has no later phase."""
        convergence_step = self.learner.convergence_step
        if convergence_step is not None and convergence_step >= max(self.world.phases, default=0):
            self.total_steps = self.steps

    def train(
        self,
        until_solved: bool = False,
        slice_seconds: float = 0.1,
        episodes: int = MAX_STEPS,
        should_evaluate: bool = True,
    ) -> Iterator[None]:
        """Train to `total_steps`, or to a total of `episodes`, or with `until_solved` until an evaluation is solved.

        Yield about every `slice_seconds`, so that the caller can report progress or cancel.
        """
        self.stops_when_solved = until_solved
        while self.steps < self.total_steps and (remaining_episodes := episodes - self.episodes) > 0:
            steps = self.estimate_steps(slice_seconds)
            stops_each_episode = remaining_episodes < min(steps, EPISODE_STOP_THRESHOLD) and self.learner.env_count == 1
            until = min(
                self.total_steps, self.steps + (steps if stops_each_episode else min(steps, remaining_episodes))
            )
            self.advance(until, STOP_AT_EPISODE_END if stops_each_episode else NO_STOP, should_evaluate=should_evaluate)
            self.stop_if_converged()
            is_solved = should_evaluate and self.is_evaluation_due and self.record_evaluation().metrics.solved
            if is_solved and until_solved and self.record_evaluation(is_quick=False).metrics.solved:
                return
            yield

    def estimate_steps(self, seconds: float) -> int:
        """Return the approximate number of steps that take `seconds`."""
        return compute_slice_steps(self.learner, self.world, self.seconds, seconds)

    def build_updated_settings(self, overrides: Mapping[str, Any]) -> Settings:
        """Return the settings with `overrides` applied. Raise BadInput if one requires a restart."""
        settings = self.config.with_strict_overrides(self.world, overrides).build_settings(self.world)
        for name, value in settings:
            if settings.requires_restart(name) and value != getattr(self.settings, name):
                raise BadInput(f"{name} requires a restart, so it cannot change during a run; start a new run")
        return settings

    def add_intervention(self, *, settings: Settings | None = None, action: int | None = None) -> None:
        """Log new `settings` or a forced `action` at the current step, and discard all later history."""
        self.discard_future()
        intervention = self.interventions.get(self.steps, Intervention())
        self.interventions[self.steps] = replace(
            intervention, settings=settings or intervention.settings, action=action
        )
        self._apply_logged_settings()

    def discard_future(self) -> None:
        steps = self.steps
        self.interventions = {step: intervention for step, intervention in self.interventions.items() if step <= steps}
        self.evaluations = {step: evaluation for step, evaluation in self.evaluations.items() if step <= steps}

    def _apply_logged_settings(self) -> None:
        self.learner.update_settings(get_settings_at_step(self.initial_settings, self.interventions, self.steps))

    def create_checkpoint(self) -> Checkpoint:
        # This comes first, since a learner whose worker has exited reverts to an earlier step.
        state = self.learner.create_checkpoint()
        return Checkpoint(self.steps, self.seconds, state, self.best)

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.learner.restore_checkpoint(checkpoint.state_dict)
        self.seconds = checkpoint.seconds
        self.best = checkpoint.best
        self._final_evaluation = None
        if self.world.phases:
            self.learner.update_dynamics(self.current_world)
        self._apply_logged_settings()
        if self.steps in self.evaluations:
            self.record_evaluation()
        if not self.world.is_rewindable:
            self._restart_episodes()

    def _restart_episodes(self) -> None:
        self.learner.reset_episodes()
        intervention = self.interventions.get(self.steps, Intervention())
        self.interventions[self.steps] = replace(intervention, restart_count=intervention.restart_count + 1)

    def get_state(self, checkpoint: Checkpoint | None = None) -> RunState:
        """Return the state of the run at `checkpoint`, by default at the current step."""
        checkpoint = checkpoint or self.create_checkpoint()
        if checkpoint.steps == self.steps:
            checkpoint = replace(checkpoint, best=self.best)
        return RunState(
            self.world,
            self.learner_ref,
            self.seed,
            self.initial_settings,
            self.total_steps,
            {step: intervention for step, intervention in self.interventions.items() if step <= checkpoint.steps},
            tuple(self.evaluations[step] for step in sorted(self.evaluations) if step <= checkpoint.steps),
            checkpoint,
            self.initial_parameters,
            self.run_id,
        )
