"""The POSIX process that forks workers, reports how they end, and kills them if Qscope dies.

It runs none of the user's code, and has one thread. It imports Qscope's modules once, so that a worker starts in
milliseconds. `multiprocessing`'s own start methods would run the caller's main script again.
"""

import gc
import importlib
import os
import selectors
import signal
import socket
import struct
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

from .server import serve

# A request is REQUEST_BYTES of module names to import. To fork a worker it carries DESCRIPTOR_COUNT descriptors.
REQUEST_BYTES = 512
DESCRIPTOR_COUNT = 5  # the control socket, the connection, the activity file, standard input and standard error
# On a worker's control socket the supervisor sends its pid and later its exit code. The parent sends one of these.
INTEGER_STRUCT = struct.Struct("i")
AWAIT_EXIT = b"a"
TERMINATE = b"t"
# The time that a worker has to close its environments. An empty message means that the parent has died.
GRACE_SECONDS = {AWAIT_EXIT: 10.0, TERMINATE: 0.3, b"": 1.0}


@dataclass
class _Child:
    control: socket.socket
    kill_time: float | None = None


def _kill_process_group(pid: int) -> None:
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


class _Supervisor:
    def __init__(self, requests: socket.socket) -> None:
        self._requests = requests
        self._is_parent_connected = True
        self._children: dict[int, _Child] = {}
        self._selector = selectors.PollSelector()
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        signal.set_wakeup_fd(self._wakeup_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for reader in requests, self._wakeup_reader:
            self._selector.register(reader, selectors.EVENT_READ)

    def run(self) -> None:
        while self._is_parent_connected or self._children:
            is_stopping = any(child.kill_time for child in self._children.values())
            for key, _ in self._selector.select(0.02 if is_stopping else None):
                if key.fileobj is self._wakeup_reader:
                    self._wakeup_reader.recv(4096)
                elif key.fileobj is self._requests:
                    self._handle_request()
                else:
                    self._stop_child(key.data)
            self._reap_children()

    def _handle_request(self) -> None:
        text, descriptors, _, _ = socket.recv_fds(self._requests, REQUEST_BYTES, DESCRIPTOR_COUNT)
        if not text:
            self._is_parent_connected = False
            self._selector.unregister(self._requests)
            return
        # macOS's system libraries, which NumPy loads, do not survive a fork.
        for module_name in text.decode().split() if sys.platform != "darwin" else ():
            with suppress(Exception):  # the worker will report it
                importlib.import_module(module_name)
        if descriptors:
            self._fork_worker(*descriptors)

    def _fork_worker(self, control_descriptor: int, connection: int, activity: int, stdin: int, stderr: int) -> None:
        control = socket.socket(fileno=control_descriptor)
        gc.freeze()  # a collection in the worker would copy every page
        if (pid := os.fork()) == 0:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            sibling_controls = [child.control for child in self._children.values()]
            for inherited in control, self._requests, self._wakeup_reader, self._wakeup_writer, *sibling_controls:
                inherited.close()
            for source, target in (stdin, 0), (stderr, 1), (stderr, 2):
                os.dup2(source, target)
            for descriptor in connection, activity, stdin, stderr:
                os.set_inheritable(descriptor, False)
            try:
                serve(Connection(connection), activity)
            finally:
                traceback.print_exc()
                os._exit(1)
        for descriptor in connection, activity, stdin, stderr:
            os.close(descriptor)
        self._children[pid] = _Child(control)
        self._selector.register(control, selectors.EVENT_READ, pid)
        with suppress(OSError):
            control.sendall(INTEGER_STRUCT.pack(pid))

    def _stop_child(self, pid: int) -> None:
        child = self._children[pid]
        command = b""
        with suppress(OSError):
            command = child.control.recv(1)
        self._selector.unregister(child.control)
        child.kill_time = time.monotonic() + GRACE_SECONDS[command]
        if command != AWAIT_EXIT:
            os.kill(pid, signal.SIGTERM)

    def _reap_children(self) -> None:
        for pid, child in list(self._children.items()):
            if child.kill_time and time.monotonic() > child.kill_time:
                _kill_process_group(pid)
            ended_pid, status = os.waitpid(pid, os.WNOHANG)
            if ended_pid:
                _kill_process_group(pid)  # the processes that the user's code started
                del self._children[pid]
                if not child.kill_time:
                    self._selector.unregister(child.control)
                with suppress(OSError), child.control:
                    child.control.sendall(INTEGER_STRUCT.pack(os.waitstatus_to_exitcode(status)))


def main(descriptor: str) -> None:
    _Supervisor(socket.socket(fileno=int(descriptor))).run()
    os._exit(0)
