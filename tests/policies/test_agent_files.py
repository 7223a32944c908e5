"""The formats of agent files."""

from pathlib import Path

import pytest

from qscope.policies.agent_files import AgentFormat, get_agent_format


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.PY", AgentFormat.PYTHON),
        ("a.onnx", AgentFormat.ONNX),
        ("a.qscope", AgentFormat.SAVE),
        ("a", AgentFormat.SAVE),
    ],
)
def test_format_follows_the_suffix(name, expected):
    assert get_agent_format(Path(name)) is expected
