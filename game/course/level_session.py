"""An active level, which configures the window for each objective and awards the stars."""

from dataclasses import replace

from qscope.game.modes.base import Mode
from qscope.game.modes.duel import DuelMode
from qscope.game.modes.editor import EditMode
from qscope.game.modes.play import PlayMode
from qscope.game.modes.race import RaceMode
from qscope.game.services.players import AGENT_TITLES, OPPONENT_ORDER, OPPONENT_RANDOM_RATES, Player
from qscope.game.viewmodels.formatting import format_number
from qscope.game.viewmodels.scene import Banner
from qscope.training.run_config import RunConfig, get_default_learner
from qscope.training.run_state import RunState

from .challenge_session import ChallengeSession
from .host import CourseHost
from .levels import Level, LevelInfo, list_levels
from .objective_text import describe_beat_objective, describe_play_objective
from .reward_design_mode import RewardDesignMode


class LevelSession:
    def __init__(self, host: CourseHost, level: Level, level_infos: list[LevelInfo]) -> None:
        self._host = host
        self.level = level
        self.level_infos = level_infos
        self._previous_step_rate = host.training.step_rate
        self._previous_show_values = host.preferences.current.show_values
        self.challenge_session: ChallengeSession | None = None
        self._mode_by_objective = {
            "play": "play",
            "beat": "duel" if level.beat and level.beat.pokes else "race",
            "train": "edit" if level.train and level.train.reward_design else "learn",
        }
        self.objective = ""
        self.streak = 0
        self._previous_mode_name = ""
        self._configured_mode: Mode | None = None
        self._race_agent: Player | None = None  # the player's evaluated agent, while it is the opponent
        self.next_action = ""  # what Space does instead of restarting the game: "hide", "race" or "next"
        self._evaluated_result: Banner | None = None
        host.training.disable_curriculum()
        host.modes.set_pending_mode("play")
        previous_message = host.messages.current
        host.preferences.is_in_level = True
        host.set_world(level.world, RunConfig(get_default_learner(level.world)))
        host.messages.current = previous_message  # suppress the notice of a new run
        self.select_objective(
            next((objective for objective in level.objectives if not self.has_star(objective)), level.objectives[0])
        )

    def has_star(self, objective: str) -> bool:
        return self._host.progress_store.has_star(self.level, objective)

    @property
    def is_exited(self) -> bool:
        """Whether another world is open. Editing the level's world does not count, so the layout stays stable."""
        mode = self._host.modes.current
        is_editing_level = isinstance(mode, EditMode) and mode.original_world is self.level.world
        return not (self._is_level_world_open or is_editing_level)

    @property
    def _is_level_world_open(self) -> bool:
        world = self.challenge_session.world if self.challenge_session else self.level.world
        return self._host.training.target_world is world

    @property
    def mode_name(self) -> str:
        return self._host.modes.name

    @property
    def is_in_objective_mode(self) -> bool:
        """Whether the current mode is the one in which the current objective's star is earned."""
        is_training = self.objective == "train" and self.mode_name == "learn"
        return is_training or self.mode_name == self._mode_by_objective[self.objective]

    @property
    def _is_design_challenge(self) -> bool:
        return bool(self.challenge_session and self.challenge_session.challenge.spec.is_design)

    @property
    def is_racing_own_agent(self) -> bool:
        """Whether the current mode is the race against the agent of a design challenge, which earns no star."""
        return self._is_design_challenge and self.mode_name == "race"

    @property
    def is_network_visible(self) -> bool:
        return self._host.selection.network.is_visible and self.mode_name != "edit"

    def race_own_agent(self) -> None:
        self._host.messages.clear()  # it may be the announcement of this race
        self._host.modes.enter_mode("race")
        self._handle_mode_change()

    @property
    def _objective_agent(self) -> str:
        if self._mode_by_objective[self.objective] == "race" and self.level.beat:
            return self.level.beat.opponent
        return "learner" if self.objective == "train" else "tutor"

    @property
    def _has_seen_values(self) -> bool:
        """Whether the user has a play star in this level's group, and has therefore seen the world's values."""
        group = next((info.group for info in self.level_infos if info.name == self.level.name), None)
        return any(self._host.progress_store.has_star(info, "play") for info in self.level_infos if info.group == group)

    @property
    def _requires_positive_score(self) -> bool:
        """Whether a race win needs a positive return, because both players can lose in this world."""
        return self.level.world.evaluation.is_score_based and self.level.world.evaluation.has_success_signal

    def select_objective(self, objective: str) -> None:
        """Make `objective` the current objective, and enter its mode with its agent."""
        host = self._host
        level = self.level
        is_returning = objective == "train" and self.mode_name != self._mode_by_objective[objective]
        if is_returning and self._is_design_challenge and self._is_level_world_open:  # the design is kept
            host.modes.enter_mode(self._mode_by_objective[objective])
            self._handle_mode_change()
            return
        self._end_challenge()
        if not self._is_level_world_open:  # the world was edited
            host.set_world(level.world)
        self.objective = objective
        self.streak = 0
        self.next_action = ""
        host.selection.select_tab("settings" if self._mode_by_objective[objective] == "learn" else "decision")
        if objective == "train" and level.train:
            self.challenge_session = ChallengeSession(level.train, host.training, host.jobs)
        host.agents.select_agent(self._objective_agent)
        host.modes.enter_mode(self._mode_by_objective[objective])
        self._handle_mode_change()

    def resume_run(self, run_state: RunState, objective: str, mode_name: str) -> None:
        """Select `objective` and resume `run_state`, a run of this level's world, in the mode `mode_name`."""
        if objective in self.level.objectives:
            self.select_objective(objective)
        self._host.resume_run(run_state, mode_name)
        if self.challenge_session:
            self.challenge_session.adopt_run(run_state)
        self._handle_mode_change()

    def _handle_mode_change(self) -> None:
        """Select the objective that belongs to the new mode. Modes other than Play and Race display the values."""
        self._previous_mode_name = self._host.modes.name
        for objective in self.level.objectives:
            is_mode_of_objective = (
                objective != "train" and self._mode_by_objective[objective] == self._previous_mode_name
            )
            if is_mode_of_objective and objective != self.objective and not self.is_racing_own_agent:
                self.select_objective(objective)
                return
        self.next_action = ""
        self._host.preferences.override_show_values(
            self._previous_mode_name not in ("play", "race") or not self._has_seen_values
        )
        self._configure_mode()
        agents = self._host.agents
        if self._previous_mode_name == "watch" and agents.requested_key == self._objective_agent != "learner":
            agents.select_agent(None)  # the default is the user's learner, once it has trained
        elif self._previous_mode_name == "duel" and agents.requested_key in (None, "learner"):
            agents.select_agent("tutor")
        elif self.is_racing_own_agent and not self._race_agent:
            agents.select_agent("learner")
        elif self.is_in_objective_mode and agents.requested_key is None:
            agents.select_agent(self._objective_agent)

    def _configure_mode(self) -> None:
        """Apply the level's start states to a new race, and replace a new editor with that of the challenge."""
        modes = self._host.modes
        mode = modes.current
        challenge_session = self.challenge_session
        if mode is not self._configured_mode and self._is_level_world_open:
            if isinstance(mode, RaceMode) and self.level.race_starts:
                mode.restrict_starts(self.level.race_starts)
            if isinstance(mode, EditMode) and challenge_session and challenge_session.challenge.reward_design:
                modes.current = RewardDesignMode(
                    mode.context, challenge_session, challenge_session.challenge.reward_design
                )
            self._configured_mode = modes.current
        self._set_race_agent(
            challenge_session.evaluated_agent if challenge_session and self.is_racing_own_agent else None
        )

        if isinstance(mode, RaceMode):
            mode.hint_agent = self._race_agent

    def _set_race_agent(self, agent: Player | None) -> None:
        """Make `agent` the opponent, or if it is None, return from any previous one to the learner."""
        if agent is not self._race_agent:
            self._race_agent = agent
            self._host.agents.select_agent("learner")
            self._host.agents.set_active_agent(agent)

    def _end_challenge(self) -> None:
        self._set_race_agent(None)
        training = self._host.training
        challenge_session = self.challenge_session
        self.challenge_session = None
        if challenge_session:
            challenge_session.cancel_evaluation()
            training.set_step_rate(self._previous_step_rate)
        if challenge_session and self._is_level_world_open:
            training.discard_temporary_config()
            training.start_run(silent=True)

    def close(self) -> None:
        """End any challenge and restore the user's previous settings."""
        self._end_challenge()
        self._host.preferences.is_in_level = False
        self._host.preferences.override_show_values(self._previous_show_values)
        if self._host.agents.requested_key in (*OPPONENT_RANDOM_RATES, "tutor", "learner"):
            self._host.agents.select_agent(None)

    def get_next_objective(self) -> str | None:
        """Return the first objective after the current one that has no star, or None."""
        later_objectives = self.level.objectives[self.level.objectives.index(self.objective) + 1 :]
        return next((objective for objective in later_objectives if not self.has_star(objective)), None)

    def get_next_level(self) -> LevelInfo | None:
        names = [info.name for info in self.level_infos]
        later_levels = self.level_infos[names.index(self.level.name) + 1 :] if self.level.name in names else []
        return next(iter(later_levels), None)

    def restart_without_values(self) -> None:
        self._host.preferences.override_show_values(False)
        self._host.modes.current.restart_episode()

    def update(self) -> bool:
        """Follow mode changes, evaluate any new result, and return whether the level's state has changed."""
        modes = self._host.modes
        challenge_session = self.challenge_session
        if modes.name != self._previous_mode_name:
            self._handle_mode_change()
            return True
        if not self._is_level_world_open:
            return False
        self._configure_mode()
        if challenge_session:
            has_changed = challenge_session.update()
            is_won = bool(challenge_session.result and challenge_session.result.is_won)
            if is_won and not self.has_star(self.objective):
                self._award_star()
            previous_action = self.next_action
            self.next_action = self._get_action_after_win() if is_won else ""
            return has_changed or previous_action != self.next_action
        mode = modes.current
        result = mode.result if isinstance(mode, PlayMode | DuelMode) else None
        if result is self._evaluated_result:
            return False
        self.next_action = ""
        if result and isinstance(mode, PlayMode | DuelMode):
            result = self._evaluate_result(mode, result)
            mode.result = result
        self._evaluated_result = result
        return True

    def _get_action_after_win(self) -> str:
        """Return `next_action` for a won challenge. In a design challenge, a race comes before the next objective."""
        mode = self._host.modes.current
        if self.is_in_objective_mode:
            return "race" if self._is_design_challenge else "next"
        if self.is_racing_own_agent and isinstance(mode, RaceMode) and mode.result:
            mode.result = replace(mode.result, detail=f"R races again. {self.next_action_text}")
            return "next"
        return ""

    def _evaluate_result(self, mode: PlayMode | DuelMode, result: Banner) -> Banner:
        """Award the star if the finished game in `mode` earns it, and return the banner that replaces `result`."""
        play = self.level.play
        beat = self.level.beat
        if isinstance(mode, DuelMode):
            is_won = beat and beat.pokes and mode.is_ranked and 0 < mode.poke_count <= beat.pokes
            return self._complete_objective(result.title) if is_won else result
        if isinstance(mode, RaceMode):
            opponent = self._host.agents.selected_key
            is_eligible_opponent = (
                beat and not beat.pokes and opponent in OPPONENT_ORDER[OPPONENT_ORDER.index(beat.opponent) :]
            )
            is_won = is_eligible_opponent and mode.is_won and not mode.has_undone
            if is_won and self._requires_positive_score and mode.episode.episode_return <= 0:
                return Banner(result.title, "But the star needs a score above 0. Space races again.", result.tone)
            return self._complete_objective(f"You beat the {AGENT_TITLES[opponent]}") if is_won else result
        if play is None:
            return result
        episode = mode.episode
        is_objective_met = mode.episode.is_won
        if play.score is not None:
            is_objective_met = episode.episode_return >= play.score
        if play.over_par is not None:
            grade = mode.grade_episode()
            is_objective_met = is_objective_met and grade is not None and grade.is_within_extra_moves(play.over_par)
        self.streak = self.streak + 1 if is_objective_met and not (mode.is_assisted or mode.has_undone) else 0
        title = result.title if episode.is_won else f"You scored {format_number(episode.episode_return)}"
        if mode.is_assisted and (is_objective_met or episode.is_won):
            self.next_action = "hide"
            detail = "That was with the values visible. Space plays without them, for the star."
            return Banner(title, detail, "good" if is_objective_met else result.tone)
        if self.streak >= play.games:
            return self._complete_objective(title)
        if self.streak:
            return Banner(title, f"{self.streak} of {play.games} in a row. Space plays the next.", "good")
        failure_text = "No star after an undo" if is_objective_met else self.objective_text
        return Banner(
            result.title, f"{failure_text.rstrip('.')}. B shows each move's cost, and Space tries again.", result.tone
        )

    def _award_star(self) -> None:
        is_new_star = not self.has_star(self.objective)
        objectives = self.level.objectives
        self._host.progress_store.award_star(self.level, self.objective)
        if is_new_star and all(map(self.has_star, objectives)):
            self._host.messages.show_message(
                f"{'★' * len(objectives)}  “{self.level.title}” is complete. {self.next_action_text}"
            )

    def _complete_objective(self, title: str) -> Banner:
        self._award_star()
        self.next_action = "next"
        return Banner(f"★ {title}", f"The star is yours. {self.next_action_text}", "good")

    @property
    def next_action_text(self) -> str:
        if self._is_design_challenge and not self.is_racing_own_agent:
            return "Space races the agent that you trained."
        objective = self.get_next_objective()
        level = self.get_next_level()
        if objective:
            destination = f"a {self._mode_by_objective['beat']}" if objective == "beat" else "its challenge"
        else:
            destination = f"“{level.title}”" if level else "Home"
        return f"Space goes on to {destination}."

    @property
    def objective_text(self) -> str:
        if self.challenge_session:
            return self.challenge_session.objective_text
        if self.objective == "beat" and self.level.beat:
            return describe_beat_objective(self.level.beat, self._requires_positive_score)
        assert self.level.play
        return describe_play_objective(self.level.play, self._host.solver.solution)


class LevelManager:
    """Holds the active level, of which there is at most one."""

    def __init__(self, host: CourseHost) -> None:
        self._host = host
        self.current: LevelSession | None = None

    def start_level(self, level: Level) -> LevelSession:
        self.close_level()
        self.current = LevelSession(self._host, level, list_levels())
        return self.current

    def close_level(self) -> None:
        level_session = self.current
        self.current = None
        if level_session:
            level_session.close()

    def update(self) -> bool:
        """Update the active level, or close it if the user has left it. Return whether anything changed."""
        if self.current and self.current.challenge_session:
            self.current.challenge_session.adopt_world()
        if self.current and self.current.is_exited:
            self.close_level()
            return True
        return bool(self.current and self.current.update())
