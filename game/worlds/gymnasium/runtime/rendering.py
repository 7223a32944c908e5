"""Render a state by replaying its action sequence in a separate copy of the environment."""

from typing import Any

from qscope.core.mdp import Array
from qscope.game.worlds.findings import ActionSequence
from qscope.game.worlds.world_types import WorldError
from qscope.isolation.activity import USER_CODE_ERRORS
from qscope.isolation.user_files import format_user_error

from .runner import EnvPool, EnvRunner


class Renderer:
    """A copy of the environment in `rgb_array` mode. It runs in a host."""

    def __init__(self, pool: EnvPool) -> None:
        self._runner = EnvRunner(pool, pool.create_env(**pool.render_options))

    def _replay_actions(self, action_sequence: ActionSequence) -> None:
        runner = self._runner
        prefix = action_sequence.seed, action_sequence.actions[: len(runner.actions)]
        if runner.observation and runner.action_sequence == prefix:
            for action in action_sequence.actions[len(runner.actions) :]:
                runner.step(action)
        else:
            runner.replay_actions(action_sequence)

    def render(self, action_sequence: ActionSequence, expected_observation: list[Any]) -> Array | None:
        """Return the image after `action_sequence`, or None if that no longer leads to `expected_observation`."""
        runner = self._runner
        try:
            self._replay_actions(action_sequence)
        except WorldError:
            runner.observation = []
        if list(runner.observation[: len(expected_observation)]) != expected_observation:
            runner.observation = []
            return None
        try:
            pixels = runner.render()
        except USER_CODE_ERRORS as error:
            raise WorldError(f"{runner.pool.source.title} failed to render: {format_user_error(error)}") from None
        is_image = pixels.ndim == 3 and pixels.shape[2] >= 3 and pixels.size and pixels.dtype.kind in "biuf"
        return pixels if is_image else None
