import json
from collections.abc import Callable
from pathlib import Path

import pytest
import safetensors

from qscope.game.worlds import open_world
from qscope.storage import container
from qscope.training.run import Run
from qscope.training.run_config import RunConfig


@pytest.fixture
def train_run() -> Callable[..., Run]:
    def create_trained_run(learner="q-learning", world=None, steps=1500, **overrides):
        run_world = open_world(world or ("munch" if learner.startswith("linear") else "fetch:2"))
        small_network = {"worlds": 4, "batch": 16, "layers": "8"} if learner == "dqn" else {}
        run = Run.from_config(run_world, RunConfig.from_world(run_world, learner, overrides=small_network | overrides))
        run.advance_to(steps)
        run.record_evaluation()
        return run

    return create_trained_run


@pytest.fixture
def rewrite_file(monkeypatch) -> Callable[..., None]:
    """Rewrite a file after `mutate(header, arrays)`, with a valid checksum."""

    def apply_mutation(path: Path, mutate) -> None:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
            names = file.keys()
            arrays = {name: file.get_tensor(name).copy() for name in names}
        header = json.loads(metadata["header"])
        summary = container.FileSummary.model_validate_json(metadata["summary"])
        mutate(header, arrays)
        with monkeypatch.context() as patch:
            patch.setattr(container, "FORMAT_VERSION", int(metadata["version"]))
            container.write_container(path, metadata["format"].removeprefix("qscope-"), summary, header, arrays)

    return apply_mutation
