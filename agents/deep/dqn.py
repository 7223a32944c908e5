"""Deep Q-learning (Mnih et al., 2015), with Double DQN (van Hasselt et al., 2016) and n-step returns."""

from typing import Any

from qscope.agents.common.acting import should_continue
from qscope.agents.common.masks import apply_action_mask
from qscope.core.mdp import ILLEGAL_VALUE, Array

from .base import DeepQLearner
from .losses import compute_double_q_values, compute_mse_loss, compute_td_targets, gather_action_values
from .reporting import UpdateResult
from .transitions import Batch


class DQN(DeepQLearner):
    """The algorithm. `DeepQLearner` creates its parts, and handles checkpoints and reporting."""

    title = "Deep Q (DQN)"

    def run_training_loop(self, until_step: int) -> None:
        """Alternate a step of every environment with a gradient step, until the step count reaches `until_step`."""
        with self.network.isolate_torch():
            while should_continue(self.actor, until_step):
                observations = self.actor.envs.states
                self.update_input_moments(observations)
                q_values = self.network.predict(self.online, self.prepare_inputs(observations)) * self.value_scale
                q_values = apply_action_mask(self.world_spec, observations, q_values, ILLEGAL_VALUE)
                # The update is a callback, so that environments in another process can step while it runs.
                self.replay_buffer.step_envs(q_values, self._learn_from_replay)

    def _learn_from_replay(self) -> None:
        if self.replay_buffer.size < self.min_replay_size:
            self.clear_update_record()
            return
        self.calibrate_to_replay()
        self.replay_buffer.sample_into(self.batch)
        self.record_parameters()
        result = self._update_networks(self.batch)
        self.record_update(result)
        self.raise_if_diverged(result)

    def _update_networks(self, batch: Batch) -> UpdateResult:
        """Take one gradient step on `batch`, and then update the target network if that is due."""
        settings = self.settings
        scale = self.value_scale.item()  # the network's outputs are Q-values divided by this

        observations, inputs, next_inputs = self.prepare_batch(batch)
        next_values, targets = self.compute_targets(batch, observations[1], next_inputs)
        batch.targets[:, 0] = targets / scale

        outputs = self.network.forward(self.optimizer.trainable_parameters, inputs)
        predictions = gather_action_values(outputs, batch.actions)
        loss = compute_mse_loss(predictions, batch.targets)

        update_count = int(self.counters["updates"]) + 1
        self.counters["updates"] = update_count
        self.optimizer.minimize(loss, self.get_learning_rate(), settings.beta2, update_count)
        if update_count % settings.target_every == 0:
            self.target.apply_polyak_update(self.online, settings.target_rate)

        first_prediction = scale * predictions.detach().numpy().item(0)
        loss_value = loss.item() * scale**2
        return UpdateResult(update_count, loss_value, next_values, targets, observations[0, 0], first_prediction)

    def compute_targets(self, batch: Batch, next_observations: Array, next_inputs: Any) -> tuple[Array, Array]:
        """Return the values of `next_observations`, given as `next_inputs`, and the TD targets of `batch`."""
        settings = self.settings
        evaluator = self.network.predict(self.target if settings.target_network else self.online, next_inputs)
        is_double = settings.double and settings.target_network
        selector = self.network.predict(self.online, next_inputs) if is_double else evaluator
        selector = apply_action_mask(self.world_spec, next_observations, selector)
        next_values = compute_double_q_values(selector, evaluator) * self.value_scale
        return next_values, compute_td_targets(batch.samples["reward"], batch.samples["discount"], next_values)
