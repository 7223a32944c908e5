"""Qscope imported as a library."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import qscope
from qscope import ROOT

IMPORT_SCRIPT = """
import sys
import qscope
assert qscope.__version__ and not {"numba", "numpy"} & sys.modules.keys()
from qscope import *
assert not {"pygame", "torch", "matplotlib", "gymnasium"} & sys.modules.keys()
"""

# These wrap the examples of docs/python.md. Each window receives QUIT on its fifth event poll.
PROLOGUE = """
import gc, os, signal, sys
import pygame
def get_process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), handlers, sys.getswitchinterval(), gc.get_freeze_count(), pygame.display.get_init()
initial_state = get_process_state()
polls = []
get_events = pygame.event.get
def get_events_or_quit():
    polls.append(1)
    return get_events() if len(polls) % 5 else [pygame.Event(pygame.QUIT)]
pygame.event.get = get_events_or_quit
"""
EPILOGUE = """
assert len(polls) == 10
assert get_process_state() == initial_state, (get_process_state()[1:], initial_state[1:])
"""

USER_MODULES = {
    "agents.py": "VALUES = [0, 1]",
    "game.py": """
import agents
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium import register
register("Mine-v0", CartPoleEnv, max_episode_steps=len(agents.VALUES))
""",
    "mine.py": "import agents, game\ndef q_values(state):\n    assert game.CartPoleEnv\n    return agents.VALUES",
    "script.py": """
import qscope
qscope.solve("cliff")
import agents, game
assert agents.VALUES and game.CartPoleEnv
""",
}


def run_python(*arguments, path=ROOT):
    env = os.environ | {"PYTHONPATH": str(path), "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    process = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_import_loads_no_heavy_dependency():
    assert run_python("-c", IMPORT_SCRIPT) == ""


def test_type_checking_block_declares_every_public_name():
    source = ast.parse((ROOT / "qscope" / "__init__.py").read_text())
    block = next(node for node in source.body if isinstance(node, ast.If))
    declared = {name.name: node.module for node in block.body for name in getattr(node, "names", ())}
    assert declared == {name: getattr(qscope, name).__module__ for name in qscope.__all__}


@pytest.mark.long
def test_documented_examples_run_and_preserve_process_state():
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    examples = "".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    Path("page.py").write_text(PROLOGUE + examples + EPILOGUE, encoding="utf-8")
    score, _, resumed, edge, table = run_python("page.py").split("\n", 4)
    assert (score, resumed.split()[0], edge, table.split()[0]) == ("-13.0", "True", "-13.0", "label")


@pytest.mark.long
def test_user_modules_named_game_and_agents_are_not_shadowed():
    for name, text in USER_MODULES.items():
        Path(name).write_text(text)
    run_python("script.py")
    stdout = run_python(
        ROOT / "main.py", "evaluate", "mine.py", "--world", "gym:game:Mine-v0", "--json", path=Path.cwd()
    )
    assert '"score": 2.0' in stdout
