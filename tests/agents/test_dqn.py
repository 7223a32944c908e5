import numpy as np
import pytest
import torch

from qscope.agents.common.learner import Diverged
from qscope.game.worlds import BadInput, open_world
from tests.agents.helpers import LEFT, RIGHT, UP, create_maze, create_run, get_q_values, take_actions


def get_target_policy(run):
    """Return the target network of `run` as a policy."""
    return run.learner.create_policy(
        {**run.learner.snapshot_policy().parameters, "weights": run.learner.create_checkpoint()["target"]}
    )


@pytest.mark.parametrize(("double", "target_network"), [(True, True), (False, True), (True, False)])
def test_which_network_selects_the_next_action_and_which_evaluates_it(double, target_network):
    run = create_run("fetch:2", "dqn", double=double, target_network=target_network, target_rate=0.001, batch=64)
    run.advance_to(400)
    online = run.learner.snapshot_policy()
    target = get_target_policy(run)
    run.advance_to(run.steps + 1)
    batch = run.learner.batch
    next_states = batch.observations[1]
    assert (online(next_states).argmax(axis=1) != target(next_states).argmax(axis=1)).any()
    evaluator = target if target_network else online
    next_actions = (online if double else evaluator)(next_states).argmax(axis=1)
    targets = batch.samples["reward"] + batch.samples["discount"] * evaluator(next_states)[np.arange(64), next_actions]
    assert 10 * batch.targets[:, 0] == pytest.approx(targets, abs=1e-4)


def get_samples(run):
    """Return the last batch of `run` as a set of (x, action, reward sum, discount, next x)."""
    batch = run.learner.batch
    columns = batch.observations[0, :, 0], batch.actions[:, 0], batch.samples["reward"], batch.samples["discount"]
    return {tuple(row) for row in np.column_stack([*columns, batch.observations[1, :, 0]]).tolist()}


def test_n_step_sums_stop_at_termination_at_truncation_and_at_the_newest_transition():
    run = create_run(create_maze("S..G", max_steps=4), "dqn", worlds=1, n_step=3, gamma=0.5, batch=512)
    take_actions(run, RIGHT, RIGHT, RIGHT)  # terminated
    take_actions(run, UP, RIGHT, RIGHT, LEFT)  # truncated
    take_actions(run, LEFT)
    assert get_samples(run) == {
        (0, RIGHT, -1 - 0.5 + 2.5, 0, 3),
        (1, RIGHT, -1 + 5, 0, 3),
        (2, RIGHT, 10, 0, 3),
        (0, UP, -1.75, 0.125, 2),
        (0, RIGHT, -1.75, 0.125, 1),
        (1, RIGHT, -1.5, 0.25, 1),
        (2, LEFT, -1, 0.5, 1),
        (0, LEFT, -1, 0.5, 0),
    }


def test_n_step_sums_stay_in_one_environment_after_the_ring_buffer_wraps():
    """Each of the four starts is walled in and has its own reward."""
    world = create_maze(
        "S#S#S#S/A#B#C#D", cells={letter: {"reward": n} for n, letter in enumerate("ABCD", 1)}, max_steps=9
    )
    run = create_run(world, "dqn", n_step=4, replay_size=150, batch=64, epsilon=1)
    for _ in range(200):
        run.advance_to(run.steps + 1)
        assert all(start == end for start, *_, end in get_samples(run))


def test_without_replay_the_batch_is_the_newest_transition():
    run = create_run(create_maze("S..G"), "dqn", worlds=1, replay=False)
    assert get_samples(take_actions(run, RIGHT, RIGHT, LEFT)) == {(2, LEFT, -1, 0.9, 1)}


def test_failure_reward_and_failure_oversampling():
    run = create_run(create_maze("XS.G"), "dqn", worlds=1, loss_reward=-50, loss_copies=2, batch=512)
    take_actions(run, LEFT, RIGHT)
    assert get_samples(run) == {(1, LEFT, -50, 0, 0), (1, RIGHT, -1, 0.9, 2)}
    assert (run.learner.batch.actions == LEFT).mean() == pytest.approx(2 / 3, abs=0.08)


def test_the_target_network_follows_target_every_and_target_rate():
    run = create_run("fetch:2", "dqn", worlds=1, target_every=3, target_rate=0.25)
    first = run.learner.create_checkpoint()["target"]
    run.advance_to(2)
    assert np.array_equal(run.learner.create_checkpoint()["target"], first)
    run.advance_to(3)
    state = run.learner.create_checkpoint()
    assert state["target"] == pytest.approx(0.75 * first + 0.25 * state["weights"], abs=1e-6)


@pytest.mark.long
def test_updates_match_torchs_own_layers_and_adam():
    run = create_run("cartpole", "dqn", layers=(8,), layer_norm=True, beta2=0.99, normalise=False)
    reference = torch.nn.Sequential(
        torch.nn.Linear(4, 8), torch.nn.LayerNorm(8), torch.nn.ReLU(), torch.nn.Linear(8, 2)
    )
    tensors = [tensor for layer in run.policy.network_parameters.by_layer for tensor in layer]
    for parameter, tensor in zip(reference.parameters(), tensors, strict=True):
        parameter.data = (tensor.T if tensor.ndim == 2 else tensor).clone()
    adam = torch.optim.Adam(reference.parameters(), 0.003, (0.9, 0.99))
    encode = run.world.get_encoding("features").encode
    for _ in range(20):
        run.advance_to(run.steps + 1)
        batch = run.learner.batch
        predictions = reference(torch.tensor(encode(batch.observations[0]))).gather(1, torch.tensor(batch.actions))
        adam.zero_grad()
        torch.nn.functional.mse_loss(predictions, torch.tensor(batch.targets)).backward()
        adam.step()
    states = run.learner.get_stored_states()
    assert run.policy(states) == pytest.approx(10 * reference(torch.tensor(encode(states))).detach().numpy(), abs=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("value_scale", [0, 1, 30])
def test_values_are_in_reward_units_for_any_value_scale(value_scale):
    run = create_run(create_maze("SG"), "dqn", value_scale=value_scale, epsilon=1, learning_rate=0.01, batch=32)
    run.advance_to(4000)
    assert get_q_values(run)[0] == pytest.approx([8, 10, 8, 8], abs=0.3)


@pytest.mark.parametrize("name", ["fetch", "cartpole"])
@pytest.mark.parametrize("layer_norm", [True, False])
def test_a_learning_rate_of_10_is_caught_while_the_values_are_finite(name, layer_norm):
    run = create_run(name, "dqn", learning_rate=10, layers=(64, 64), layer_norm=layer_norm)
    with pytest.raises(Diverged, match="lower the learning rate"):
        run.advance_to(2000)
    assert np.isfinite(run.policy(run.learner.get_stored_states())).all()


def test_an_unsupported_input_or_an_oversized_network_is_rejected():
    with pytest.raises(BadInput, match="no pixels input"):
        create_run("cartpole", "dqn", input="pixels")
    with pytest.raises(BadInput, match="smaller layers"):
        create_run(open_world("fetch:16"), "dqn", input="tensor", layers=(1024,) * 4)


@pytest.mark.parametrize(("schedule", "halfway"), [("constant", 0.01), ("linear", 0.00505), ("exponential", 0.001)])
def test_the_learning_rate_waits_and_then_follows_its_schedule(schedule, halfway):
    schedule_settings = {"learning_rate_wait_steps": 10, "learning_rate_steps": 30, "learning_rate_end": 0.0001}
    run = create_run(
        "fetch:2", "dqn", worlds=1, learning_rate=0.01, learning_rate_schedule=schedule, **schedule_settings
    )
    rates = []
    for steps in (10, 20, 40):
        run.advance_to(steps)
        rates.append(run.learner.get_metrics()["learning_rate"])
    assert rates == pytest.approx([0.01, halfway, 0.01 if schedule == "constant" else 0.0001])


def test_rescaling_for_a_larger_reward_changes_no_q_value():
    world = create_maze("S..G", step_reward=-0.01, cells={"G": {"reward": 500}})
    run = take_actions(create_run(world, "dqn", worlds=1, value_scale=0, learning_rate=0.01), LEFT, LEFT, RIGHT, RIGHT)
    run.add_intervention(settings=run.settings.model_copy(update={"learning_rate": 1e-12}))
    before = get_q_values(run)
    assert before.any() and run.policy.parameters["scale"] == pytest.approx(0.1)
    take_actions(run, RIGHT)
    assert run.policy.parameters["scale"] == pytest.approx(10 * 500.04 / 5)  # ten times the mean reward
    np.testing.assert_allclose(get_q_values(run), before, rtol=1e-3, atol=1e-6)


def test_the_torch_thread_count_is_preserved():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    run = create_run("fetch:2", "dqn")
    run.advance_to(8)
    get_q_values(run)
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)


def test_a_restored_checkpoint_is_not_aliased_by_later_updates():
    learner = create_run("fetch:2", "dqn").learner
    learner.learn(40)
    checkpoint = learner.create_checkpoint()
    expected = {name: checkpoint[name].copy() for name in ("weights", "target", "adam_mean", "adam_square")}
    for _ in range(2):
        learner.learn(80)
        learner.restore_checkpoint(checkpoint)
        for name, array in expected.items():
            assert np.array_equal(learner.get_state_arrays()[name], array), name
