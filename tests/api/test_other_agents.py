from pathlib import Path

import numpy as np
import pytest

import qscope


def test_function_agent_receives_lists_and_scores_like_a_file_agent():
    source = (
        "def q_values(state):\n    assert [type(state), *map(type, state)] == [list, int, int]\n    return 7, 8, 7, 7"
    )
    Path("mine.py").write_text(source)
    Path("hall.toml").write_text('gamma = 1\nmap = "SG"')
    exec(source, namespace := {})
    as_function, as_file = (qscope.evaluate(agent, Path("hall.toml")) for agent in (namespace["q_values"], "mine.py"))
    assert as_function == as_file
    assert (as_file.score, as_file.error) == (10, 2)


@pytest.mark.parametrize(
    ("agent", "world", "message"),
    [
        (lambda state: [1], "cliff", "4 finite numbers"),
        (lambda state: 2, "cliff", "returned a int"),
        (lambda state: 1 / 0, "cliff", r"test_other_agents.py, line \d+: ZeroDivisionError.*in state \[0, 0\]"),
        (lambda state: [0] * 4, None, "requires a world"),
        (np.zeros((48, 4)), "cliff", "not an agent"),
    ],
)
def test_invalid_agent_is_rejected(agent, world, message):
    with pytest.raises(qscope.BadInput, match=message):
        qscope.evaluate(agent, world)
