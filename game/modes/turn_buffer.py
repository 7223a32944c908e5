"""Input buffering for a continuously moving piece: an early key press takes effect at the next opening."""

from collections import deque
from collections.abc import Callable, Sequence


class TurnBuffer:
    def __init__(self) -> None:
        self._queued_actions = deque[int](maxlen=2)  # holds a turn and its reversal within one step
        self._new_press_count = 0  # number of actions queued since the last step

    def queue_action(self, action: int) -> None:
        if action not in self._queued_actions:
            self._queued_actions.append(action)
            self._new_press_count += 1

    def clear(self) -> None:
        self._queued_actions.clear()

    def select_action(
        self,
        is_open: Callable[[int], bool],
        pressed_actions: Sequence[int],
        heading: int | None,
        is_open_ahead: Callable[[int], bool] = lambda action: False,
    ) -> tuple[int, bool]:
        """Return the next action and whether it is a turn that the player requested.

        `is_open` tests an action in the current cell and `is_open_ahead` in the next cell along `heading`.
        `pressed_actions` lists the held keys, oldest first.
        """
        has_double_press = self._new_press_count > 1 and len(self._queued_actions) > 1
        self._new_press_count = 0
        if (
            has_double_press
            and heading is not None
            and not is_open(self._queued_actions[0])
            and is_open_ahead(self._queued_actions[0])
        ):
            return heading, False  # the double turn was pressed one step early
        for index, queued_action in enumerate(self._queued_actions):
            if is_open(queued_action):
                for _ in range(index + 1):
                    self._queued_actions.popleft()
                return queued_action, True
        while len(self._queued_actions) > 1:
            self._queued_actions.popleft()
        # The newest held key applies at any opening; an older one applies only at a wall.
        candidates = [*pressed_actions[-1:], *([] if heading is None else [heading]), *reversed(pressed_actions)]
        default_action = next(iter(self._queued_actions), 0) if heading is None else heading
        action = next(filter(is_open, candidates), default_action)
        return action, action != heading
