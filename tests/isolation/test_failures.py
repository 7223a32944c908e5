"""A crash, an exit or a hang in the user's code gives one error message, and the run so far is saved."""

import json

import pytest

import qscope
from qscope.cli import main
from tests.isolation.user_code import FATAL_FAULTS, write_environment, write_learner


@pytest.fixture
def run_command(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run_main(line):
        return main(line.split()), *capfd.readouterr()

    return run_main


@pytest.mark.long
@pytest.mark.parametrize("fault", FATAL_FAULTS)
def test_fatal_fault_in_an_environment_saves_the_run(run_command, tmp_path, fault):
    statement, expected = FATAL_FAULTS[fault]
    path = write_environment(tmp_path, statement)
    status, output, errors = run_command(
        "train walk.py --env-arg fault_step=9000 --learner q-learning --out a.qscope --json --call-timeout 2"
    )
    (message,) = errors.splitlines()
    saved_steps = qscope.load(tmp_path / "a.qscope", path).steps
    assert (status, output) == (2, "") and expected in message and " step" in message
    assert 0 < saved_steps < 9000 and f"up to step {saved_steps:,} is saved" in message
    assert fault == "exit" or "walk.py, line 37" in message


@pytest.mark.long
@pytest.mark.parametrize("fault", FATAL_FAULTS)
@pytest.mark.parametrize("world", ["cliff", pytest.param("cartpole", marks=pytest.mark.long)])
def test_fatal_fault_in_a_learner_saves_a_run_that_the_fixed_file_continues(run_command, tmp_path, fault, world):
    statement, expected = FATAL_FAULTS[fault]
    path = write_learner(tmp_path, statement)
    options = {"steps": 12_000, "check_steps": 2000, "fault_step": 5000}
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    status, _, errors = run_command(f"train {world} --learner learner.py {flags} --out a.qscope --call-timeout 2")
    assert status == 2 and expected in errors and " learn" in errors
    assert 4000 <= qscope.load(tmp_path / "a.qscope").steps < 5000
    write_learner(tmp_path)
    resumed = qscope.train(resume=tmp_path / "a.qscope", learner=path)
    assert resumed.curve == qscope.train(world, path, **options).curve


@pytest.mark.long
@pytest.mark.parametrize("fault", ["segfault", "holds_gil"])
def test_fatal_fault_in_an_agent_is_one_message(tmp_path, fault):
    statement, expected = FATAL_FAULTS[fault]
    (path := tmp_path / "agent.py").write_text(f"def act(state):\n    {statement}")
    with pytest.raises(qscope.BadInput, match=f"{expected}.*agent.py, line 2"):
        qscope.evaluate(path, "cliff", call_timeout=2)


def test_check_reports_a_crash_as_a_finding(tmp_path):
    path = write_environment(tmp_path, FATAL_FAULTS["segfault"][0])
    assert [finding["kind"] for finding in qscope.check(path, env_args={"fault_step": 30}).findings] == ["crashes"]


@pytest.mark.long
def test_timeout_applies_to_each_call_and_not_to_their_sum(tmp_path):
    path = write_learner(tmp_path, "time.sleep(0.2)")
    (tmp_path / "trigger").touch()
    with pytest.raises(qscope.BadInput, match="did not return"):
        qscope.train("cliff", path, fault_step=-1, steps=15, call_timeout=0.1)
    assert qscope.train("cliff", path, fault_step=-1, steps=15, call_timeout=2).steps == 15


@pytest.mark.long
def test_side_effects_of_an_environment_stay_in_its_worker(run_command, tmp_path):
    setup = "os.makedirs(DIRECTORY / 'other', exist_ok=True); os.chdir(DIRECTORY / 'other')"
    write_environment(tmp_path, "os.write(1, b'native output')", setup)
    status, output, errors = run_command(
        "train walk.py --env-arg fault_step=5 --learner sarsa --steps 99 --out a --json"
    )
    assert status == 0 and "native output" in errors
    assert (tmp_path / json.loads(output)["saved"]).is_file() and not list((tmp_path / "other").iterdir())


@pytest.mark.parametrize("flag", ["--call-timeout 0", "--call-timeout nan", "--call-timeout soon", "--cores 0"])
def test_invalid_worker_option_is_rejected(run_command, flag):
    status, _, errors = run_command(f"train cliff {flag}")
    assert status == 2 and flag.split()[0][-5:] in errors and len(errors.splitlines()) == 1
