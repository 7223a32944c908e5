"""The main thread's interface to the training thread."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from qscope.agents.common.controls import STOP_AT_STATE
from qscope.agents.common.settings import Settings
from qscope.agents.tabular.td import BUILTIN_POLICIES
from qscope.core.mdp import Array
from qscope.evaluation.fixed_policy import PolicyFile
from qscope.game.worlds import World
from qscope.training.interactive.controller import SLICE_SECONDS, TrainingController
from qscope.training.interactive.snapshot import RunSnapshot
from qscope.training.interactive.step_rate import AUTO_RATE
from qscope.training.interactive.training_thread import Command, TrainingStatus, TrainingThread
from qscope.training.learner_registry import UserLearnerRef, get_learner_class
from qscope.training.run_config import RunConfig, get_default_learner, get_supported_learners
from qscope.training.run_state import RunState

from .messages import StatusMessages


class TrainingClient:
    """Sends commands to the training thread and holds its latest status.

    `on_world` is called whenever `world` is set, and `on_run_start` when a new run replaces the current one.
    """

    def __init__(
        self,
        world: World,
        run_config: RunConfig | None,
        worker: TrainingThread,
        messages: StatusMessages,
        *,
        on_world: Callable[[], object],
        on_run_start: Callable[[], object],
    ) -> None:
        self.worker = worker
        self._messages = messages
        self._on_world = on_world
        self._on_run_start = on_run_start
        self.status = TrainingStatus()
        self.is_started = False
        self.world = world
        self.target_world = world  # the selected world; `world` may be a curriculum stage or a phase of it
        self.has_pending_edit = False  # the world has edits that the learner has not received
        self.run_config = run_config or RunConfig(get_default_learner(world))
        self.initial_config = self.run_config  # the configuration at the start of the run
        self.is_config_temporary = False
        self.use_curriculum = False
        self.step_rate = AUTO_RATE
        self._pause_command = 0
        self._pause_deadline = 0.0
        self._start_command = 0  # sequence number of the last command that replaced the run
        self._settings_command = 0  # sequence number of the last command that changed its settings

    def start(self) -> None:
        self.is_started = True
        self.worker.start()

    def update(self) -> bool:
        """Read the worker's latest status, and return whether it has changed."""
        previous_status = self.status
        self.status = self.worker.status
        # A paused learner stops after the current time slice, but a large table may delay the status that reports it.
        if self.status.completed_commands < self._pause_command and time.monotonic() > self._pause_deadline:
            self.status = replace(self.status, is_running=False)
        snapshot = self.status.snapshot
        if snapshot and snapshot.world is not self.world and self.status.completed_commands >= self._start_command:
            if self.use_curriculum and self.worker.is_synced:
                self._set_world(snapshot.world)
            elif snapshot.world in (self.target_world, *self.target_world.phases.values()):
                self._set_world(snapshot.world)
                if phase_step := max((step for step in self.target_world.phases if step <= snapshot.steps), default=0):
                    self._messages.show_message(f"The map changed at step {phase_step:,}.")
        return self.status is not previous_status

    @property
    def snapshot(self) -> RunSnapshot | None:
        """The latest snapshot, or None if it belongs to another world or learner."""
        snapshot = self.status.snapshot
        if snapshot and snapshot.world is self.world and snapshot.learner == self.run_config.learner:
            return snapshot
        return None

    @property
    def settings(self) -> Settings:
        """The run's settings once all requested changes are applied, and until then those of `run_config`."""
        if self.snapshot and self.are_settings_applied:
            return self.snapshot.settings
        return self.run_config.build_settings(self.world)

    @property
    def are_settings_applied(self) -> bool:
        """Whether the status reflects every requested settings change."""
        return self.status.completed_commands >= self._settings_command

    def _replace_run(self, command: Command) -> None:
        self.worker.send_command(command, is_urgent=True)
        self._start_command = self.worker.sent_commands
        self._settings_command = self._start_command

    # World selection

    def _set_world(self, world: World) -> None:
        self.world = world
        self._on_world()

    def start_run_in_world(self, world: World, run_config: RunConfig | None) -> None:
        """Start a run in `world` with `run_config` or, if that is None, one derived from the current configuration."""
        self.discard_temporary_config()
        if run_config is None:
            run_config = self._derive_config(world)
        self.target_world = world
        self.has_pending_edit = False
        self.use_curriculum = self.use_curriculum and bool(world.build_curriculum())
        self._set_world(world)
        self.start_run(run_config)

    def _derive_config(self, world: World) -> RunConfig | None:
        """Return the configuration for a run in `world`, or None to keep the current one.

        Settings carry over within a world family. A learner that the user selected carries over wherever it can run.
        """
        learner = self.run_config.learner
        learner_class = get_learner_class(learner)
        if not self._is_policy_compatible(world) and not learner_class.validate_env(world):
            return RunConfig(learner)
        if not learner_class.can_learn or learner_class.validate_env(world):
            return RunConfig(get_default_learner(world))
        if world.family == self.world.family:
            return None
        is_supported_selection = (
            learner != get_default_learner(self.world)
            and world.capabilities.is_fast
            and learner in get_supported_learners(world)
        )
        if is_supported_selection or isinstance(learner, UserLearnerRef):
            return RunConfig(learner)
        return RunConfig(get_default_learner(world))

    def _is_policy_compatible(self, world: World) -> bool:
        """Return whether the configured policy applies to `world`. A policy file is tied to one world's states."""
        policy = self.run_config.overrides.get("policy")
        return not isinstance(policy, PolicyFile) or policy.matches_world(world)

    def set_edited_world(self, world: World) -> None:
        """Switch to the edited `world`. The learner receives it in `apply_pending_edit`."""
        if get_learner_class(self.run_config.learner).validate_env(world) or not self._is_policy_compatible(world):
            self._reset_config(RunConfig(get_default_learner(world)))
        self.has_pending_edit = True
        self.target_world = world
        self._set_world(world)

    def apply_pending_edit(self) -> None:
        """Start a run in the edited world, warm-started from the learner's current values."""
        if self.has_pending_edit:
            self.has_pending_edit = False
            world = self.world
            run_config = self.run_config
            self._replace_run(lambda controller: controller.start_run(world, run_config, warm_start=True))

    # Runs and settings

    def _reset_config(self, run_config: RunConfig) -> None:
        self.run_config = run_config
        self.initial_config = run_config

    def start_run(self, run_config: RunConfig | None = None, *, silent: bool = False) -> None:
        """Start a new run with `run_config`, by default the current one. The previous run is autosaved.

        If `silent` is true, no message announces the new run.
        """
        run_config = run_config or self.run_config
        run_config.build_settings(self.target_world)
        if self.status.snapshot and self.status.snapshot.end_step and not silent:
            self._messages.show_message("This is a fresh run. “Last run” brings the old one back.")
        self._reset_config(run_config)
        self._on_run_start()
        world = self.target_world
        use_curriculum = self.use_curriculum
        if not use_curriculum and self.world is not world:
            self._set_world(world)
        self._replace_run(lambda controller: controller.start_run(world, run_config, use_curriculum))

    def resume_run(self, run_state: RunState) -> None:
        """Make `run_state` the current run, with its world and its latest settings."""
        self.discard_temporary_config()
        world = run_state.world
        settings = run_state.settings.model_copy(update={"steps": run_state.total_steps})
        self._reset_config(RunConfig.from_settings(world, run_state.learner, settings, run_state.seed))
        policy_name = getattr(settings, "policy", "")
        if get_learner_class(run_state.learner).constant_arrays and policy_name not in BUILTIN_POLICIES:
            # Use the saved action probabilities, so that a new run does not need the policy file.
            policy = PolicyFile.from_action_probs(policy_name, world, run_state.checkpoint.state_dict["policy"])
            self._reset_config(self.run_config.merge_overrides({"policy": policy}))
        self.target_world = world
        self.use_curriculum = False
        self.has_pending_edit = False
        self._set_world(world.get_phase(run_state.checkpoint.steps))
        self._replace_run(lambda controller: controller.load_run(run_state))

    def update_settings(self, overrides: dict[str, Any]) -> None:
        """Apply `overrides` to the current run, or start a new run if a changed setting requires a restart."""
        run_config = self.run_config.with_strict_overrides(self.world, overrides)
        requested_settings = run_config.build_settings(self.world)
        current_settings = self.settings
        settings_class = get_learner_class(run_config.learner).Settings
        snapshot = self.status.snapshot
        needs_restart = any(
            settings_class.requires_restart(name)
            and getattr(requested_settings, name) != getattr(current_settings, name)
            for name in overrides
        )
        # Settings derived from `steps` may require a restart, which loses nothing before the first step.
        is_untrained = snapshot and not (
            snapshot.end_step or snapshot.is_warm_start or self.status.is_running or self.has_pending_edit
        )
        if not snapshot or needs_restart or ("steps" in overrides and is_untrained):
            self.start_run(run_config)
        else:
            self.run_config = run_config
            self.worker.send_command(
                lambda controller: controller.update_settings(overrides), coalesce_key=f"settings {sorted(overrides)}"
            )
            self._settings_command = self.worker.sent_commands

    def mark_config_temporary(self) -> None:
        """Prevent runs in other worlds from inheriting the configuration or later changes to it, as in a lesson."""
        self.is_config_temporary = True

    def discard_temporary_config(self) -> None:
        """Replace a temporary configuration with the defaults. A user-defined learner stays selected."""
        if self.is_config_temporary:
            self.is_config_temporary = False
            learner = self.run_config.learner
            is_user_learner = isinstance(learner, UserLearnerRef) and learner.origin  # written during the lesson
            self._reset_config(RunConfig(learner if is_user_learner else get_default_learner(self.world)))

    def set_curriculum(self, is_enabled: bool) -> None:
        """Start a new run, with the curriculum if `is_enabled` is true."""
        self.use_curriculum = is_enabled
        self.start_run()

    def disable_curriculum(self) -> None:
        """Disable the curriculum for the next run."""
        self.use_curriculum = False

    # Run control

    def set_step_rate(self, step_rate: float) -> None:
        self.step_rate = step_rate
        self.worker.send_command(lambda controller: controller.set_step_rate(step_rate), coalesce_key="step rate")

    def toggle_running(self) -> None:
        worker = self.worker
        initial_error_count = worker.error_count

        def toggle_training(controller: TrainingController) -> None:
            # An error that occurs before this command runs pauses the run, which must then stay paused.
            if controller.is_running or worker.error_count > initial_error_count:
                controller.pause()
            else:
                controller.start_training()

        worker.send_command(toggle_training)
        if self.status.is_running:
            self._pause_command = self.worker.sent_commands
            self._pause_deadline = time.monotonic() + SLICE_SECONDS

    def pause(self) -> None:
        self.worker.send_command(TrainingController.pause)

    def run_until(self, stop_condition: int) -> None:
        """Train until `stop_condition`, a `STOP_*` value, is met."""
        self.worker.send_command(lambda controller: controller.start_training(stop_condition))

    def train_to_step(self, step: int) -> None:
        """Train at the maximum rate up to `step`, and pause."""
        self.worker.send_command(lambda controller: controller.train_to_step(step))

    def run_until_states(self, state_indices: Array) -> None:
        """Train until the learner reaches one of `state_indices`."""
        self.worker.send_command(lambda controller: controller.start_training(STOP_AT_STATE, state_indices))

    def step(self) -> None:
        self.worker.send_command(TrainingController.step_forward)

    def step_with_action(self, action: int) -> None:
        self.worker.send_command(lambda controller: controller.step_forward(action))

    def step_back(self) -> None:
        self.worker.send_command(TrainingController.step_back)

    def seek_to_step(self, step: int) -> None:
        self.worker.send_command(lambda controller: controller.jump_to_step(step), coalesce_key="jump")

    def cancel_rewind(self) -> None:
        self.worker.send_command(TrainingController.cancel_rewind)
