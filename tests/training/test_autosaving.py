"""The timing of autosaves."""

from pathlib import Path
from types import SimpleNamespace

from qscope.training import autosaving


def test_timer_is_due_one_interval_after_each_restart(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(autosaving, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))
    timer = autosaving.AutosaveTimer()
    assert not timer.is_due
    clock.seconds += autosaving.AUTOSAVE_SECONDS + 1
    assert timer.is_due
    timer.restart()
    assert not timer.is_due


def test_only_the_first_periodic_autosave_is_reported(monkeypatch):
    monkeypatch.setattr(autosaving, "AUTOSAVE_SECONDS", -1)
    run = SimpleNamespace(
        train=lambda until_solved, episodes: range(3),
        get_state=iter("abc").__next__,
        learner=SimpleNamespace(can_diverge=False),
    )
    written_states = []
    reported_paths = []

    def write_autosave(run_state):
        written_states.append(run_state)
        return Path(run_state)

    list(autosaving.train_with_autosaves(run, False, 1, write_autosave, reported_paths.append))
    assert written_states == ["a", "b", "c"]
    assert reported_paths == [Path("a")]
