"""Shared fixtures: numba bounds checks, a headless video driver and a temporary data directory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from qscope import ROOT
from tests.short_discovery import SAMPLING_STEPS, inspect_with_few_samples

# numba reads this once, when it is imported.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["SDL_VIDEODRIVER"] = "dummy"

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def home(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    data_directory = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("QSCOPE_HOME", str(data_directory))
    return data_directory


@pytest.fixture
def run_users_script():
    def run_script(script: Path) -> None:
        subprocess.run(
            [sys.executable, script], cwd=script.parent, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
        )

    return run_script


@pytest.fixture(autouse=True)
def short_discovery(request, monkeypatch):
    """Estimating the model of a stochastic environment takes seconds, and most tests need no precise estimate."""
    if "shipped_discovery_settings" not in request.fixturenames:
        monkeypatch.setattr("qscope.game.worlds.gymnasium.discovery.search.SAMPLING_STEPS", SAMPLING_STEPS)
        monkeypatch.setattr("qscope.game.worlds.gymnasium.factory.inspect_environment", inspect_with_few_samples)


@pytest.fixture
def shipped_discovery_settings():
    """Requesting this fixture disables `short_discovery`."""
