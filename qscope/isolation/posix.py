"""Starting a worker on Linux and macOS, through the supervisor."""

import os
import select
import socket
import subprocess
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing import Pipe

from .process import build_command
from .supervisor import AWAIT_EXIT, INTEGER_STRUCT, REQUEST_BYTES, TERMINATE

UNKNOWN_EXIT_CODE = -9  # the supervisor itself was killed


class _SupervisorClient:
    def __init__(self) -> None:
        self.owner_pid = os.getpid()
        self.has_forked = False
        self.socket, child_socket = socket.socketpair()
        with child_socket:
            self.process = subprocess.Popen(
                build_command("qscope.isolation.supervisor", child_socket.fileno()),
                pass_fds=[child_socket.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for Qscope, which saves the run first
            )


_clients: list[_SupervisorClient] = []
_lock = threading.Lock()


def _send_request(module_names: Sequence[str], descriptors: Sequence[int] = ()) -> None:
    with _lock:
        if not _clients or _clients[0].owner_pid != os.getpid() or _clients[0].process.poll() is not None:
            _clients[:] = [_SupervisorClient()]
        _clients[0].has_forked |= bool(descriptors)
        socket.send_fds(_clients[0].socket, [" ".join(module_names).ljust(REQUEST_BYTES).encode()], descriptors)


def preload_modules(module_names: Sequence[str]) -> None:
    """Start importing `module_names` for later workers, in parallel with the caller."""
    _send_request(module_names)


def wait_for_stopped_processes() -> None:
    """Wait until every worker, each of which has been stopped, has ended."""
    while _clients and (client := _clients.pop()).owner_pid == os.getpid():
        client.socket.close()
        if not client.has_forked:
            client.process.kill()
        client.process.wait()


class WorkerProcess:
    def __init__(self, module_names: Sequence[str], activity_descriptor: int, is_quiet: bool) -> None:
        self.connection, child_connection = Pipe()
        self._poller = select.poll()  # Connection.poll builds a selector on every call
        self._poller.register(self.connection, select.POLLIN)
        self._control, child_control = socket.socketpair()
        self._integers: list[int] = []  # the pid, and then the exit code
        self._read_lock = threading.Lock()
        with child_connection, child_control, ExitStack() as stack:
            streams = []
            for descriptor in 0, 2:
                streams.append(stack.enter_context(open(os.devnull, "r+b", buffering=0)).fileno())
                with suppress(OSError):  # the stream is closed
                    if not is_quiet:
                        os.dup2(descriptor, streams[-1], inheritable=False)
            _send_request(
                module_names, [child_control.fileno(), child_connection.fileno(), activity_descriptor, *streams]
            )

    def _read_integer(self, index: int, timeout: float) -> int | None:
        with self._read_lock, suppress(OSError):
            while len(self._integers) <= index:
                self._control.settimeout(timeout)
                data = self._control.recv(INTEGER_STRUCT.size)
                if not data:
                    return UNKNOWN_EXIT_CODE if index else None
                self._integers += INTEGER_STRUCT.unpack(data)
        return self._integers[index] if index < len(self._integers) else None

    @property
    def pid(self) -> int | None:
        return self._read_integer(0, 0)

    def poll(self, timeout: float) -> bool:
        return bool(self._poller.poll(1000 * timeout))

    def get_exit_code(self, timeout: float = 0) -> int | None:
        return self._read_integer(1, timeout)

    def stop(self, is_idle: bool) -> None:
        with suppress(OSError):
            self._control.send(AWAIT_EXIT if is_idle else TERMINATE)

    def __del__(self) -> None:
        self._control.close()
