import csv
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import qscope
from qscope.api import progress
from qscope.training.run import Run


def get_q_rows(agent):
    return [agent.q_values((x, 2)).tolist() for x in range(12)]


def test_api_and_cli_give_the_same_run(run_command, capsys):
    agent = qscope.train("cliff", "sarsa", seed=np.int64(3), steps=3e3, alpha=0.5, exploration="Softmax", max_steps=90)
    assert capsys.readouterr() == ("", "")
    flags = "--seed 3 --steps 3000 --alpha 0.5 --exploration softmax --max-steps 90"
    result = run_command(f"train cliff --learner sarsa {flags} --out a")
    untimed = {key: value for key, value in result.items() if "seconds" not in key and key != "saved"}
    loaded = qscope.load("a")
    for candidate in agent, loaded:
        assert {key: getattr(candidate, key) for key in untimed} == untimed
    assert get_q_rows(agent) == get_q_rows(loaded) != get_q_rows(qscope.train("cliff", steps=3000))
    assert vars(qscope.evaluate(agent)) == run_command("evaluate a")


def test_solve_matches_the_cli(run_command):
    exact = qscope.solve("fetch:3", gamma=0.8, goal_reward=7)
    result = run_command("solve fetch:3 --gamma .8 --goal-reward 7")
    assert {key: getattr(exact, key) for key in result} == result
    assert qscope.evaluate(exact).error == 0


@pytest.mark.parametrize("options", [{"alpha": "2"}, {"learner": "sarsaa"}, {"seed": -1}, {"batch": 3}])
def test_bad_input_message_matches_the_cli(run_command, options):
    with pytest.raises(qscope.BadInput) as raised:
        qscope.train("cliff", **options)
    assert str(raised.value) == run_command("train cliff --{} {}".format(*options.popitem()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qscope.train("cliff", alhpa=0.1), "did you mean alpha"),
        (lambda: qscope.train("cliff", seed=1.5), "must be an integer"),
        (lambda: qscope.train("cliff", learner=3), "must be a name"),
        (lambda: qscope.train(qscope.make("cliff")), "not a world"),
        (lambda: qscope.train("cliff", steps=1e12, out="a.txt"), "end its name"),
        (lambda: qscope.train(resume=qscope.solve("cliff"), seed=2), "cannot change"),
        (lambda: qscope.load(None), "not the name of a file"),
        (lambda: qscope.solve("cliff").act([40, 0]), "not a state"),
        (lambda: qscope.solve("cliff").act("ab"), r"expected finite numbers \[x, y\]"),
        (lambda: qscope.evaluate(qscope.solve("cliff"), alpha=1), "unknown setting"),
        (lambda: qscope.compare("cliff", vary={"alpha": []}), "cannot read vary"),
        (lambda: qscope.compare("cliff", seeds=[1, 2]), "must be an integer"),
    ],
)
def test_invalid_python_arguments_are_rejected(call, message):
    with pytest.raises(qscope.BadInput, match=message):
        call()


def test_sigint_returns_an_agent_that_resumes_identically(monkeypatch):
    advance = Run.advance
    handler = signal.getsignal(signal.SIGINT)

    def advance_with_interrupt(run, *arguments, **options):
        if run.steps > 1000:
            signal.raise_signal(signal.SIGINT)
        return advance(run, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "advance", advance_with_interrupt)
        partial_agent = qscope.train("cliff", steps=20_000)
    assert (partial_agent.interrupted, 1000 < partial_agent.steps < 20_000, signal.getsignal(signal.SIGINT)) == (
        True,
        True,
        handler,
    )
    before = get_q_rows(partial_agent)
    assert get_q_rows(qscope.train(resume=partial_agent)) == get_q_rows(qscope.train("cliff", steps=20_000)) != before
    assert get_q_rows(partial_agent) == before


def test_second_sigint_raises_after_the_grace_period(monkeypatch):
    with progress.handle_stop_signals() as cancel_token:
        signal.raise_signal(signal.SIGINT)
        assert cancel_token.is_cancelled
        monkeypatch.setattr(progress, "INTERRUPT_GRACE_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_training_works_off_the_main_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(qscope.train, "fetch:3", ladder=True).result().stages[-1].solved


def test_best_agent_survives_a_collapse_and_can_be_saved():
    collapsed = qscope.train(resume=qscope.train("fetch:2", until_solved=True), steps=200_000, gamma=0, alpha=1)
    best = qscope.load(collapsed.best.save("best"))
    assert collapsed.score < best.score == collapsed.best_score == qscope.evaluate(best).score


def test_state_may_be_a_list_tuple_or_array():
    agent = qscope.solve("cliff")
    states = [0, 3], (np.int64(0), 3.0), np.float32([0, 3]), qscope.make("cliff").reset(seed=0)[0]
    assert {agent.actions[agent.act(state)] for state in states} == {"Up"}
    agent.q_values([0, 3])[:] = 99
    assert agent.q_values([0, 3]).max() < 0


def test_curve_matches_the_csv_and_outputs_replace_only_the_same_file_type():
    agent = qscope.train("cliff", steps=2000)
    agent.export(curve="curve.csv")
    with open("curve.csv", encoding="utf-8") as file:
        columns = {name: list(map(float, values)) for name, *values in zip(*csv.reader(file), strict=True)}
    assert agent.curve == columns
    Path("notes").write_text("mine")
    for write in agent.save, agent.plot, lambda path: agent.export(gif=path):
        with pytest.raises(qscope.BadInput, match="will not replace"):
            write("notes")
    assert agent._repr_png_().startswith(b"\x89PNG")


@pytest.mark.long
def test_compare_matches_the_cli(run_command):
    result = qscope.compare("cliff", "sarsa", vary={"alpha": np.array([0.1, 0.5])}, seeds=2, steps=900, cores=1)
    run_command("compare cliff --learner sarsa --vary alpha=0.1,0.5 --seeds 2 --steps 900 --cores 1 --out theirs")
    with open("theirs/curves.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert list(result.curves) == list(rows[0])
    for name in "label", "seed", "score":
        assert list(map(str, result.curves[name])) == [row[name] for row in rows]
    assert result._repr_png_() == Path("theirs/curves.png").read_bytes()
