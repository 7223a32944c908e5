"""Emulators for episodes that are played step by step, as in the window."""

import threading

from .emulator import Emulator, EmulatorConfig, EmulatorState
from .state import compress_screen

MAX_EMULATORS = 4  # a race has two episodes in progress, and an export may add more


class EmulatorCache:
    """Holds an emulator at the newest state of each recent episode, so that only an undo needs a restore."""

    def __init__(self, config: EmulatorConfig, emulator: Emulator) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._entries = [(emulator.get_state(), emulator)]  # least recently used first

    def _acquire_emulator(self, state: EmulatorState) -> Emulator:
        """Remove an emulator from the cache, and return it in `state`."""
        for index, (cached_state, _) in enumerate(self._entries):
            if cached_state is state:
                return self._entries.pop(index)[1]
        emulator = Emulator(self._config) if len(self._entries) < MAX_EMULATORS else self._entries.pop(0)[1]
        emulator.set_state(state)
        return emulator

    def _release_emulator(self, emulator: Emulator) -> EmulatorState:
        state = emulator.get_state()
        self._entries.append((state, emulator))
        return state

    def get_newest_state(self) -> EmulatorState:
        return self._entries[-1][0]

    def step(self, state: EmulatorState, action: int, noise: float) -> tuple[EmulatorState, list[bytes], float, int]:
        """Return the next state, the compressed screen of each frame, the reward and the status."""
        screens: list[bytes] = []
        with self._lock:
            emulator = self._acquire_emulator(state)
            reward = emulator.step(action, noise, lambda: screens.append(compress_screen(emulator.get_screen())))
            return self._release_emulator(emulator), screens, reward, emulator.status

    def reset(self, state: EmulatorState) -> tuple[EmulatorState, bytes]:
        """Return the state after a reset in `state`, and its compressed screen."""
        with self._lock:
            emulator = self._acquire_emulator(state)
            emulator.reset()
            return self._release_emulator(emulator), compress_screen(emulator.get_screen())
