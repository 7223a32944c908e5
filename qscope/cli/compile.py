"""The `compile` command: fill the JIT cache by running each learner for one step on sample worlds."""

from argparse import Namespace

from qscope.agents.registry import LEARNERS
from qscope.api.progress import open_progress_bar
from qscope.core.jit import log_compilation_notice
from qscope.evaluation.reference_solution import compute_reference_solution
from qscope.game.worlds import open_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig, get_unsupported_error

from .console import print_line

# One world for each implementation of the dynamics.
SAMPLE_WORLDS = ("fetch:2", "four-by-three", "cartpole", "mountain-car", "munch:snack", "munch", "gym:FrozenLake-v1")


def compile_all(args: Namespace) -> None:
    log_compilation_notice()  # log it first, so that it does not corrupt the progress bar
    with open_progress_bar("Compiling") as show_progress:
        for world_index, world in enumerate(map(open_world, SAMPLE_WORLDS)):
            compute_reference_solution(world, 0.9)
            for learner_index, learner in enumerate(LEARNERS):
                show_progress((world_index + learner_index / len(LEARNERS)) / len(SAMPLE_WORLDS))
                if not get_unsupported_error(world, learner):
                    run = Run.from_config(world, RunConfig.from_world(world, learner))
                    run.advance_to(1)
                    run.record_evaluation()
    print_line("compiled")
