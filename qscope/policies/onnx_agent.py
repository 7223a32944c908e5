"""An ONNX model as an agent, which maps a batch of states to Q-values, action probabilities or actions."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from qscope.agents.common.masks import get_action_masks
from qscope.agents.common.policy import QPolicy
from qscope.core.mdp import Array
from qscope.core.optional_imports import import_optional
from qscope.evaluation.fixed_policy import compute_action_probs
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.python_files import refers_to_env
from qscope.game.worlds.registry import restore_world
from qscope.game.worlds.world_types import Origin

from .agent_host import AgentError

SUFFIX = ".onnx"
WORLD_KEY = "qscope_world"
GAMMA_KEY = "gamma"
# The names of the outputs that are not Q-values.
PROBABILITIES_OUTPUT = "probabilities"
VALUE_OUTPUT = "value"
MASK_INPUT = "action_mask"
FIELDS_KEY = "fields"
FIXED_POLICY_KEY = "fixed_policy"  # its values are those of its stochastic policy, not of the greedy one
_INPUT_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
_ACTION_TYPES = ("tensor(int64)", "tensor(int32)")
ACTOR_CRITIC_OUTPUT_COUNT = 3  # a Stable-Baselines3 policy returns the action, V and the log-probability
_MASK_DTYPES = {**_INPUT_DTYPES, "tensor(int8)": np.int8}


def open_model(path: Path) -> Any:
    """Return an ONNX Runtime session for the file `path`, or raise BadInput."""
    runtime = import_optional("onnxruntime", "onnx", "an ONNX agent")
    if not path.is_file():
        raise BadInput(f"{path}: no such file; check the path")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise BadInput(f"{path}: ONNX Runtime cannot open it: {' '.join(str(error).split()):.200}") from None


def read_world_description(model: Any) -> dict[str, Any] | None:
    """Return the description of the world that Qscope exported `model` from, or None for another producer's model."""
    with suppress(LookupError, TypeError, json.JSONDecodeError):
        description = json.loads(model.get_modelmeta().custom_metadata_map[WORLD_KEY])
        if isinstance(description["name"], str) and isinstance(description["settings"], dict):
            return description
    return None


def restore_model_world(description: dict[str, Any] | None, path: Path) -> World:
    """Return the world of `description`, which was read from the model at `path`, or raise BadInput."""
    if description:
        with suppress(LookupError, TypeError, AttributeError):
            return restore_world(description)
    raise BadInput(f"specify which world {path} plays, as in --world cartpole")


def is_exported_from(description: dict[str, Any], origin: Origin) -> bool:
    """Return whether `origin` names the Gymnasium environment of `description`, whose file may have moved."""
    name = description["name"]
    if callable(origin):
        return name == f"python:{getattr(origin, '__name__', 'environment')}"
    return refers_to_env(origin, name, ignore_directory=True)


def read_gamma(model: Any, default: float) -> float:
    """Return the discount factor in the metadata of `model`, or `default` if there is no valid one."""
    with suppress(KeyError, ValueError):
        if 0 <= (gamma := float(model.get_modelmeta().custom_metadata_map[GAMMA_KEY])) <= 1:
            return gamma
    return default


def _get_field_columns(model: Any, world: World) -> list[int]:
    """Return the index in `world.field_names` of each input column of `model`, which may name them in another order."""
    with suppress(KeyError, TypeError, ValueError):
        names = json.loads(model.get_modelmeta().custom_metadata_map[FIELDS_KEY])
        if sorted(names) == sorted(world.field_names) and len(set(names)) == len(names):
            return [world.field_names.index(name) for name in names]
    return list(range(len(world.field_names)))


def _returns_actions(output: Any, world: World) -> bool:
    """Return whether the tensor `output` holds actions of `world`, and not a score for each action."""
    return output.type in _ACTION_TYPES and output.shape[1:] != [world.n_actions]


class OnnxAgent(QPolicy):
    """A policy that runs an ONNX model."""

    def __init__(self, model: Any, path: Path, world: World) -> None:
        self._model = model
        self._path = path
        self._world = world
        output_names = [tensor.name for tensor in model.get_outputs()]
        self.returns_actions = _returns_actions(model.get_outputs()[0], world)
        self.has_q_values = output_names[0] != PROBABILITIES_OUTPUT and not self.returns_actions
        self._input, *extra_inputs = [tensor for tensor in model.get_inputs() if tensor.name != MASK_INPUT] or [None]
        inputs = [*model.get_inputs(), *model.get_overridable_initializers()]
        self._mask_dtype = next((_MASK_DTYPES.get(item.type, bool) for item in inputs if item.name == MASK_INPUT), None)
        self._columns = _get_field_columns(model, world)
        shape = self._input.shape if self._input else []
        field_count = len(world.field_names)
        self._is_scalar_input = len(shape) == field_count == 1  # a Discrete observation
        if self._is_scalar_input:
            shape = [*shape, 1]
        if (
            extra_inputs
            or len(shape) != 2
            or self._input.type not in _INPUT_DTYPES
            or (isinstance(shape[1], int) and shape[1] != field_count)
        ):
            signature = ", ".join(f"{tensor.type} {tensor.shape}" for tensor in model.get_inputs())
            raise BadInput(f"{path} takes {signature}; on {world.title} it must take float32 [batch, {field_count}]")
        # A model that was exported from one example input has a fixed batch size.
        self._fixed_batch_size = shape[0] if isinstance(shape[0], int) and shape[0] > 0 else None
        is_actor_critic = self.returns_actions and len(output_names) == ACTOR_CRITIC_OUTPUT_COUNT
        self._value_output = output_names[1] if is_actor_critic else VALUE_OUTPUT
        self.has_state_values = not self.has_q_values and self._value_output in output_names
        if (
            self.has_state_values
            and FIXED_POLICY_KEY in model.get_modelmeta().custom_metadata_map
            and world.tabular is not None
        ):
            self.target_policy_probs = compute_action_probs(world.tabular, self)

    def _build_feeds(self, states: Array) -> Iterator[dict[str, Array]]:
        """Yield the model's inputs for `states`. If it takes one batch size, the last batch is padded with repeats."""
        inputs = {self._input.name: states[:, self._columns].astype(_INPUT_DTYPES[self._input.type])}
        if self._is_scalar_input:
            inputs[self._input.name] = inputs[self._input.name][:, 0]
        if self._mask_dtype:
            inputs[MASK_INPUT] = get_action_masks(self._world, states).astype(self._mask_dtype)
        batch_size = self._fixed_batch_size or 4096
        for offset in range(0, len(states), batch_size):
            row_count = self._fixed_batch_size or min(batch_size, len(states) - offset)
            yield {
                name: np.resize(array[offset : offset + batch_size], (row_count, *array.shape[1:]))
                for name, array in inputs.items()
            }

    def compute_state_values(self, states: Array) -> Array:
        batches = [self._model.run([self._value_output], feed)[0].ravel() for feed in self._build_feeds(states)]
        return np.concatenate([np.zeros(0), *batches])[: len(states)]

    def compute_action_probs(self, action_scores: Array) -> Array:
        return super().compute_action_probs(action_scores) if self.has_q_values else action_scores

    def _encode_actions(self, actions: Array) -> Array:
        """Return one-hot rows for `actions` [state, dimension]: indices, or the values of a MultiDiscrete space."""
        world = self._world
        indices = range(world.n_actions)
        choices = np.array(
            [[index] if actions.shape[1] == 1 else np.ravel(world.to_env_action(index)) for index in indices]
        )
        is_chosen = (actions[:, None] == choices).all(axis=2) if choices.shape[1] == actions.shape[1] else None
        if is_chosen is None or not is_chosen.any(axis=1).all():
            raise AgentError(f"{self._path} returned an action that {world.title} does not have; is it for that world?")
        return is_chosen.astype(float)

    def _run_inference(self, feed: dict[str, Array]) -> Array:
        batch = feed[self._input.name].reshape(-1, len(self._columns))
        try:
            values = np.asarray(self._model.run(None, feed)[0], float)
        except Exception as error:
            raise AgentError(
                f"{self._path} failed on {self._world.title}: {' '.join(str(error).split()):.200}"
            ) from None
        if self.returns_actions and values.shape[:1] == (len(batch),):
            return self._encode_actions(values.reshape(len(batch), -1))
        if values.shape != (expected_shape := (len(batch), self._world.n_actions)):
            raise AgentError(f"{self._path} returned shape {values.shape}; expected Q-values of shape {expected_shape}")
        if not (is_finite := values.max(axis=1) < np.inf).all():
            state = self._world.to_jsonable_state(batch[is_finite.argmin()][np.argsort(self._columns)])
            raise AgentError(
                f"{self._path} returned non-finite values in state {state}; is it for {self._world.title}?"
            )
        return values

    def __call__(self, states: Array) -> Array:
        """Return the action scores of `states`. Without an `action_mask` input they are unmasked, as in deployment."""
        batches = map(self._run_inference, self._build_feeds(states))
        return np.vstack([np.zeros((0, self._world.n_actions)), *batches])[: len(states)]
