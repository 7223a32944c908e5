"""`dqn` does not depend on the caller's torch state, and does not change it."""

import sys
from contextlib import contextmanager

import pytest
import torch

from qscope.game.worlds import open_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig


@contextmanager
def use_default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


CONTEXTS = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "float64": lambda: use_default_dtype(torch.float64),
    "bfloat16": lambda: use_default_dtype(torch.bfloat16),
    "meta": lambda: torch.device("meta"),
}


def get_torch_state():
    tensor = torch.ones(1)
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    return (*modes, tensor.dtype, tensor.device, torch.get_num_threads(), torch.get_rng_state().tolist())


def train_and_query(world):
    run = Run.from_config(world, RunConfig.from_world(world, "dqn", overrides={"warmup_steps": 64}))
    run.advance(256, should_evaluate=False)
    assert run.learner.counters["updates"] > 0
    q_values = run.policy(run.learner.get_stored_states()[:3])
    return run.learner.get_parameters()["weights"].tobytes(), q_values.tolist()


@pytest.mark.long
@pytest.mark.parametrize("name", ["cartpole", pytest.param("atari:pong", marks=pytest.mark.long)])
def test_the_result_is_the_same_under_each_torch_context(name):
    world = open_world(name)
    expected = train_and_query(world)
    for label, create_context in CONTEXTS.items():
        with create_context():
            state = get_torch_state()
            assert train_and_query(world) == expected, label
            assert get_torch_state() == state, label


FORKING_SCRIPT = """
import multiprocessing, torch, qscope
torch.set_num_threads(2)
def compute_sum(size): return torch.ones(size).sum().item()
qscope.train("cartpole", "dqn", steps=640, warmup_steps=64, layers="256x256")
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(compute_sum, [10**6] * 2).get(60) == [10**6] * 2
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forked_children_can_use_torch_after_a_run(tmp_path, run_users_script, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "script.py").write_text(FORKING_SCRIPT)
    run_users_script(tmp_path / "script.py")
