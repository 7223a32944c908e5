"""The player's keys in a real-time world, and the action that they select at each step."""

from functools import partial

from qscope.game.viewmodels.episode import Episode
from qscope.game.viewmodels.explanation import SOURCE_KEY, SOURCE_NO_KEY, SOURCE_REPEATED_ACTION
from qscope.game.worlds import World

from .turn_buffer import TurnBuffer

LATE_TURN_SECONDS = 0.1  # a turn pressed within this delay after an opening is applied retroactively


class RealTimeInput:
    def __init__(self, world: World) -> None:
        self._world = world
        self.pressed_actions: list[int] = []  # of the held keys, oldest first
        self.tapped_action: int | None = None  # retained even if its key is released before the next step
        self.turn_buffer = TurnBuffer()

    def discard_buffered_actions(self) -> None:
        """Discard the presses that no step has used. Held keys stay pressed."""
        self.tapped_action = None
        self.turn_buffer = TurnBuffer()

    def press_action(self, action: int) -> None:
        self.pressed_actions.append(action)
        self.tapped_action = action

    def release_action(self, action: int) -> None:
        self.pressed_actions = [pressed_action for pressed_action in self.pressed_actions if pressed_action != action]

    def release_all_actions(self) -> None:
        self.pressed_actions = []
        self.turn_buffer.clear()

    def is_late_turn(self, episode: Episode, action: int) -> bool:
        """Return whether `episode` has just passed an opening for `action`, or stopped at a wall next to one."""
        transition = episode.last_transition
        if not transition or episode.seconds_since_step >= LATE_TURN_SECONDS:
            return False
        can_move = self._world.controls.can_move
        previous_state = episode.get_state_at(episode.cursor - 1)
        has_moved_straight = transition.action_source == SOURCE_REPEATED_ACTION
        has_passed_opening = has_moved_straight and not can_move(episode.state, action)
        return can_move(previous_state, action) and (
            has_passed_opening or not can_move(previous_state, transition.action)
        )

    def select_action(self, episode: Episode) -> tuple[int, str]:
        """Return the action for the next step of `episode` and its source, and consume the press that selected it."""
        last_action = episode.last_transition.action if episode.last_transition else None
        if self._world.controls.has_buffered_steering:
            return self._select_steering_action(episode, last_action)
        # With a joystick, a tap between two steps overrides the held keys.
        prefers_tap = self._world.controls.has_joystick_actions and self.tapped_action is not None
        key_action = self.pressed_actions[-1] if self.pressed_actions and not prefers_tap else self.tapped_action
        legal_actions = self._world.get_legal_actions(episode.state)
        self.tapped_action = None
        if key_action is not None and key_action in legal_actions:
            return key_action, SOURCE_KEY
        noop_action = self._get_next_noop_action(last_action)
        return (noop_action if noop_action in legal_actions else legal_actions[0]), SOURCE_NO_KEY

    def _select_steering_action(self, episode: Episode, heading: int | None) -> tuple[int, str]:
        can_move = self._world.controls.can_move
        state = episode.state
        next_state = state if heading is None else self._world.step(state, heading).state
        action, is_turn = self.turn_buffer.select_action(
            partial(can_move, state), self.pressed_actions, heading, partial(can_move, next_state)
        )
        return action, SOURCE_KEY if is_turn else SOURCE_REPEATED_ACTION

    def _get_next_noop_action(self, last_action: int | None) -> int:
        """Return the no-op action that follows `last_action`. A world with several cycles through them."""
        noop_actions = self._world.controls.noop_actions
        if last_action not in noop_actions:
            return noop_actions[0]
        return noop_actions[(noop_actions.index(last_action) + 1) % len(noop_actions)]
