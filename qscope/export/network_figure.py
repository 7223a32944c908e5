"""The diagram of a run's neural network, as an image for a slide."""

from pathlib import Path

from pygame import FRect, Surface

from qscope.agents.deep.analysis.step_trace import trace_last_step
from qscope.agents.deep.analysis.units import compute_activations
from qscope.agents.deep.policy import QNetworkPolicy
from qscope.game.rendering.network.diagram_renderer import DiagramRenderer, create_forward_pass
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.theme import THEMES
from qscope.game.rendering.scene_renderer import create_view
from qscope.game.viewmodels.network.diagram import build_diagram, describe_diagram
from qscope.game.worlds import BadInput
from qscope.training.learner_registry import get_short_name
from qscope.training.run import Run
from qscope.training.run_state import RunState

from .screenshots import write_png

SIZE = (960, 540)  # in layout units
SCALE = 2
MARGIN = 28


def write_network(path: Path, run_state: RunState) -> None:
    """Write the diagram of the network in `run_state`, at its first environment's current state, to the PNG `path`."""
    run = Run.from_state(run_state)
    world = run.current_world
    policy = run.policy
    if not isinstance(policy, QNetworkPolicy):
        raise BadInput(f"{get_short_name(run_state.learner)} has no neural network to draw; train with --learner dqn")
    run.learner.is_tracing = True
    trace = trace_last_step(run.learner, policy)
    assert trace
    observation = world.observe(run.learner.get_env_snapshot().state)
    view = create_view(world)
    diagram = build_diagram(world, policy, observation, view.create_state_slice(observation), trace.replay_observations)
    forward = create_forward_pass(view, policy, observation, compute_activations(policy, observation[None]))

    canvas = Canvas(Surface((SIZE[0] * SCALE, SIZE[1] * SCALE), 0, 32), SCALE, THEMES["light"])
    canvas.surface.fill(canvas.theme.panel)
    area = FRect(MARGIN, 56, SIZE[0] - 2 * MARGIN, SIZE[1] - 104)
    title = f"{world.title}: the Q-network after {run.steps:,} steps"
    canvas.draw_text(title, area.left, 30, 20, bold=True, width=area.width)
    DiagramRenderer().draw(canvas, area, diagram, forward)
    caption_rect = FRect(area.left, area.bottom + 10, area.width, 36)
    canvas.draw_paragraph(describe_diagram(diagram), caption_rect, 13, canvas.theme.dim)
    write_png(path, canvas.surface)
