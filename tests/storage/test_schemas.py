"""The keys in users' files and in JSON output, as literals, so that renaming a field cannot change one."""

import json
from dataclasses import fields

import pytest
import safetensors

import qscope
from qscope.cli import main
from qscope.evaluation.metrics import EvaluationMetrics
from qscope.storage.schemas import MetricsSchema

METRICS_KEYS = "score solved win_rate mean_steps estimate stuck at_par value error worst score_error cut episodes"
EPISODE_KEYS = "episode_seeds episode_returns episode_lengths"
TRAIN_KEYS = (
    "world learner seed steps episodes train_seconds solved solved_steps solved_seconds score score_error best_score "
    "note saved"
)
STRUCTURED_ARRAYS = {
    "clock": "steps episodes curve_rows curve_room",
    "curve": "episodes steps count total_length shortest longest total_score lowest highest",
    "episodes": "state length score",
    "holds": "action left",
    "last_step": "action why status length reward score",
    "last_update": "made row action span reward discount bootstrap target old rate new",
    "model": "state action next_state status reward",
}
UNSTRUCTURED_ARRAYS = "rng states previous_states next_states visits reserved_rows q counts known"


class ConstantLearner:
    def __init__(self, actions, alpha=0.5):
        self.actions = actions

    def q_values(self, state):
        return [0.0] * self.actions

    def learn(self, state, action, reward, next_state, terminated):
        pass


def assert_keys(mapping, expected_keys):
    assert list(mapping) == expected_keys.split()


def read_header(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["header"])


@pytest.fixture
def run_json_command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run_command(command_line):
        assert main([*command_line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_command


def test_save_header_keys_and_array_names(tmp_path):
    path = tmp_path / "run.qscope"
    qscope.train(resume=qscope.train("cliff", "q-learning", steps=200), steps=400, alpha=0.25, out=path)
    header = read_header(path)
    assert_keys(header, "name world learner seed settings goal seconds log checks best inherits")
    assert_keys(header["world"], "name settings plan")
    assert_keys(header["settings"]["_budget"], "steps episodes fractions")
    assert_keys(header["log"][0], "steps settings action restarts")
    for evaluation in header["checks"][0], header["best"]:
        assert_keys(evaluation, "steps seconds report gauges")
        assert_keys(evaluation["report"], METRICS_KEYS)
    with safetensors.safe_open(path, "numpy") as file:
        assert_keys(json.loads(file.metadata()["summary"]), "world learner score steps cost")
        array_names = file.keys()
    expected_names = {
        f"{name}.{field}" for name, field_names in STRUCTURED_ARRAYS.items() for field in field_names.split()
    }
    expected_names.update(UNSTRUCTURED_ARRAYS.split())
    assert {name.removeprefix("state/") for name in array_names if name.startswith("state/")} == expected_names


def test_user_learner_header_keys(tmp_path):
    path = qscope.train("cliff", ConstantLearner, steps=10).save(tmp_path / "run.qscope")
    assert_keys(read_header(path)["own"], "title defaults fresh acts")
    assert qscope.load(path).settings["alpha"] == 0.5


@pytest.mark.long
def test_gymnasium_world_header_keys(tmp_path):
    path = qscope.train("gym:FrozenLake-v1", "q-learning", steps=10).save(tmp_path / "run.qscope")
    layout = read_header(path)["world"]["layout"]
    assert_keys(layout, "lows highs whole counts states step_limit masked tabled aliased revision")


def test_metrics_round_trip_every_field():
    values = {field.name: float(index) for index, field in enumerate(fields(EvaluationMetrics))}
    metrics = EvaluationMetrics(**values)
    assert MetricsSchema.model_construct(**metrics.to_dict()).to_metrics() == metrics


def test_json_output_has_the_documented_keys(run_json_command):
    assert_keys(run_json_command("train cliff --steps 200 --out run.qscope"), TRAIN_KEYS)
    assert_keys(run_json_command("evaluate run.qscope"), f"world gamma {METRICS_KEYS} note judged {EPISODE_KEYS}")
    assert_keys(run_json_command("solve cliff"), "world gamma states starts start_value mean_par saved")
    assert_keys(run_json_command("check cliff"), "findings passed skipped baselines")
    difference_keys = "world mean_a mean_b mean_difference difference_error episodes note"
    assert_keys(run_json_command("diff run.qscope run.qscope --episodes 1"), difference_keys)
    stages = run_json_command("train fetch:3 --learner q-learning --ladder --steps 200")["stages"]
    assert_keys(stages[0], "title steps seconds solved")
    grades = run_json_command("grade run.qscope --world cliff")
    assert_keys(grades, "marks skipped saved")
    assert_keys(
        grades["marks"][0], "file passed reason score score_error win_rate mean_steps error gamma seconds read_as"
    )
