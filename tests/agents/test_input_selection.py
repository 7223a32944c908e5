"""DQN's `without_inputs`: the removed inputs reach neither the network, nor its save, nor its ONNX model."""

import numpy as np
import pytest

import qscope
from qscope.agents.deep.input_selection import remove_inputs
from qscope.core.mdp import FeatureSpec
from qscope.game.viewmodels.network.inputs import describe_inputs
from qscope.game.worlds import BadInput, open_world
from qscope.storage.saves import read_save
from qscope.training.run import Run
from qscope.training.run_config import RunConfig

STATES = np.array([[0.5, -1.0, 0.1, 0.3], [-2.0, 0.7, 0.1, 0.3], [0.5, -1.0, -0.1, 0.3], [0.5, -1.0, 0.1, -0.9]])


def test_removal_keeps_other_columns_of_mixed_encoding():
    features = FeatureSpec(np.array([1, 2, 1, 10], np.float32), np.zeros(4), np.array([3, 0, 2, 0]))
    encoding = remove_inputs(features.create_encoding(["Gear", "speed", "door", "tilt"]), ["gear", "speed"])
    assert encoding.segments == (("tilt", 1), ("door", 2)) and encoding.shape == (3,)
    assert encoding.encode(np.array([[2, 7, 1, 0.5]])).tolist() == [[5, 0, 1]]


def test_network_page_describes_remaining_fields():
    world = open_world("cartpole")
    encoding = remove_inputs(world.get_encoding("features"), ["position", "angle"])
    values = describe_inputs(world, encoding, STATES[0], encoding.encode(STATES)[0], ())
    assert list(values) == [("velocity", "−1.00", 1), ("angular velocity", "+0.30", 3)]


@pytest.mark.long
@pytest.mark.parametrize("normalise", [False, True])
def test_removed_inputs_stay_removed_in_save_and_onnx(tmp_path, normalise):
    onnxruntime = pytest.importorskip("onnxruntime")
    from qscope.export.onnx_graph import write_onnx

    agent = qscope.train("cartpole", steps=1280, layers="3", without_inputs="Position, velocity", normalise=normalise)
    agent.save(tmp_path / "run.qscope")
    run_state = read_save(tmp_path / "run.qscope")
    policy = Run.from_state(run_state).policy
    q_values = policy(STATES)
    assert policy.network.parameter_count == (2 * 3 + 3) + 2 * 3 + (3 * 2 + 2)  # layer, LayerNorm and head
    assert [np.allclose(row, q_values[0], rtol=1e-6) for row in q_values] == [True, True, False, False]
    write_onnx(tmp_path / "run.onnx", run_state)
    session = onnxruntime.InferenceSession(tmp_path / "run.onnx")
    assert session.run(None, {"states": STATES.astype(np.float32)})[0] == pytest.approx(q_values, rel=1e-4)


@pytest.mark.parametrize(
    ("world_name", "overrides", "expected_message"),
    [
        ("cartpole", {"without_inputs": "spin"}, "no input 'spin'; choose from position, .*angular-velocity"),
        ("cartpole", {"without_inputs": "position,velocity,angle,angular velocity"}, "at least one input"),
        ("cartpole", {"without_inputs": [3]}, "without_inputs"),
        ("fetch:3", {"without_inputs": "ball_x", "input": "pixels"}, "the input is pixels"),
        ("munch", {"without_inputs": "walls"}, "has no input features"),
    ],
)
def test_invalid_inputs_raise_error_that_names_cause(world_name, overrides, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        RunConfig.from_world(open_world(world_name), "dqn", overrides=overrides)
