import numpy as np
import onnx
import onnxruntime
import pytest

import qscope
from qscope.api.agent_loading import open_agent
from tests.agents.helpers import GENERAL_LEARNERS
from tests.agents.user.test_running import PlainQ
from tests.game.worlds.gymnasium import envs


class MixedObservationEnv(envs.ChainEnv):
    observation_space = envs.spaces.Dict(stair=envs.spaces.Discrete(5, start=-2), sway=envs.spaces.Box(0, 9, (2,)))

    def observe(self):
        return {"stair": self.stair - 2, "sway": self.np_random.random(2) * 9}


CASES = [
    *((world, learner, {"initial_q": 0}) for world in ("cartpole", "fetch:2") for learner in GENERAL_LEARNERS),
    ("fetch:2", "dqn", {"input": "pixels"}),
    ("cartpole", "dqn", {"normalise": True, "layer_norm": False, "layers": ()}),
    ("cliff", PlainQ, {}),
    *(
        (world, learner, {})
        for world in ("cartpole", MixedObservationEnv)
        for learner in ("linear-q", "linear-sarsa", "actor-critic")
    ),
    *(("cliff", learner, {}) for learner in ("reinforce", "value-iteration", "policy-iteration")),
    ("cliff", "td", {"policy": "optimum"}),
    ("munch:tiny", "linear-q", {}),
    *(
        (world, learner, {})
        for world in (MixedObservationEnv, envs.ActionMaskEnv, envs.KeySequenceEnv, envs.HiddenStateEnv)
        for learner in ("sarsa", "dqn")
    ),
]


@pytest.mark.long
@pytest.mark.parametrize(("world", "learner", "settings"), CASES)
def test_onnx_runtime_matches_agent_values(tmp_path, world, learner, settings):
    agent = qscope.load(
        qscope.train(world, learner, steps=2000 if learner == "reinforce" else 640, **settings).save(tmp_path / "run"),
        world,
    )
    agent.export(onnx=(path := tmp_path / "agent.onnx"))
    onnx.checker.check_model(path, full_check=True)
    run_world = agent.run.world
    rng = np.random.default_rng(0)
    states = []
    for _ in range(30):
        state = run_world.sample_start(rng)
        states += [
            run_world.observe(run_world.step(state, run_world.get_legal_actions(state)[-1]).state),
            run_world.observe(state),
        ]
    states = np.array(states, np.float32)
    values, *state_values = onnxruntime.InferenceSession(path).run(
        None, {"states": states[:, : len(run_world.field_names)]}
    )
    expected = agent.run.policy(states.astype(float))
    assert np.ptp(expected[np.isfinite(expected)]) > 0
    np.testing.assert_allclose(values, expected, rtol=1e-4, atol=1e-4)
    if agent.run.policy.has_state_values and not agent.run.policy.has_q_values:
        np.testing.assert_allclose(
            state_values[0], agent.run.policy.compute_state_values(states.astype(float)), rtol=1e-4, atol=1e-4
        )


@pytest.mark.parametrize("learner", ["q-learning", "linear-sarsa"])
def test_values_that_tie_in_float32_give_the_same_action(tmp_path, learner):
    agent = qscope.train("cartpole", learner, steps=1)
    for values in agent.run.learner.get_parameters().values():
        values.reshape(-1, 2)[:] = 100, 100 + 1e-9
    agent.export(onnx=tmp_path / "tie.onnx")
    q_values = onnxruntime.InferenceSession(tmp_path / "tie.onnx").run(None, {"states": np.zeros((1, 4), np.float32)})
    assert q_values[0].argmax() == agent.act([0, 0, 0, 0]) == 1


def test_export_loads_as_an_agent_with_its_world(tmp_path):
    qscope.solve("cliff").export(onnx=(path := tmp_path / "best.ONNX"))
    assert qscope.evaluate(path).score == -13
    with pytest.raises(qscope.BadInput, match=r"must take float32 \[batch, 4\]"):
        qscope.evaluate(path, "cartpole")
    path.write_text("no model")
    with pytest.raises(qscope.BadInput, match="cannot open it"):
        qscope.evaluate(path, "cliff")


def test_exported_target_policy_evaluates_like_the_original(tmp_path):
    (agent := qscope.train("random-walk", "td", steps=500)).export(onnx=(path := tmp_path / "walk.onnx"))
    saved = qscope.evaluate(agent)
    exported = qscope.evaluate(path)
    assert (exported.score, exported.error) == pytest.approx((saved.score, saved.error), rel=1e-5)


def test_fixed_batch_model_evaluates_many_states(tmp_path):
    agent = qscope.train("cartpole", "actor-critic", steps=200)
    path = tmp_path / "one.onnx"
    agent.export(onnx=path)
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, path)
    states = np.linspace(-0.05, 0.05, 12).reshape(3, 4)
    loaded_agent = open_agent(path, None, {}, False)
    values = loaded_agent.policy.compute_state_values(loaded_agent.world.parse_states(states.tolist()))
    assert values == pytest.approx([agent.value(state) for state in states], rel=1e-4)
