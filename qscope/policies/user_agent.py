"""A policy from a user's .py file. It runs in a worker process, which can be stopped."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qscope.agents.common.masks import get_action_masks
from qscope.agents.common.policy import Policy
from qscope.core.mdp import Array
from qscope.core.output_parsing import to_jsonable
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.python_files import detect_python_file_type
from qscope.isolation.scripts.cells import ScriptError, parse_cells
from qscope.isolation.user_files import format_user_error
from qscope.isolation.worker import Worker, WorkerConfig

from . import agent_host, torch_files
from .agent_host import AgentError, AgentResponse, load_agent, query_agent
from .polling import PolledCalls

STATES_PER_REQUEST = 128


def validate_agent_file(path: Path, world_arguments: Mapping[str, Any] | None = None) -> None:
    """Raise BadInput, with a hint, if `path` is a pickle or a learner file instead of an agent file.

    `world_arguments` are the keywords of `evaluate` that name the user's world, for the hint.
    """
    if path.suffix.lower() in torch_files.SUFFIXES:
        raise torch_files.create_torch_error(path, world_arguments or {})
    if path.suffix.lower() == ".pkl":
        raise BadInput(
            f"{path} is a pickle and not an agent; "
            "if it holds VecNormalize statistics, name the model's .zip, and this file with --vecnormalize"
        )
    if detect_python_file_type(path) == "learner":
        raise BadInput(
            f"{path} is a learner, not a trained agent; train it, as in: qscope train cliff --learner {path}"
        )


def get_env_actions(world: World) -> list[Any]:
    """Return the actions of `world` as the environment takes them, in JSON form."""
    return [to_jsonable(world.to_env_action(action)) for action in range(world.n_actions)]


def build_requests(world: World, states: Array) -> list[tuple[Any, list[bool] | None]]:
    """Return each of `states` in its JSON form, with its action mask if `world` has masks."""
    masks = get_action_masks(world, states).tolist() if world.mask_offset else [None] * len(states)
    return [(world.to_jsonable_state(state), mask) for state, mask in zip(states, masks, strict=True)]


class UserAgent(Policy):
    """A policy that queries an agent file in a worker. After the first error, every call raises that error."""

    def __init__(self, path: Path, world: World, is_quiet: bool = False) -> None:
        """Start loading the agent file `path` for `world` in the background.

        With `is_quiet`, it runs in the file's directory and its output is discarded.
        """
        if not path.is_file():
            raise BadInput(f"{path}: no such file")
        self.path = path
        self.world = world
        config = WorkerConfig(str(path), (agent_host.__name__,), lambda text, kind: AgentError(text), is_quiet=is_quiet)
        config.working_directory = path.absolute().parent if is_quiet else None
        self._worker = self.code_owner = Worker(config)
        load_args = path.absolute(), get_env_actions(world), str(path)
        self._agent_handle, self._load_future = self._worker.submit_creation(load_agent, *load_args)
        self._error_message = ""
        self._last_response = AgentResponse([], "q_values", False)
        self._polled_scores = PolledCalls[Array]()

    @property
    def has_q_values(self) -> bool:  # type: ignore[override]
        return self._last_response.output_type == "q_values"

    @property
    def is_stochastic(self) -> bool:  # type: ignore[override]
        return self._last_response.is_stochastic

    @property
    def pid(self) -> int | None:
        return self._worker.pid

    def close(self) -> None:
        self._worker.close()

    def _query_worker(self, requests: list[Any]) -> list[list[float]]:
        try:
            self._worker.wait_for_result(self._load_future)
            if self._error_message:
                raise AgentError(self._error_message)
            self._last_response = response = self._agent_handle.call(query_agent, requests)
        except AgentError as error:
            self._error_message = str(error)
            raise
        return response.values

    def wait_until_loaded(self, timeout: float | None = None) -> None:
        """Raise AgentError if the file fails to load within `timeout` seconds. A syntax error is always raised."""
        try:
            parse_cells(self.path, self.path.read_bytes())
        except (SyntaxError, ScriptError) as error:
            raise AgentError(format_user_error(error)) from None
        if timeout is None:
            self._query_worker([])
        else:
            with suppress(TimeoutError):
                self._polled_scores.caller.submit(partial(self._query_worker, [])).result(timeout)

    def __call__(self, states: Array) -> Array:
        requests = build_requests(self.world, states)
        values: list[list[float]] = []
        while len(values) < len(requests):
            values += self._query_worker(requests[len(values) : len(values) + STATES_PER_REQUEST])
        return np.array(values).reshape(len(states), self.world.n_actions)

    def poll_action_scores(self, state: Array) -> Array | None:
        scores = self._polled_scores.poll_result(state.tobytes(), partial(self, state[None].copy()))
        return None if scores is None else scores[0]
