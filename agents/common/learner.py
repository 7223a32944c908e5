"""The abstract base class of all learners."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from qscope.core.jit import specialize_function
from qscope.core.mdp import Array, EnvStepError, HostedEnvBatch, WorldSpec

from .actor import create_actor, reset_all_episodes
from .checkpointing import Checkpointable
from .controls import NO_ACTION, NO_STOP
from .explaining import Explainable
from .policy import Arrays, Policy
from .replica import Replica
from .settings import Settings


class UnsupportedEnvError(ValueError):
    """The learner does not support the world."""


class Diverged(ArithmeticError):
    """The value estimates have diverged."""


class Learner(Checkpointable, Explainable):
    """A learning algorithm. This class has the learning; its bases have the checkpoints and the explanation."""

    title: ClassVar[str]
    family: ClassVar[str]  # learners of one family share a world's default settings
    Settings: ClassVar[type[Settings]]
    menu_category: ClassVar[str] = "Tabular"  # its heading in the menu
    is_interactive: ClassVar[bool] = True  # False for planners, whose step is a backup and episode a sweep
    can_learn: ClassVar[bool] = True
    can_diverge = False
    can_use_replica = True  # its loop is compiled, and its checkpoint holds all of its state
    is_transferable = False  # its parameters mean the same on every board of a game

    @classmethod
    def validate_env(cls, world_spec: WorldSpec) -> str | None:
        """Return an error message if no settings make the learner support `world_spec`, else None."""
        return None

    @classmethod
    def validate_settings(cls, world_spec: WorldSpec, settings: Any) -> str | None:
        """Return an error message if `settings` are invalid for `world_spec`, else None."""
        for name, reason in cls.get_inapplicable_settings(world_spec).items():
            if getattr(settings, name) != cls.Settings.model_fields[name].default:
                return f"{name} would have no effect: {reason}"
        return None

    @classmethod
    def get_inapplicable_settings(cls, world_spec: WorldSpec) -> dict[str, str]:
        """Return the settings that do not apply to `world_spec`, each with the reason."""
        return {}

    @classmethod
    def get_default_overrides(cls, world_spec: WorldSpec, family_defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return this learner's overrides of `family_defaults` for `world_spec`."""
        return {}

    def __init__(
        self, world_spec: WorldSpec, settings: Any, seed: int, env_count: int = 1, maskable_q: Array | None = None
    ) -> None:
        if reason := self.validate_env(world_spec):
            raise UnsupportedEnvError(reason)
        self.world_spec = world_spec
        self.settings = settings
        self.env_count = env_count
        self.envs = world_spec.create_envs(env_count)
        self.actor = create_actor(world_spec, self.envs, settings, seed, maskable_q)
        self.step_counters = self.actor.stats.counters[0]
        self._reset_all_episodes = specialize_function(reset_all_episodes, self.actor)
        self._reset_all_episodes(self.actor)
        self._needs_restart = False
        is_hosted = self.can_use_replica and isinstance(self.envs, HostedEnvBatch) and self.envs.prefers_hosted_loop
        self._replica = Replica(type(self), settings, seed) if is_hosted else None

    # Learning

    @abstractmethod
    def run_training_loop(self, until_step: int) -> None:
        """Run the algorithm while `should_continue(actor, until_step)` is true."""

    def learn(self, until_step: int, action: int | None = None, stop_condition: int = NO_STOP) -> bool:
        """Train up to `until_step`, starting with `action` if given. Return whether `stop_condition` was met first."""
        if self._needs_restart or self.envs.is_lost:
            self.reset_episodes()
        request = self.actor.controls.request[0]
        request["action"] = NO_ACTION if action is None else action
        request["stop"] = stop_condition
        request["stopped"] = 0
        try:
            if self._replica and self._replica.is_faster(self, until_step):
                self._replica.learn(self, until_step)
            else:
                self._invalidate_replica()
                self.run_training_loop(until_step)
        except EnvStepError:
            self.discard_partial_vector_step()
            self._needs_restart = True  # only when training continues, since a reset may fail or hang too
            raise self.envs.get_failure() from None
        return bool(request["stopped"])

    def _invalidate_replica(self) -> None:
        if self._replica:
            self._replica.is_current = False

    def restore_checkpoint(self, checkpoint: Arrays) -> None:
        self._invalidate_replica()
        super().restore_checkpoint(checkpoint)

    def discard_partial_vector_step(self) -> None:
        """Round the step count down to a multiple of `env_count`, since a vector step is atomic."""
        self.step_counters["steps"] -= self.steps % self.env_count

    def set_stop_states(self, states: Array) -> None:
        """Set the boolean mask of the `states` at which STOP_AT_STATE stops training."""
        self.actor.controls.stop_states[:] = states

    def update_settings(self, settings: Any) -> None:
        self.settings = settings
        self.actor.params[:] = settings.to_struct()

    def update_dynamics(self, world_spec: WorldSpec) -> None:
        """Switch to the dynamics of `world_spec`, which must have the same state space."""
        self.envs.constants[:] = world_spec.create_envs(1).constants

    @property
    def convergence_step(self) -> int | None:
        """The step at which the values converged, or None until convergence is established."""
        return None

    def reset_episodes(self) -> None:
        """Reset the running episodes, for a world that cannot be restored to an earlier state."""
        self._needs_restart = False
        self._invalidate_replica()
        self._reset_all_episodes(self.actor)

    # Parameters and policy

    @abstractmethod
    def create_policy(self, parameters: Arrays) -> Policy:
        """Return a policy with `parameters` and the learner's current exploration level."""

    def snapshot_policy(self) -> Policy:
        return self.create_policy({name: array.copy() for name, array in self.get_parameters().items()})

    def can_warm_start(self, parameters: Arrays) -> bool:
        expected_shapes = {name: array.shape for name, array in self.get_parameters().items()}
        return expected_shapes == {name: array.shape for name, array in parameters.items()}

    def warm_start(self, parameters: Arrays) -> None:
        """Initialize the learner from another run's `parameters`."""
        self._invalidate_replica()
        for name, array in self.get_parameters().items():
            array[...] = parameters[name]
