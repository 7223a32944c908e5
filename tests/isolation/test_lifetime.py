"""No process outlives Qscope, and an ordinary exit closes every environment."""

import gc
import gzip
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

import qscope
from qscope.core.paths import ROOT
from tests.isolation.user_code import is_running, read_pids, wait_until, write_environment, write_learner

START_CHILD = "log_event('child', subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(999)']).pid)"
START_THREAD = "threading.Thread(target=time.sleep, args=(999,)).start()"
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def start_command(directory, line, **options):
    command = [sys.executable, ROOT / "main.py", *line.split()]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen(command, cwd=directory, **options)


@pytest.mark.long
def test_a_dropped_agent_ends_its_learners_worker_without_a_garbage_collection(tmp_path):
    gc.disable()
    try:
        agent = qscope.train("cliff", write_learner(tmp_path), steps=100)
        pid = agent.run.learner.code.get_learner_spec().host.pid
        assert is_running(pid)
        del agent
        wait_until(lambda: not is_running(pid), timeout=30)
    finally:
        gc.enable()


@pytest.mark.long
def test_a_dropped_world_closes_its_few_environments_and_ends_their_processes(tmp_path):
    path = write_environment(tmp_path, setup=f"{START_CHILD}; {START_THREAD}")
    qscope.train(path, "q-learning", steps=2000)
    gc.collect()
    pids = read_pids(tmp_path, "construct")
    wait_until(lambda: not any(map(is_running, pids + read_pids(tmp_path, "child"))))
    assert len(pids) <= 6 and read_pids(tmp_path, "close") == pids


def test_a_file_that_a_learner_leaves_open_is_flushed(tmp_path):
    path = write_learner(tmp_path, "LOG.write('one line')", "ALPHA = 0.5; LOG = open(DIRECTORY / 'log.txt', 'w')")
    qscope.train("cliff", path, steps=10, fault_step=5)
    gc.collect()
    wait_until(lambda: (tmp_path / "log.txt").read_text() == "one line", timeout=30)


def test_a_compressed_file_that_a_learner_leaves_open_is_complete(tmp_path):
    setup = "import gzip; ALPHA = 0.5; LOG = gzip.open(DIRECTORY / 'log.gz', 'wt')"
    qscope.train("cliff", write_learner(tmp_path, "LOG.write('one line')", setup), steps=10, fault_step=5)
    gc.collect()

    def is_complete():
        with suppress(EOFError):
            return gzip.decompress((tmp_path / "log.gz").read_bytes()) == b"one line"
        return False

    wait_until(is_complete, timeout=30)


@pytest.mark.long
def test_a_script_with_no_main_guard_runs_once_and_leaves_nothing(tmp_path, run_users_script):
    write_environment(tmp_path, setup=f"{START_CHILD}; {START_THREAD}")
    write_learner(tmp_path)
    (tmp_path / "script.py").write_text(
        "import qscope\nprint('ran', file=open('runs.txt', 'a'))\n"
        "agent = qscope.train('walk.py', 'learner.py', steps=500)\n"
        "qscope.compare('cliff', 'learner.py', steps=100, seeds=2, cores=2)"
    )
    run_users_script(tmp_path / "script.py")
    pids = read_pids(tmp_path, "construct")
    assert (tmp_path / "runs.txt").read_text() == "ran\n"
    assert sorted(read_pids(tmp_path, "close")) == sorted(pids)
    wait_until(lambda: not any(map(is_running, pids + read_pids(tmp_path, "child"))))


@pytest.mark.long
def test_killing_qscope_ends_a_worker_that_holds_the_gil_and_its_children(tmp_path):
    write_environment(tmp_path, "log_event('stalled', 0); sum(range(10**12))", START_CHILD)
    with start_command(tmp_path, "train walk.py --env-arg fault_step=3000 --learner sarsa") as process:
        wait_until(lambda: read_pids(tmp_path, "stalled"))
        pids = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        process.kill()
        wait_until(lambda: not any(map(is_running, pids)))
    assert set(read_pids(tmp_path, "child")) < set(pids)


@needs_posix
@pytest.mark.long
@pytest.mark.parametrize("fault", ["sum(range(10**12))", "time.sleep(9999)"])
def test_sigterm_during_a_hang_saves_the_run(tmp_path, fault):
    path = write_environment(tmp_path, f"log_event('stalled', 0); {fault}")
    line = "train walk.py --env-arg fault_step=9000 --learner sarsa --out a.qscope --call-timeout 9999 --json"
    with start_command(tmp_path, line) as process:
        wait_until(lambda: read_pids(tmp_path, "stalled"))
        process.terminate()
        output, errors = process.communicate(timeout=120)
    assert process.returncode == 130 and "interrupted at step" in errors and '"score": null' in output
    assert f'--resume "a.qscope" --world "{path}:Walk"' in errors
    assert qscope.load(tmp_path / "a.qscope", path).steps > 0


@needs_posix
@pytest.mark.long
def test_a_suspension_does_not_count_toward_the_timeout(tmp_path):
    write_environment(tmp_path, "log_event('stalled', os.getpid()); time.sleep(1)")
    with start_command(tmp_path, "check walk.py --env-arg fault_step=5 --call-timeout 4") as process:
        wait_until(lambda: read_pids(tmp_path, "stalled"))
        pids = process.pid, read_pids(tmp_path, "stalled")[0]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(5)
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        assert process.communicate(timeout=120)[0].startswith("nothing found\n")


@pytest.mark.long
def test_a_breakpoint_opens_the_debugger_and_suspends_the_timeout(tmp_path):
    write_environment(tmp_path, "breakpoint()")
    with start_command(
        tmp_path, "check walk.py --env-arg fault_step=5 --call-timeout 2", stdin=subprocess.PIPE
    ) as process:
        output, errors = process.communicate("p step_count * 111\n!time.sleep(3)\ncontinue\n", timeout=120)
    assert output.startswith("nothing found\n") and "(Pdb) 555" in errors
