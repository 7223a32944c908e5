"""A user's learner as a save stores it: settings and Q-values, without code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from qscope.agents.common.learner import Learner
from qscope.agents.common.policy import Arrays, Policy
from qscope.core.errors import BadInput
from qscope.core.mdp import Array, WorldSpec

from .policies import SampledPolicy, UserPolicy
from .settings import UserLearnerSettings, create_settings_class, is_serializable
from .spec import LearnerSpec

MAX_VISITED_STATES = 8192
STEPS_PER_STATE = 400
MIN_DEFAULT_STEPS = 100_000
MAX_DEFAULT_STEPS = 2_000_000
DEFAULT_STEPS = 300_000


@dataclass(frozen=True)
class LearnerMetadata:
    """The description of a user's class that a save stores."""

    title: str
    defaults: dict[str, Any]
    restart_arguments: frozenset[str]
    has_act_method: bool


def build_learner_metadata(learner_spec: LearnerSpec) -> LearnerMetadata:
    arguments = {
        name: argument
        for name, argument in learner_spec.arguments.items()
        if is_serializable(argument.default) and not learner_spec.is_overridden(name)
    }
    defaults = {name: argument.default for name, argument in arguments.items()}
    restart_arguments = frozenset(name for name, argument in arguments.items() if not argument.is_adjustable)
    return LearnerMetadata(learner_spec.title, defaults, restart_arguments, learner_spec.has_act_method)


class StoredLearner(Learner):
    family = "own"
    can_learn = False
    can_use_replica = False
    Settings: ClassVar[type[UserLearnerSettings]]
    metadata: ClassVar[LearnerMetadata]

    @classmethod
    def create_subclass(cls, metadata: LearnerMetadata, **members: Any) -> Any:
        settings = create_settings_class(metadata.defaults, metadata.restart_arguments, metadata.has_act_method)
        return type(
            cls.__name__, (cls,), {"title": metadata.title, "Settings": settings, "metadata": metadata, **members}
        )

    @classmethod
    def validate_env(cls, world_spec: WorldSpec) -> str | None:
        return (
            f"the states of {world_spec.title} are images, too large to pass as tuples" if world_spec.frames else None
        )

    @classmethod
    def get_default_overrides(cls, world_spec: WorldSpec, family_defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return fewer steps than for a compiled learner, with evaluations cheaper than the training between them."""
        steps = (
            min(max(STEPS_PER_STATE * world_spec.n_states, MIN_DEFAULT_STEPS), MAX_DEFAULT_STEPS)
            if world_spec.is_finite
            else DEFAULT_STEPS
        )
        evaluation_interval = max(world_spec.n_states, 200) if world_spec.is_finite else DEFAULT_STEPS // 30
        return {"steps": steps, "explore_steps": steps // 2, "check_steps": evaluation_interval} | {
            name: cls.Settings.model_fields[name].default for name in cls.Settings.arguments
        }

    def __init__(self, world_spec: WorldSpec, settings: Any, seed: int) -> None:
        super().__init__(world_spec, settings, seed)
        self.value_arrays = {
            "q": np.zeros((world_spec.n_states if world_spec.is_finite else MAX_VISITED_STATES, world_spec.n_actions))
        }
        if not world_spec.is_finite:
            self.value_arrays["met"] = np.zeros((MAX_VISITED_STATES, world_spec.state_size))

    def run_training_loop(self, until_step: int) -> None:
        hint = "to resume training, drop its file on the window and then open the save again"
        raise BadInput(f"the save contains the values of {self.title} but not its code; {hint}")

    def get_parameters(self) -> dict[str, Array]:
        return self.value_arrays

    def create_policy(self, parameters: Arrays) -> Policy:
        policy_args = self.world_spec, parameters, None if self.metadata.has_act_method else self.exploration
        return UserPolicy(*policy_args) if self.world_spec.is_finite else SampledPolicy(self.title, *policy_args)

    def get_last_update(self, policy: Policy) -> Any:
        return None
