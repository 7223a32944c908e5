"""A batch of Atari environments, for training and evaluation."""

import pickle
from collections import deque
from collections.abc import Mapping

import numpy as np

from qscope.core.mdp import RUNNING, Array
from qscope.game.worlds.callback_envs import RESET_ACTION, REWARD, STATUS, CallbackEnvs
from qscope.game.worlds.world_types import WorldError
from qscope.isolation.host import LOCAL_HOST, Handle, PendingCall
from qscope.isolation.worker import Worker, WorkerConfig

from .emulator import EmulatorConfig
from .pool import EmulatorPool, EmulatorStepResult, PoolState
from .state import AtariState, compress_screen, screen_to_frame

# Indices of environment 0's screens: the current one, and the final one of the previous episode.
CURRENT_SCREEN, FINAL_SCREEN = range(2)


class _PoolClient:
    """Steps a pool in this process, and moves it to a worker once a learner submits its actions ahead of time."""

    def __init__(self, config: EmulatorConfig, full_resolution: bool) -> None:
        self._pool_args = config, full_resolution
        self._pool: Handle[EmulatorPool] = LOCAL_HOST.create_object(EmulatorPool, *self._pool_args)
        self._pending: PendingCall | None = None
        self._results: deque[EmulatorStepResult] = deque()
        self.pending_states: PoolState = {}  # applied with the next step

    def submit_steps(self, actions: Array, noises: Array) -> None:
        if self._pool.host.is_local or not self._pool.host.is_alive:
            self.pending_states = self.get_state()
            config = WorkerConfig("the emulator", (__name__,), lambda text, kind: WorldError(text))
            self._pool = Worker(config).create_object(EmulatorPool, *self._pool_args)
        requests = list(zip(range(len(actions)), actions.tolist(), noises.tolist(), strict=True))
        self._pending = self._pool.host.submit(EmulatorPool.step, self._pool, self._pop_pending_states(), requests)
        self._results.clear()

    def _pop_pending_states(self) -> PoolState:
        states = self.pending_states
        self.pending_states = {}
        return states

    def step(self, env: int, action: int, noise: float) -> EmulatorStepResult:
        if pending := self._pending:
            self._pending = None
            self._results.extend(self._pool.host.wait_for_result(pending))
        if self._results:
            return self._results.popleft()
        return self._pool.call(EmulatorPool.step, self._pop_pending_states(), [(env, action, noise)])[0]

    def reset(self, env: int) -> EmulatorStepResult:
        return self._pool.call(EmulatorPool.reset, env)

    def get_state(self) -> PoolState:
        return (self._pool.call(EmulatorPool.get_state) if self._pool.host.is_alive else {}) | self.pending_states


class AtariEnvs(CallbackEnvs):
    """Each environment is one v5 environment.

    A reset after the end of an episode is v5's `reset()`. Any other reset, such as the first or the one that resumes a
    run, is v5's `reset(seed=…)`: it takes a new emulator, so nothing carries over from the abandoned episode.
    """

    def __init__(
        self, count: int, config: EmulatorConfig, first_screen: Array, stack_size: int, full_resolution: bool
    ) -> None:
        first_result = EmulatorStepResult(
            screen_to_frame(first_screen, full_resolution), 0.0, RUNNING, False, first_screen
        )
        frame_size = len(first_result.frame)
        super().__init__(count, stack_size * frame_size, np.zeros(1))
        client = _PoolClient(config, full_resolution)
        self._client = client
        screens = np.stack([first_screen, first_screen])
        self.arrays["screens"] = screens
        rows = {row.ctypes.data: (env, row) for env, row in enumerate(self.states)}
        failures = self._failures
        constants = self.constants
        lost_life = self.has_lost_life
        finished_envs: set[int] = set()

        def reset_env(env: int, row: Array) -> None:
            if env in finished_envs:
                finished_envs.remove(env)
                result = client.reset(env)
            else:
                client.pending_states[env] = None
                result = first_result
            row[:] = np.tile(result.frame, stack_size)
            if env == 0:
                screens[FINAL_SCREEN] = screens[CURRENT_SCREEN]
                screens[CURRENT_SCREEN] = result.screen

        def step_env(env: int, row: Array, action: int, noise: float) -> None:
            result = client.step(env, action, noise)
            row[:-frame_size] = row[frame_size:]
            row[-frame_size:] = result.frame
            lost_life[env] = result.has_lost_life
            if env == 0:
                screens[CURRENT_SCREEN] = result.screen
            if result.status != RUNNING:
                finished_envs.add(env)
            constants[REWARD] = result.reward
            constants[STATUS] = result.status

        def handle_callback(pointer: int, action: int, noise: float) -> None:
            try:
                if action == RESET_ACTION:
                    reset_env(*rows[pointer])
                elif not failures:  # a reset has no status, so the next step reports its failure as FAILED
                    step_env(*rows[pointer], action, noise)
            except BaseException as error:
                failures.append(error)

        self._set_callback(handle_callback)

    def get_world_state(self, observation: Array, is_episode_end: bool = False) -> AtariState:
        screen = self.arrays["screens"][FINAL_SCREEN if is_episode_end else CURRENT_SCREEN]
        return AtariState((compress_screen(screen),), observation=observation.astype(np.uint8))

    def prefetch_steps(self, actions: Array, noises: Array) -> None:
        self._client.submit_steps(actions, noises)

    def get_state(self) -> Mapping[str, Array]:
        return {"emulators": np.frombuffer(pickle.dumps(self._client.get_state()), np.uint8)}

    def set_state(self, state_dict: Mapping[str, Array]) -> None:
        # the bytes are never read from a file
        self._client.pending_states = pickle.loads(state_dict["emulators"].tobytes())
