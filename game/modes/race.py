"""Race mode: the player and an agent play from the same start state with the same random seed."""

import math
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from qscope.core.mdp import Array
from qscope.evaluation.optimal_play import exceeds_return
from qscope.game.services.players import AGENT_TITLES, Player
from qscope.game.viewmodels.episode import INTERPOLATION_SECONDS, Episode
from qscope.game.viewmodels.explanation import UpdateExplanation
from qscope.game.viewmodels.formatting import format_number
from qscope.game.viewmodels.scene import Banner, Scene
from qscope.game.worlds.world_types import State

from .base import AGENT_WAIT_SECONDS
from .context import ModeContext
from .play import AGENT_MOVE_LABEL, PlayMode
from .scoring import has_goal, is_ranked_by_streak

MAX_FINISH_STEPS = 1000
CATCH_UP_SECONDS = 0.004
RESULT_BANNERS = {1: Banner("You win", tone="good"), 0: Banner("A draw"), -1: Banner("The agent wins", tone="bad")}


class RaceMode(PlayMode):
    def __init__(self, context: ModeContext) -> None:
        self.result_counts: Counter[int] = Counter()
        self.is_won = False
        self.hint_agent: Player | None = None
        self._starts: Sequence[Array] = ()
        super().__init__(context)

    def restrict_starts(self, starts: Sequence[Array]) -> None:
        """Start a new race, and draw its start state and all later ones from `starts`."""
        self._starts = starts
        self.start_episode()

    def _sample_start_state(self) -> State:
        return (
            self._starts[int(self.rng.integers(len(self._starts)))] if self._starts else super()._sample_start_state()
        )

    def start_episode(self, start: Array | None = None) -> None:
        if self.is_won and not self.has_undone:
            self.context.agents.advance_opponent()
        super().start_episode(start)
        self.is_won = False
        self.opponent_episode = Episode(
            self.world, self.episode.start, self.episode.seed, has_step_limit=False, caller=self.caller
        )

    def get_episodes(self) -> list[Episode]:
        return [self.episode, self.opponent_episode]

    @property
    def opponent(self) -> Player:
        return self.context.agents.get_player()

    @property
    def agent(self) -> Player:
        """The agent that supplies the hints: `hint_agent`, or else the background-trained one."""
        return self.hint_agent or self.context.agents.get_player("tutor")

    @property
    def is_animating(self) -> bool:
        return super().is_animating or self._is_opponent_lagging

    @property
    def _is_opponent_lagging(self) -> bool:
        """Whether the opponent has steps pending, because it is slow or must finish after the player."""
        target_cursor = self.episode.cursor
        if self.episode.is_done:
            has_joystick = self.world.controls.has_joystick_actions
            target_cursor += max(MAX_FINISH_STEPS, self.world.max_steps // 5) if has_joystick else MAX_FINISH_STEPS
        return not (self.result or self.opponent_episode.is_done) and self.opponent_episode.cursor < target_cursor

    def press_action(self, action: int) -> None:
        if not (self.opponent.pending_message or self.episode.is_done):
            super().press_action(action)

    def toggle_running(self) -> None:
        if self.result or not (self.opponent.pending_message or self.episode.is_done):
            super().toggle_running()

    def step_forward(self) -> None:
        if self.result or self.world.controls.has_joystick_actions:  # the agent cannot move for the player
            super().step_forward()

    def undo_step(self) -> None:
        if not self.world.controls.has_joystick_actions:
            self.context.messages.show_message("There is no undo in a race.")
            return
        super().undo_step()
        self.opponent_episode.pending_step = None
        self.opponent_episode.seek(min(self.opponent_episode.cursor, self.episode.cursor))
        for episode in self.episode, self.opponent_episode:
            del episode.transitions[episode.cursor :]

    def update(self, seconds: float) -> None:
        self.opponent_episode.seconds_since_step += seconds
        has_delayed_step = self.opponent_episode.poll_pending_step()
        if (
            self.result
            and self.episode.is_rewound
            and self.opponent_episode.cursor != min(self.episode.cursor, len(self.opponent_episode.transitions))
        ):
            self.opponent_episode.seek(self.episode.cursor)
        elif self.result and not self.episode.is_rewound and self.opponent_episode.is_rewound:
            self.opponent_episode.seek(len(self.opponent_episode.transitions))
        super().update(seconds)
        if self._is_opponent_lagging or (has_delayed_step and not self.result):
            self.result = self.finish_episode(INTERPOLATION_SECONDS)
        self.is_running = self.is_running and not (self.result or self.episode.is_done)

    def _compute_best_case(self, episode: Episode) -> tuple[float, int]:
        """Return the highest return and the lowest step count with which `episode` can still end in a win."""
        if episode.is_done and not episode.is_won:
            return -math.inf, episode.cursor
        step_count = episode.cursor if episode.is_done else episode.cursor + 1
        if is_ranked_by_streak(self.world):  # the step count alone ranks wins
            return 0.0, step_count
        table = self.optimal_play_table
        if table is None or table.max_returns is None:
            return (episode.episode_return if episode.is_done else math.inf), step_count
        state_indices = episode.state_indices
        remaining_return = 0.0 if episode.is_done else float(table.max_returns[state_indices[-1]])
        current_return = table.compute_return(state_indices, episode.actions, episode.episode_return)
        return current_return + remaining_return, step_count

    def _compare_wins(self) -> int | None:
        """Return the outcome once either side has won: the higher return leads, and then the lower step count."""
        player_return, player_steps = self._compute_best_case(self.episode)
        opponent_return, opponent_steps = self._compute_best_case(self.opponent_episode)
        return_order = exceeds_return(player_return, opponent_return) - exceeds_return(opponent_return, player_return)
        order = return_order or int(np.sign(opponent_steps - player_steps))
        if order >= 0 and not self.episode.is_done:
            return None
        if order <= 0 and not self.opponent_episode.is_done:
            return None if self._is_opponent_lagging else 1
        return order

    def _compute_race_result(self) -> int | None:
        """Return 1, 0 or -1 for the player's win, draw or loss, compared step for step; None if undecided."""
        player_episode = self.episode
        opponent_episode = self.opponent_episode
        is_caught_up = opponent_episode.is_done or opponent_episode.cursor >= player_episode.cursor
        if has_goal(self.world) and (player_episode.is_won or opponent_episode.is_won):
            return self._compare_wins() if is_caught_up else None
        # If every step has reward 1, the longer episode wins.
        is_survival_task = (
            not (has_goal(self.world) or self.world.evaluation.is_score_based)
            and player_episode.episode_return == player_episode.cursor
        )
        if is_survival_task and is_caught_up and player_episode.is_done != opponent_episode.is_done:
            return 1 if opponent_episode.is_done else -1
        if not player_episode.is_done or self._is_opponent_lagging:
            return None
        if has_goal(self.world):
            return 0
        if player_episode.episode_return > opponent_episode.episode_return:
            return 1
        return -1 if player_episode.episode_return < opponent_episode.episode_return else 0

    def finish_episode(self, seconds: float) -> Banner | None:
        """Advance the opponent to the player's step, and return the result banner, or None if undecided."""
        opponent = self.opponent
        opponent_episode = self.opponent_episode
        deadline = time.perf_counter() + CATCH_UP_SECONDS
        while self._is_opponent_lagging and (
            opponent_episode.cursor < self.episode.cursor or self._compute_race_result() is None
        ):
            values = self.get_action_scores(opponent, opponent_episode.state)
            if opponent.pending_message or opponent_episode.pending_step or (opponent.policy and values is None):
                break
            # Seeded per step, so that an undo does not resample the opponent's random actions.
            rng = np.random.default_rng([opponent_episode.seed, opponent_episode.cursor])
            action, action_source = opponent.select_action(
                values, self.world.get_legal_actions(opponent_episode.state), rng
            )
            opponent_episode.apply_action(action, values, action_source, seconds)
            if time.perf_counter() > deadline:
                break
        outcome = self._compute_race_result()
        if outcome is None:
            return None
        if not self.has_undone:
            self.result_counts[outcome] += 1
        self.is_won = outcome > 0
        next_opponent = self.context.agents.get_next_opponent()
        detail = ("It does not count after an undo. " if self.has_undone else "") + "Space races again."
        if self.is_won and next_opponent and not self.has_undone:
            detail = f"Space races the {AGENT_TITLES[next_opponent]}."
        return Banner(RESULT_BANNERS[outcome].title, detail, RESULT_BANNERS[outcome].tone)

    def build_scenes(self) -> list[Scene]:
        opponent = self.opponent
        opponent_episode = self.opponent_episode
        player_scene = self.build_player_scene(self.episode)
        opponent_scene = self.populate_scene(
            opponent_episode.create_scene(), opponent, opponent_episode.cursor, opponent_episode.episode_return
        )
        player_scene.heading = "You"
        opponent_scene.heading = opponent.name
        opponent_scene.values = None
        opponent_scene.has_overlay = player_scene.has_overlay
        if self._is_opponent_lagging and opponent_episode.seconds_since_step > AGENT_WAIT_SECONDS:
            opponent_scene.banner = Banner("Thinking…", f"{opponent.name} has yet to answer.")
        if has_goal(self.world) and opponent_episode.is_won and not self.result:
            opponent_scene.banner = Banner(
                f"Done, return {format_number(opponent_episode.episode_return)}", "A higher return still beats it."
            )
        if opponent.pending_message:
            opponent_scene.banner = Banner("Not ready yet", opponent.pending_message)
        elif self.episode.is_done and not self.result:
            player_scene.banner = Banner("Done", "Your opponent has yet to finish.")
        elif not (self.result and self.episode.is_rewound):
            player_scene.banner = self.result or self.create_waiting_banner()
        return [player_scene, opponent_scene]

    def build_explanation(self) -> UpdateExplanation:
        score_text = f"You {self.result_counts[1]}, agent {self.result_counts[-1]}, drawn {self.result_counts[0]}"
        if self.result:
            review = super().build_explanation()
            return UpdateExplanation(review.title, review.rows, f"{score_text}. {review.note}")
        rule_text = "" if self.is_real_time else " The agent moves once for each move of yours."
        if has_goal(self.world) and not is_ranked_by_streak(self.world):
            rule_text += " The higher return wins, and then the fewer moves."
        random_prob = self.opponent.random_action_prob
        random_move_note = f" It makes {random_prob:.0%} of its moves at random." if random_prob else ""
        hint_source_text = self.context.agents.untrained_notice or f"The hints are from “{self.agent.name}”."
        return UpdateExplanation(
            score_text, note=f"{self.world.presentation.objective}.{rule_text}{random_move_note} {hint_source_text}"
        )

    def get_buttons(self) -> list[tuple[str, str]]:
        return [
            (label.replace("game", "race"), command)
            for label, command in super().get_buttons()
            if self.world.controls.has_joystick_actions or label not in ("Undo", AGENT_MOVE_LABEL)
        ]

    def get_key_hints(self) -> list[str]:
        return [
            hint.replace("game", "race")
            for hint in super().get_key_hints()
            if self.world.controls.has_joystick_actions or hint not in ("B undo", "N its move")
        ]
