"""Load an agent file as the fixed policy that `td` evaluates."""

import os
from contextlib import closing
from pathlib import Path

from qscope.agents.tabular.td import BUILTIN_POLICIES
from qscope.evaluation.fixed_policy import PolicyFile, compute_action_probs
from qscope.game.worlds import BadInput, World
from qscope.storage.saves import read_save
from qscope.training.run import Run

from .agent_files import AgentFormat, get_agent_format, load_agent_file
from .stable_baselines.checkpoints import find_checkpoint
from .user_agent import UserAgent, validate_agent_file


def read_policy(name: str, world: World) -> str | PolicyFile:
    """Return the policy setting for `name` in `world`. If `name` is a path, the file is loaded; a .py file is run."""
    if name.strip().lower() in BUILTIN_POLICIES or world.tabular is None:
        return name
    path = Path(os.path.expanduser(name.strip()))
    if checkpoint_path := find_checkpoint(path):
        raise BadInput(
            f"policy cannot be the checkpoint {checkpoint_path}; "
            "load it in a .py agent that defines probabilities(state), and name that file"
        )
    if not os.path.isfile(path):
        raise BadInput(f"policy cannot be {name!r:.80}: expected random, optimum, or an existing agent file")
    validate_agent_file(path)
    if get_agent_format(path) is AgentFormat.SAVE:
        return extract_run_policy(Run.from_state(read_save(path, world.origin)), str(path), world)
    with closing(load_agent_file(path, lambda description: world).policy) as policy:
        if isinstance(policy, UserAgent):
            policy.wait_until_loaded()
        action_probs = compute_action_probs(world.tabular, policy)
        if isinstance(policy, UserAgent) and policy.is_stochastic:
            raise BadInput(
                f"{path} returns different actions for one state, so its action probabilities are unknown; "
                "define probabilities(state)"
            )
        return PolicyFile.from_action_probs(str(path), world, action_probs)


def extract_run_policy(run: Run, name: str, world: World) -> PolicyFile:
    """Return the policy of `run` as a PolicyFile called `name`, or raise BadInput if its spaces differ from `world`."""
    training_world = run.world
    if not (world.tabular is not None and world.tabular.has_same_spaces(training_world)):
        raise BadInput(
            f"{name} was trained on {training_world.title}, whose states or actions are not those of {world.title}"
        )
    return PolicyFile.from_action_probs(name, world, compute_action_probs(world.tabular, run.policy))
