"""The Compare page preserves its settings and finished runs."""

import pytest

from qscope.experiments import comparison as compare
from qscope.experiments import trial_pool
from qscope.experiments.run_cache import RunCache
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.services import comparison as comparison_module
from qscope.game.worlds import open_world
from qscope.training.learner_registry import load_user_learner

ROW_TEXTS = ["steps=300 alpha=0.3", "steps=300 alpha=0.7"]
FAILING_LEARNER = """
class FailingLearner:
    def __init__(self, actions):
        self.action_count = actions

    def q_values(self, state):
        return [0.0] * self.action_count

    def learn(self, state, action, reward, next_state, terminated):
        raise RuntimeError("update failed")
"""


@pytest.fixture(autouse=True)
def started_seeds(monkeypatch):
    """Run comparisons in this process, and record the seed of each run that starts."""
    seeds = []
    run_trial = trial_pool.run_trial

    def record_trial(request, *arguments):
        seeds.append(request.seed_offset)
        return run_trial(request, *arguments)

    monkeypatch.setattr(trial_pool, "run_trial", record_trial)
    monkeypatch.setattr(
        comparison_module, "run_variants", lambda *args, **options: compare.run_variants(*args, cores=1, **options)
    )
    return seeds


def open_comparison(open_app):
    app = open_app(LaunchOptions("play", open_world("cliff")))
    app.click("Compare")
    app.wait_until_idle()
    return app, app.session.comparisons.current


def fill_form(comparison):
    comparison.seeds = 2
    for row, text in zip(comparison.rows, ROW_TEXTS, strict=True):
        row.settings_text = text


def run_comparison(app):
    app.press_keys("space")
    app.wait_until_idle()
    return app.session.comparisons.current.outcome


def edit_maze(app):
    app.click("edit")
    app.press_keys("up", "space")


def visit_other_world(app):
    for name in "windy", "cliff":
        app.session.set_world(open_world(name))
        app.click("Compare")
    app.press_keys("f2")


def change_world_settings(app):
    app.session.set_world(open_world("cliff", {"max_steps": 77}))


def visit_level(app):
    app.workspace.opener.open_level("cliff")


def visit_lesson(app):
    app.workspace.opener.open_lesson("one-update")
    app.wait_until_idle()
    app.click("leave")
    app.session.set_world(open_world("cliff"))


def reopen_last_run(app):
    app.press_keys("f5", "n")
    app.click("reset")
    app.wait_until_idle()
    app.click("last")


OTHER_INTERRUPTIONS = visit_other_world, change_world_settings, visit_level, visit_lesson, reopen_last_run


@pytest.mark.long
@pytest.mark.parametrize(
    "interrupt", [edit_maze, *(pytest.param(action, marks=pytest.mark.long) for action in OTHER_INTERRUPTIONS)]
)
def test_result_and_settings_survive_navigation(open_app, interrupt):
    app, comparison = open_comparison(open_app)
    fill_form(comparison)
    outcome = run_comparison(app)
    interrupt(app)
    app.wait_until_idle()
    app.click("Compare")
    comparison = app.session.comparisons.current
    assert [row.settings_text for row in comparison.rows] == ROW_TEXTS and comparison.outcome is outcome is not None
    assert comparison.world is app.session.training.world


@pytest.mark.long
def test_result_from_before_edit_is_labelled_and_survives_next_run(open_app):
    app, comparison = open_comparison(open_app)
    fill_form(comparison)
    first_outcome = run_comparison(app)
    edit_maze(app)
    app.click("Compare")
    assert app.find_control("outcome").text.startswith("Cliff, an earlier version")
    assert run_comparison(app).world.spec.rows[2].startswith("#")
    app.click("outcome", str(first_outcome))
    assert comparison.outcome is first_outcome


@pytest.mark.long
def test_result_keeps_its_optimum_after_edit(open_app):
    app, comparison = open_comparison(open_app)
    fill_form(comparison)
    run_comparison(app)
    app.click("edit")
    app.press_keys("up", "right", "space")  # a wall on the shortest path
    app.click("Compare")
    app.wait_until(lambda: app.session.solver.solution)
    app.wait_until_idle()
    assert app.session.solver.solution.optimal_metrics.score == -15
    assert [text for text in app.get_texts() if text.startswith("optimal")] == ["optimal −13"]


@pytest.mark.long
def test_unrun_settings_survive_mode_change_learner_change_and_restart(open_app):
    app, comparison = open_comparison(open_app)
    fill_form(comparison)
    comparison.rows[0].select_learner(comparison.world, "double-q")
    app.press_keys("f2")
    app.click("Compare")
    app.__exit__()
    _, restored = open_comparison(open_app)
    assert [row.settings_text for row in restored.rows] == ROW_TEXTS and restored.rows[0].learner == "double-q"


@pytest.mark.long
@pytest.mark.parametrize("closes_window", [False, pytest.param(True, marks=pytest.mark.long)])
def test_interrupted_comparison_shows_finished_runs_and_resumes(open_app, monkeypatch, started_seeds, closes_window):
    app, comparison = open_comparison(open_app)
    fill_form(comparison)
    store_run = RunCache.store_run

    def cancel_after_third_run(cache, *arguments):
        store_run(cache, *arguments)
        if cache.stored_count == 3:
            comparison.job.cancel()

    monkeypatch.setattr(RunCache, "store_run", cancel_after_third_run)
    run_comparison(app)
    if closes_window:
        app.__exit__()
        app, comparison = open_comparison(open_app)
    assert [len(result.trials) for result in comparison.outcome.results] == [2, 1]
    assert "1 unfinished" in app.get_texts()
    started_seeds.clear()
    assert [len(result.trials) for result in run_comparison(app).results] == [2, 2] and started_seeds == [1]


@pytest.mark.long
@pytest.mark.parametrize("failing_row_count", [1, 2])
def test_failed_variant_is_listed_beside_finished_variants(open_app, tmp_path, failing_row_count):
    (tmp_path / "failing.py").write_text(FAILING_LEARNER)
    app, comparison = open_comparison(open_app)
    fill_form(comparison)
    for row in comparison.rows[:failing_row_count]:
        row.select_learner(comparison.world, load_user_learner(tmp_path / "failing.py"))
        assert row.settings_text == "steps=300"  # it has no alpha
    results = run_comparison(app).results
    assert [len(result.trials) for result in results] == [0, 2 if failing_row_count == 1 else 0]
    assert any(text.startswith("2 failed; seed 0") for text in app.get_texts())
    assert "update failed" in app.session.messages.current.text


@pytest.mark.long
def test_changing_lesson_page_preserves_comparison(open_app):
    app = open_app(LaunchOptions("learn", open_world("cliff"), lesson="explore"))
    app.wait_until_idle()
    app.press_keys(*["page down"] * 3)
    app.session.comparisons.current.seeds = 1
    outcome = run_comparison(app)
    app.press_keys("page up", "page down")
    assert app.session.comparisons.current.outcome is outcome is not None


@pytest.mark.long
def test_export_plots_visible_metric(open_app, monkeypatch):
    app, comparison = open_comparison(open_app)
    fill_form(comparison)
    assert "loss" not in run_comparison(app).lines
    comparison.figure = "loss"  # as if selected for another result in the menu
    exported_figures = []
    monkeypatch.setattr(
        "qscope.export.comparisons.write_comparison", lambda *arguments: exported_figures.append(arguments[-1])
    )
    app.workspace.exports.export_comparison(comparison)
    app.wait_until_idle()
    assert exported_figures == ["greedy"]
