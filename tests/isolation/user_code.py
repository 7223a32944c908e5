"""Source templates for user files with injected faults, and process helpers."""

import time

import psutil

# A walk on a line with a real-valued observation. FAULT runs on the step at which the file `trigger` exists, or on
# `fault_step` of a process. Each construction and each `close` is appended to `events.log`, with its pid.
ENVIRONMENT_TEMPLATE = """
import ctypes, os, pathlib, subprocess, sys, threading, time
import gymnasium
import numpy as np

DIRECTORY = pathlib.Path(__file__).parent
step_count = 0


def log_event(name, pid):
    with open(DIRECTORY / "events.log", "a") as file:
        print(name, pid, file=file)


class Walk(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space = gymnasium.spaces.Box(-5, 5, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, fault_step=0, render_mode=None):
        self.fault_step = fault_step
        log_event("construct", os.getpid())
        SETUP

    def close(self):
        log_event("close", os.getpid())

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.5, 0.5)
        return np.array([self.x], np.float32), {}

    def step(self, action):
        global step_count
        step_count += 1
        if step_count == self.fault_step or (self.fault_step < 0 and (DIRECTORY / "trigger").exists()):
            FAULT
        self.x += action - 0.5
        is_success = self.x > 2
        reward = 1.0 if is_success else -0.1
        return np.array([self.x], np.float32), reward, abs(self.x) > 2, False, {"is_success": is_success}

    def render(self):
        return np.full((8, 8, 3), 200, np.uint8)
"""

LEARNER_TEMPLATE = """
import ctypes, os, pathlib, random, time
from collections import defaultdict

DIRECTORY = pathlib.Path(__file__).parent
SETUP


class Learner:
    def __init__(self, actions, fault_step=0):
        self.q = defaultdict(lambda: [0.0] * actions)
        self.fault_step = fault_step
        self.step_count = 0

    def q_values(self, state):
        return self.q[tuple(map(round, state))]

    def learn(self, state, action, reward, next_state, terminated):
        self.step_count += 1
        if self.step_count == self.fault_step or (self.fault_step < 0 and (DIRECTORY / "trigger").exists()):
            FAULT
        target = reward + (0 if terminated else 0.99 * max(self.q_values(next_state)))
        values = self.q_values(state)
        values[action] += ALPHA * (target - values[action])
"""

# Fault name -> (statement, expected message text).
FATAL_FAULTS = {
    "segfault": ("import faulthandler; faulthandler._sigsegv()", "crashed with"),
    "exit": ("os._exit(0)", "ended its process, with status 0"),
    "holds_gil": ("sum(range(10**12))", "did not return from"),
    "sleeps": ("time.sleep(9999)", "did not return from"),
}


def write_environment(directory, fault="pass", setup="pass"):
    path = directory / "walk.py"
    path.write_text(ENVIRONMENT_TEMPLATE.replace("FAULT", fault).replace("SETUP", setup))
    return path


def write_learner(directory, fault="pass", setup="ALPHA = 0.5"):
    directory.mkdir(exist_ok=True)
    path = directory / "learner.py"
    path.write_text(LEARNER_TEMPLATE.replace("FAULT", fault).replace("SETUP", setup))
    return path


def read_pids(directory, event):
    path = directory / "events.log"
    rows = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    return [int(row[1]) for row in rows if row[0] == event]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
