"""Every number of the network page equals that of an independent calculation in plain torch."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from qscope.agents.deep.analysis.step_trace import trace_last_step
from qscope.agents.deep.analysis.units import compute_activations, disable_units
from qscope.game.rendering.scene_renderer import create_view
from qscope.game.viewmodels.network.diagram import build_diagram, describe_unit
from qscope.game.viewmodels.network.generalization import compute_generalization
from qscope.game.viewmodels.network.inputs import shift_field
from qscope.game.viewmodels.network.state_slice import StateSlice
from qscope.game.worlds import open_world
from qscope.training.run import Run
from tests.game.network.helpers import create_run_arguments
from tests.game.network.reference_network import ReferenceNetwork

QUICK_RUNS = ["small", "cartpole", "tiny-net", "linear"]
ALL_RUNS = [
    *QUICK_RUNS,
    *(pytest.param(name, marks=pytest.mark.long) for name in ("fetch", "tensor", "pixels", "munch", "pong")),
]


def assert_close(actual, expected, tolerance=2e-4):
    """Assert agreement to `tolerance` of the largest expected magnitude, which allows for float32."""
    expected = expected.detach().numpy() if isinstance(expected, torch.Tensor) else np.asarray(expected)
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@cache
def trace_step(name):
    """Return one traced step, with references that are built from the checkpoint before it."""
    world, config, steps = create_run_arguments(name)
    run = Run.from_config(world, config)
    while run.steps < steps:
        run.advance(steps, should_evaluate=False)
    learner = run.learner
    before = learner.create_checkpoint()
    learner.is_tracing = True
    run.advance(run.steps + 1, should_evaluate=False)
    policy = learner.snapshot_policy()
    trace = trace_last_step(learner, policy)
    online, target = (ReferenceNetwork(policy, run.settings, before[key].copy()) for key in ("weights", "target"))
    with torch.no_grad():  # a change of the value scale rescales the head
        for network in online, target:
            head_size = sum(map(np.prod, policy.network.head.shapes))
            network.weights[-head_size:] *= before["scale"][0] / policy.parameters["scale"][0]
    observation = trace.update.observations[0].astype(float)
    state_slice = create_view(world).create_state_slice(observation)
    return SimpleNamespace(**locals(), update=trace.update)


def compute_reference_loss(step):
    update = step.update
    settings = step.run.settings
    with torch.no_grad():
        evaluator = (step.target if settings.target_network else step.online)(update.next_observations)[1]
        selector = step.online(update.next_observations)[1] if settings.double else evaluator
        next_values = evaluator.gather(1, selector.argmax(1, keepdim=True))[:, 0]
    targets = torch.tensor(update.rewards.copy()) + torch.tensor(update.discounts.copy()) * next_values
    predictions = step.online(update.observations)[1][range(len(targets)), update.actions]
    return next_values, targets, predictions, (targets - predictions).square().mean()


@pytest.mark.parametrize("name", ALL_RUNS)
def test_activations_and_feature_maps(name):
    step = trace_step(name)
    activations = compute_activations(step.update.online_before, step.update.observations)
    hidden, q_values = step.online(step.update.observations)
    for actual, expected in zip([*activations.hidden, activations.q_values], [*hidden, q_values], strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("name", ALL_RUNS)
def test_targets_loss_gradient_and_change_of_q(name):
    step = trace_step(name)
    update = step.update
    settings = step.run.settings
    next_values, targets, predictions, loss = compute_reference_loss(step)
    assert_close(update.next_values, next_values)
    assert_close(update.targets, targets)
    assert_close(update.predictions, predictions)
    assert update.loss == pytest.approx(loss.item(), rel=1e-3)
    (gradient,) = torch.autograd.grad(loss, step.online.weights)
    assert_close(update.gradient, gradient, 1e-3)

    updated = ReferenceNetwork(step.policy, settings, step.online.weights.detach().numpy())
    optimizer = torch.optim.Adam([updated.weights], update.learning_rate, (0.9, settings.beta2))
    optimizer.state[updated.weights] = {
        "step": torch.tensor(update.number - 1.0),
        "exp_avg": torch.tensor(step.before["adam_mean"], dtype=torch.float64),
        "exp_avg_sq": torch.tensor(step.before["adam_square"], dtype=torch.float64),
    }
    updated.weights.grad = gradient / step.policy.parameters["scale"][0] ** 2  # the optimizer works on scaled values
    optimizer.step()
    state_slice = step.state_slice or StateSlice.from_sample(step.observation, step.trace.replay_observations)
    observations = state_slice.valid_observations
    expected_changes = (updated(observations)[1] - step.online(observations)[1])[:, update.actions[0]]
    assert_close(compute_generalization(update, 0, state_slice).changes[state_slice.mask], expected_changes, 1e-2)
    assert_close(update.new_predictions, updated(update.observations)[1][range(len(targets)), update.actions])
    tau = settings.target_rate * (update.number % settings.target_every == 0)
    assert_close(update.target_weights_after, torch.lerp(step.target.weights, updated.weights, float(tau)), 1e-3)


def test_batch_holds_transitions_of_the_world_at_their_stated_ages():
    step = trace_step("small")
    update = step.update
    stored_observations = step.learner.replay_buffer.storage.observations[: step.run.steps, 0]
    assert step.trace.replay_size == step.run.steps
    assert (stored_observations[step.run.steps - 1 - update.ages] == update.observations).all()
    for row, action in enumerate(update.actions):
        next_state, reward, _ = step.world.step(update.observations[row].astype(float), action)
        assert next_state == pytest.approx(update.next_observations[row], abs=1e-5)
        assert reward == update.rewards[row]


def test_diagram_has_the_weights_maps_and_gradients_of_each_unit():
    step = trace_step("small")
    update = step.update
    sample = step.trace.replay_observations
    diagram = build_diagram(
        step.world, update.online_before, step.observation, step.state_slice, sample, gradient=update.gradient
    )
    hidden, q_values = step.online(step.state_slice.valid_observations)
    assert_close(diagram.q_map.reshape(-1, 2), q_values)
    for column, expected in zip(diagram.columns, hidden, strict=True):
        assert_close(column.maps.reshape(6, -1).T, expected)
    loss = compute_reference_loss(step)[-1]
    for layer, parameters in enumerate(step.online.dense_layers):
        gradients = torch.autograd.grad(loss, parameters, retain_graph=True)
        for actual, expected in (diagram.weights[layer], parameters), (diagram.gradients[layer], gradients):
            assert_close(actual.edges, expected[0], 1e-3)
            assert_close(actual.biases, expected[1], 1e-3)


@pytest.mark.long
def test_edges_of_one_hot_inputs_are_the_weights_of_the_active_inputs():
    step = trace_step("fetch")
    diagram = build_diagram(step.world, step.update.online_before, step.observation, step.state_slice, None)
    step.online(step.observation[None])
    active_inputs = np.flatnonzero(step.policy.encoding.encode(step.observation[None])[0])
    assert_close(diagram.weights[0].edges, step.online.dense_layers[0][0][active_inputs])


@pytest.mark.parametrize("name", ["small", "cartpole", pytest.param("pong", marks=pytest.mark.long)])
def test_disabled_unit_contributes_nothing_and_the_original_is_unchanged(name):
    step = trace_step(name)
    policy = step.update.online_before
    observations = step.update.observations
    original_values = policy(observations)
    for layer, activations in enumerate(step.online(observations)[0]):
        if activations.ndim == 2:
            unit_id = layer, int(activations.sum(0).argmax())
            values = disable_units(policy, [unit_id])(observations)
            assert_close(values, step.online(observations, unit_id)[1])
            assert (values != original_values).any()
    assert (policy(observations) == original_values).all()


@pytest.mark.long
@pytest.mark.parametrize(("name", "layer"), [("pixels", 0), ("pong", 0), ("pong", 1)])
def test_disabling_every_channel_makes_the_next_layer_ignore_the_image(name, layer):
    step = trace_step(name)
    policy = step.update.online_before
    observations = step.update.observations
    channel_count = compute_activations(policy, observations).hidden[layer].shape[1]
    blind_policy = disable_units(policy, [(layer, channel) for channel in range(channel_count)])
    for candidate, is_constant in (policy, False), (blind_policy, True):
        outputs = compute_activations(candidate, observations).hidden[layer + 1]
        outputs = outputs.max(axis=(2, 3)) if outputs.ndim > 2 else outputs
        assert np.allclose(outputs, outputs[0], atol=1e-6) == is_constant


def test_unit_is_dead_only_if_it_is_inactive_in_enough_states():
    step = trace_step("small")
    weights = step.policy.parameters["weights"].copy()
    weights[24:26] = -100, 100  # the first two biases
    policy = step.policy.with_weights(weights)
    sample = np.random.default_rng(0).normal(0, 0.1, (300, 4))
    diagram = build_diagram(step.world, policy, step.observation, step.state_slice, sample)
    assert diagram.columns[0].dead_mask[:2].tolist() == [True, False]
    assert "is dead" in describe_unit(diagram, 0, 0)
    assert " × angular velocity + 100.00)" in describe_unit(diagram, 0, 1)
    assert not build_diagram(step.world, policy, step.observation, step.state_slice, sample[:5]).columns[0].dead_mask[0]


@pytest.mark.parametrize("name", ["cartpole", "mountain-car", "fetch:6x3", "cliff", "munch:snack"])
def test_each_observation_of_a_slice_is_found_in_its_own_cell(name):
    world = open_world(name)
    state_slice = create_view(world).create_state_slice(world.sample_start(np.random.default_rng(0)))
    assert np.array_equal(state_slice.find_cells(state_slice.valid_observations), np.nonzero(state_slice.mask))


def test_edited_input_stops_at_the_last_valid_value():
    world = open_world("fetch:4")
    observation = np.array([1.0, 1, 0, 2, 2, 0])
    assert shift_field(world, observation, 0, 9)[0] == 3
    assert shift_field(world, observation, 0, -9)[0] == 0
