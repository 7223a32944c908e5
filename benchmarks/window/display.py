"""A virtual X display of the default window size."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def start_virtual_display() -> Iterator[str]:
    """Start Xvfb and yield its DISPLAY value."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-noreset", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()
