"""The agent of a run, in the run's own world or transferred to another."""

import numpy as np

from qscope.agents.common.masks import apply_action_mask
from qscope.agents.common.policy import Policy, ProbabilityFunction, QFunction
from qscope.agents.user.policies import SampledPolicy
from qscope.core.mdp import Array
from qscope.game.worlds import BadInput, World
from qscope.training.run import Run

from .agent_files import LoadedAgent


def get_runnable_policy(run: Run, best: bool = False) -> Policy:
    """Return the current or the `best` policy of `run`. Raise if it needs user code that is not loaded."""
    policy = run.best_policy if best else run.policy
    if isinstance(policy, SampledPolicy):
        raise policy.missing_code_error
    return policy


def create_run_agent(name: str, run: Run, target_world: World, best: bool) -> LoadedAgent:
    """Return the latest or the `best` agent of `run`, called `name`, as a policy in `target_world`."""
    source_world = run.current_world
    if target_world is not source_world:
        # A world that changes during training is evaluated as the run left it.
        target_world = target_world.get_phase(run.steps)
    policy = get_runnable_policy(run, best)
    if (
        target_world is not source_world
        and target_world.presentation.view_name == source_world.presentation.view_name
        and run.learner.is_transferable
    ):
        parameters = run.best.parameters if best and run.best else run.learner.get_parameters()
        policy = Run(target_world, run.learner_ref, run.settings, run.seed).learner.create_policy(parameters)
    else:
        policy = _transfer_policy(policy, source_world, target_world)
    # Warm-started values have no visit counts, and must not be displayed as unvisited.
    visit_counts = run.learner.visit_counts if target_world is source_world and run.initial_parameters is None else None
    return LoadedAgent(name, target_world, policy, run.settings.gamma, visit_counts)


def _transfer_policy(policy: Policy, source_world: World, world: World) -> Policy:
    """Adapt `policy` from `source_world` to a `world` with the same states and actions."""
    mismatch_error = BadInput(
        f"the save was trained on {source_world.title}, whose states or actions are not those of {world.title}"
    )
    tabular_worlds = [
        candidate.tabular
        for candidate in (source_world, world)
        if candidate.tabular is not None and not candidate.tabular.live_world
    ]
    if (len(source_world.field_names), source_world.n_actions) != (len(world.field_names), world.n_actions):
        raise mismatch_error
    if source_world.frames != world.frames or (
        source_world.controls.has_joystick_actions and source_world.actions != world.actions
    ):
        raise mismatch_error
    if tabular_worlds and not (len(tabular_worlds) == 2 and tabular_worlds[0].has_same_spaces(tabular_worlds[1])):
        raise mismatch_error
    is_reordered = source_world.field_names != world.field_names and sorted(source_world.field_names) == sorted(
        world.field_names
    )
    has_same_layout = (source_world.name, source_world.state_size) == (
        world.name,
        world.state_size,
    ) and not is_reordered
    if tabular_worlds or source_world is world or has_same_layout:
        return policy
    columns = (
        [world.field_names.index(name) for name in source_world.field_names]
        if is_reordered
        else slice(len(source_world.field_names))
    )

    def compute_scores(states: Array) -> Array:
        source_states = np.pad(
            states[:, columns], ((0, 0), (0, source_world.state_size - len(source_world.field_names)))
        )
        if source_world.mask_offset and world.mask_offset:
            source_states[:, source_world.mask_offset :] = states[:, world.mask_offset :]
        if not source_world.is_observable(source_states).all():
            raise mismatch_error
        return apply_action_mask(world, states, policy(source_states), -np.inf if policy.has_q_values else 0)

    return (QFunction if policy.has_q_values else ProbabilityFunction)(compute_scores)
