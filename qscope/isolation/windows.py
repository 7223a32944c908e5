"""Starting a worker on Windows: a new interpreter, in a job object that ends with Qscope."""

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
import os
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from ctypes import wintypes
from multiprocessing.connection import Pipe, PipeConnection

from .process import build_command
from .server import serve

EXTENDED_LIMIT_INFORMATION = 9
KILL_ON_JOB_CLOSE = 0x2000
EXIT_TIMEOUT_SECONDS = 10.0

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE
_stopping: set["WorkerProcess"] = set()


class _ExtendedLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are set."""

    _fields_ = [
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_limits", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("scheduling", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits", ctypes.c_size_t * 4),
    ]


def _create_job(process_handle: int) -> wintypes.HANDLE:
    job = wintypes.HANDLE(_kernel32.CreateJobObjectW(None, None))
    limits = _ExtendedLimits(flags=KILL_ON_JOB_CLOSE)
    _kernel32.SetInformationJobObject(job, EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits))
    _kernel32.AssignProcessToJobObject(job, wintypes.HANDLE(process_handle))
    return job


def preload_modules(module_names: Sequence[str]) -> None:
    """Do nothing: Windows has no fork, so each worker imports its own modules."""


def wait_for_stopped_processes() -> None:
    for process in _stopping.copy():
        process.kill_after_timeout(EXIT_TIMEOUT_SECONDS)


class WorkerProcess:
    def __init__(self, module_names: Sequence[str], activity_descriptor: int, is_quiet: bool) -> None:
        self.connection, child_connection = Pipe()
        handles = [child_connection.fileno(), msvcrt.get_osfhandle(activity_descriptor)]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        output = subprocess.DEVNULL if is_quiet or sys.__stderr__ is None else 2
        with child_connection:
            self._process = subprocess.Popen(
                build_command(__name__, *handles),
                stdin=subprocess.DEVNULL if is_quiet else None,
                stdout=output,
                stderr=output,
                startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
                creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,  # Ctrl-C is for Qscope, which saves the run first
            )
        self._jobs = [_create_job(int(self._process._handle))]

    @property
    def pid(self) -> int | None:
        return self._process.pid

    def poll(self, timeout: float) -> bool:
        return bool(self.connection.poll(timeout))

    def get_exit_code(self, timeout: float = 0) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(timeout)
        return None

    def kill_after_timeout(self, timeout: float) -> None:
        self.get_exit_code(timeout)
        with suppress(IndexError):  # another thread has closed it
            _kernel32.CloseHandle(self._jobs.pop())
        self._process.kill()
        _stopping.discard(self)

    def stop(self, is_idle: bool) -> None:
        if not is_idle:
            self.kill_after_timeout(0)
            return
        _stopping.add(self)
        with suppress(RuntimeError):  # at exit no thread can start, and `wait_for_stopped_processes` follows
            threading.Thread(target=self.kill_after_timeout, args=(EXIT_TIMEOUT_SECONDS,), daemon=True).start()


def main(connection_handle: str, activity_handle: str) -> None:
    for handle in connection_handle, activity_handle:
        os.set_handle_inheritable(int(handle), False)
    serve(PipeConnection(int(connection_handle)), msvcrt.open_osfhandle(int(activity_handle), os.O_RDWR))
