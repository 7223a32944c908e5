import hashlib
from functools import partial

import numpy as np
import pytest
import torch

import qscope
from qscope.agents.deep.analysis.inspection import compute_saliency, find_largest_td_errors
from qscope.agents.deep.foreground import KernelGeometry, compute_foreground_mask, extract_patches
from qscope.core.mdp import FrameSpec
from qscope.game.worlds import BadInput, open_world
from qscope.storage.saves import read_save, write_save
from qscope.training.interactive.controller import TrainingController
from qscope.training.interactive.history import CheckpointHistory
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import create_default_run, create_run
from tests.game.worlds.gymnasium.image_envs import Catch, StepEncodingEnv

SMALL_SETTINGS = {"worlds": 4, "batch": 8, "warmup_steps": 40, "replay_size": 300, "layers": (16,), "max_steps": 50}


@pytest.mark.long
@pytest.mark.parametrize(
    "frames", [FrameSpec(3, 53, 40, 1), FrameSpec(1, 10, 10, 4), FrameSpec(1, 42, 37, 3), FrameSpec(1, 2, 56, 5)]
)
def test_patches_match_torch_unfold_without_the_background_patches(frames):
    rng = np.random.default_rng(0)
    kernel = KernelGeometry.from_frames(frames)
    background = rng.integers(256, size=frames[1:], dtype=np.uint8)
    images = np.where(rng.random((6, *frames)) < 0.002, 7, background).astype(np.uint8)
    images[0] = background
    images[1, -1, -1, -1] = ~background[-1, -1]
    mask = compute_foreground_mask(images, background, kernel)
    patches = np.empty((mask.sum(), kernel.pixel_size**2 * frames.count * frames.channels), np.float32)
    indices = extract_patches(images, background, 2.0, kernel, mask, patches)
    differences = (images - background.astype(np.float32)) / 2
    padded = torch.tensor(np.pad(differences, [(0, 0), (0, 0), (0, 12), (0, 12), (0, 0)]))
    unfolded = padded.unfold(2, kernel.pixel_size, kernel.block_size).unfold(3, kernel.pixel_size, kernel.block_size)
    expected = unfolded[:, :, : kernel.rows, : kernel.columns].permute(0, 2, 3, 1, 5, 6, 4).flatten(3).numpy()
    assert np.array_equal(mask, expected.any(axis=3)) and mask[1].any() and not mask[0].any()
    assert np.array_equal(patches, expected[mask])
    image, row, column = np.nonzero(mask)
    expected_indices = [image * kernel.rows + row, image * kernel.columns + column, row * kernel.columns + column]
    assert np.array_equal(indices, expected_indices)


@pytest.mark.long
@pytest.mark.parametrize("max_length", [1, 9])
def test_each_sample_has_the_observed_frames_and_rewards_after_the_ring_buffer_wraps(max_length):
    world = open_world(partial(StepEncodingEnv, max_length))
    run = Run.from_config(
        world,
        RunConfig.from_world(
            world,
            overrides={"worlds": 8, "n_step": 3, "gamma": 0.5, "warmup_steps": 50, "replay_size": 200, "layers": (4,)},
        ),
    )
    decode = run.learner.replay_buffer.decode_observations
    for steps in range(400, 8000, 400):
        run.learner.learn(steps)
        batch = run.learner.batch
        before, after = (decode(rows)[:, :3].astype(int) for rows in batch.observations)
        for (stamp, age, length), next_observation, sample in zip(before, after, batch.samples, strict=True):
            n_steps = sample["n_steps"]
            assert next_observation.tolist() == [stamp, age + n_steps, length]
            assert sample["reward"] == sum(0.5**delay * (age + 1 + delay) for delay in range(n_steps))
            assert sample["discount"] == (0 if age + n_steps == length and stamp % 2 else 0.5**n_steps)
    store = run.learner.replay_buffer.frame_store
    assert store.counters["frame_count"] > 2 * len(store.frames)


@pytest.mark.long
@pytest.mark.parametrize(("rewards", "expected_reward"), [("given", 10), ("root", 10**0.5), ("sign", 1)])
def test_rewards_are_transformed_for_learning_but_not_for_the_return(rewards, expected_reward):
    run = create_default_run(
        "atari:ms-pacman", **{**SMALL_SETTINGS, "worlds": 1, "max_steps": 120, "warmup_steps": 300}, rewards=rewards
    )
    run.learner.learn(120)
    stored_rewards = run.learner.replay_buffer.storage.transitions["reward"]
    assert set(stored_rewards.tolist()) == {0, expected_reward} and run.curve["total_score"] == 10 * np.count_nonzero(
        stored_rewards
    )
    assert bool(run.policy.units_note) == (rewards != "given")


@pytest.mark.long
@pytest.mark.parametrize("life_ends", [True, False])
def test_a_lost_life_is_terminal_only_in_the_replay_buffer(life_ends):
    run = create_default_run("atari:breakout", worlds=1, warmup_steps=1000, replay_size=1000, life_ends=life_ends)
    while not run.episodes:
        run.learner.learn(run.steps + 1)
    assert np.count_nonzero(run.learner.replay_buffer.storage.transitions["status"]) == (5 if life_ends else 1)


def create_pong_controller():
    controller = TrainingController()
    options = dict(SMALL_SETTINGS)
    world = open_world("atari:pong", {"max_steps": options.pop("max_steps")})
    controller.start_run(world, RunConfig.from_world(world, overrides=options))
    return controller


def step_until(controller, steps):
    while controller.run.steps < steps:
        controller.step_forward()


def compute_digest(array):
    """Return a short digest, since pytest takes hours to print the difference of two large byte strings."""
    return hashlib.sha256(array.tobytes()).hexdigest()


def compute_state_digests(controller):
    arrays = controller.run.learner.get_state_arrays()
    return {name: compute_digest(arrays[name]) for name in ("weights", "target", "states", "rng", "screens", "clock")}


@pytest.mark.long
def test_back_is_exact_in_the_recent_past_and_an_older_checkpoint_resumes_with_an_empty_replay_buffer(
    tmp_path, monkeypatch
):
    # The number of periodic checkpoints depends on the machine's speed, and they can evict those of this test.
    monkeypatch.setattr(CheckpointHistory, "add_checkpoint_if_due", lambda history: None)
    controller = create_pong_controller()
    expected = {}
    for steps in 200, 2600, 2900, 2996, 3000, 3100:
        step_until(controller, steps)
        expected[steps] = compute_state_digests(controller)
        if steps in (200, 2600, 3000):
            controller.active_history.add_checkpoint()
    controller.jump_to_step(3000)
    controller.step_back()
    while controller.rewind:
        controller.run_slice()
    assert compute_state_digests(controller) == expected[2996]
    controller.jump_to_step(200)
    assert compute_state_digests(controller) == expected[200] and controller.run.learner.has_lost_replay
    with pytest.raises(BadInput, match="no longer in the replay buffer"):
        controller.step_back()
    controller.jump_to_step(2600)
    step_until(controller, 2900)
    assert compute_state_digests(controller) == expected[2900]
    controller.jump_to_step(3000)
    step_until(controller, 3100)
    assert compute_state_digests(controller) == expected[3100]

    autosaves = []
    controller.autosave = autosaves.append
    controller.jump_to_step(200)
    step_until(controller, 300)
    assert [run_state.checkpoint.steps for run_state in autosaves] == [
        3100
    ] and controller.active_history.end_step == 300
    assert controller.run.learner.replay_buffer.size == 100
    write_save(tmp_path / "run.qscope", controller.get_run_state())
    run_state = read_save(tmp_path / "run.qscope")
    replayed = Run.from_state_at_start(run_state)
    replayed.advance_to(300)
    assert (
        compute_digest(replayed.learner.get_state_arrays()["weights"]) == compute_state_digests(controller)["weights"]
    )


@pytest.mark.long
def test_a_save_is_small_and_resuming_warns_of_the_missing_replay_buffer(tmp_path, caplog):
    agent = qscope.train("atari:pong", steps=120, warmup_steps=48, max_steps=20, initial_q=1)
    assert agent.save(path := tmp_path / "pong.qscope").stat().st_size < 10**7
    screens = np.random.default_rng(0).integers(256, size=(4, 210, 160, 3), dtype=np.uint8)
    assert (
        np.array_equal(qscope.load(path).q_values(screens), agent.q_values(screens)) and agent.q_values(screens).any()
    )
    first, second = (qscope.train(resume=source, steps=240) for source in (path, agent))
    assert np.array_equal(first.q_values(screens), second.q_values(screens))
    assert not np.array_equal(first.q_values(screens), agent.q_values(screens))
    assert "omits the replay" in caplog.text


@pytest.mark.long
@pytest.mark.parametrize(("form", "extras"), [*((form, False) for form in Catch.FORMS), ("planes", True)])
def test_images_of_every_format_are_learned(form, extras):
    steps = {"steps": 24_000, "explore_steps": 8000, "learning_rate_steps": 24_000, "learning_rate_wait_steps": 8000}
    agent = qscope.train(partial(Catch, form, extras), **steps)
    env = Catch(form, extras)
    assert agent.solved
    for seed in range(10):
        observation = env.reset(seed=seed)[0]
        done = False
        while not done and not extras:  # a bare observation carries no mask
            observation, reward, done, _, _ = env.step(agent.act(observation))
        assert extras or reward == 1


@pytest.mark.long
@pytest.mark.parametrize("form", Catch.FORMS)
def test_an_external_agent_receives_raw_observations(form):
    def act(observation):
        env = Catch(form)
        for env.x, env.y, env.bat in np.ndindex(7, 7, 7):
            if np.array_equal(env._observe()[0], observation):
                return 1 + np.sign(env.x - env.bat)
        raise AssertionError("no state of the environment has this observation")

    assert qscope.evaluate(act, partial(Catch, form), episodes=2).win_rate == 1


def test_an_image_outside_its_space_is_a_finding():
    class OutOfRangeImageEnv(Catch):
        def _observe(self):
            return 3 * super()._observe()[0], {}

    assert [finding["kind"] for finding in qscope.check(partial(OutOfRangeImageEnv, "first")).findings] == [
        "outside-space"
    ]


@pytest.mark.long
def test_image_saliency_equals_the_q_change_when_a_region_is_set_to_the_background():
    run = create_default_run("atari:pong", **SMALL_SETTINGS, initial_q=1)
    run.learner.learn(160)
    policy = run.policy
    state = run.learner.actor.envs.states[0]
    saliency = compute_saliency(policy, state).changes
    assert saliency.shape == (14, 10) and 0 < np.count_nonzero(saliency) < 30
    for row, column in np.argwhere(saliency >= 0)[::3]:
        occluded = state.reshape(3, 53, 40).copy()
        region = np.s_[4 * row : 4 * row + 4, 4 * column : 4 * column + 4]
        occluded[:, *region] = policy.parameters["background"][..., 0][region]
        assert saliency[row, column] == pytest.approx(
            np.abs(policy(occluded.reshape(1, -1)) - policy(state[None])).max(), abs=1e-6
        )


def test_feature_saliency_equals_the_q_change_when_a_feature_is_set_to_zero():
    run = create_run("cartpole", "dqn", normalise=False)
    run.learner.learn(2000)
    state = np.array([0.5, -1, 0.1, 0])
    saliency = compute_saliency(run.policy, state)
    assert saliency.names == ("position", "velocity", "angle", "angular velocity")
    assert saliency.changes == pytest.approx(
        np.abs(run.policy(state * (1 - np.eye(4))) - run.policy(state[None])).max(axis=1), abs=1e-4
    )


def test_the_largest_td_errors_are_found_without_changing_the_learner():
    run = create_run("fetch:2", "dqn", replay_size=2000, n_step=1, target_network=False, gamma=0.9)
    run.learner.learn(1280)
    learner = run.learner
    before = learner.create_checkpoint()
    largest, searched_count = find_largest_td_errors(learner, 3)
    steps = learner.replay_buffer.storage.transitions[:1280]
    states = learner.replay_buffer.storage.observations[:1280]
    targets = steps["reward"] + 0.9 * (steps["status"] < 2) * run.policy(states[:, 1]).max(axis=1)
    errors = np.abs(targets - run.policy(states[:, 0])[np.arange(1280), steps["action"]])
    by_state = {
        state.tobytes(): error
        for error, state in sorted(zip(errors, states[:, 0], strict=True), key=lambda pair: pair[0])
    }
    assert searched_count == 1280
    assert [abs(transition.update.error) for transition in largest] == pytest.approx(
        sorted(by_state.values())[:-4:-1], abs=1e-4
    )
    assert all(array.tobytes() == before[name].tobytes() for name, array in learner.create_checkpoint().items())
