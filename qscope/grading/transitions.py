"""Synthetic transitions for conformance tests. They belong to no world, so a terminal state can have a value."""

import random
from collections.abc import Callable, Iterator

from .reference_updates import State, Transition

ACTION_COUNT = 4
STATE_COUNT = 4
RANDOM_EPISODE_COUNT = 40
# A learner may support only one state format: a maze's, an integer, Fetch's, or floats.
STATE_FACTORIES: tuple[Callable[[int], State], ...] = (
    lambda state_index: divmod(state_index, 2),
    lambda state_index: (state_index,),
    lambda state_index: (*divmod(state_index, 2), 0, 1, 1, 0),
    lambda state_index: tuple(scale * (state_index - 1.5) for scale in (1.2, 1.0, 0.1, 1.0)),
)
TERMINATED = "terminated"
TRUNCATED = "truncated"
# Each is ([(state index, action, reward)], final state index, end reason). The simplest come first.
FIXED_EPISODES = (
    ([(1, 2, 10.0)], 0, TERMINATED),
    ([(1, 2, 7.0)], 0, TERMINATED),
    ([(1, 0, -4.0)], 0, TERMINATED),
    ([(0, 1, 3.0), (1, 0, -2.0)], 2, TERMINATED),
    ([(2, 3, 5.0)], 1, TERMINATED),
    ([(2, 1, 5.0)], 3, TERMINATED),
    ([(3, 0, 2.0), (2, 3, -1.0)], 1, TRUNCATED),
    *(([(3, action, -20.0 - action)], 0, TERMINATED) for action in range(ACTION_COUNT)),
    ([(0, 0, 1.0), (3, 1, 2.0), (0, 0, 4.0), (0, 2, -3.0), (1, 1, 6.0)], 2, TERMINATED),
)


def generate_transitions(states: list[State], action_count: int) -> Iterator[Transition]:
    """Yield the transitions of the fixed episodes, then of seeded random ones, over `states` and `action_count`.

    If `states` has one more than STATE_COUNT, every termination leads to that one, which no transition starts from.
    """
    generator = random.Random(0)

    def sample_episode() -> tuple[list[tuple[int, int, float]], int, str]:
        steps = [
            (generator.randrange(STATE_COUNT), generator.randrange(action_count), float(generator.randint(-9, 9)))
            for _ in range(generator.randint(1, 6))
        ]
        return steps, generator.randrange(STATE_COUNT), generator.choice((TERMINATED, TERMINATED, TRUNCATED))

    for steps, final_index, end_reason in (*FIXED_EPISODES, *(sample_episode() for _ in range(RANDOM_EPISODE_COUNT))):
        next_steps = [*steps[1:], (final_index, generator.randrange(action_count), 0.0)]
        for step_number, ((state_index, action, reward), (next_index, next_action, _)) in enumerate(
            zip(steps, next_steps, strict=True), 1
        ):
            is_last = step_number == len(steps)
            is_terminated = is_last and end_reason == TERMINATED
            yield Transition(
                states[state_index],
                action % action_count,
                reward,
                states[-1 if is_terminated and len(states) > STATE_COUNT else next_index],
                is_terminated,
                is_last and end_reason == TRUNCATED,
                next_action % action_count,
            )
