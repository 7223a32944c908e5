"""The state that the panels of the network page share. It only reads the run."""

import math
import time
from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qscope.agents.deep.analysis.step_trace import TracedUpdate, compute_sample_size
from qscope.agents.deep.analysis.units import compute_activations, disable_units
from qscope.agents.deep.policy import QNetworkPolicy
from qscope.core.mdp import Array
from qscope.game.app.session import Session
from qscope.game.rendering.network.diagram_renderer import ForwardPass, create_forward_pass
from qscope.game.services.jobs import AsyncValue
from qscope.game.viewmodels.equation import Role
from qscope.game.viewmodels.network.diagram import NetworkDiagram, build_diagram
from qscope.game.viewmodels.network.phases import Phase, get_last_phase
from qscope.training.interactive.snapshot import RunSnapshot

from .viewport import Viewport

REFRESH_SECONDS = 0.2  # between diagrams, and between displayed updates, while the subject keeps changing
IMAGE_REFRESH_SECONDS = 0.5  # a diagram of a network over images costs several frames
MAX_PROBE_POINTS = 240


@dataclass(frozen=True, eq=False)
class Subject:
    """The network and the observation that the diagram shows."""

    policy: QNetworkPolicy
    observation: Array
    title: str
    role: Role = Role.STATE
    action: int | None = None  # whose Q-value is a term of the equation
    values: Array | None = None  # those that the scene shows, if it shows this subject

    @property
    def key(self) -> tuple[object, ...]:
        return self.policy, self.observation.tobytes(), self.role, self.action


class ProbePoint(NamedTuple):
    """The value of one fixed state after an update."""

    update_number: int
    online_value: float
    target_value: float


class NetworkPageModel:
    def __init__(self, session: Session, viewport: Viewport) -> None:
        self.session = session
        self.viewport = viewport
        self.selection = session.selection.network
        self.snapshot: RunSnapshot | None = None  # whose step the phases show
        self.probe_points: deque[ProbePoint] = deque(maxlen=MAX_PROBE_POINTS)
        self._probe: tuple[str, Array] | None = None  # a run id and an observation
        self._snapshot_time = 0.0
        self._is_tracing = False
        self._architecture: object = None
        self._reset_diagram()

    def _reset_diagram(self) -> None:
        self._diagram: AsyncValue[NetworkDiagram] = AsyncValue(self.session.jobs)
        self._diagram_time = -math.inf
        self._diagram_options: object = None
        self._visited_observations: deque[Array] = deque()
        self._experiment: tuple[object, QNetworkPolicy] | None = None
        self.selection.reset_experiment()

    @property
    def is_visible(self) -> bool:
        return self.session.is_network_visible

    @property
    def has_phases(self) -> bool:
        return self.is_visible and self.session.modes.name == "learn"

    @property
    def last_phase(self) -> Phase | None:
        return get_last_phase(self.snapshot)

    @property
    def update(self) -> TracedUpdate | None:
        return self.snapshot.trace.update if self.snapshot and self.snapshot.trace else None

    @property
    def row(self) -> int:
        """The index of the selected transition in the batch."""
        return self.selection.row % len(self.update.actions) if self.update else 0

    @property
    def inspected_phase(self) -> Phase | None:
        """The phase that the stage and the diagram show, or None while they follow the game."""
        last_phase = self.last_phase
        if last_phase is None or self.session.training.status.is_running:
            return None
        return min(self.selection.phase, last_phase)

    def sync_with_training(self) -> bool:
        """Trace updates only while the phases are visible, and return whether `snapshot` has changed."""
        training = self.session.training
        has_phases = self.has_phases
        if has_phases != self._is_tracing:
            self._is_tracing = has_phases
            training.worker.send_command(lambda controller: controller.set_tracing(has_phases))
        if not self.is_visible and self._architecture:
            self._architecture = None
            self._reset_diagram()
        snapshot = training.snapshot if has_phases else None
        is_throttled = training.status.is_running and time.monotonic() < self._snapshot_time + REFRESH_SECONDS
        if snapshot is self.snapshot or (snapshot and is_throttled):
            return False
        self.snapshot = snapshot
        self._snapshot_time = time.monotonic()
        if snapshot and self.update:
            self._record_probe(snapshot.run_id, self.update)
        return True

    def _record_probe(self, run_id: str, update: TracedUpdate) -> None:
        points = self.probe_points
        if self._probe is None or self._probe[0] != run_id:
            self._probe = run_id, update.next_observations[:1]
            points.clear()
        while points and points[-1].update_number >= update.number:
            points.pop()
        values = (float(policy(self._probe[1]).max()) for policy in (update.online_after, update.target_after))
        points.append(ProbePoint(update.number, *values))

    def step_forward(self) -> None:
        """Show the next phase, which after the last is the first of a new step."""
        phase = self.inspected_phase
        if phase is None or phase == self.last_phase:
            self.session.training.step()
            self.selection.select_phase(Phase.ACT)
        else:
            self.selection.select_phase(Phase(phase + 1))

    def step_back(self) -> None:
        """Show the previous phase, which before the first is the last of the previous step."""
        if phase := self.inspected_phase:
            self.selection.select_phase(Phase(phase - 1))
            return
        self.session.training.step_back()
        if self.session.training.world.is_rewindable:
            self.selection.select_phase(Phase.TARGET_UPDATE)

    def get_subject(self) -> Subject | None:
        """Return what the diagram shows, or None if the agent is not a neural network or its values are hidden."""
        scene = self.viewport.scenes[0]
        if not isinstance(scene.policy, QNetworkPolicy):
            return None
        architecture = scene.world, [layer.shapes for layer in scene.policy.network.layers]
        if architecture != self._architecture:
            self._architecture = architecture
            self._reset_diagram()
        phase = self.inspected_phase
        subject = Subject(scene.policy, scene.observation, "", values=scene.values)
        if phase is not None and self.snapshot and self.snapshot.policy is scene.policy:
            subject = self._get_phase_subject(phase, scene.policy)
        edited_observation = self.selection.edited_observation
        return subject if edited_observation is None else replace(subject, observation=edited_observation, values=None)

    def _get_phase_subject(self, phase: Phase, policy: QNetworkPolicy) -> Subject:
        update = self.update
        if phase <= Phase.STORE or update is None:
            step = self.snapshot.env_snapshot.last_step if self.snapshot else None
            assert step
            return Subject(update.online_before if update else policy, step.observation, "Online network at s")
        row = self.row
        if self.selection.shows_next_state:
            name = "Target" if update.settings.target_network else "Online"
            observation = update.next_observations[row].astype(float)
            if phase == Phase.TARGET_UPDATE:
                return Subject(update.target_after, observation, f"{name} network at s′, updated", Role.NEXT_STATE)
            action = update.select_next_action(row) if update.discounts[row] else None
            return Subject(update.target_before, observation, f"{name} network at s′", Role.NEXT_STATE, action)
        is_updated = phase >= Phase.GRADIENT
        return Subject(
            update.online_after if is_updated else update.online_before,
            update.observations[row].astype(float),
            "Online network at s" + (", updated" if is_updated else ""),
            action=int(update.actions[row]),
        )

    def compute_forward_pass(self, subject: Subject) -> ForwardPass:
        """Return the activations of `subject`, on a copy of its network if units are disabled."""
        disabled_units = self.selection.disabled_units
        policy = subject.policy
        if disabled_units:
            if self._experiment is None or self._experiment[0] != (policy, disabled_units):
                self._experiment = (policy, disabled_units), disable_units(policy, disabled_units)
            policy = self._experiment[1]
        activations = compute_activations(policy, subject.observation[None])
        if subject.values is not None and not disabled_units:
            activations = activations._replace(q_values=subject.values[None])
        forward = create_forward_pass(self.viewport.view, policy, subject.observation, activations)
        return replace(forward, role=subject.role, marked_action=subject.action)

    def _get_visited_observations(self, subject: Subject) -> Array:
        trace = self.snapshot.trace if self.snapshot else None
        if trace and len(trace.replay_observations):
            return trace.replay_observations
        visited = self._visited_observations
        if self.selection.edited_observation is None and not (visited and (visited[-1] == subject.observation).all()):
            visited.append(subject.observation.astype(np.uint8 if self._has_plain_frames else np.float32))
        if len(visited) > compute_sample_size(subject.policy.encoding):
            visited.popleft()
        return np.array(visited).reshape(len(visited), len(subject.observation))

    @property
    def _has_plain_frames(self) -> bool:
        world = self.session.training.world
        return world.frames is not None and world.frames.size == world.state_size

    def get_diagram(self, subject: Subject) -> NetworkDiagram | None:
        """Return the latest diagram of `subject`, which is computed in the background, or None before the first."""
        disabled_units = self.selection.disabled_units
        gradient = self.update.gradient if self.update and self.selection.shows_gradients else None
        options = disabled_units, gradient is None
        is_changing = self.session.modes.current.is_running or self.session.training.status.is_running
        now = time.monotonic()
        refresh_seconds = IMAGE_REFRESH_SECONDS if subject.policy.encoding.frames else REFRESH_SECONDS
        if is_changing and options == self._diagram_options and now < self._diagram_time + refresh_seconds:
            return self._diagram.value
        self._diagram_time = now
        self._diagram_options = options
        view = self.viewport.view
        world = view.world
        state_slice = view.create_state_slice(subject.observation)
        visited_observations = self._get_visited_observations(subject)
        return self._diagram.get_latest_result(
            (subject.policy, subject.observation.tobytes(), options, self.update),
            lambda: build_diagram(
                world, subject.policy, subject.observation, state_slice, visited_observations, disabled_units, gradient
            ),
            subject.policy,
        )

    @property
    def latest_diagram(self) -> NetworkDiagram | None:
        return self._diagram.value
