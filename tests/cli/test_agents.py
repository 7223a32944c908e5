"""`solve`, `evaluate` and `values`."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from qscope import ROOT

STATE = b"[2,3,4,2,3,1]"
Q_STAR = [16.1, 18, 20, 16.1, 18]


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_solution_is_saved_as_an_optimal_agent(qscope):
    result = qscope("solve fetch --out exact --json").json
    assert (result["states"], result["start_value"]) == (5200, pytest.approx(13.69686, abs=1e-5))
    metrics = qscope("evaluate exact --json").json
    assert (metrics["solved"], metrics["win_rate"], metrics["error"]) == (True, 1, 0)
    assert metrics["mean_steps"] == pytest.approx(7.3656)
    assert qscope("train --resume exact --steps 100 --json").json["solved"]
    assert qscope("solve cliff --gamma 0 --json").json["start_value"] == -1


def test_unreachable_states_with_unbounded_values_can_be_saved(qscope):
    Path("pocket.toml").write_text('gamma = 1\nmap = "S.G#."')
    assert qscope("solve pocket.toml --out exact --json").json["start_value"] == 9
    start, pocket = parse_json_lines(qscope("values exact", stdin=b"[0,0]\n[4,0]").stdout)
    assert (start, pocket) == ([8, 9, 8, 8], [-1e15] * 4)


def test_user_agent_is_evaluated_and_its_prints_go_to_stderr(qscope):
    Path("hall.toml").write_text('gamma = 1\nmap = "SG"')
    Path("mine.py").write_text("print('hello')\ndef q_values(state):\n    print(state)\n    return [7, 8, 7, 7]")
    result = qscope("evaluate mine.py --world hall.toml --json")
    assert (result.json["score"], result.json["error"], "hello" in result.stderr) == (10, 2, True)
    assert qscope("values mine.py --world hall.toml", stdin=b"[0,0]").stdout == "[7.0, 8.0, 7.0, 7.0]\n"


def test_best_agent_survives_a_collapse(qscope):
    qscope("train fetch:2 --out good")
    qscope("train --resume good --steps 2e6 --gamma 0 --out ruined")
    assert not qscope("evaluate ruined --json").json["solved"]
    assert qscope("evaluate ruined --best --json").json["solved"]
    newest, best = (qscope(f"values ruined {flag}", stdin=b"[0,0,0,1,0,0]").stdout for flag in ("", "--best"))
    assert max(json.loads(newest)) < 0 < max(json.loads(best))


@pytest.mark.long
def test_built_in_cartpole_agent_can_be_evaluated_in_gymnasium(qscope):
    qscope("train cartpole --steps 5000 --out a")
    built_in, gymnasium_result = (
        qscope(f"evaluate a --json {world}").json for world in ("", "--world gym:CartPole-v1")
    )
    assert (gymnasium_result["world"], gymnasium_result["score"]) == (
        "CartPole-v1",
        pytest.approx(built_in["score"], rel=0.3),
    )


def test_values_accepts_bom_crlf_and_blank_lines(qscope):
    qscope("solve fetch --out exact")
    lines = b"\xef\xbb\xbf" + STATE + b"\r\n\r\n  \n [2.0, 3, 4, 2, 3, true] \n" + STATE
    np.testing.assert_allclose(parse_json_lines(qscope("values exact", stdin=lines).stdout), [Q_STAR] * 3)


@pytest.mark.parametrize(
    "invalid_line",
    [b"2,3", b"[1,2]", b"[5,0,0,0,0,0]", b"[0.5,0,0,0,0,0]", b"[NaN,0,0,0,0,0]", b"null", b"\xff", b"[" * 9999],
    ids=range(8),
)
def test_values_stops_at_an_invalid_line_and_reports_its_number(qscope, invalid_line):
    qscope("solve fetch --out exact")
    exit_code, stdout, stderr = qscope(
        "values exact", stdin=(STATE + b"\n") * 5000 + b"\n" + invalid_line + b"\n" + STATE
    )
    assert (exit_code, len(parse_json_lines(stdout)), stderr.count("\n")) == (2, 5000, 1)
    assert "line 5002:" in stderr


def test_network_values_do_not_depend_on_batching(qscope):
    qscope("train cartpole --learner dqn --steps 640 --out net")
    lines = [f"{state}\n".encode() for state in np.random.default_rng(0).normal(0, 0.1, (140, 4)).tolist()]
    batch_lines = qscope("values net", stdin=b"".join(lines)).stdout.splitlines()
    for index in (0, 5, 127, 139):
        assert qscope("values net", stdin=lines[index]).stdout.strip() == batch_lines[index]


def test_values_responds_before_the_next_line_is_sent(qscope):
    qscope("solve fetch --out exact")
    command = [sys.executable, ROOT / "main.py", "values", "exact"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        watchdog = threading.Timer(120, process.kill)  # fail, rather than hang
        watchdog.start()
        try:
            for _ in range(2):
                process.stdin.write(STATE + b"\n")
                assert json.loads(process.stdout.readline()) == pytest.approx(Q_STAR)
            process.communicate()
        finally:
            watchdog.cancel()
    assert process.returncode == 0
