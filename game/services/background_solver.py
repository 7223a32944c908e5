"""Background computation of the current world's reference solution."""

from collections.abc import Callable

from qscope.core.mdp import Array
from qscope.evaluation.reference_solution import ReferenceSolution, compute_reference_solution
from qscope.game.worlds import World

from .jobs import Job, JobRunner


class BackgroundSolver:
    def __init__(self, world: World, jobs: JobRunner, on_solution: Callable[[ReferenceSolution], object]) -> None:
        self._jobs = jobs
        self._job = Job(is_done=True)
        self._on_solution = on_solution
        self._world = world
        self.set_world(world)

    def set_world(self, world: World) -> None:
        """Switch to `world` and discard the solution of the previous world."""
        if not (world.capabilities.is_fast and self._world.capabilities.is_fast):  # the previous job may be blocked
            self._job.cancel()
            self._job = Job(is_done=True)
        self._world = world
        self.solution: ReferenceSolution | None = None
        self.gamma = -1.0  # the most recently requested discount
        self._target_policy_probs: Array | None = None

    def request_solution(self, gamma: float, target_policy_probs: Array | None) -> None:
        """Start solving for the discount `gamma`, unless a job is running or the request is unchanged.

        `target_policy_probs` are the action probabilities of a fixed policy whose true values are also computed.
        """
        is_new_policy = target_policy_probs is not None and target_policy_probs is not self._target_policy_probs
        if (gamma != self.gamma or is_new_policy) and self._job.is_done:
            world = self._world
            # Recorded before the job starts, so that a failed request is not repeated.
            self.gamma = gamma
            self._target_policy_probs = target_policy_probs
            self._job = self._jobs.start_job(
                lambda job: compute_reference_solution(world, gamma, job, target_policy_probs),
                self._set_solution,
            )

    def _set_solution(self, solution: ReferenceSolution) -> None:
        if solution.world is self._world:
            self.solution = solution
            self._on_solution(solution)
