"""Trainers that use Qscope."""

from qscope.game.worlds import World
from qscope.training.run import Run

from .harness import Harness


def train_without_table(harness: Harness) -> None:
    train(harness, harness.world.live_world)


def train(harness: Harness, world: World | None = None) -> None:
    run = Run(world or harness.world, harness.job.learner, harness.settings, harness.seed)
    harness.start_training_timer()
    while run.steps < run.total_steps:
        run.learner.learn(min(run.steps + harness.job.eval_interval, run.total_steps))
        if not harness.record_progress(run.steps, run.policy, is_final=run.steps >= run.total_steps):
            break
