"""The trained agent that the Python API returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.core.formatting import format_value
from qscope.core.mdp import Array
from qscope.core.output_parsing import to_jsonable
from qscope.export import plots
from qscope.export.tables import build_run_columns
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.findings import format_truncated
from qscope.storage.outputs import validate_save_path
from qscope.storage.saves import write_save
from qscope.training.curriculum import CurriculumStage
from qscope.training.learner_registry import UserLearnerRef
from qscope.training.run import Run
from qscope.training.run_replay import replay_run
from qscope.training.train_result import TrainResult, create_train_result

from .arguments import PathLike, parse_path
from .exact_solution import SolutionMetrics
from .export import resolve_export_paths, write_export, write_or_show_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BATCH_SIZE = 128


def compute_batch_scores(policy: Policy, states: Array, batch_size: int = BATCH_SIZE) -> Array:
    """Return the action scores of `policy` for at most `batch_size` `states`.

    The batch is padded to `batch_size`, because a neural network's rounding depends on the size of its batch.
    """
    return policy(np.resize(states, (batch_size, states.shape[1])))[: len(states)]


def get_batch_size(world: World) -> int:
    """Return the inference batch size for `world`: 1 if its observations are images."""
    return 1 if world.frames else BATCH_SIZE


@dataclass(frozen=True, eq=False, repr=False)
class Agent(TrainResult):
    """The result of `train`, `load` and `solve`. It is immutable: `train(resume=agent)` returns a new agent.

    Its attributes include the keys of `train --json`.
    """

    run: Run  # internal; not part of the public API
    stages: tuple[CurriculumStage, ...] = ()
    interrupted: bool = False
    saved: Path | None = None

    @cached_property
    def _policy(self) -> Policy:
        return self.run.policy

    def q_values(self, state: Any, action_mask: Any = None) -> Array:
        """Return each action's Q-value in `state`: a list, a tuple, an array or a Gymnasium observation.

        An action that `action_mask` forbids gets −∞. The mask is required where the observation does not imply it.
        """
        if not self._policy.has_q_values:
            raise BadInput(f"{self.learner} has no Q-values; call probabilities(state) or value(state)")
        return self._compute_action_scores(state, action_mask)

    def _parse_state(self, state: Any, action_mask: Any) -> Array:
        """Return `state` as a batch of one observation."""
        world = self.run.world
        value = state if world.frames else to_jsonable(state)
        states = world.parse_masked_state(value, to_jsonable(action_mask))[None]
        if not world.is_observable(states)[0]:
            raise BadInput(f"{format_truncated(value)} is not a state of {world.title}")
        return states

    def _compute_action_scores(self, state: Any, action_mask: Any) -> Array:
        world = self.run.world
        states = self._parse_state(state, action_mask)
        scores = compute_batch_scores(self._policy, states, get_batch_size(world))[0].copy()
        if action_mask is None or world.mask_offset:
            return scores
        is_legal = world.parse_action_mask(to_jsonable(action_mask))
        if self._policy.has_q_values or not self._policy.has_action_probs:
            return np.where(is_legal, scores, -np.inf)
        scores = scores * is_legal if scores[is_legal].any() else is_legal.astype(float)
        return scores / scores.sum()

    def probabilities(self, state: Any, action_mask: Any = None) -> Array:
        """Return each action's probability in `state` under `action_mask`, with the run's final exploration."""
        if not self._policy.has_action_probs and self.run.learner.is_interactive:
            raise BadInput(f"{self.learner} selects its own actions, so its action probabilities are unknown")
        return self._policy.compute_action_probs(self._compute_action_scores(state, action_mask))

    def value(self, state: Any, action_mask: Any = None) -> float:
        """Return V(`state`) if the learner estimates it, or else the maximum Q-value that `action_mask` allows."""
        if self._policy.has_state_values:
            return float(self._policy.compute_state_values(self._parse_state(state, action_mask))[0])
        if not self._policy.has_q_values:
            raise BadInput(f"{self.learner} without a baseline has no value function; call probabilities(state)")
        return float(self._compute_action_scores(state, action_mask).max())

    def act(self, state: Any, action_mask: Any = None) -> Any:
        """Return the first greedy action that `action_mask` allows in `state`, in the form that `env.step` takes."""
        return self.run.world.to_env_action(int(self._compute_action_scores(state, action_mask).argmax()))

    @property
    def actions(self) -> tuple[str, ...]:
        """The name of each action."""
        return tuple(action.label for action in self.run.world.actions)

    @property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters of the learner and the settings of the world, by name."""
        return self.run.settings.model_dump() | self.run.world.settings.model_dump()

    @property
    def gamma(self) -> float:
        """The discount factor."""
        return self.run.settings.gamma

    @property
    def curve(self) -> dict[str, list[Any]]:
        """The learning curve: the columns of `export --curve`, in the form that `pandas.DataFrame` accepts."""
        return build_run_columns(self.run.curve, self.run.get_past_evaluations())

    @cached_property
    def best(self) -> "Agent":
        """The agent with the best evaluation in training, as a run at step 0 that has its parameters."""
        run = self.run
        best = self.run.best
        if best is None:
            return self
        if isinstance(run.learner_ref, UserLearnerRef) and run.learner.can_learn:  # its save must be replayable
            replayed_run = replay_run(run.get_state(), best.evaluation.steps)
            replayed_run.discard_future()
            return Agent(**vars(create_train_result(replayed_run)), run=replayed_run)
        best_run = Run(
            run.world.get_phase(best.evaluation.steps), run.learner_ref, run.settings, run.seed, best.parameters
        )
        best_run.set_constant_arrays(run.learner.get_state_arrays())
        best_run.evaluations[0] = replace(best.evaluation, steps=0, seconds=0.0)
        best_run.record_evaluation()
        return Agent(**vars(create_train_result(best_run)), run=best_run)

    def save(self, path: PathLike) -> Path:
        """Write the complete run to `path` and return that path. An existing file is replaced only if it is a save."""
        target = parse_path(path)
        validate_save_path(target)
        write_save(target, self.run.get_state())
        return target

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Return the learning curve. Write it to `path` (.png, .svg or .pdf), or by default show it in a notebook."""
        return write_or_show_figure(plots.create_run_figure(self.run.get_state()), path)

    def export(
        self,
        *,
        curve: PathLike | None = None,
        values: PathLike | None = None,
        plot: PathLike | None = None,
        gif: PathLike | None = None,
        learning_gif: PathLike | None = None,
        onnx: PathLike | None = None,
        map: PathLike | None = None,
        network: PathLike | None = None,
        show: str = "both",
    ) -> None:
        """Write one file for each path argument, as `qscope export` does.

        Args:
            curve: A CSV file for the learning curve.
            values: A CSV file for the Q-values of every state.
            plot: A .png, .svg or .pdf file for the learning curve.
            gif: A GIF file for one greedy episode.
            learning_gif: A GIF file for rollouts from one start state at several stages of training.
            onnx: An ONNX file for the policy.
            map: A .png, .svg or .pdf file for the value map.
            network: A .png file for the diagram of a neural network.
            show: What the map shows: "values", "arrows" or "both".
        """
        requested_paths = {
            "curve": curve,
            "values": values,
            "plot": plot,
            "gif": gif,
            "learning_gif": learning_gif,
            "onnx": onnx,
            "map": map,
            "network": network,
        }
        output_paths = resolve_export_paths(requested_paths)
        run_state = self.run.get_state()
        for export_type, path in output_paths.items():
            write_export(export_type, path, run_state, show)

    def __deepcopy__(self, memo: object) -> "Agent":
        return self  # immutable

    def __reduce__(self) -> NoReturn:
        raise BadInput("an agent cannot be pickled; store it with agent.save(path) and qscope.load(path)")

    def __copy__(self) -> "Agent":
        return self

    def __repr__(self) -> str:
        status = "solved" if self.solved else "not solved"
        if self.interrupted:
            status += ", interrupted"
        score = format_value(self.score)
        return f"<Agent: {self.learner} on {self.world}, {self.steps:,} steps, score {score}, {status}>"

    def _repr_png_(self) -> bytes | None:
        return plots.render_png(plots.create_run_figure(self.run.get_state())) if self.steps else None


@dataclass(frozen=True, eq=False, repr=False)
class ExactAgent(Agent, SolutionMetrics):
    """An agent whose values are Q*, or a fixed policy's true V. Its attributes include the keys of `solve --json`."""

    def __repr__(self) -> str:
        values = "Q*" if self._policy.has_q_values else "true V"
        return f"<Agent: {values} of {self.world} at gamma {self.gamma:g}, score {format_value(self.score)}>"
