"""Use pygame's display temporarily, and restore the process's state afterwards."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

# The environment variables that the window and the views set.
ENV_VAR_PREFIXES = ("SDL_", "PYGAME_", "XDG_RUNTIME_DIR")


def _get_display_env_vars() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(ENV_VAR_PREFIXES)}


@contextmanager
def use_display(**variables: str) -> Iterator[None]:
    """Set the environment `variables` for pygame. On exit, restore them and quit a display that the block started."""
    saved_variables = _get_display_env_vars()
    os.environ.update(variables, PYGAME_HIDE_SUPPORT_PROMPT="1")
    try:
        import pygame

        was_initialized = pygame.display.get_init()
        try:
            yield
        finally:
            if not was_initialized:  # otherwise the next window would inherit this driver and its events
                pygame.display.quit()
    finally:
        for name in _get_display_env_vars().keys() - saved_variables.keys():
            del os.environ[name]
        os.environ.update(saved_variables)


class SplashScreen:
    """The splash window of a launch. It opens at the first message, and needs none of Qscope's slow imports."""

    def __init__(self) -> None:
        self._window: Any = None
        self._cleanup = ExitStack()

    @property
    def is_open(self) -> bool:
        return self._window is not None

    @property
    def is_cancelled(self) -> bool:
        """Whether the user has closed the window."""
        return self.is_open and self._window.is_closed

    def show_message(self, text: str) -> None:
        """Display `text`, in a window that is opened if necessary."""
        if self._window is None:
            self._cleanup.enter_context(use_display())
            from qscope.game.ui.splash import SplashWindow

            self._window = self._cleanup.enter_context(closing(SplashWindow()))
        self._window.show_message(text)

    def close(self) -> None:
        self._window = None
        self._cleanup.close()


SPLASH_SCREEN = SplashScreen()  # shared, since the command line opens it before the launch begins
