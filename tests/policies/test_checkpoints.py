"""A Stable-Baselines3 checkpoint gets the return of its own `predict` loop, episode by episode."""

import base64
import importlib
import io
import pickle
import sys
import zipfile
from functools import partial

import gymnasium
import numpy as np
import pytest

import qscope
from qscope.api.agent_loading import open_agent
from qscope.policies.stable_baselines.checkpoints import find_checkpoint, read_checkpoint
from qscope.policies.stable_baselines.companion_files import find_statistics, suggest_world
from tests.policies.sb3_helpers import (
    SEED_OPTIONS,
    SEEDS,
    DictSignalEnv,
    ImageSignalEnv,
    SignalEnv,
    create_vec_env,
    edit_checkpoint,
    encode_pickle,
    freeze_statistics,
    run_predict_loop,
    train_model,
    write_marker_checkpoint,
)

EXTRACTOR_SOURCE = """
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

class SineExtractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, len(space.sample()))

    def forward(self, observations):
        return (3 * observations).sin()
"""


def assert_same_returns(agent, world, expected, **options):
    assert len(set(expected)) > 1
    result = qscope.evaluate(agent, world, **SEED_OPTIONS, **options)
    assert result.episode_returns == pytest.approx(expected, abs=1e-4)  # a VecEnv rounds rewards to float32
    return result


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "env_class"),
    [
        *((name, SignalEnv) for name in ("DQN", "QRDQN", "PPO", "A2C", "MaskablePPO", "RecurrentPPO")),
        *((name, DictSignalEnv) for name in ("MaskablePPO", "RecurrentPPO")),
    ],
)
def test_checkpoint_scores_as_its_predict_loop(name, env_class, tmp_path):
    model = train_model(name, env_class())
    model.save(tmp_path / "model")
    assert read_checkpoint(tmp_path / "model.zip").algorithm.replace("-", "") == name
    expected = run_predict_loop(model, create_vec_env(env_class))
    # These observations are near a standard normal, so a DQN's checkpoint cannot show that they were not normalized.
    options = {"vecnormalize": False} if name.endswith("DQN") else {}
    result = assert_same_returns(tmp_path / "model", env_class, expected, trust=True, **options)
    assert (result.estimate is not None) == name.endswith("DQN")
    if name == "RecurrentPPO":
        assert expected != run_predict_loop(model, create_vec_env(env_class), keeps_state=False)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "env_class", "wrapper_names"),
    [
        ("DQN", SignalEnv, ["stack"]),
        ("DQN", SignalEnv, ["stack", "normalize"]),
        ("RecurrentPPO", SignalEnv, ["normalize", "stack"]),
        ("PPO", ImageSignalEnv, []),
        ("PPO", ImageSignalEnv, ["stack"]),
        ("A2C", DictSignalEnv, ["normalize"]),
    ],
)
def test_vector_wrappers_are_applied_in_their_order(name, env_class, wrapper_names):
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    normalized_keys = ["signal"] if env_class is DictSignalEnv else None
    wrappers = {
        "stack": partial(VecFrameStack, n_stack=3),
        "normalize": partial(VecNormalize, norm_obs_keys=normalized_keys),
    }
    vec_env = create_vec_env(env_class)
    for wrapper_name in wrapper_names:
        vec_env = wrappers[wrapper_name](vec_env)
    model = train_model(name, vec_env)
    if normalizer := model.get_vec_normalize_env():
        freeze_statistics(normalizer)
    assert_same_returns(model, env_class, run_predict_loop(model, vec_env), vecnormalize=None if normalizer else False)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "world", "input_name"),
    [
        *(("PPO", "fetch:3", input_name) for input_name in (None, "features", "tensor", "pixels")),
        *(("PPO", "munch", input_name) for input_name in (None, "planes")),
        *(("DQN", "cartpole", input_name) for input_name in (None, "features")),
        ("A2C", "windy", "features"),
        ("MaskablePPO", "gym:Taxi-v4", "features"),
    ],
)
def test_model_trained_on_make_scores_as_its_predict_loop(name, world, input_name):
    create_env = partial(qscope.make, world, input=input_name, max_steps=20)
    model = train_model(name, create_env())
    vec_env = create_vec_env(create_env)
    expected = run_predict_loop(model, vec_env)
    assert qscope.evaluate(model, world, max_steps=20, **SEED_OPTIONS).episode_returns == pytest.approx(expected)
    # Equal returns say little where a random network never reaches the goal, so the outputs are compared too.
    policy = open_agent(model, world, {}, False).policy
    env = create_env().unwrapped
    observation = env.reset(seed=0)[0]
    tensor = model.policy.obs_to_tensor(observation)[0]
    states = env.world.observe(env._state)[None]
    if name == "DQN":
        assert policy(states) == pytest.approx(model.q_net(tensor).detach().numpy(), abs=1e-5)
    else:
        assert policy.compute_state_values(states)[0] == pytest.approx(model.policy.predict_values(tensor).item())


@pytest.mark.long
def test_flattened_tuple_observations_are_recognized():
    def create_env():
        return gymnasium.wrappers.FlattenObservation(gymnasium.make("Blackjack-v1"))

    model = train_model("PPO", create_env())
    assert_same_returns(model, "gym:Blackjack-v1", run_predict_loop(model, create_vec_env(create_env)))


@pytest.mark.long
@pytest.mark.parametrize("name", ["PPO", "MaskablePPO"])
def test_multi_binary_actions_score_as_the_predict_loop(name):
    class SwitchEnv(SignalEnv):
        action_space = gymnasium.spaces.MultiBinary(3)

        def action_masks(self):
            return np.array([True, self.remaining_steps % 2, True, True, True, True], bool)

        def step(self, action):
            return super().step(int(action @ [1, 2, 4]))

    model = train_model(name, SwitchEnv())
    assert_same_returns(model, SwitchEnv, run_predict_loop(model, create_vec_env(SwitchEnv)))


@pytest.mark.long
def test_recurrent_model_is_sampled_in_a_finite_world():
    create_env = partial(qscope.make, "cliff", input="features", max_steps=30)
    model = train_model("RecurrentPPO", create_env())
    expected = run_predict_loop(model, create_vec_env(create_env))[0]
    result = qscope.evaluate(model, "cliff", max_steps=30, episodes=3)
    assert (result.score, result.episodes) == (expected, 3)


@pytest.mark.long
def test_wider_observation_of_another_world_is_not_read_as_a_frame_stack():
    class WideEnv(SignalEnv):
        observation_space = gymnasium.spaces.Box(-np.arange(50, 56, dtype=np.float32), 99)

        def observe(self):
            return np.tile(super().observe(), 2)

    with pytest.raises(qscope.BadInput, match=r"takes Box\(6\) and Discrete\(3\), which do not fit"):
        qscope.evaluate(train_model("PPO", WideEnv()), SignalEnv)


@pytest.mark.long
def test_checkpoint_of_another_machine_and_version_opens(tmp_path, monkeypatch):
    """It has old Gym spaces, unreadable schedules, CUDA tensors, and an extractor from the module beside it."""
    import torch

    (tmp_path / "sine_extractor.py").write_text(EXTRACTOR_SOURCE)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        extractor_class = importlib.import_module("sine_extractor").SineExtractor
        model = train_model("PPO", SignalEnv(), features_extractor_class=extractor_class)
        model.save(path := tmp_path / "model.v1")
        del sys.modules["sine_extractor"]
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    torch.save(model.policy.state_dict(), weights := io.BytesIO())
    assert b"cuda:0" in weights.getvalue()

    def make_legacy(data):
        for name in "observation_space", "action_space":
            payload = pickle.dumps(pickle.loads(base64.b64decode(data[name][":serialized:"])), protocol=2)
            data[name][":serialized:"] = encode_pickle(payload.replace(b"cgymnasium.", b"cgym."))[":serialized:"]
        data["lr_schedule"] = data["clip_range"] = encode_pickle(b"bytecode of another version")

    edit_checkpoint(path, make_legacy, policy=weights.getvalue(), system_info=b"- Python: 3.7.10")
    assert_same_returns(path, SignalEnv, run_predict_loop(model, create_vec_env(SignalEnv)), trust=True)
    assert "sine_extractor" not in sys.modules
    (tmp_path / "sine_extractor.py").unlink()
    with pytest.raises(qscope.BadInput, match="imports the module sine_extractor; put that module beside it"):
        qscope.evaluate(path, SignalEnv, trust=True)


@pytest.mark.long
def test_class_from_a_script_opens_only_under_the_same_python(tmp_path):
    namespace = {"__name__": "__main__"}
    exec(EXTRACTOR_SOURCE, namespace)
    model = train_model("DQN", SignalEnv(), features_extractor_class=namespace["SineExtractor"])
    model.save(path := tmp_path / "model.zip")
    expected = run_predict_loop(model, create_vec_env(SignalEnv))
    assert_same_returns(path, SignalEnv, expected, trust=True, vecnormalize=False)
    edit_checkpoint(path, system_info=b"- Python: 3.7.10")
    with pytest.raises(qscope.BadInput, match="bytecode of a class from its training script, for Python 3.7"):
        qscope.evaluate(path, SignalEnv, trust=True)


@pytest.mark.long
@pytest.mark.parametrize("name", ["SAC", "TD3"])
def test_continuous_actions_are_refused_without_trust(name, tmp_path):
    import stable_baselines3

    getattr(stable_baselines3, name)("MlpPolicy", "Pendulum-v1", buffer_size=1).save(tmp_path / "model")
    with pytest.raises(qscope.BadInput, match=f"{name} with continuous actions"):
        qscope.evaluate(tmp_path / "model.zip", "cartpole")


@pytest.mark.parametrize(
    ("checkpoint_names", "statistics_names", "expected"),
    [
        (
            ["rl_model_50_steps", "rl_model_500_steps"],
            ["rl_model_vecnormalize_500_steps", "rl_model_vecnormalize_50_steps"],
            1,
        ),
        (["rl_model_50_steps", "rl_model_500_steps"], ["rl_model_vecnormalize_500_steps"], None),
        (["best_model", "CartPole-v1"], ["CartPole-v1/vecnormalize"], 0),
        (["model"], ["env_stats"], 0),
        (["model"], ["first", "second"], None),
        (["model", "other"], ["vec_normalize"], None),
        (["model", "other"], ["other_vecnormalize", "model_vecnormalize"], 1),
        (["model", "rl_model_50_steps"], ["rl_model_vecnormalize_50_steps"], None),
        (["model", "rl_model_50_steps"], ["rl_model_vecnormalize_50_steps", "vec_normalize"], 1),
    ],
)
def test_statistics_are_selected_only_if_unambiguous(tmp_path, checkpoint_names, statistics_names, expected):
    for name in checkpoint_names:
        write_marker_checkpoint(tmp_path / f"{name}.zip", tmp_path / "marker")
    (tmp_path / "CartPole-v1").mkdir()
    (tmp_path / "CartPole-v1" / "args.yml").touch()
    (tmp_path / "replay_buffer.pkl").write_bytes(pickle.dumps([]))
    payload = (tmp_path / "vecnormalize.pkl").read_bytes()
    (tmp_path / "vecnormalize.pkl").unlink()
    paths = [tmp_path / f"{name}.pkl" for name in statistics_names]
    for path in paths:
        path.write_bytes(payload)
    selected = find_statistics(tmp_path / f"{checkpoint_names[0]}.zip").selected
    assert selected == (None if expected is None else paths[expected])
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("env_id", "expected"),
    [
        ("CartPole-v0", "gym:CartPole-v0"),
        ("LunarLander-v2", "gym:LunarLander-v3"),
        ("MsPacmanNoFrameskip-v4", "atari:mspacman"),
        ("Private-v0", None),
    ],
)
def test_world_is_suggested_from_the_zoo_arguments(tmp_path, env_id, expected):
    (tmp_path / "args.yml").write_text(f"- - - algo\n    - ppo\n  - - env\n    - {env_id}\n  - - env_kwargs\n")
    assert suggest_world(tmp_path / "model.zip") == expected


def test_other_archives_and_ambiguous_directories_are_refused(tmp_path):
    for name in "a.zip", "b.zip":
        write_marker_checkpoint(tmp_path / name, tmp_path / "marker")
    with pytest.raises(qscope.BadInput, match="holds 2 checkpoints"):
        find_checkpoint(tmp_path)
    for entry, message in ("homework.py", "extract it"), ("parameter_list", "Stable Baselines 2"):
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            archive.writestr(entry, "")
        with pytest.raises(qscope.BadInput, match=message):
            read_checkpoint(tmp_path / "a.zip")
    (tmp_path / "b.zip").write_bytes((tmp_path / "b.zip").read_bytes()[:100])
    with pytest.raises(qscope.BadInput, match="not a valid checkpoint"):
        read_checkpoint(tmp_path / "b.zip")


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "env_id"), [("PPO", "CartPole-v1"), ("DQN", "CartPole-v1"), ("PPO", "FrozenLake-v1")])
def test_onnx_recipe_scores_as_the_predict_loop(name, env_id, tmp_path):
    import torch

    class OnnxablePolicy(torch.nn.Module):
        def __init__(self, policy):
            super().__init__()
            self.policy = policy

        def forward(self, observation):
            return self.policy(observation, deterministic=True)

    model = train_model(name, gymnasium.make(env_id))
    example = torch.zeros(1, *model.observation_space.shape)
    torch.onnx.export(OnnxablePolicy(model.policy), example, tmp_path / "model.onnx", dynamo=False)
    result = qscope.evaluate(tmp_path / "model.onnx", f"gym:{env_id}", **SEED_OPTIONS)
    create_env = partial(gymnasium.make, env_id)
    assert result.episode_returns == run_predict_loop(model, create_vec_env(create_env))
    # A reward of 1 for each step makes the loop count them.
    counting_env = create_vec_env(lambda: gymnasium.wrappers.TransformReward(create_env(), lambda reward: 1))
    assert result.episode_lengths == run_predict_loop(model, counting_env)
    assert result.episode_seeds == list(SEEDS) and result.estimate is None
