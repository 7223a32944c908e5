"""Selection of the agent in the viewport: the learner, a trained agent, the optimum, or an agent from a file."""

from dataclasses import replace

from qscope.policies.pretrained import has_pretrained_agent

from .background_solver import BackgroundSolver
from .jobs import JobRunner
from .players import (
    AGENT_TITLES,
    OPPONENT_ORDER,
    OPPONENT_RANDOM_RATES,
    TRAINED_AGENT_KEYS,
    BackgroundTrainedAgent,
    Player,
    PretrainedAgent,
)
from .training_client import TrainingClient

FILE_AGENT = "opened"  # the key of an agent from a save or a user's file


class AgentSelector:
    def __init__(self, training: TrainingClient, solver: BackgroundSolver, jobs: JobRunner) -> None:
        self._training = training
        self._solver = solver
        self._jobs = jobs
        self.requested_key: str | None = None  # if None, `selected_key` picks a default
        self._file_agent: Player | None = None
        self._trained_agent: BackgroundTrainedAgent | PretrainedAgent | None = None
        self._is_editing = False
        self._is_racing = False
        self._opponent_key = OPPONENT_ORDER[0]
        self._has_trained_since_selection = False
        self._run_position = ("", 0)  # the run ID and step count in the previous frame

    def select_agent(self, agent_key: str | None) -> None:
        """Request the agent `agent_key`, or the automatic selection if it is None."""
        self.requested_key = agent_key
        self._has_trained_since_selection = False

    def sync_with_training(self) -> None:
        """Record whether the learner has taken a new step. If so, entering Watch resets the selection."""
        if snapshot := self._training.snapshot:
            previous_run_id, previous_steps = self._run_position
            self._has_trained_since_selection |= (
                snapshot.run_id == previous_run_id and snapshot.end_step > previous_steps
            )
            self._run_position = snapshot.run_id, snapshot.end_step

    def set_active_agent(self, agent: Player | None) -> None:
        """Close the previous file agent, and select `agent` as the new one unless it is None."""
        if self._file_agent:
            self._file_agent.close()
        self._file_agent = agent
        if agent:
            self.select_agent(FILE_AGENT)

    def handle_mode_change(self, mode_name: str) -> None:
        """Adapt the options to `mode_name`.

        The editor offers only the agents that follow an edit, and a race adds the graded opponents.
        """
        self._is_editing = mode_name == "edit"
        self._is_racing = mode_name == "race"
        if mode_name == "watch" and self._has_trained_since_selection:
            self.select_agent(None)

    def get_next_opponent(self) -> str | None:
        """Return the key of the next stronger opponent, or None if there is none or the user selected the agent."""
        if self.requested_key is not None or self.selected_key != self._opponent_key:
            return None
        opponent_keys = [key for key in OPPONENT_ORDER if key in self.get_options()]
        stronger_keys = opponent_keys[opponent_keys.index(self._opponent_key) + 1 :]
        return next(iter(stronger_keys), None)

    def advance_opponent(self) -> None:
        self._opponent_key = self.get_next_opponent() or self._opponent_key

    def deselect_learner(self) -> None:
        """Clear the request for the learner, because a new run's learner is untrained."""
        if self.requested_key == "learner":
            self.requested_key = None

    def release_agents(self) -> None:
        """Release the agents of the previous world."""
        self.set_active_agent(None)
        self._opponent_key = OPPONENT_ORDER[0]
        self.requested_key = self.requested_key if self.requested_key in self.get_options() else None
        if self._trained_agent:
            self._trained_agent.job.cancel()
        self._trained_agent = None

    @property
    def _has_trained_agent(self) -> bool:
        world = self._training.world
        return world.capabilities.supports_background_training or has_pretrained_agent(world)

    @property
    def untrained_notice(self) -> str:
        """The notice to display while the values are those of an untrained learner, and otherwise an empty string."""
        snapshot = self._training.snapshot
        if self._has_trained_agent or self.selected_key != "learner" or (snapshot and snapshot.end_step):
            return ""
        return "No trained agent comes with this world. T trains one."

    def get_options(self) -> dict[str, str]:
        """Return the titles of the selectable agents by key."""
        is_available = {
            "optimum": self._training.world.tabular is not None,
            **dict.fromkeys(TRAINED_AGENT_KEYS, self._has_trained_agent),
            **dict.fromkeys(OPPONENT_RANDOM_RATES, self._is_racing and self._has_trained_agent),
        }
        options = {key: name for key, name in AGENT_TITLES.items() if is_available.get(key, True)}
        if self._is_editing:
            return {key: options[key] for key in ("optimum", "learner") if key in options}
        return {FILE_AGENT: self._file_agent.name, **options} if self._file_agent else options

    @property
    def selected_key(self) -> str:
        """The key of the requested agent if it is available, and otherwise the default for the mode."""
        if self.requested_key in self.get_options():
            return self.requested_key or ""
        snapshot = self._training.snapshot
        is_running = self._training.status.is_running
        if self._is_editing:
            return "learner" if is_running else "optimum"
        if (snapshot and (is_running or snapshot.end_step)) or not self._has_trained_agent:
            return "learner"
        return self._opponent_key if self._is_racing else "tutor"

    def get_player(self, agent_key: str | None = None) -> Player:
        """Return the player for `agent_key`, by default the selected one. A trained agent is created on first use."""
        training = self._training
        solution = self._solver.solution
        agent_key = agent_key or self.selected_key
        snapshot = training.snapshot
        agent_key = "learner" if agent_key in TRAINED_AGENT_KEYS and not self._has_trained_agent else agent_key
        if agent_key == FILE_AGENT and self._file_agent:
            return self._file_agent
        if agent_key == "learner" and snapshot:
            return Player(AGENT_TITLES[agent_key], snapshot.settings.gamma, snapshot.policy, snapshot.visit_counts)
        if agent_key in TRAINED_AGENT_KEYS and training.is_started:
            if self._trained_agent is None:
                can_train = training.world.capabilities.supports_background_training
                agent_class = BackgroundTrainedAgent if can_train else PretrainedAgent
                self._trained_agent = agent_class(training.world, self._jobs)
            if agent_key in OPPONENT_RANDOM_RATES:
                return replace(
                    self._trained_agent.get_player("tutor"),
                    name=AGENT_TITLES[agent_key],
                    random_action_prob=OPPONENT_RANDOM_RATES[agent_key],
                )
            return self._trained_agent.get_player(agent_key)
        agent = Player(
            AGENT_TITLES[agent_key], self._solver.gamma if agent_key == "learner" and solution else training.world.gamma
        )
        if agent_key == "optimum" and solution:
            return replace(agent, policy=solution.optimal_q)
        return agent if agent_key == "random" else replace(agent, pending_message="Getting ready…")
