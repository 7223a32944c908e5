"""The session, which owns the window's services and modes and coordinates changes of world."""

from collections.abc import Callable
from concurrent.futures import CancelledError

from qscope.evaluation.reference_solution import ReferenceSolution
from qscope.game.modes.context import ModeContext
from qscope.game.modes.manager import ModeManager
from qscope.game.services.agent_selector import AgentSelector
from qscope.game.services.autosaver import Autosaver
from qscope.game.services.background_solver import BackgroundSolver
from qscope.game.services.comparison_registry import ComparisonRegistry
from qscope.game.services.env_inspector import EnvInspector
from qscope.game.services.jobs import JobRunner
from qscope.game.services.messages import StatusMessages
from qscope.game.services.preference_store import PreferenceStore
from qscope.game.services.progress_store import ProgressStore
from qscope.game.services.training_client import TrainingClient
from qscope.game.services.user_learners import UserLearnerManager
from qscope.game.services.view_selection import ViewSelection
from qscope.game.services.world_collector import WorldCollector
from qscope.game.worlds import World
from qscope.isolation.background import cancel_background_calls
from qscope.isolation.waiting import PendingWait, find_longest_wait
from qscope.policies.agent_host import AgentError
from qscope.training.interactive.training_thread import TrainingThread, format_error
from qscope.training.run_config import RunConfig
from qscope.training.run_state import RunState

MIN_VISIBLE_WAIT_SECONDS = 2
# The agent whose values a mode displays, regardless of the selected agent.
VALUE_AGENT_BY_MODE = {"learn": "learner", "race": "tutor"}


class Session:
    def __init__(self, world: World, run_config: RunConfig | None = None) -> None:
        messages = StatusMessages()
        jobs = JobRunner(self.report_error)
        jobs.report_note = messages.append_note
        self.messages = messages
        self.jobs = jobs

        def report_warning(text: str) -> None:
            jobs.post_callback(lambda: messages.show_message(text, is_error=True))

        self.preferences = PreferenceStore(jobs, report_warning)
        self.progress_store = ProgressStore(jobs, report_warning)
        self.autosaver = Autosaver(jobs)
        self._resumed_run = ("", 0)  # the run ID and the sequence number of its resume command
        self._final_run_id = ""
        self.on_resume: Callable[[RunState], object] = lambda run_state: None
        self._world_title = world.title
        self.wait_text = ""
        self.wait: PendingWait | None = None  # a slow call to user code that is in progress
        self.selection = ViewSelection()
        self._world_collector = WorldCollector(world, jobs)
        self.comparisons = ComparisonRegistry(jobs, report_warning)
        worker = TrainingThread(self.autosaver.autosave, report_warning)
        self.training = TrainingClient(
            world, run_config, worker, messages, on_world=self._handle_world_change, on_run_start=self._handle_run_start
        )
        self.solver = BackgroundSolver(world, jobs, self._report_solver_warning)
        self.inspector = EnvInspector(jobs, messages, self.set_world)
        self.user_learners = UserLearnerManager(self.training, jobs, messages, self._show_learn_mode)
        self.agents = AgentSelector(self.training, self.solver, jobs)
        context = ModeContext(
            self.training,
            self.agents,
            self.solver,
            self.preferences,
            messages,
            jobs,
            self.autosaver,
            lambda state: self.modes.watch_from_state(state),
        )
        self.modes: ModeManager = ModeManager(context, self.comparisons, self.set_world)

    def start(self) -> None:
        """Start the background work. The window calls this after it has drawn its first frame."""
        self.training.start()

    def close(self) -> None:
        """Cancel the background work, autosave the run, and wait for pending writes."""
        cancel_background_calls()
        for job in self.jobs.active_jobs:
            job.cancel()
        self.agents.set_active_agent(None)
        self.comparisons.store_forms()
        # The final autosave assigns a new ID to a run that was read from a file, and no snapshot follows it.
        self.autosaver.on_run_state = lambda run_state: setattr(self, "_final_run_id", run_state.run_id)
        self.training.worker.close()
        self.jobs.close()

    @property
    def run_id(self) -> str:
        """The ID of the current run, or an empty string if there is none."""
        resumed_run_id, resume_command = self._resumed_run
        if self._final_run_id or self.training.status.completed_commands < resume_command:
            return self._final_run_id or resumed_run_id
        return self.training.snapshot.run_id if self.training.snapshot else ""

    @property
    def is_network_visible(self) -> bool:
        """Whether the network page is open and no other page covers it."""
        is_covered = self.selection.is_home_visible or self.comparisons.is_visible or self.modes.name == "edit"
        return self.selection.network.is_visible and not is_covered

    def show_mode(self, mode_name: str) -> None:
        """Enter the mode `mode_name`, and leave the Home screen if it is open."""
        self.selection.is_home_visible = False
        self.modes.enter_mode(mode_name)

    def _show_learn_mode(self) -> None:
        self.show_mode("learn")
        self.selection.select_tab("decision")

    def report_error(self, error: BaseException) -> None:
        """Show `error` as a status message. After an AgentError, select the random agent."""
        if isinstance(error, CancelledError):  # the worker was closed
            return
        if isinstance(error, AgentError):
            self.agents.set_active_agent(None)
            self.agents.select_agent("random")
        self.messages.show_message(format_error(error), is_error=True)

    def update(self, seconds: float) -> bool:
        """Advance by a frame of `seconds`, and return whether anything except the viewport's animation changed."""
        changes = [self.jobs.poll(), self.training.update(), self.messages.clear_expired(), self.user_learners.update()]
        changes.append(self._update_wait())
        self.agents.sync_with_training()
        self._world_collector.update(self.training.world)
        if self.training.is_started:
            value_player = self.agents.get_player(VALUE_AGENT_BY_MODE.get(self.modes.name))
            self.solver.request_solution(
                value_player.gamma, value_player.policy.target_policy_probs if value_player.policy else None
            )
            changes.append(self.inspector.update(self.training.world, self.agents.get_player("learner").gamma))
        if not (self.comparisons.is_visible or self.selection.is_home_visible):
            self.modes.current.update(seconds)
        return any(changes)

    def set_world(self, world: World, run_config: RunConfig | None = None) -> None:
        """Switch to `world` and start a run, with `run_config` if it is not None."""
        cancel_background_calls()
        if world.presentation.view_name != self.training.world.presentation.view_name:
            self.selection.select_map("")
        self.comparisons.hide_comparison()
        self.selection.is_home_visible = False
        self.training.start_run_in_world(world, run_config)

    def resume_run(self, run_state: RunState, mode_name: str) -> None:
        """Make `run_state` the current run, in the mode `mode_name`."""
        cancel_background_calls()
        self.selection.select_map("")
        self.comparisons.hide_comparison()
        self.selection.is_home_visible = False
        self.modes.set_pending_mode(mode_name)
        self.training.resume_run(run_state)
        self._resumed_run = run_state.run_id, self.training.worker.sent_commands
        self.on_resume(run_state)

    def _handle_world_change(self) -> None:
        self.solver.set_world(self.training.world)
        self.agents.release_agents()
        if self.training.has_pending_edit:  # keep the editor's state during a brush stroke
            self.comparisons.handle_world_edit(self._world_title, self.training.world)
        else:
            self.modes.handle_world_change()
        self._world_title = self.training.world.title

    def _handle_run_start(self) -> None:
        self.agents.deselect_learner()

    def _update_wait(self) -> bool:
        """Update the notice of a slow call to user code, and return whether its text has changed."""
        wait = find_longest_wait()
        previous_text = self.wait_text
        self.wait = wait if wait and wait.call_seconds >= MIN_VISIBLE_WAIT_SECONDS else None
        self.wait_text = self.wait.describe() if self.wait else ""
        return self.wait_text != previous_text

    def _report_solver_warning(self, solution: ReferenceSolution) -> None:
        if solution.warning and self.modes.name != "edit":
            self.messages.show_message(f"{solution.warning}.", is_error=not solution.is_solvable)
