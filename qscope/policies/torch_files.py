"""The refusal of a file of `torch.save`, with the way to open it. The file is read as bytes, and not unpickled."""

import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from qscope.core.errors import BadInput

SUFFIXES = (".pt", ".pth")
HEADER_BYTES = 64
DICT_PATTERN = re.compile(rb"\x80.(\}|ccollections\nOrderedDict)", re.DOTALL)  # the first opcode after the protocol


def _get_load_call(path: Path) -> str | None:
    """Return the Python call that loads the network at `path`, or None if the file holds a dict of weights."""
    with suppress(OSError, zipfile.BadZipFile, StopIteration), zipfile.ZipFile(path) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            return f"torch.jit.load({str(path)!r}, 'cpu')"
        with archive.open(next(name for name in archive.namelist() if name.endswith("/data.pkl"))) as file:
            if DICT_PATTERN.match(file.read(HEADER_BYTES)):
                return None
    return f"torch.load({str(path)!r}, 'cpu', weights_only=False)"


def create_torch_error(path: Path, world_arguments: Mapping[str, Any]) -> BadInput:
    """Return the error for the torch file `path`. `world_arguments` are the keywords that name the user's world."""
    load_call = _get_load_call(path)
    if load_call is None:
        return BadInput(
            f"{path} holds weights without their network; "
            "write a .py agent that builds the network, loads them and defines q_values(state)"
        )
    cause = f"{path} is a pickle, which could run any code, so it is not opened"
    if not isinstance(world_arguments.get("world"), str):
        return BadInput(f"{cause}; load it in a .py agent that defines q_values(state)")
    keywords = ", ".join(f"{name}={value!r}" for name, value in world_arguments.items())
    return BadInput(
        f"{cause}. If you trust it, run in Python: import qscope, torch; net = {load_call}.eval(); "
        f"print(qscope.evaluate(lambda state: net(torch.tensor(state).float().reshape(1, -1)), {keywords}))"
    )
