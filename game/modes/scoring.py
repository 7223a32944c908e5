"""The scoring of a player's episodes: the grade's text, the streak of optimal episodes, and the high scores."""

import hashlib
import json
import math

from qscope.evaluation.optimal_play import OptimalityGap
from qscope.game.services.preference_store import PreferenceStore
from qscope.game.viewmodels.episode import Episode
from qscope.game.viewmodels.formatting import format_count, format_number
from qscope.game.worlds import World


def has_goal(world: World) -> bool:
    """Return whether the objective of `world` is to reach a goal quickly rather than to maximize a score."""
    return world.tabular is not None and world.evaluation.has_success_signal and not world.evaluation.is_score_based


def is_ranked_by_streak(world: World) -> bool:
    """Return whether the high score of `world` is a streak of optimal episodes, as its starts differ in path length."""
    return world.tabular is not None and world.tabular.is_solved_by_steps


def has_return_deficit(grade: OptimalityGap) -> bool:
    """Return whether `grade` is further below the optimal return than its excess moves explain."""
    return not grade.is_within_extra_moves(max(grade.excess_moves, 0))


def format_grade(grade: OptimalityGap, has_par: bool) -> str:
    """Return the title of a win with `grade`. `has_par` is whether the minimum number of steps is known."""
    if not has_par:
        if grade.excess_moves:
            return f"Won, with {format_count(grade.excess_moves, 'suboptimal move')}"
        return "Won, with every move optimal"
    if grade.is_within_extra_moves(0):
        return "Par! A perfect game"
    if has_return_deficit(grade):
        return f"Won, {format_number(grade.return_deficit)} below the optimal return"
    return f"Won, {grade.excess_moves} over par"


class HighScoreTracker:
    """The player's high scores in `world`, which `preferences` stores by key, and the current streak."""

    def __init__(self, world: World, preferences: PreferenceStore) -> None:
        self._world = world
        self._preferences = preferences
        self.streak = 0
        self._streak_key = ""

    def build_key(self, is_assisted: bool, speed: float) -> str:
        """Return the key of the high score for episodes at `speed`, with the values visible if `is_assisted`."""
        description = self._world.describe()
        if "plan" in description and description["plan"].get("gamma", 0) is None:
            description["plan"]["gamma"] = 0.95  # stored high-score keys hash this value for an unset gamma
        world_hash = hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:12]
        return f"{world_hash} {'values' if is_assisted else 'blind'} {speed}"

    def _get_streak(self, key: str) -> int:
        return self.streak if key == self._streak_key else 0

    def update_streak(self, key: str, is_optimal: bool) -> None:
        """Extend the streak of `key` if the episode `is_optimal`, and otherwise reset it."""
        self.streak = self._get_streak(key) + 1 if is_optimal else 0
        self._streak_key = key

    def record_score(self, key: str, episode: Episode) -> bool:
        """Store the score of `episode` if it is the new high score for `key`, and return whether it is."""
        world = self._world
        score: float
        if is_ranked_by_streak(world):
            score = self.streak
            is_eligible = self.streak > 0
        else:
            score = episode.episode_return
            is_eligible = episode.is_won or not has_goal(world)
        if world.evaluation.is_score_based and world.evaluation.has_success_signal:
            is_eligible = is_eligible and (episode.is_won or score > 0)
        is_high_score = is_eligible and score > self._preferences.current.best.get(key, -math.inf)
        if is_high_score:
            self._preferences.record_high_score(key, score)
        return is_high_score

    def format_rows(self, key: str) -> tuple[tuple[str, str], ...]:
        """Return the label and text of the high score for `key`, and of its streak if there is one."""
        high_score = self._preferences.current.best.get(key)
        unit = " at par in a row" if is_ranked_by_streak(self._world) else ""
        rows = [("best", "none yet" if high_score is None else format_number(high_score) + unit)]
        if self._get_streak(key) and is_ranked_by_streak(self._world):
            rows.append(("now", format_count(self.streak, "game") + " at par"))
        return tuple(rows)
