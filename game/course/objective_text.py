"""The descriptions of the Play and Beat objectives, generated from their parameters so that the two always agree."""

from qscope.evaluation.reference_solution import ReferenceSolution
from qscope.game.services.players import AGENT_TITLES
from qscope.game.viewmodels.formatting import format_count, format_number

from .levels import BeatObjective, PlayObjective


def _format_par_condition(over_par: int, solution: ReferenceSolution | None) -> str:
    if solution and solution.optimal_play_table and solution.optimal_play_table.steps is None:
        return f" in at most {format_count(over_par, 'suboptimal move')}" if over_par else " by optimal moves"
    return f" within {format_count(over_par, 'move')} of par" if over_par else " at par"


def describe_play_objective(play: PlayObjective, solution: ReferenceSolution | None) -> str:
    """Return what `play` requires. The world's `solution`, once it is known, shows whether par is a step count."""
    requirement = "win" if play.score is None else f"score {format_number(play.score)} or more"
    if play.over_par is not None:
        requirement += _format_par_condition(play.over_par, solution)
    streak_condition = f", {play.games} games in a row" if play.games > 1 else ""
    return f"For the star, {requirement} with the values hidden{streak_condition}."


def describe_beat_objective(beat: BeatObjective, requires_positive_score: bool) -> str:
    """Return what `beat` requires, which includes a score above 0 if `requires_positive_score`."""
    if beat.pokes:
        return f"For the star, topple it with {format_count(beat.pokes, 'poke')} or fewer."
    score_condition = " with a score above 0" if requires_positive_score else ""
    return f"For the star, beat the {AGENT_TITLES[beat.opponent]}{score_condition}."
