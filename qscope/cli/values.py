"""The `values` command: a filter that reads states and writes their Q-values."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.api.agent import compute_batch_scores, get_batch_size
from qscope.api.agent_loading import is_sb3_agent, open_agent
from qscope.api.progress import log
from qscope.core.mdp import Array
from qscope.game.worlds import BadInput, World

from .console import flush_notes, write_output
from .flags import get_checkpoint_options, get_overrides

READ_BYTES = 2**16
MAX_LINE_BYTES = 2**23


def stream_q_values(args: Namespace) -> None:
    """Read one JSON state per line from standard input, and write the Q-values of `args.agent` for each."""
    options = get_checkpoint_options(args)
    agent = open_agent(
        args.agent, args.world_name, get_overrides(args), args.best, args.learner, checkpoint_options=options
    )
    episode = _ModelEpisode(agent.policy) if is_sb3_agent(args.agent) else None
    if episode:
        if agent.policy.hidden_size:
            log.info("the model depends on earlier steps, so the input lines are read as the steps of one episode")
        flush_notes()
    line_count = 0
    # A user's agent is slow and may fail, so each result is written before the next state is evaluated.
    batch_size = 1 if agent.policy.code_owner else get_batch_size(agent.world)
    for lines in _read_available_lines(sys.stdin.buffer):
        states, error = _parse_states(agent.world, lines, line_count)
        for offset in range(0, len(states), batch_size):
            batch = states[offset : offset + batch_size]
            rows = episode.format_step(batch) if episode else _format_rows(agent.policy, batch, batch_size)
            write_output("".join(f"{row}\n".replace("-inf", "null") for row in rows))
        if error:
            raise error
        line_count += len(lines)


def _format_probabilities(rows: list[list[float]], state_values: Array | None) -> list[str]:
    values = [None] * len(rows) if state_values is None else state_values.tolist()
    return [
        json.dumps({"probabilities": action_probs, "value": value})
        for action_probs, value in zip(rows, values, strict=True)
    ]


def _format_rows(policy: Policy, states: Array, batch_size: int) -> Sequence[object]:
    """Return the scores of `states`, or for a learner's `policy` without Q-values, its probabilities and V in JSON."""
    rows = compute_batch_scores(policy, states, batch_size).tolist()
    if policy.has_q_values or not policy.parameters:
        return rows
    return _format_probabilities(rows, policy.compute_state_values(states) if policy.has_state_values else None)


class _ModelEpisode:
    """The hidden state of a Stable-Baselines3 model over consecutive input lines."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._hidden_states = np.zeros((1, policy.hidden_size))

    def format_step(self, states: Array) -> Sequence[object]:
        """Return the output line for the one state in `states`."""
        scores, values, self._hidden_states = self._policy.step_episodes(states, self._hidden_states, True)
        return scores.tolist() if self._policy.has_q_values else _format_probabilities(scores.tolist(), values)


def _read_available_lines(source: Any) -> Iterator[list[bytes]]:
    """Yield each batch of complete lines that `source` has available, without waiting for more."""
    partial_line = b""
    while chunk := source.read1(READ_BYTES):
        *lines, partial_line = (partial_line + chunk).split(b"\n")
        if len(partial_line) > MAX_LINE_BYTES:
            raise BadInput("an input line exceeds the limit of 8 MB; expected one state per line")
        yield lines
    yield [partial_line]


def _parse_states(world: World, lines: list[bytes], line_count: int) -> tuple[Array, BadInput | None]:
    """Return the states before the first invalid line in `lines`, and that line's error.

    `line_count` is the number of input lines before `lines`.
    """
    parsed_states = []
    line_indices = []
    reason = ""
    expected_form = "nested lists" if world.frames else f"[{', '.join(world.field_names)}]"
    for index, line in enumerate(lines):
        if text := line.decode("utf-8-sig", "replace").strip():
            line_indices.append(index)
            try:
                parsed_states.append(world.parse_state(json.loads(text)))
            except BadInput as error:
                reason = f"cannot be read: {error}"
                break
            except (ValueError, RecursionError):
                reason = f"is not JSON in UTF-8; write one state a line, as {expected_form}"
                break
    states = np.array(parsed_states).reshape(len(parsed_states), world.state_size)
    is_valid = world.is_observable(states)
    if not is_valid.all():
        states = states[: is_valid.argmin()]
        reason = f"is not a state of {world.title}"
    if not reason:
        return states, None
    index = line_indices[len(states)]
    excerpt = lines[index].strip().decode(errors="replace")[:60]
    return states, BadInput(f"line {line_count + index + 1}: {excerpt!r} {reason}")
