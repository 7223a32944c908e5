from tests.game.ui.conftest import deterministic_mode_seeds, open_app, unexpected_errors  # noqa: F401
