from itertools import count

import numpy as np
import pytest

from qscope.game.app import session
from qscope.game.modes import base as mode_base
from tests.game.ui.app_driver import AppDriver


@pytest.fixture
def unexpected_errors(monkeypatch):
    """Collect the exceptions other than BadInput that the window catches, and assert at teardown that none occurred."""
    from qscope.game.services import jobs
    from qscope.game.worlds import BadInput
    from qscope.training.interactive import training_thread

    errors = []
    format_error = training_thread.format_error

    def record_error(error):
        if not isinstance(error, BadInput):
            errors.append(error)
        return format_error(error)

    for module in (session, jobs, training_thread):
        monkeypatch.setattr(module, "format_error", record_error)
    yield errors
    assert not errors


@pytest.fixture(autouse=True)
def deterministic_mode_seeds(monkeypatch):
    seeds = count()
    monkeypatch.setattr(mode_base, "default_rng", lambda: np.random.default_rng(next(seeds)))


@pytest.fixture
def open_app(unexpected_errors):
    """Return a factory of AppDriver instances, which are closed at teardown."""
    drivers = []

    def create_driver(launch=None, **options):
        drivers.append(AppDriver(launch, **options))
        return drivers[-1]

    yield create_driver
    for driver in drivers:
        driver.__exit__()
