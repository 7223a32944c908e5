"""A variant's controls edit its stored settings text."""

import pytest

from qscope.agents.registry import LEARNERS
from qscope.game.services.comparison_rows import VariantRow
from qscope.game.worlds import BadInput, open_world
from qscope.policies.policy_files import read_policy
from qscope.training.run_config import RunConfig

CLIFF = open_world("cliff")
CARTPOLE = open_world("cartpole")


def edit_row(learner, text, *edits, world=CLIFF, episodes=None):
    row = VariantRow(learner, text)
    for name, value in edits:
        row.update_setting(world, name, value, episodes)
    return row


@pytest.mark.parametrize(
    ("text", "edits", "expected_text"),
    [
        ("", [("alpha", 0.1)], "alpha=0.1"),
        ("ALPHA = 0.1, --steps=300", [("planning", 5)], "alpha=0.1 steps=300 planning=5"),
        ("", [("planning", 5), ("planning", 0)], ""),
        ("", [("slip", 0.2), ("planning", 5)], "slip=0.2 planning=5"),
        ("slip=0.2", [("slip", 0)], ""),
        ("epsilon=0.3", [("exploration", "softmax")], "exploration=softmax"),
        ("epsilon=0.3", [("epsilon_end", "0.02")], "epsilon=0.3 epsilon_end=0.02"),
        ("epsilon=0.3 epsilon_end=0.02", [("epsilon", 0.4)], "epsilon=0.4"),
    ],
)
def test_edits_store_only_effective_overrides(text, edits, expected_text):
    assert edit_row("q-learning", text, *edits).settings_text == expected_text


@pytest.mark.long
@pytest.mark.parametrize("learner", [name for name, cls in LEARNERS.items() if not cls.validate_env(CLIFF)])
def test_each_main_slider_gives_the_settings_of_the_same_flag(learner):
    model = LEARNERS[learner].Settings
    for name in model.panel_fields:
        for stop in model.model_fields[name].json_schema_extra["slide"][1::3]:
            expected = RunConfig.from_world(CLIFF, learner, None, {name: stop}).build_settings(CLIFF)
            variant = edit_row(learner, "", (name, stop)).build_variant(CLIFF)
            assert variant.config.build_settings(CLIFF) == expected, (name, stop)


def test_switching_off_a_component_removes_its_overrides():
    row = edit_row("dqn", "target_rate=0.5 batch=8", ("target_network", False), world=CARTPOLE)
    assert row.settings_text == "batch=8 target_network=false"


def test_empty_and_mixed_case_values_survive_the_stored_text():
    row = edit_row("dqn", "", ("layers", ""), ("batch", 8), world=CARTPOLE)
    settings = VariantRow("dqn", row.settings_text).resolve_settings(CARTPOLE).settings
    assert (settings.layers, settings.batch) == ((), 8)
    overrides = {"mode": 'Fast = "x", y\\', "alpha": "0.1"}
    assert VariantRow.from_config(RunConfig("sarsa", overrides=overrides)).get_overrides() == overrides


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("alpha", "2", "alpha cannot be '2'"), ("priority", True, "requires planning"), ("slip", "7", "slip cannot be")],
)
def test_invalid_edit_is_reported_and_not_stored(name, value, message):
    row = VariantRow("q-learning", "gamma=0.5")
    with pytest.raises(BadInput, match=message):
        row.update_setting(CLIFF, name, value)
    assert row.settings_text == "gamma=0.5"


def test_reset_removes_the_setting_and_its_dependents():
    row = VariantRow("q-learning", "planning=5 bonus=0.01 gamma=0.5")
    row.reset_setting(CLIFF, "planning")
    assert row.settings_text == "gamma=0.5"


def test_changing_the_learner_keeps_only_valid_overrides():
    row = VariantRow("q-learning", "priority=true planning=5 alpha=0.1 slip=0.2")
    row.select_learner(CLIFF, "sarsa")
    assert row.settings_text == "alpha=0.1 slip=0.2"


def test_default_step_budget_is_kept_as_a_limit_on_episodes():
    steps = RunConfig("sarsa").build_settings(CLIFF).steps
    assert edit_row("sarsa", "", ("steps", steps)).settings_text == ""
    assert edit_row("sarsa", "", ("steps", steps), episodes=10).settings_text == f"steps={steps}"


@pytest.mark.long
def test_policy_file_survives_other_edits(tmp_path):
    world = open_world("random-walk")
    (path := tmp_path / "Go Right.py").write_text("def act(state):\n    return 1\n")
    policy = read_policy(str(path), world)
    row = edit_row("td", "", ("policy", policy), ("alpha", 0.3), world=world)
    assert row.build_variant(world).config.overrides["policy"] is policy


def test_schedule_length_keeps_the_displayed_unit():
    settings = edit_row("sarsa", "", ("explore_steps", "30"), episodes=100).resolve_settings(CLIFF, 100).settings
    assert (settings.explore_steps, settings.explore_unit) == (30, "episodes")
