"""Stable-Baselines3 checkpoints on the command line: trust, statistics, and hints that work when pasted."""

import json
import re
import shlex
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import qscope as library
from tests.policies.sb3_helpers import (
    SEEDS,
    create_vec_env,
    freeze_statistics,
    run_predict_loop,
    train_model,
    write_marker_checkpoint,
)

create_cartpole = partial(gymnasium.make, "CartPole-v1")
SEED_FLAGS = f"--seed {SEEDS.start} --episodes {len(SEEDS)} --json"


def get_suggested_flags(result):
    assert result.exit_code == 2
    return shlex.split(re.search(r"add (--.*?)(?: \(|;|$)", result.stderr)[1])


def test_nothing_is_unpickled_without_trust(qscope, launches):
    write_marker_checkpoint(Path("model.zip"), Path("marker"))
    for line in (
        "evaluate model.zip --world cartpole",
        "evaluate model --world cartpole --vecnormalize vecnormalize.pkl",
        "evaluate . --world cartpole",
        "values model.zip --world cartpole",
        "compare cartpole --agent model",
    ):
        result = qscope(line)
        assert get_suggested_flags(result) == ["--trust"] and "Stable-Baselines3 PPO" in result.stderr
    for line in (
        "evaluate vecnormalize.pkl --world cartpole",
        "export model.zip --gif a.gif",
        "train --resume model.zip",
        "solve cliff --policy model.zip",
    ):
        assert qscope(line).exit_code == 2
    assert not qscope("grade model.zip --world cartpole --json").json["marks"][0]["passed"]
    assert qscope("watch model --world cartpole").exit_code == 0
    assert launches[0].agent is None and launches[0].file == Path("model.zip")
    with pytest.raises(library.BadInput, match="trust cannot be 'no'"):
        library.evaluate("model.zip", "cartpole", trust="no")
    assert not Path("marker").exists()


@pytest.mark.long
def test_trust_unpickles_in_another_process(qscope):
    write_marker_checkpoint(Path("model.zip"), Path("marker"))
    result = qscope("evaluate model.zip --world cartpole --trust")
    assert Path("marker").exists() and result.exit_code == 2 and "cannot load model.zip" in result.stderr


@pytest.mark.long
def test_zoo_run_opens_by_the_hint_with_its_statistics(qscope):
    from stable_baselines3.common.vec_env import VecNormalize

    normalizer = VecNormalize(create_vec_env(create_cartpole))
    model = train_model("PPO", normalizer)
    Path("run/CartPole-v1").mkdir(parents=True)
    Path("run/CartPole-v1/args.yml").write_text("- - - algo\n    - ppo\n  - - env\n    - CartPole-v1\n")
    Path("run/CartPole-v1/config.yml").write_text("- - - env_kwargs\n    - null\n  - - env_wrapper\n    - my.Wrapper\n")
    model.save("run/CartPole-v1")
    model.save("run/best_model")
    normalizer.save("run/CartPole-v1/vecnormalize.pkl")
    freeze_statistics(normalizer)
    expected = run_predict_loop(model, normalizer)
    assert expected != run_predict_loop(model, create_vec_env(create_cartpole))
    result = qscope(f"evaluate run {SEED_FLAGS}", *get_suggested_flags(qscope("evaluate run")))
    assert result.json["episode_returns"] == expected and result.json["episode_seeds"] == list(SEEDS)
    assert (
        "as PPO after 32 steps, with the VecNormalize statistics of run/CartPole-v1/vecnormalize.pkl" in result.stderr
    )
    assert "RL Zoo trained it with env_wrapper, which" in result.stderr


@pytest.mark.long
def test_statistics_that_may_be_another_models_must_be_named(qscope):
    from stable_baselines3.common.vec_env import VecNormalize

    normalizer = VecNormalize(create_vec_env(create_cartpole))
    model = train_model("DQN", normalizer)
    model.save("first")
    model.save("second")
    normalizer.save("my statistics.pkl")
    freeze_statistics(normalizer)
    line = f"evaluate first.zip --world gym:CartPole-v1 --trust {SEED_FLAGS}"
    result = qscope(line, *get_suggested_flags(qscope(line)))
    assert result.json["episode_returns"] == run_predict_loop(model, normalizer)
    assert "not written by VecNormalize.save" in qscope(f"{line} --vecnormalize second.zip").stderr


@pytest.mark.long
def test_values_and_compare_take_a_recurrent_checkpoint(qscope):
    import torch

    model = train_model("RecurrentPPO", create_cartpole())
    model.save("model")
    observations = np.float32([[0, 0.5, 0, -1], [0.1, 0, 0, 1], [0.1, 0, 0, 1]])
    stdin = "\n".join(map(str, observations.tolist())).encode()
    result = qscope("values model.zip --world cartpole --trust", stdin=stdin)
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    # The network takes a whole episode as one sequence.
    initial_states = (torch.zeros(model.policy.lstm_hidden_state_shape),) * 2
    arguments = torch.tensor(observations), initial_states, torch.zeros(3)
    with torch.no_grad():
        probabilities = model.policy.get_distribution(*arguments)[0].distribution.probs.numpy()
        values = model.policy.predict_values(*arguments).numpy().ravel()
    assert np.array([row["probabilities"] for row in rows]) == pytest.approx(probabilities, abs=1e-5)
    assert [row["value"] for row in rows] == pytest.approx(values, abs=1e-5)
    (row,) = qscope("compare cartpole --agent model --trust --json").json["results"]
    assert (row["label"], row["score"]) == ("model.zip", library.evaluate(model, "cartpole").score)


def test_episode_lists_are_filled_only_in_json_with_a_seed(qscope):
    qscope("solve cliff --out cliff.qscope")
    assert qscope("evaluate cliff.qscope --json").json["episode_returns"] is None
    assert "episode returns" not in qscope("evaluate cliff.qscope --seed 3").stdout
    assert qscope("evaluate cliff.qscope --seed 3 --episodes 2 --json").json["episode_lengths"] == [13, 13]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_hint_for_a_torch_file_runs(qscope, capfd):
    import torch

    network = torch.nn.Linear(2, 3)
    torch.save(network, "whole.pt")
    torch.jit.trace(network, torch.zeros(1, 2)).save("script.pt")
    torch.save(network.state_dict(), "weights.pth")
    for name in "whole.pt", "script.pt":
        exec(qscope(f"evaluate {name} --world mountain-car --max-steps 7").stderr.partition("run in Python: ")[2], {})
        assert "score=-7.0" in capfd.readouterr().out
    assert "holds weights without their network" in qscope("evaluate weights.pth --world cartpole").stderr
