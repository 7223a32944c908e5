import re
from collections import Counter

import pytest

import qscope
from qscope import ROOT
from qscope.game.course.levels import BUILTIN_LEVELS, OBJECTIVES, list_levels, read_level
from qscope.game.rendering.worlds.thumbnails import THUMBNAILS
from qscope.game.worlds import BadInput
from qscope.training.run_config import RunConfig

EXAMPLE_LEVEL_TOML = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "levels.md").read_text("utf-8"), re.DOTALL)[1]
TRAIN_TABLE_TOML = '[train]\ntext = "t"\nsteps = 10\n'

ATARI_LEVELS = ("pong", "breakout", "ms-pacman")


@pytest.fixture
def write_level(tmp_path):
    def write_with_bom_and_crlf(text, name="mine.toml"):
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        return str(tmp_path / name)

    return write_with_bom_and_crlf


def test_every_home_group_has_levels_and_each_level_has_challenge():
    groups = Counter(level.group for level in list_levels())
    assert groups.keys() == THUMBNAILS.keys() and groups.total() - groups["Atari"] >= 20
    assert {level.objectives for level in list_levels()} == {OBJECTIVES, ("train",)}
    pretrained_names = {path.stem.removeprefix("atari-") for path in (ROOT / "assets" / "agents").iterdir()}
    assert pretrained_names == {level.name for level in list_levels() if level.group == "Atari"}


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.training) if name in ATARI_LEVELS else name for name in BUILTIN_LEVELS],
)
def test_challenge_fails_initially_and_passes_with_slider_values(name):
    challenge = read_level(name).train
    initial_config = challenge.create_initial_config()
    solution_config = challenge.create_solution_config()
    for first_seed in (0, 100) if challenge.world.capabilities.is_fast else (0,):
        assert not challenge.evaluate_config(initial_config, first_seed=first_seed).is_won
        assert challenge.evaluate_config(
            solution_config, first_seed=first_seed, rewards=challenge.solution_rewards
        ).is_won
    fields = type(solution_config.build_settings(challenge.world)).model_fields
    for setting, value in challenge.spec.solution.settings.items():
        assert value in (fields[setting].json_schema_extra["slide"] or [value])


def test_docs_example_passes_check_with_bom_and_crlf(write_level):
    assert repr(qscope.check(write_level(EXAMPLE_LEVEL_TOML))) == (
        "its start loses, with 0, 0, 0, 0, 0; its solution wins, with 1, 1, 1, 1, 1"
    )
    swapped = EXAMPLE_LEVEL_TOML.replace("gamma = 0,", "gamma = 0.8,").replace("gamma = 0.9", "gamma = 0")
    assert [finding["kind"] for finding in qscope.check(write_level(swapped)).findings] == [
        "start-wins",
        "solution-loses",
    ]


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ('[maze]\nmap = "S#G"\n[play]', "can be reached"),
        ('world = "cliff"\n[play]\nscore = -12', "the optimal policy scores -13"),
        ('world = "cliff"\n[beat]\nopponent = "tutor"', "at best a draw"),
        ('world = "cliff"\n[play]\nscore = -13\n[beat]\nopponent = " Pro"', "nothing found"),
    ],
)
def test_check_reports_unattainable_objective(write_level, text, expected_text):
    assert expected_text in repr(qscope.check(write_level(f'title = "Mine"\n{text}')))


def test_challenge_ignores_overrides_of_locked_settings(write_level):
    challenge = read_level(write_level(EXAMPLE_LEVEL_TOML)).train
    requested_config = RunConfig("sarsa", overrides={"gamma": 0.5, "planning": 50, "steps": 10**6, "epsilon": 1})
    settings = challenge.restrict_config(requested_config).build_settings(challenge.world)
    assert challenge.restrict_config(requested_config).learner == "q-learning"
    assert (settings.gamma, settings.planning, settings.steps, settings.epsilon) == (0.5, 0, 5000, 0.5)


def test_user_level_name_differs_from_builtin_name(write_level):
    assert read_level(write_level(EXAMPLE_LEVEL_TOML, "cliff.toml")).name != read_level("CLIFF").name


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('world = "cliff"', "a level needs a goal"),
        ("[play]", "needs one world"),
        ('world = "env.py"\n[play]', "which would run code"),
        ('world = "cartpole"\n[play]\nover_par = 1', "minimum step count, which CartPole does not have"),
        ('world = "cliff"\n[beat]\npokes = 3', "beat.pokes requires world"),
        ('world = "cliff"\n[beat]\nopponent = "god"', "beat.opponent cannot be 'god'"),
        (f'world = "cliff"\n{TRAIN_TABLE_TOML}change = ["gamma"]', "needs a target"),
        (f'world = "cliff"\n{TRAIN_TABLE_TOML}at_least = 1', "an editable setting or a list of learners"),
        (f'world = "cliff"\n{TRAIN_TABLE_TOML}at_least = 80\nchange = ["gamma"]', "a fraction from 0 to 1"),
        (f'world = "cliff"\n{TRAIN_TABLE_TOML}at_least = 1\nchange = ["gama"]', "did you mean gamma"),
        (
            f'world = "cliff"\n{TRAIN_TABLE_TOML}at_least = 1\nchange = ["gamma"]\nsolution.settings.alpha = 1',
            "changes alpha",
        ),
    ],
)
def test_invalid_level_raises_one_line_error(write_level, text, expected_message):
    with pytest.raises(BadInput, match=f"mine.toml: .*{expected_message}"):
        read_level(write_level(f'title = "Mine"\n{text}'))
