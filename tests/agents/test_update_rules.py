"""Each tabular rule against arithmetic done by hand, in the corridor S . . G with α 0.5 and γ 0.9."""

import numpy as np
import pytest

from qscope.agents.common.learner import Diverged
from tests.agents.helpers import DOWN, LEFT, RIGHT, UP, create_maze, create_run, get_q_values, take_actions

Q = [[1, 2, 3, 4], [8, 6, 4, 2], [0, 5, 0, 0], [99, 99, 99, 99]]  # the terminal state's row must never be used


def create_corridor_run(learner, q=Q, max_steps=0, **overrides):
    return create_run(create_maze("S..G", max_steps), learner, q=q, **overrides)


def get_changed_values(run):
    """Return the Q-values that differ from `Q`, by (cell, action)."""
    q_values = get_q_values(run)
    return {(cell, action): q_values[cell, action] for cell, action in np.argwhere(q_values != Q).tolist()}


def test_q_learning_bootstraps_from_the_maximum():
    # 2 + (-1 + 0.9×8 - 2)/2, then 6 + (-1 + 0.9×5 - 6)/2, then 5 + (10 - 5)/2
    run = take_actions(create_corridor_run("q-learning"), RIGHT, RIGHT, RIGHT)
    assert get_changed_values(run) == pytest.approx({(0, RIGHT): 4.1, (1, RIGHT): 4.75, (2, RIGHT): 7.5})


def test_sarsa_bootstraps_from_the_next_action():
    run = take_actions(create_corridor_run("sarsa"), RIGHT)
    assert get_changed_values(run) == {}
    assert get_changed_values(take_actions(run, LEFT)) == pytest.approx({(0, RIGHT): 1.4})  # 2 + (-1 + 0.9×2 - 2)/2


def test_sarsa_updates_the_terminal_transition_immediately():
    run = take_actions(create_corridor_run("sarsa"), RIGHT, RIGHT, RIGHT)
    assert get_changed_values(run) == pytest.approx({(0, RIGHT): 3.2, (1, RIGHT): 4.75, (2, RIGHT): 7.5})


def test_traces_decay_by_gamma_lambda_and_reset_with_the_episode():
    # The three changes are 1.2, -1.25 and 2.5, and γλ is 0.45.
    run = take_actions(create_corridor_run("sarsa", trace=0.5), RIGHT, RIGHT, RIGHT)
    first = {(0, RIGHT): 2 + 1.2 - 1.25 * 0.45 + 2.5 * 0.45**2, (1, RIGHT): 6 - 1.25 + 2.5 * 0.45, (2, RIGHT): 7.5}
    assert get_changed_values(run) == pytest.approx(first)
    assert get_changed_values(take_actions(run, UP, DOWN)) == pytest.approx(
        first | {(0, UP): 1.35}
    )  # 1 + (-1 + 0.9×3 - 1)/2


def test_a_repeated_step_replaces_its_trace():
    # 1 → 0.45 → -0.0725 by its own updates; the second adds nothing through the trace of the first.
    assert get_changed_values(take_actions(create_corridor_run("sarsa", trace=1), UP, UP, UP)) == pytest.approx(
        {(0, UP): -0.0725}
    )


def test_diverging_traces_raise():
    run = create_run(create_maze("S....."), "sarsa", trace=1, gamma=1, alpha=1, epsilon=1, q=np.eye(6, 4) * 1e16)
    with pytest.raises(Diverged, match="lower"):
        run.advance_to(10_000)
    assert np.isfinite(get_q_values(run)).all()


def test_expected_sarsa_weights_the_next_values_by_the_policy():
    # With ε 0.2 the mean is 0.8×8 + 0.2×5 = 7.4.
    assert get_changed_values(take_actions(create_corridor_run("expected-sarsa"), RIGHT)) == pytest.approx(
        {(0, RIGHT): 2 + (-1 + 0.9 * 7.4 - 2) / 2}
    )


def test_expected_sarsa_under_softmax():
    run = create_corridor_run("expected-sarsa", exploration="softmax", temperature=2, temperature_schedule="constant")
    mean = np.average([8, 6, 4, 2], weights=np.exp([4, 3, 2, 1]))
    assert get_changed_values(take_actions(run, RIGHT)) == pytest.approx({(0, RIGHT): 2 + (-1 + 0.9 * mean - 2) / 2})


def test_double_q_selects_with_one_table_and_evaluates_with_the_other():
    tables = np.zeros((8, 4))
    tables[2] = [8, 1, 0, 0]  # table A, second cell
    tables[3] = [2, 6, 0, 0]  # table B, second cell
    outcomes = set()
    for seed in range(30):
        q = take_actions(create_corridor_run("double-q", tables, seed=seed), RIGHT).learner.get_parameters()["q"]
        outcomes.add(tuple(q[:2, RIGHT].round(9)))
    # A selects up, which B evaluates as 2; or B selects right, which A evaluates as 1.
    assert outcomes == {(0.4, 0), (0, -0.05)}


def test_double_q_acts_on_and_reports_the_mean_of_its_tables():
    tables = np.zeros((8, 4))
    tables[0] = [6, 0, 4, 0]
    tables[1] = [0, 6, 4, 0]
    run = create_corridor_run("double-q", tables, epsilon=0)
    assert get_q_values(run)[0].tolist() == [3, 3, 4, 0]
    run.advance_to(1)
    assert run.learner.actor.stats.last_step[0]["action"] == DOWN


# Right, left, right, right, right: the returns are 3.122, 4.58, 6.2, 8 and 10, and the first step repeats.
@pytest.mark.parametrize(
    ("settings", "repeated"),
    [
        ({"visits": "first"}, 2 + (3.122 - 2) / 2),
        ({"visits": "first", "alpha_schedule": "average"}, 3.122),
        ({"visits": "every", "alpha_schedule": "average"}, (3.122 + 6.2) / 2),
    ],
)
def test_monte_carlo_on_an_episode_that_repeats_a_step(settings, repeated):
    run = take_actions(create_corridor_run("monte-carlo", **settings), RIGHT, LEFT, RIGHT, RIGHT)
    assert get_changed_values(run) == {}
    assert get_changed_values(take_actions(run, RIGHT))[0, RIGHT] == pytest.approx(repeated)


def test_monte_carlo_bootstraps_a_truncated_episode():
    run = take_actions(create_corridor_run("monte-carlo", max_steps=2, alpha=1, epsilon=0), RIGHT, RIGHT)
    assert get_changed_values(run) == pytest.approx({(1, RIGHT): -1 + 0.9 * 5, (0, RIGHT): -1 - 0.9 + 0.81 * 5})


def test_dyna_plans_only_from_observed_transitions():
    # Three planned updates and the real one each halve the distance from 2 to 6.2.
    assert get_changed_values(take_actions(create_corridor_run("q-learning", planning=3), RIGHT)) == pytest.approx(
        {(0, RIGHT): 6.2 - 4.2 / 16}
    )
    run = take_actions(create_corridor_run("q-learning", planning=1000), RIGHT, RIGHT, RIGHT)
    assert get_changed_values(run) == pytest.approx({(0, RIGHT): 6.2, (1, RIGHT): 8, (2, RIGHT): 10})


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({"alpha_schedule": "linear", "alpha_end": 0.1, "alpha_steps": 4}, [0.4, 0.3, 0.2, 0.1, 0.1]),
        ({"alpha_schedule": "visits", "alpha_end": 0.11, "alpha_power": 1}, [0.5, 0.25, 0.5 / 3, 0.125, 0.11]),
        ({"alpha_schedule": "average"}, [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
    ],
)
def test_step_size_follows_its_schedule(settings, rates):
    run = create_corridor_run("q-learning", **settings)
    assert [take_actions(run, UP).learner.get_last_update(run.policy).rate for _ in rates] == pytest.approx(rates)
