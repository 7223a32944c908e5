"""The message for a worker that crashed, exited or timed out."""

import os
import re
import signal
from contextlib import suppress

from .user_files import format_location


def parse_stack_location(stack_dump: str) -> str:
    """Return the user's innermost frame in `stack_dump`, which `faulthandler` wrote, or an empty string."""
    if os.sep == "/":  # it escapes the characters of a path that are not ASCII
        stack_dump = re.sub(r"\\(x\w{2}|u\w{4}|U\w{8})", lambda match: chr(int(match[1][1:], 16)), stack_dump)
    frames = [(path, int(line)) for path, line in re.findall(r'File "(.*)", line (\d+) in', stack_dump)]
    return format_location(reversed(frames))


def _format_site(call_name: str, location: str) -> str:
    return (f" in {call_name}" if call_name else "") + (f", at {location}" if location else "")


def describe_exit(title: str, exit_code: int | None, call_name: str, location: str) -> str:
    site = _format_site(call_name, location)
    if exit_code is None:
        return f"{title} closed its connection to Qscope{site}"
    if exit_code >= 0xC0000000:  # an exception code of Windows
        return f"{title} crashed with exception {exit_code:#x}{site}"
    if exit_code >= 0:
        return f"{title} ended its process, with status {exit_code}{site}"
    signal_name = f"signal {-exit_code}"
    with suppress(ValueError):
        signal_name = signal.Signals(-exit_code).name
    if signal_name == "SIGKILL":
        return f"{title} was killed by SIGKILL{site}, which the system sends when memory runs out"
    return f"{title} crashed with {signal_name}{site}"


def describe_timeout(title: str, seconds: float, call_name: str, location: str) -> str:
    site = f", at {location}" if location else ""
    return f"{title} did not return from {call_name or 'a call'} in {seconds:.3g} s{site}, and was stopped"
