"""The platform-independent interface for starting and stopping a worker process."""

import sys
from pathlib import Path
from typing import Any, Protocol

# Qscope's parent directory leaves the path once it is imported, so that it hides none of the user's modules.
_BOOTSTRAP = "import sys; sys.path[0] = sys.argv.pop(1); from {} import main; del sys.path[0]; main(*sys.argv[1:])"


class Process(Protocol):
    connection: Any  # a `multiprocessing` connection

    @property
    def pid(self) -> int | None:
        """The process id, or None until it has started."""

    def poll(self, timeout: float) -> bool:
        """Return whether `connection` becomes readable within `timeout` seconds."""

    def get_exit_code(self, timeout: float = 0) -> int | None:
        """Return the exit code, which is negative after a signal, or None if it still runs after `timeout` seconds."""

    def stop(self, is_idle: bool) -> None:
        """Kill the process and its descendants without blocking. With `is_idle`, the grace period is longer."""


def build_command(module_name: str, *arguments: object) -> list[str]:
    """Return a command that calls `main(*arguments)` of `module_name` in a new interpreter."""
    root = Path(__file__).parents[2]
    return [sys.executable, "-u", "-c", _BOOTSTRAP.format(module_name), str(root), *map(str, arguments)]
