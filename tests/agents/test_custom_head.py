"""A new head needs no change to the package: this file adds a dueling head (Wang et al., 2016)."""

import numpy as np
import onnxruntime
import pytest
import torch

from qscope.agents.deep.dqn import DQN
from qscope.agents.deep.heads import Head
from qscope.agents.registry import LEARNERS
from qscope.export.onnx_graph import write_onnx
from qscope.game.worlds import BadInput
from tests.agents.helpers import create_maze, create_run, get_q_values, get_state_bytes


class DuelingHead(Head):
    """Q(s, a) = V(s) + A(s, a) − mean A(s, ·). Column 0 of the weights and the bias is V, and the rest are A."""

    def __init__(self, feature_count, action_count):
        self.shapes = [(feature_count, 1 + action_count), (1 + action_count,)]

    def create_parameters(self, initializer):
        return initializer.create_linear(*self.shapes[0])

    def forward(self, parameters, inputs):
        weights, bias = parameters
        streams = torch.addmm(bias, inputs, weights)
        advantages = streams[:, 1:]
        return streams[:, :1] + advantages - advantages.mean(dim=1, keepdim=True)

    def shift_outputs(self, parameters, offset):
        parameters[1][0] += offset

    def scale_outputs(self, parameters, factor):
        for parameter in parameters:
            parameter.mul_(factor)


class DuelingDQN(DQN):
    def create_head(self, feature_count, action_count):
        return DuelingHead(feature_count, action_count)


@pytest.fixture(autouse=True)
def register_dueling_dqn(monkeypatch):
    monkeypatch.setitem(LEARNERS, "dqn", DuelingDQN)


def test_q_values_match_hand_arithmetic():
    run = create_run("cartpole", "dqn", layers=(), normalise=False, value_scale=10)
    weights = np.zeros((4, 3))
    weights[0] = [1, 2, 6]
    bias = [0.5, 1, 0]
    policy = run.learner.create_policy(
        {**run.policy.parameters, "weights": np.append(weights, bias).astype(np.float32)}
    )
    q_values = policy.compute_q_values(np.zeros((1, 4)), encoded=np.array([[2, 0, 0, 0]], np.float32))
    # V = 2.5 and A = (5, 12), whose mean is 8.5.
    assert q_values.tolist() == [[-10, 60]]


def test_initial_q_sets_the_value_stream():
    assert get_q_values(create_run(create_maze("SG"), "dqn", value_scale=0, initial_q=7)) == pytest.approx(7)


@pytest.mark.long
@pytest.mark.parametrize("value_scale", [0, 10])
def test_training_converges_to_the_optimal_q_values(value_scale):
    run = create_run(create_maze("SG"), "dqn", value_scale=value_scale, epsilon=1, learning_rate=0.01, batch=32)
    run.advance_to(4000)
    assert isinstance(run.policy.network.head, DuelingHead)
    assert get_q_values(run)[0] == pytest.approx([8, 10, 8, 8], abs=0.3)


def test_training_repeats_from_a_checkpoint():
    run = create_run(create_maze("S.G"), "dqn")
    run.learner.learn(100)
    checkpoint = run.learner.create_checkpoint()
    run.learner.learn(200)
    expected = get_state_bytes(run)
    run.learner.restore_checkpoint(checkpoint)
    run.learner.learn(200)
    assert get_state_bytes(run) == expected


def test_onnx_export_is_refused_until_the_head_defines_it(tmp_path, monkeypatch):
    run = create_run("cartpole", "dqn")
    run.advance_to(100)
    path = tmp_path / "agent.onnx"
    with pytest.raises(BadInput, match="DuelingHead does not define build_onnx"):
        write_onnx(path, run.get_state())

    def build_onnx(self, add_node, parameters, inputs):
        streams = add_node("Gemm", inputs, *parameters)
        state_values = add_node("Gather", streams, np.array([0]), axis=1)
        advantages = add_node("Gather", streams, np.arange(1, len(parameters[1])), axis=1)
        return add_node("Add", state_values, add_node("Sub", advantages, add_node("ReduceMean", advantages, axes=[1])))

    monkeypatch.setattr(DuelingHead, "build_onnx", build_onnx)
    write_onnx(path, run.get_state())
    states = run.learner.get_stored_states().astype(np.float32)
    (q_values,) = onnxruntime.InferenceSession(path).run(None, {"states": states})
    np.testing.assert_allclose(q_values, run.policy(states), rtol=1e-4, atol=1e-4)
