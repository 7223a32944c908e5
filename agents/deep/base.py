"""Everything in a deep Q-learner but the algorithm and its reporting: construction, calibration and checkpoints."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from qscope.agents.common.learner import Diverged, UnsupportedEnvError
from qscope.agents.common.policy import Arrays, Policy
from qscope.core.jit import compiled
from qscope.core.mdp import Array, HostedEnvBatch, ImageEnvBatch, WorldSpec

from .foreground import estimate_background
from .frame_buffer import TRANSIENT_PREFIX, FrameReplayBuffer
from .input_selection import list_input_names, remove_inputs
from .losses import compute_double_q_values, compute_td_targets
from .normalization import create_moments, update_moments
from .policy import QNetworkPolicy
from .replay_buffer import REWARD_SAMPLE_SIZE, HostedReplayBuffer, ReplayBuffer, SynchronousReplayBuffer
from .reporting import ReportingLearner, UpdateResult
from .settings import DQNSettings
from .transitions import Batch

if TYPE_CHECKING:
    from .heads import Head
    from .networks import QNetwork

MAX_PARAMETER_COUNT = 5_000_000
MAX_REPLAY_ELEMENTS = 25_000_000  # transitions × observation size
DEFAULT_FRAME_BYTES = 450_000_000
MAX_FRAME_BYTES = 4_000_000_000
BACKGROUND_SAMPLE_SIZE = 300
INITIAL_VALUE_SCALE = 10  # until rewards have been observed
DIVERGENCE_THRESHOLD = 100  # as a multiple of the largest return that the observed rewards allow
MAX_PARAMETER_RMS = 20
PARAMETER_CHECK_INTERVAL = 16  # in updates


# This runs on every update, where the equivalent NumPy calls slow a step measurably.
@compiled
def _compute_max_magnitude(values: Array) -> float:
    magnitude = 0.0
    for index in range(len(values)):
        magnitude = max(magnitude, abs(values[index]))
    return magnitude


def _compute_max_replay_size(world_spec: WorldSpec, frame_bytes: int) -> int:
    if world_spec.frames:
        return frame_bytes * world_spec.frames.count // world_spec.frames.size
    return MAX_REPLAY_ELEMENTS // world_spec.state_size


class DeepQLearner(ReportingLearner):
    """Owns the network, its online and target parameters, the optimizer and the replay buffer."""

    family = "net"
    menu_category = "Function approximation"
    Settings = DQNSettings
    can_diverge = True
    can_use_replica = False

    # Construction

    @classmethod
    def get_default_overrides(cls, world_spec: WorldSpec, family_defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `replay_size` of `family_defaults`, capped by the observation size of `world_spec`."""
        size = family_defaults.get("replay_size", cls.Settings.model_fields["replay_size"].default)
        return {"replay_size": min(size, _compute_max_replay_size(world_spec, DEFAULT_FRAME_BYTES))}

    @classmethod
    def get_inapplicable_settings(cls, world_spec: WorldSpec) -> dict[str, str]:
        """Return the settings that have no effect on `world_spec`, each with the reason."""
        inapplicable = {}
        if "features" not in world_spec.input_types:
            inapplicable["without_inputs"] = f"{world_spec.title} has no input features"
        if world_spec.frames:
            return inapplicable | {"loss_copies": "each frame is stored once"}
        return inapplicable | {"life_ends": f"{world_spec.title} does not count lives"}

    @classmethod
    def validate_settings(cls, world_spec: WorldSpec, settings: Any) -> str | None:
        """Return an error message if `settings` are invalid for `world_spec`, else None."""
        if (reason := super().validate_settings(world_spec, settings)) or not settings.without_inputs:
            return reason
        if settings.input != "features":
            return f"without_inputs removes features, and the input is {settings.input}"
        names = list_input_names(world_spec.get_encoding("features"))
        if unknown_names := [name for name in settings.without_inputs if name not in names]:
            return f"{world_spec.title} has no input {unknown_names[0]!r:.40}; choose from {', '.join(names):.200}"
        return "a network needs at least one input" if set(names) <= set(settings.without_inputs) else None

    def __init__(self, world_spec: WorldSpec, settings: DQNSettings, seed: int) -> None:
        from .optimizer import Adam

        self.network = self.create_network(world_spec, settings)
        if self.network.parameter_count > MAX_PARAMETER_COUNT:
            raise UnsupportedEnvError(
                f"this network has {self.network.parameter_count:,} parameters; "
                f"the limit is {MAX_PARAMETER_COUNT:,}, so use smaller layers"
            )
        max_replay_size = _compute_max_replay_size(world_spec, MAX_FRAME_BYTES)
        if settings.replay_size > max_replay_size:
            raise UnsupportedEnvError(f"replay_size must be at most {max_replay_size:,} on {world_spec.title}")
        super().__init__(world_spec, settings, seed, settings.worlds)
        self.is_transferable = bool(self.network.encoding.plane_names)
        self._is_warm_started = False

        self.value_scale = np.array([settings.value_scale or INITIAL_VALUE_SCALE], np.float64)  # Q for an output of 1
        self.input_statistics = self._create_input_statistics()
        weights = self._create_weights(seed)
        self.online = self.network.load_parameters(weights)
        self.target = self.network.load_parameters(weights)
        self.optimizer = Adam(self.online)
        self.replay_buffer = self._create_replay_buffer()
        self.counters = self.replay_buffer.counters
        self.update_settings(settings)
        self.create_update_record()
        self._compile_update()

    def _compile_update(self) -> None:
        """Compile the functions that an update calls, so that compiling is not timed as training."""
        with self.network.isolate_torch():
            outputs = self.network.predict(self.online, self.prepare_inputs(self.actor.envs.states))
        compute_double_q_values(outputs, outputs)
        values = np.zeros(len(self.batch.samples))
        compute_td_targets(self.batch.samples["reward"], self.batch.samples["discount"], values)
        _compute_max_magnitude(values)

    def create_network(self, world_spec: WorldSpec, settings: DQNSettings) -> "QNetwork":
        """Return the architecture for `world_spec` and `settings`."""
        from .networks import QNetwork
        from .torsos import create_torso

        if settings.input not in world_spec.input_types:
            raise UnsupportedEnvError(
                f"{world_spec.title} has no {settings.input} input; use {' or '.join(world_spec.input_types)}"
            )
        encoding = remove_inputs(world_spec.get_encoding(settings.input), settings.without_inputs)
        torso = create_torso(encoding, settings)
        return QNetwork(encoding, torso, self.create_head(torso.output_size, world_spec.n_actions))

    def create_head(self, feature_count: int, action_count: int) -> "Head":
        """Return the head that maps `feature_count` features to `action_count` outputs."""
        from .heads import LinearHead

        return LinearHead(feature_count, action_count)

    def _create_weights(self, seed: int) -> Array:
        from .layers import Initializer

        initializer = Initializer(np.random.default_rng(seed), self.settings.weights)
        head_initializer = initializer
        if self.network.encoding.frames or not self.settings.value_scale:
            head_initializer = Initializer(initializer.rng, "zeros")  # noise could dominate small or sparse rewards
        return self.network.create_weights(initializer, head_initializer, self.settings.initial_q / self.value_scale[0])

    def _create_input_statistics(self) -> dict[str, Array]:
        statistics = {}
        if self.settings.normalise and self.settings.input == "features":
            statistics["moments"] = create_moments(self.network.encoding.shape[0])
        if self.world_spec.frames:
            statistics["background"] = np.zeros(self.world_spec.frames[1:], np.uint8)
            statistics["contrast"] = np.full(1, 255.0)
        return statistics

    def _create_replay_buffer(self) -> ReplayBuffer:
        if self.world_spec.frames:
            return FrameReplayBuffer(self.world_spec, self.actor, self.settings, cast(ImageEnvBatch, self.envs))
        if isinstance(self.envs, HostedEnvBatch):
            return HostedReplayBuffer(self.world_spec, self.actor, self.settings, self.envs)
        return SynchronousReplayBuffer(self.world_spec, self.actor, self.settings)

    def update_settings(self, settings: DQNSettings) -> None:
        """Apply `settings` from the next step on."""
        super().update_settings(settings)
        self.batch = self.replay_buffer.create_batch(settings.batch if settings.replay else settings.worlds)
        warmup_steps = min(settings.warmup_steps, settings.replay_size)
        self.min_replay_size = max(warmup_steps, 1 if settings.replay else settings.n_step * self.env_count)
        self.update_condition = f"{self.min_replay_size:,} transitions in its replay buffer"

    # Inputs and their calibration

    def prepare_inputs(self, observations: Array) -> Any:
        """Return the network's inputs for `observations`."""
        return self.network.prepare_inputs(observations, self.input_statistics)

    def prepare_batch(self, batch: Batch) -> tuple[Array, Any, Any]:
        """Return the observations [2, sample] of `batch`, and the network's inputs for s and for s′."""
        rows = batch.observations
        observations = self.replay_buffer.decode_observations(rows.reshape(-1, rows.shape[2]))
        inputs, next_inputs = self.prepare_inputs(observations).chunk(2)
        return observations.reshape(2, rows.shape[1], -1), inputs, next_inputs

    def update_input_moments(self, observations: Array) -> None:
        """Merge `observations` into the running moments, if inputs are normalized."""
        if "moments" in self.input_statistics:
            encoded = self.network.encoding.encode(observations)
            update_moments(self.input_statistics["moments"], encoded, self.step_counters["steps"])

    def calibrate_to_replay(self) -> None:
        """Fit the image background (once) and the value scale to the contents of the replay buffer."""
        if "background" in self.input_statistics and not (self.counters["updates"] or self._is_warm_started):
            self._fit_background()
        if not self.settings.value_scale:
            self._fit_value_scale()

    def _fit_background(self) -> None:
        buffer = self.replay_buffer
        indices = buffer.get_strided_indices(BACKGROUND_SAMPLE_SIZE, buffer.size)
        observations = buffer.decode_observations(buffer.storage.observations[indices, 1])
        background, contrast = estimate_background(self.network.encoding.encode(observations))
        self.input_statistics["background"][:] = background
        self.input_statistics["contrast"][0] = contrast

    def _fit_value_scale(self) -> None:
        """Set `value_scale` from the rewards, and rescale the head so that no Q-value changes."""
        old_scale = float(self.value_scale[0])
        max_reward = self.counters["largest_reward"]
        is_sampling_rewards = self.counters["stored"] <= REWARD_SAMPLE_SIZE or not self.counters["updates"]
        if not max_reward > (0 if is_sampling_rewards else old_scale):
            return
        scale = max(max_reward, 10 * self.replay_buffer.compute_mean_abs_reward(), abs(self.settings.initial_q))
        # A warm start's scale may come from rewards that this run has not observed yet, so it never decreases.
        if scale > old_scale or (scale < old_scale and not self._is_warm_started):
            self.network.scale_outputs(self.online, old_scale / scale)
            self.network.scale_outputs(self.target, old_scale / scale)
            self.value_scale[0] = scale

    def raise_if_diverged(self, result: UpdateResult) -> None:
        """Raise Diverged if the values in `result`, or the parameters, are implausibly large."""
        magnitude = _compute_max_magnitude(result.next_values) + math.sqrt(result.loss)
        has_diverged = False
        if not magnitude < DIVERGENCE_THRESHOLD * self.value_scale.item():  # the negation also catches NaN
            horizon = 1 / max(1 - self.settings.gamma, 1 / self.world_spec.max_steps)
            max_return = max(self.counters["largest_reward"] * horizon, abs(self.settings.initial_q))
            has_diverged = not magnitude < DIVERGENCE_THRESHOLD * max_return
        if result.update_count % PARAMETER_CHECK_INTERVAL == 0:
            # Huge weights can deactivate every ReLU, which leaves the outputs finite.
            has_diverged |= self.online.compute_root_mean_square() > MAX_PARAMETER_RMS
        if has_diverged:
            advice = f"lower the learning rate from {self.get_learning_rate():g}"
            raise Diverged(f"the Q-values diverged, far beyond any return that the rewards allow; {advice}")

    # Parameters and checkpoints. Tensors are copied out by get_state and in by set_state, and never aliased.

    def get_parameters(self) -> dict[str, Array]:
        """Return the arrays that define the policy. `weights` is a copy, which `warm_start` can load."""
        return {"weights": self.online.get_state(), "scale": self.value_scale, **self.input_statistics}

    def create_policy(self, parameters: Arrays) -> Policy:
        """Return the policy that has `parameters` and the current exploration."""
        return QNetworkPolicy(
            self.world_spec, self.network, parameters, self.exploration, self.settings.units_description
        )

    def warm_start(self, parameters: Arrays) -> None:
        """Warm-start the online and target networks from `parameters`."""
        super().warm_start(parameters)
        self._is_warm_started = True
        self.online.set_state(parameters["weights"])
        with self.network.isolate_torch():
            self.target.apply_polyak_update(self.online, 1)

    def get_state_arrays(self) -> dict[str, Array]:
        """Return every array that exact resuming needs. Tensors are copied, and `restore_checkpoint` loads them."""
        return {
            **super().get_state_arrays(),
            "target": self.target.get_state(),
            **self.optimizer.get_state(),
            **self.replay_buffer.get_arrays(),
            "sampled": self.recorded_observation,
        }

    def get_used_row_counts(self) -> dict[str, int]:
        """Return the number of filled rows of each array that grows."""
        return {**super().get_used_row_counts(), **self.replay_buffer.get_row_counts()}

    def create_checkpoint(self) -> dict[str, Array]:
        """Return a copy of the learner's state."""
        return {**super().create_checkpoint(), **self.replay_buffer.get_transient_state()}

    def restore_checkpoint(self, checkpoint: Arrays) -> None:
        """Load the state in `checkpoint`."""
        super().restore_checkpoint(checkpoint)
        self.update_trace = None
        self._update_settings = None
        self.online.set_state(checkpoint["weights"])
        self.target.set_state(checkpoint["target"])
        self.optimizer.set_state(checkpoint)
        self.replay_buffer.set_transient_state(checkpoint)

    @classmethod
    def to_saved_arrays(cls, world_spec: WorldSpec, arrays: Arrays) -> Arrays:
        """Return `arrays` without those that are valid only in this process, whatever the `world_spec`."""
        return {name: array for name, array in arrays.items() if not name.startswith(TRANSIENT_PREFIX)}

    def can_replay_run(self, checkpoint: Arrays, steps: int) -> bool:
        """Return whether resuming from `checkpoint` reproduces the run up to step `steps`."""
        return self.replay_buffer.can_reproduce(checkpoint, steps)

    @property
    def has_lost_replay(self) -> bool:  # type: ignore[override]
        """Whether a checkpoint was restored without the contents of its replay buffer."""
        return self.replay_buffer.is_invalidated

    def reset_episodes(self) -> None:
        """Abandon the current episodes and start new ones."""
        super().reset_episodes()
        self.replay_buffer.reset_episodes()

    def get_index_bounds(self) -> dict[str, tuple[int, int]]:
        """Return the valid range of each saved integer that is used as an index."""
        return {**super().get_index_bounds(), **self.replay_buffer.get_index_ranges()}

    def get_stored_states(self) -> Array:
        """Return every observation that a save holds."""
        return np.vstack(
            [super().get_stored_states(), self.recorded_observation, self.replay_buffer.get_saved_observations()]
        )
