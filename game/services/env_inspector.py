"""Background diagnosis of a user's environment, and detection of changes to its source files."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from qscope.core.mdp import RUNNING
from qscope.experiments.world_checks import compute_optimal_actions, diagnose_world
from qscope.game.viewmodels.episode import Episode
from qscope.game.worlds import World
from qscope.game.worlds.findings import Finding
from qscope.game.worlds.registry import override_world_settings
from qscope.game.worlds.world_types import WorldError

from .file_watcher import FileWatcher
from .jobs import Job, JobRunner
from .messages import StatusMessages

MAX_LOOP_REPEATS = 6
MAX_EPISODE_STEPS = 400
HARMLESS_KINDS = ("old-api", "gymnasium-checker", "aliased-observation")  # within Qscope, so they open no dialog


def has_episode(world: World, finding: Finding) -> bool:
    """Return whether `finding` has the data to build an episode in `world`."""
    return bool(finding.start_state if world.tabular is not None else finding.action_sequence)


def build_finding_episode(world: World, finding: Finding, gamma: float) -> Episode:
    """Return an episode of `world` that reproduces `finding`, positioned at its first step.

    In a tabular world, it follows the optimal policy for the discount `gamma`.
    """
    if world.tabular is not None:
        actions = compute_optimal_actions(world.tabular, gamma)
        episode = Episode(world, np.array(finding.start_state), 0, player="the optimal policy")
        visited_states = list[int]()
        while episode.status == RUNNING and len(visited_states) < MAX_EPISODE_STEPS:
            visited_states.append(int(world.get_state_indices(episode.state[None])[0]))
            if visited_states.count(visited_states[-1]) > MAX_LOOP_REPEATS:
                break
            episode.apply_action(int(actions[visited_states[-1]]), None, "by the optimal policy")
    else:
        assert finding.action_sequence
        start_state = world.unpack_start(np.append(np.zeros(world.state_size), finding.action_sequence.seed))
        episode = Episode(world, start_state, 0, player="the path to the fault")
        with suppress(WorldError):  # the last action may raise the reported error
            for action in finding.action_sequence.actions:
                episode.apply_action(action, None, "as the check did")
    episode.seek(0)
    return episode


class EnvInspector:
    def __init__(self, jobs: JobRunner, messages: StatusMessages, set_world: Callable[[World], object]) -> None:
        self._jobs = jobs
        self._messages = messages
        self._set_world = set_world
        self._job = Job(is_done=True)
        self.file_watcher = FileWatcher()
        self._world: World | None = None
        self.findings: list[Finding] = []
        self.gamma = 0.0  # the discount for which the optimal policy was computed
        self.has_new_findings = False  # whether the findings have not been displayed yet

    def update(self, world: World, gamma: float) -> bool:
        """Diagnose `world` at the discount `gamma` if it is new, and return whether its source was just modified."""
        if world is not self._world:
            self._job.cancel()
            self._world = world
            self.file_watcher = FileWatcher(getattr(world, "sources", None))
            self.findings = []
            self.gamma = gamma
            self.has_new_findings = False
            if world.capabilities.is_external:
                self._job = self._jobs.start_job(
                    lambda job: diagnose_world(world, gamma, job).findings, self._set_findings
                )
        return self.file_watcher.poll()

    def _set_findings(self, findings: list[Finding]) -> None:
        self.findings = findings
        self.has_new_findings = any(finding.kind not in HARMLESS_KINDS for finding in findings)
        if self._world and self._world.source_path and not findings:
            self._messages.show_message(f"Checked {self._world.title}, and found nothing wrong.")

    def reload(self) -> None:
        """Reload the world from its source. The current run is autosaved, as on any change of world."""
        world = self._world
        assert world
        self._jobs.start_job(
            lambda job: override_world_settings(world, {}), self._set_world, f"Reloading {world.title}"
        )
