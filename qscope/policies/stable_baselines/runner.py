"""Inference with a model's policy network, in the process that holds it."""

import inspect
import math
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from qscope.core.errors import BadInput
from qscope.core.mdp import Array
from qscope.isolation.activity import USER_CODE_ERRORS, timed_call
from qscope.isolation.user_files import format_user_error
from qscope.policies.agent_host import AgentError

from .space_specs import SINGLE_KEY, Batch, FrameStack, SpaceSpec, describe_space, from_batch, to_batch

LSTM_TENSOR_COUNT = 4  # the hidden and the cell state, of the actor and of the critic


class ModelInfo(NamedTuple):
    observation_specs: dict[str, SpaceSpec]
    action_spec: SpaceSpec
    has_q_values: bool
    accepts_masks: bool
    lstm_size: int  # the numbers in one episode's LSTM states
    gamma: float | None
    # The evidence of VecNormalize
    is_off_policy: bool
    last_observation: Batch | None
    last_original_observation: Batch | None


def _to_array(tensor: Any) -> Array:
    return np.asarray(tensor.cpu().numpy(), float)


def _compute_joint_probs(distribution: Any) -> Array:
    """Return the probability of each joint action under `distribution`, in row-major order."""
    parts = getattr(distribution, "distributions", None) or distribution.distribution
    if type(parts).__name__ == "Bernoulli":
        dimension_probs = [np.stack([1 - probs, probs], axis=1) for probs in _to_array(parts.probs).T]
    else:
        dimension_probs = [_to_array(part.probs) for part in (parts if isinstance(parts, list) else [parts])]
    joint_probs = dimension_probs[0]
    for probs in dimension_probs[1:]:
        joint_probs = (joint_probs[:, :, None] * probs[:, None]).reshape(len(probs), -1)
    return joint_probs


class ModelRunner:
    """A policy network with the wrappers of its training: VecNormalize and VecFrameStack."""

    def __init__(self, title: str, network: Any, attributes: Mapping[str, Any]) -> None:
        """Wrap the policy `network` of the model called `title`, whose instance variables are `attributes`."""
        self.title = title
        self._network = network
        self._lock = threading.Lock()  # a network reuses one distribution object for every call
        self._stacks: dict[str, FrameStack] = {}
        self._normalizer: Any = None
        self._normalizes_frames = False  # VecNormalize is inside VecFrameStack
        has_q_values = hasattr(network, "q_net") or hasattr(network, "quantile_net")
        action_spec = describe_space(network.action_space).get(SINGLE_KEY)
        if action_spec and action_spec.type_name == "Box":
            raise BadInput(f"{title} has continuous actions; Qscope supports only discrete actions")
        if not (action_spec and (has_q_values or hasattr(network, "get_distribution"))):
            raise BadInput(
                f"{title} has neither Q-values nor action probabilities; "
                "expected DQN, QR-DQN, PPO, A2C, MaskablePPO or RecurrentPPO"
            )
        last_observations = (attributes.get(name) for name in ("_last_obs", "_last_original_obs"))
        self.info = ModelInfo(
            describe_space(network.observation_space),
            action_spec,
            has_q_values,
            "action_masks" in inspect.signature(network.predict).parameters,
            LSTM_TENSOR_COUNT * math.prod(getattr(network, "lstm_hidden_state_shape", (0,))),
            attributes.get("gamma"),
            "buffer_size" in attributes,
            *(None if observation is None else to_batch(observation) for observation in last_observations),
        )

    def get_info(self) -> ModelInfo:
        return self.info

    def set_frame_stacks(self, stacks: dict[str, FrameStack]) -> None:
        self._stacks = stacks

    def set_normalizer(self, normalizer: Any, title: str) -> None:
        """Use the VecNormalize `normalizer`, called `title`. Raise BadInput if its shapes are not the model's."""
        statistics = to_batch(normalizer.obs_rms) if normalizer.norm_obs else {}
        for key, moments in statistics.items():
            shape = moments.mean.shape  # type: ignore[attr-defined]
            stacked_shape = list(shape)
            if (stack := self._stacks.get(key)) and shape:
                stacked_shape[stack.axis] *= stack.frame_count
            spec = self.info.observation_specs.get(key)
            if spec is None or spec.shape not in (shape, tuple(stacked_shape)):
                raise BadInput(f"{title} has statistics of shape {shape}, which do not fit {self.title}")
            self._normalizes_frames = spec.shape != shape
        self._normalizer = normalizer

    def _normalize_batch(self, batch: Batch) -> Batch:
        return to_batch(self._normalizer.normalize_obs(from_batch(batch)))

    def _stack_frames(self, frames: Batch, histories: Array) -> tuple[Batch, list[Array]]:
        """Append `frames` to `histories`, and return the stacked observations and each key's next history."""
        batch = dict(frames)
        next_histories = []
        offset = 0
        for key, stack in self._stacks.items():
            frame = frames[key]
            size = (stack.frame_count - 1) * frame[0].size
            history = histories[:, offset : offset + size].reshape(len(frame), -1, *frame.shape[1:])
            window = np.concatenate([history.astype(frame.dtype), frame[:, None]], axis=1)
            batch[key] = np.concatenate(list(window.swapaxes(0, 1)), axis=1 if stack.axis == 0 else -1)
            next_histories.append(window[:, 1:].reshape(len(frame), -1))
            offset += size
        return batch, next_histories

    def _to_reward_units(self, values: Any) -> Array:
        return self._normalizer.unnormalize_reward(_to_array(values)) if self._normalizer else _to_array(values)

    def _run_lstm(self, observations: Any, lstm_states: Array) -> tuple[Array, Array, Array]:
        import torch
        from sb3_contrib.common.recurrent.type_aliases import RNNStates

        network = self._network
        layer_count, _, unit_count = network.lstm_hidden_state_shape
        tensors = torch.tensor(lstm_states, dtype=torch.float32, device=network.device)
        tensors = tensors.reshape(-1, LSTM_TENSOR_COUNT, layer_count, unit_count).permute(1, 2, 0, 3).contiguous()
        states = RNNStates((tensors[0], tensors[1]), (tensors[2], tensors[3]))
        episode_starts = tensors.new_zeros(len(lstm_states))  # an episode's first states are zero already
        probs = _compute_joint_probs(network.get_distribution(observations, states.pi, episode_starts)[0])
        _, values, _, states = network(observations, states, episode_starts, deterministic=True)
        next_states = torch.stack([*states.pi, *states.vf]).permute(2, 0, 1, 3).flatten(1)
        return probs, self._to_reward_units(values).ravel(), _to_array(next_states)

    def _run_network(
        self, batch: Batch, masks: Array | None, lstm_states: Array, with_values: bool
    ) -> tuple[Array, Array | None, Array]:
        network = self._network
        if network.training:
            network.set_training_mode(False)
        observations = network.obs_to_tensor(from_batch(batch))[0]
        if self.info.lstm_size:
            return self._run_lstm(observations, lstm_states)
        if hasattr(network, "quantile_net"):
            return self._to_reward_units(network.quantile_net(observations).mean(dim=1)), None, lstm_states
        if self.info.has_q_values:
            return self._to_reward_units(network.q_net(observations)), None, lstm_states
        options = {"action_masks": masks} if self.info.accepts_masks else {}
        probs = _compute_joint_probs(network.get_distribution(observations, **options))
        values = self._to_reward_units(network.predict_values(observations)).ravel() if with_values else None
        return probs, values, lstm_states

    @timed_call("act")
    def run_step(
        self, frames: Batch, masks: Array | None, hidden_states: Array, with_values: bool
    ) -> tuple[Array, Array | None, Array]:
        """Return the action scores, V if `with_values`, and the next hidden states for `frames` under `masks`.

        A row of `hidden_states` has an episode's LSTM states, and then its earlier frames.
        """
        import torch

        lstm_states, histories = np.hsplit(hidden_states, [self.info.lstm_size])
        try:
            with self._lock, torch.no_grad():
                frames = self._normalize_batch(frames) if self._normalizes_frames else frames
                batch, next_histories = self._stack_frames(frames, histories)
                batch = self._normalize_batch(batch) if self._normalizer and not self._normalizes_frames else batch
                scores, values, lstm_states = self._run_network(batch, masks, lstm_states, with_values)
        except USER_CODE_ERRORS as error:
            raise AgentError(f"{self.title} failed: {format_user_error(error):.400}") from error
        if not np.isfinite(scores).all():
            raise AgentError(f"{self.title} returned non-finite values; its training may have diverged")
        return scores, values, np.hstack([lstm_states, *next_histories])
