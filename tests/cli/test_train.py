import json
import signal
import struct
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from tensorboardX.proto.event_pb2 import Event

from qscope.agents.common.learner import Diverged
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.registry import WORLD_SETTINGS
from qscope.storage import saves
from qscope.storage.library import list_files
from qscope.storage.saves import read_save
from qscope.training import autosaving
from qscope.training.run import Run
from qscope.training.run_config import get_learner_fields
from tests.agents.user.learners import PlainQ, write_learner_file


def read_q_bytes(path):
    return read_save(Path(path)).checkpoint.state_dict["q"].tobytes()


def test_the_result_describes_the_save(qscope):
    result = qscope("train fetch:2 --json --out", "a b/é.qscope").json
    run = Run.from_state(read_save(Path("a b/é.qscope")))
    assert (result["steps"], result["episodes"], result["solved"]) == (run.total_steps, run.episodes, True)
    assert 0 < result["solved_steps"] < result["steps"]
    assert 0 < result["solved_seconds"] < result["train_seconds"]
    assert result["score"] == qscope("evaluate --json", "a b/é.qscope").json["score"]
    assert qscope("train fetch:2 --json --until-solved").json["steps"] == result["solved_steps"]


def test_default_output_path_is_unique_and_reported(qscope, home):
    first = qscope("train fetch:2 --steps 10 --json")
    second = qscope("train fetch:2 --steps 20 --epsilon 1")
    assert (first.json["solved"], first.json["solved_steps"], first.json["solved_seconds"]) == (False, None, None)
    paths = {entry.steps: entry.path for entry in list_files()}
    assert first.json["saved"] == str(paths[10])
    assert str(paths[10]) in first.stderr
    assert (str(paths[20]) in second.stdout, second.stderr) == (True, "")
    assert set(home.iterdir()) == set(paths.values())


def test_every_setting_has_a_flag(qscope):
    help_words = qscope("train --help").stdout.split()
    assert all(f"--{name.replace('_', '-')}" in help_words for name in (*get_learner_fields(), *WORLD_SETTINGS))


def test_flag_spelling_variants_are_accepted(qscope):
    switches = "--no-replay --double False --layer-norm=OFF --normalise"
    flags = "--Learner DQN --exploration SoftMax --initial_q -1e1 --step-reward -.5 --layers 8x4 --worlds 4"
    result = qscope(f"train {switches} Fetch:2 {flags} --steps 1e1 --explore-steps 2,000 --json --out a").json
    run_state = read_save(Path("a"))
    settings = run_state.initial_settings
    assert (settings.replay, settings.double, settings.layer_norm, settings.normalise) == (False, False, False, True)
    assert (settings.exploration, settings.initial_q, settings.layers) == ("softmax", -10, (8, 4))
    assert (settings.explore_steps, run_state.world.settings.step_reward, result["steps"]) == (2000, -0.5, 12)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_is_saved_and_resumes_identically(qscope, monkeypatch, signal_number):
    advance = Run.advance

    def advance_with_signal(run, *arguments, **options):
        if run.steps > 1000:
            signal.raise_signal(signal_number)
        return advance(run, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "advance", advance_with_signal)
        exit_code, stdout, stderr = qscope("train fetch:3 --steps 50000 --out part --json")
    assert (exit_code, "--resume" in stderr) == (130, True)
    assert 1000 < json.loads(stdout)["steps"] < 50_000
    qscope("train --resume part --out resumed")
    qscope("train fetch:3 --steps 50000 --out whole")
    assert read_q_bytes("resumed") == read_q_bytes("whole") != read_q_bytes("part")


def test_setting_override_on_resume_applies_from_that_step(qscope):
    qscope("train cliff --steps 500 --out a")
    qscope("train --resume a --steps 900 --epsilon 0.25 --out b")
    run_state = read_save(Path("b"))
    assert (run_state.interventions[500].settings.epsilon, run_state.evaluations[-1].learner_metrics["epsilon"]) == (
        0.25,
        0.25,
    )
    assert run_state.initial_settings.epsilon != 0.25


@pytest.mark.parametrize("world", ["fetch", "cartpole"])
def test_divergence_is_reported_and_overwrites_nothing(qscope, home, world):
    qscope("solve cliff --out good")
    good = Path("good").read_bytes()
    exit_code, stdout, stderr = qscope(f"train {world} --learner dqn --learning-rate 10 --out good")
    assert (exit_code, stdout, stderr.count("\n")) == (1, "", 1)
    assert "lower the learning rate" in stderr
    assert (Path("good").read_bytes(), list(home.iterdir())) == (good, [])


def test_failed_save_falls_back_to_the_data_directory(qscope, monkeypatch):
    write_save = saves.write_save

    def write_or_fail(path, run_state):
        if path.name == "out":
            raise BadInput("No space left on device")
        write_save(path, run_state)

    monkeypatch.setattr(saves, "write_save", write_or_fail)
    exit_code, _, stderr = qscope("train fetch:2 --steps 50 --out out")
    (entry,) = list_files()
    assert (exit_code, entry.steps, str(entry.path) in stderr) == (2, 50, True)


def test_long_run_is_autosaved(qscope, monkeypatch):
    monkeypatch.setattr(autosaving, "AUTOSAVE_SECONDS", -1)
    qscope("train fetch:2 --steps 50 --out out")
    assert [entry.file_type for entry in list_files()] == ["autosave"]


def test_curriculum_result_counts_all_stages(qscope):
    result = qscope("train fetch:3 --ladder --json").json
    assert [stage["title"] for stage in result["stages"]] == ["Fetch 2×2, fixed start", "Fetch 2×2", "Fetch 3×3"]
    assert result["steps"] == result["solved_steps"] == sum(stage["steps"] for stage in result["stages"])
    short = qscope("train fetch:3 --ladder --steps 2 --json").json
    assert (short["solved"], short["world"], len(short["stages"])) == (False, "Fetch 2×2, fixed start", 1)


def test_unreachable_goal_gives_a_warning(qscope):
    Path("shut.txt").write_text("S#G")
    result = qscope("train shut.txt --steps 100 --json --out a")
    assert result.json["steps"] == 100
    assert "no goal" in result.stderr


class DelayedErrorEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    steps = 0

    def reset(self, seed=None, options=None):
        return np.full(1, 0.5, np.float32), {}

    def step(self, action):
        DelayedErrorEnv.steps += 1
        return np.full(1, 0.5, np.float32), 1 / (DelayedErrorEnv.steps < 2500), False, False, {}


@pytest.mark.long
@pytest.mark.parametrize("learner", ["q-learning", "dqn"])
def test_run_is_saved_when_its_environment_raises(qscope, monkeypatch, learner):
    monkeypatch.setitem(
        gymnasium.registry, "DelayedErrorEnv-v0", EnvSpec("DelayedErrorEnv-v0", DelayedErrorEnv, max_episode_steps=10)
    )
    monkeypatch.setattr(DelayedErrorEnv, "steps", 0)
    open_world("gym:DelayedErrorEnv-v0")
    DelayedErrorEnv.steps = -DelayedErrorEnv.steps  # opening it takes steps too
    exit_code, _, stderr = qscope(f"train gym:DelayedErrorEnv-v0 --learner {learner} --out part")
    assert (exit_code, "test_train.py, line" in stderr, "ZeroDivisionError" in stderr) == (2, True, True)
    DelayedErrorEnv.steps = -(10**9)
    assert 2200 < read_save(Path("part")).checkpoint.steps < 2500  # evaluations took the other steps
    assert qscope("train --resume part --steps 3200 --json").json["steps"] == 3200


def test_diverged_run_is_saved_at_its_last_evaluation(qscope, monkeypatch):
    advance = Run.advance

    def advance_with_divergence(run, *arguments, **options):
        if run.steps >= 3200:
            raise Diverged("the values diverged")
        return advance(run, *arguments, **options)

    monkeypatch.setattr(Run, "advance", advance_with_divergence)
    exit_code, _, stderr = qscope("train cartpole --out a")
    (entry,) = list_files()
    assert (exit_code, entry.steps, str(entry.path) in stderr, Path("a").exists()) == (1, 3200, True, False)


def test_a_run_never_replaces_its_maze(qscope):
    Path("mine.txt").write_text("S.G")
    assert qscope("train mine.txt --out mine.txt").exit_code == 2
    assert Path("mine.txt").read_text() == "S.G"


def test_episode_budget_and_tensorboard_log(qscope):
    result = qscope("train cliff --episodes 150 --tensorboard logs --out run.qscope --json").json
    assert result["episodes"] == 150
    assert qscope("train --resume run.qscope --episodes 160 --json").json["episodes"] == 160
    log = next(Path("logs").iterdir()).read_bytes()
    scores = {}
    while log:  # each record has its length and a checksum before it, and a checksum after
        (length,) = struct.unpack("Q", log[:8])
        event = Event.FromString(log[12 : 12 + length])
        log = log[16 + length :]
        scores.update(
            (event.step, scalar.simple_value) for scalar in event.summary.value if scalar.tag == "greedy/score"
        )
    assert scores[result["steps"]] == result["score"] and len(scores) > 10


def test_user_learner_arguments_are_flags_and_its_prints_go_to_stderr(qscope):
    write_learner_file(
        Path(), PlainQ, "gamma=0.95):", "gamma=0.95, loud=False, Word='a'):\n        print(Word * loud * 3)"
    )
    result = qscope("train cliff --learner mine.py --steps 50 --alpha 1 --loud --word Hi --json")
    assert result.json["learner"] == "mine.py:PlainQ" and "HiHiHi" in result.stderr
    assert "--loud" in qscope("train --learner=mine.py --help").stdout
    assert "belongs to q-learning" in qscope("train cliff --learner mine.py --planning 3").stderr


def test_curve_has_learner_metrics(qscope):
    qscope("train cartpole --steps 3200 --out pole.qscope")
    qscope("export pole.qscope --curve curve.csv")
    assert Path("curve.csv").read_text().partition("\n")[0].endswith("epsilon,learning_rate,loss,estimate")
