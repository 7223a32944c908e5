"""Training challenges: a poor initial configuration, a step budget, editable settings, and a multi-seed evaluation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from qscope.agents.common.learner import Diverged
from qscope.agents.common.policy import Policy
from qscope.agents.common.settings import Settings
from qscope.agents.deep.input_selection import list_input_names
from qscope.agents.deep.settings import DQNSettings
from qscope.core.cancellation import CancelToken
from qscope.game.viewmodels.formatting import format_count
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.validation import create_unknown_name_error
from qscope.training.learner_registry import get_learner_class
from qscope.training.run import Run
from qscope.training.run_config import RunConfig

from .content_files import LearnerConfig, create_run_config
from .reward_design import PlacedRewards, RewardDesign, RewardDesignConfig

MAX_TEXT_LENGTH = 200
MAX_EDITABLE_SETTINGS = 4
MAX_SEEDS = 10
MAX_SELECTABLE_INPUTS = 12
MAX_UNIT_BUDGET = 256
ShortText = Annotated[str, AfterValidator(lambda text: " ".join(text.split())), Field(max_length=MAX_TEXT_LENGTH)]
ChallengeMetric = Literal["wins", "score", "training_score", "estimate"]


class SolutionConfig(LearnerConfig):
    """The `solution` of a challenge."""

    rewards: list[tuple[int, int, float]] = []  # (x, y, reward)


class ChallengeConfig(LearnerConfig):
    """The `[train]` table of a level file."""

    text: ShortText
    hint: ShortText = ""  # displayed after a failed attempt
    moral: ShortText = ""  # displayed after a successful attempt
    steps: int = Field(ge=1, le=10**9)
    change: list[str] = Field([], max_length=MAX_EDITABLE_SETTINGS)
    learners: list[str] = []
    measure: ChallengeMetric = "wins"
    at_least: float | None = None
    at_most: float | None = None
    seeds: int = Field(5, ge=2, le=MAX_SEEDS)
    max_inputs: int | None = Field(None, ge=1)
    max_units: int | None = Field(None, ge=1, le=MAX_UNIT_BUDGET)
    rewards: RewardDesignConfig | None = None
    solution: SolutionConfig | None = None

    @property
    def is_design(self) -> bool:
        """Whether the player designs the rewards, the inputs or the layers."""
        return bool(self.rewards or self.max_inputs or self.max_units)

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.rewards and (extra_keys := self.model_fields_set & {"measure", "at_least", "at_most"}):
            raise ValueError(f"with rewards, the target is to follow the route; remove {min(extra_keys)}")
        if self.solution and self.solution.rewards and not self.rewards:
            raise ValueError("solution.rewards requires a rewards table")
        if self.at_least is None and self.at_most is None and not self.rewards:
            raise ValueError("a challenge needs a target: at_least, at_most or both")
        if not (self.change or self.learners or self.is_design):
            raise ValueError('a challenge needs an editable setting or a list of learners, as in change = ["gamma"]')
        if self.measure == "wins" and not all(0 <= (bound or 0) <= 1 for bound in (self.at_least, self.at_most)):
            raise ValueError('with measure = "wins", at_least and at_most must be a fraction from 0 to 1, as in 0.8')
        return self


class _SeedResult(NamedTuple):
    metric_value: float
    policy: Policy | None = None  # only in a design challenge, and unless the run diverged
    verdict: str = ""


class ChallengeResult(NamedTuple):
    # One for each evaluated seed; NaN if the run diverged or completed no episode.
    metric_values: tuple[float, ...]
    pass_flags: tuple[bool, ...]
    is_won: bool
    policy: Policy | None = None  # of the first seed that passed if enough did, and otherwise of the first that failed
    verdict: str = ""  # the cause of a loss, if `metric_values` do not show it


@dataclass(frozen=True)
class Challenge:
    """A training challenge in `world`. Construction raises BadInput if `spec` does not apply to that world."""

    world: World
    spec: ChallengeConfig

    def __post_init__(self) -> None:
        for learner in self.learners:
            self.create_initial_config(learner)
        for name in self.spec.change:
            editable_fields = self.create_initial_config().build_settings(self.world).get_used_fields() - {"steps"}
            if name not in editable_fields:
                raise create_unknown_name_error("setting to change", name, sorted(editable_fields))
        self._validate_design()
        if solution := self.spec.solution:
            locked_settings = solution.settings.keys() - set(self.editable_settings)
            if locked_settings or self.create_initial_config(solution.learner).learner not in self.learners:
                locked_name = min(locked_settings, default="the learner")
                raise BadInput(f"train.solution changes {locked_name}, which the player cannot change")
            self.create_solution_config()
        if self.spec.measure == "wins" and not self.world.evaluation.has_success_signal:
            raise BadInput(
                f'measure = "wins" requires a success signal, which {self.world.title} does not have; '
                'use measure = "score"'
            )

    def _validate_design(self) -> None:
        spec = self.spec
        if self.reward_design and (violation := self.reward_design.find_violation(self.solution_rewards)):
            raise BadInput(f"train.solution.rewards: {violation}")
        for key, name in ("max_inputs", "without_inputs"), ("max_units", "layers"):
            if getattr(spec, key) and self.learners != ["dqn"]:
                raise BadInput(f'train.{key} requires learner = "dqn", and no other learners')
            if getattr(spec, key) and name in spec.change:
                raise BadInput(f"train.{key} already lets the player change {name}; remove it from train.change")
        if spec.max_inputs and not spec.max_inputs < len(self.input_names) <= MAX_SELECTABLE_INPUTS:
            raise BadInput(
                f"train.max_inputs requires more than {spec.max_inputs} input features and at most "
                f"{MAX_SELECTABLE_INPUTS}, but this network has {len(self.input_names)}"
            )

    @cached_property
    def reward_design(self) -> RewardDesign | None:
        return RewardDesign(self.world, self.spec.rewards) if self.spec.rewards else None

    @property
    def solution_rewards(self) -> PlacedRewards:
        return {(x, y): reward for x, y, reward in self.spec.solution.rewards} if self.spec.solution else {}

    @cached_property
    def input_names(self) -> list[str]:
        """The names of the input features from which the player selects, if `max_inputs` is set."""
        settings = self.create_initial_config().build_settings(self.world)
        has_features = isinstance(settings, DQNSettings) and settings.input == "features"
        return list_input_names(self.world.get_encoding("features")) if has_features else []

    @property
    def editable_settings(self) -> list[str]:
        """The names of the settings that the player may change: those of the network's design, and then `change`."""
        limits = {"without_inputs": self.spec.max_inputs, "layers": self.spec.max_units}
        return [*(name for name, limit in limits.items() if limit), *self.spec.change]

    def count_inputs(self, settings: DQNSettings) -> int:
        """Return the number of input features that `settings` leave."""
        return len(self.input_names) - len(settings.without_inputs)

    def _find_exceeded_limit(self, settings: Settings) -> str:
        spec = self.spec
        if not isinstance(settings, DQNSettings):
            return ""
        for noun, count, limit in (
            ("input", self.count_inputs(settings), spec.max_inputs),
            ("hidden unit", sum(settings.layers), spec.max_units),
        ):
            if limit and count > limit:
                return f"This network has {format_count(count, noun)}, and the limit is {limit}."
        return ""

    @property
    def learners(self) -> list[str]:
        """The learners that the player may select, the initial one first."""
        initial_config = create_run_config(self.world, [self.spec], is_shared=True)
        configs = [initial_config, *(RunConfig.from_world(self.world, name) for name in self.spec.learners)]
        return list(dict.fromkeys(str(config.learner) for config in configs))

    @property
    def required_passes(self) -> int:
        """The number of seeds that must pass. One in five may fail, or one of three or four; of two, none."""
        seed_count = self.spec.seeds
        allowed_failures = max(1, seed_count // 5) if seed_count > 2 else 0
        return seed_count - allowed_failures

    def create_initial_config(self, learner: str | None = None) -> RunConfig:
        """Return the challenge's initial configuration, for `learner` if it is not None."""
        return create_run_config(
            self.world, [self.spec, LearnerConfig(learner=learner, settings={"steps": self.spec.steps})]
        )

    def restrict_config(self, run_config: RunConfig) -> RunConfig:
        """Return the initial configuration with the learner and overrides of `run_config` that the challenge allows."""
        learner_name = str(run_config.learner) if run_config.learner in self.learners else None
        initial_config = self.create_initial_config(learner_name)
        learner_fields = get_learner_class(initial_config.learner).Settings.model_fields
        editable_overrides = {
            name: run_config.overrides[name]
            for name in self.editable_settings
            if name in learner_fields and name in run_config.overrides
        }
        return initial_config.with_overrides(
            self.world,
            {name: value for name, value in editable_overrides.items() if value != initial_config.overrides.get(name)},
        )

    def create_solution_config(self) -> RunConfig:
        """Return the configuration of the challenge's reference solution, which must exist."""
        assert self.spec.solution
        return self.restrict_config(
            self.create_initial_config(self.spec.solution.learner).merge_overrides(self.spec.solution.settings)
        )

    def _evaluate_seed(self, world: World, run_config: RunConfig, on_progress: Callable[[float], None]) -> _SeedResult:
        run = Run.from_config(world, run_config)
        try:
            for _ in run.train(should_evaluate=False):
                on_progress(run.steps / run.total_steps)
        except Diverged:
            return _SeedResult(math.nan)
        policy = run.learner.snapshot_policy() if self.spec.is_design else None
        if self.reward_design and policy:
            route_result = self.reward_design.evaluate_policy(world, policy)
            return _SeedResult(route_result.fraction, policy, route_result.verdict)
        return _SeedResult(self._compute_metric(run, on_progress), policy)

    def _compute_metric(self, run: Run, on_progress: Callable[[float], None]) -> float:
        measure = self.spec.measure
        if measure == "training_score":
            second_half = run.curve[run.curve["steps"] > run.steps / 2]
            return (
                float(second_half["total_score"].sum() / second_half["count"].sum()) if len(second_half) else math.nan
            )
        cancel_token = CancelToken(condition=lambda: on_progress(1))  # `on_progress` raises to cancel
        metrics = run.compute_evaluation(cancel_token, is_quick=not self.world.capabilities.is_fast).metrics
        value = {"wins": metrics.win_rate, "score": metrics.score, "estimate": metrics.estimate}[measure]
        return math.nan if value is None else value

    def evaluate_config(
        self,
        run_config: RunConfig,
        on_progress: Callable[[float], None] = lambda fraction: None,
        first_seed: int = 0,
        rewards: PlacedRewards | None = None,
    ) -> ChallengeResult:
        """Train `run_config` on consecutive seeds from `first_seed`, and return the result.

        The seeds are fixed, so a retry gives the same result. In a slow world, the evaluation stops once the result is
        decided. `on_progress` receives the completed fraction. `rewards` are those that the player has placed.
        """
        spec = self.spec
        world = self.reward_design.build_world(rewards or {}) if self.reward_design else self.world
        run_config = self.restrict_config(run_config)
        results = list[_SeedResult]()
        pass_flags = list[bool]()
        minimum = -math.inf if spec.at_least is None else spec.at_least
        if self.reward_design:
            minimum = 1  # the whole route
        maximum = math.inf if spec.at_most is None else spec.at_most
        for seed_offset in range(spec.seeds):
            seeded_config = replace(run_config, seed=first_seed + seed_offset)
            results.append(
                self._evaluate_seed(
                    world, seeded_config, lambda fraction: on_progress((len(results) + fraction) / spec.seeds)
                )
            )
            pass_flags.append(minimum - 1e-9 <= results[-1].metric_value <= maximum + 1e-9)
            is_decided = (
                sum(pass_flags) >= self.required_passes or pass_flags.count(False) > spec.seeds - self.required_passes
            )
            if is_decided and not self.world.capabilities.is_fast:
                break
        has_passed = sum(pass_flags) >= self.required_passes
        typical_result = results[pass_flags.index(has_passed)]
        exceeded_limit = self._find_exceeded_limit(run_config.build_settings(world))
        return ChallengeResult(
            tuple(result.metric_value for result in results),
            tuple(pass_flags),
            has_passed and not exceeded_limit,
            typical_result.policy,
            exceeded_limit or typical_result.verdict,
        )
