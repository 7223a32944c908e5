"""Baseline pixel DQN in plain torch. Steps and images are lookups, so the network dominates its time."""

import copy

import numpy as np
import torch
from torch import nn

from qscope.agents.common.exploration import interpolate_schedule
from qscope.agents.common.settings import LINEAR
from qscope.core.mdp import Array

from .harness import Harness
from .lookup_env import build_transition_table

IMAGE_SIZE = 40
STRIDE = 8
CHANNELS = 16

torch.set_num_threads(1)


def _build_network(layers: tuple[int, ...], action_count: int) -> nn.Sequential:
    sizes = [CHANNELS * (IMAGE_SIZE // STRIDE) ** 2, *layers]
    network = nn.Sequential(nn.Conv2d(3, CHANNELS, STRIDE, STRIDE), nn.Flatten())
    for input_size, output_size in zip(sizes, [*layers, action_count], strict=True):
        network.extend([nn.LayerNorm(input_size), nn.ReLU(), nn.Linear(input_size, output_size)])
    return network


def train(harness: Harness) -> None:
    world = harness.world
    settings = harness.settings
    rng = np.random.default_rng(harness.seed)
    with harness.pause_timer():
        transitions = np.array(build_transition_table(world), float)
        next_states = transitions[..., 0].astype(int)
        rewards = transitions[..., 1] / settings.value_scale
        is_terminated = transitions[..., 2] > 0
        small_images = torch.from_numpy(world.get_encoding("pixels").encode(world.states)).permute(0, 3, 1, 2)
        images = nn.functional.interpolate(small_images, IMAGE_SIZE).contiguous()
        start_indices = world.list_starts()[0]
    torch.manual_seed(harness.seed)
    online_network = _build_network(settings.layers, world.n_actions)
    target_network = copy.deepcopy(online_network)
    optimizer = torch.optim.Adam(online_network.parameters(), betas=(0.9, settings.beta2), fused=True)

    @torch.no_grad()
    def predict(network: nn.Module, state_indices: Array) -> Array:
        return network(images.index_select(0, torch.from_numpy(state_indices))).numpy()

    def compute_q_values(states: Array) -> Array:
        return predict(online_network, world.get_state_indices(states)) * settings.value_scale

    replay_buffer = np.zeros((settings.steps, 2), int)
    env_count = settings.worlds
    state_indices = rng.choice(start_indices, env_count)
    episode_steps = np.zeros(env_count, int)
    harness.start_training_timer()
    for steps in range(env_count, settings.steps + 1, env_count):
        epsilon = interpolate_schedule(LINEAR, settings.epsilon, settings.epsilon_end, steps / settings.explore_steps)
        actions = predict(online_network, state_indices).argmax(axis=1)
        actions = np.where(rng.random(env_count) < epsilon, rng.integers(world.n_actions, size=env_count), actions)
        replay_buffer[steps - env_count : steps] = np.column_stack([state_indices, actions])
        done = is_terminated[state_indices, actions] | (episode_steps + 1 >= world.max_steps)
        state_indices = np.where(done, rng.choice(start_indices, env_count), next_states[state_indices, actions])
        episode_steps = np.where(done, 0, episode_steps + 1)

        batch_indices = rng.integers(max(0, steps - settings.replay_size), steps, settings.batch)
        batch_states, batch_actions = replay_buffer[batch_indices].T.copy()
        next_values = np.where(
            is_terminated[batch_states, batch_actions],
            0,
            predict(target_network, next_states[batch_states, batch_actions]).max(axis=1),
        )
        td_targets = torch.from_numpy(rewards[batch_states, batch_actions] + settings.gamma * next_values).float()
        q_values = online_network(images.index_select(0, torch.from_numpy(batch_states)))
        predictions = q_values[np.arange(len(batch_states)), batch_actions]
        optimizer.zero_grad()
        nn.functional.mse_loss(predictions, td_targets).backward()
        optimizer.param_groups[0]["lr"] = settings.compute_learning_rate(steps)
        optimizer.step()
        with torch.no_grad():
            for target_parameter, online_parameter in zip(
                target_network.parameters(), online_network.parameters(), strict=True
            ):
                target_parameter.lerp_(online_parameter, settings.target_rate)
        if not harness.record_progress(steps, compute_q_values, steps + env_count > settings.steps):
            break
