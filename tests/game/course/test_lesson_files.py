import re
from dataclasses import replace

import pytest

from qscope import ROOT
from qscope.game.course.lessons import BUILTIN_LESSONS, read_lesson
from qscope.game.viewmodels.network.phases import Phase
from qscope.game.worlds import BadInput

HEADER = 'title = "T"\nworld = "cliff"\n'
DQN_HEADER = f'{HEADER}learner = "dqn"\n'
PAGE = '[[part]]\ntext = "Look."\n'
COMPARISON = 'mode = "compare"\ncontender = [{ label = "a" }, { label = "b" }]\n'


@pytest.fixture
def read_lesson_text(tmp_path):
    def write_and_read(text):
        (tmp_path / "mine.toml").write_bytes(text.encode())
        return read_lesson(str(tmp_path / "mine.toml"))

    return write_and_read


@pytest.mark.long
def test_builtin_lessons_open_by_name_and_are_numbered_in_order():
    assert len({read_lesson(name.upper()).title for name in BUILTIN_LESSONS}) == len(BUILTIN_LESSONS)
    assert [int(path.name[:2]) for path in BUILTIN_LESSONS.values()] == list(range(1, len(BUILTIN_LESSONS) + 1))
    with pytest.raises(BadInput, match="did you mean cliff"):
        read_lesson("clif")


def test_docs_example_parses_with_bom_and_crlf(read_lesson_text):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "lessons.md").read_text("utf-8"), re.S)[1]
    lesson = read_lesson_text("\ufeff" + example.replace("\n", "\r\n"))
    assert [replace(page, world=lesson.world) for page in read_lesson_text(example).pages] == [*lesson.pages]
    assert lesson.world.describe() == read_lesson_text(example).world.describe()
    assert [page.mode for page in lesson.pages] == ["play", "learn", "compare"]
    assert [variant.config.build_settings(lesson.world).trace for variant in lesson.pages[2].variants] == [0, 0.9]


def test_page_inherits_previous_config_unless_overridden(read_lesson_text):
    lesson = read_lesson_text(
        f'{HEADER}seed = 4\nsettings = {{ alpha = 0.2, planning = 3 }}\n{PAGE * 2}learner = "sarsa"\n{PAGE * 2}seed = 5'
    )
    first, second, third, fourth = (page.config for page in lesson.pages)
    assert (first.build_settings(lesson.world).planning, second.build_settings(lesson.world).alpha) == (3, 0.2)
    assert (second.learner, second.seed, third) == ("sarsa", 4, second)
    assert (fourth.learner, fourth.seed) == (first.learner, 5)


@pytest.mark.parametrize(
    ("part", "controls", "tab"),
    [
        ('text = "Lower Exploration ε, then Final ε."', ("epsilon", "epsilon_end"), "settings"),
        ('text = "After many steps, read Steps to win."\nfigure = "length"', (), "progress"),
        ('text = "Move Discount γ."\nsliders = ["alpha"]\ntab = "decision"', ("alpha", "gamma"), "decision"),
    ],
)
def test_page_controls_are_listed_or_mentioned_settings(read_lesson_text, part, controls, tab):
    (page,) = read_lesson_text(f"{HEADER}[[part]]\n{part}").pages
    assert (page.controls, page.tab) == (controls, tab)


def test_network_and_phase_keys_apply_to_one_page(read_lesson_text):
    lesson = read_lesson_text(f"{DQN_HEADER}{PAGE}network = true\n{PAGE}phase = 4\n{PAGE}")
    assert [page.phase for page in lesson.pages] == [Phase.ACT, Phase.TARGETS, None]


def test_trained_steps_are_inherited_while_the_run_continues(read_lesson_text):
    keys = ["trained_steps = 5", "", "seed = 1", "trained_steps = 7", "trained_steps = 0", "trained_steps = 9"]
    lesson = read_lesson_text(HEADER + "".join(f"{PAGE}{key}\n" for key in [*keys, 'world = "windy"']))
    assert [page.trained_steps for page in lesson.pages] == [5, 5, 0, 7, 0, 9, 0]


def test_maze_path_is_relative_to_lesson(read_lesson_text, tmp_path):
    (tmp_path / "room.txt").write_text("S..G")
    assert read_lesson_text(f'title = "T"\nworld = "room.txt"\n{PAGE}').world.width == 4


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (HEADER, "part is missing"),
        (f'title = "T"\n{PAGE}', "needs one world"),
        (f'title = "T"\nworld = "gym:os:Env-v0"\n{PAGE}', "would run code"),
        (f'title = "T"\nmaze.map = "..G"\n{PAGE}', "no start"),
        (f"{HEADER}title = \n{PAGE}", "line 3"),
        (f'{HEADER}{PAGE}{PAGE}moed = "play"', "part 2: unknown setting 'moed'; did you mean mode"),
        (f'{HEADER}{PAGE}mode = "look"', "mode cannot be 'look'"),
        (f'{HEADER}{PAGE}figure = "scores"', "did you mean score"),
        (f'{HEADER}{PAGE}sliders = ["gama"]', "did you mean gamma"),
        (f'{HEADER}{PAGE}mode = "race"\nsliders = ["gamma"]', "takes no sliders"),
        (f"{HEADER}{PAGE}pace = 0", "pace cannot be"),
        (f"{HEADER}{PAGE}settings.alpha = 3", "alpha cannot be 3"),
        (f"{HEADER}settings.alhpa = 1\n{PAGE}", "did you mean alpha"),
        (f"{HEADER}{PAGE}settings.batch = 3", "belongs to dqn"),
        (f'{HEADER}{PAGE}mode = "compare"', "two to four"),
        (f'{HEADER}{PAGE}mode = "compare"\ncontender = [{{ label = "a" }}, {{ label = "a" }}]', "same label"),
        (f'{HEADER}[[part]]\ntext = "{"a" * 331}"', "the limit is 330"),
        (f"{HEADER}{PAGE}network = true", 'requires learner = "dqn", but the learner is q-learning'),
        (f"{DQN_HEADER}{PAGE}phase = 7", "phase cannot be 7"),
        (f"{DQN_HEADER}{PAGE}phase = 2\nnetwork = false", "but network is false"),
        (f'{DQN_HEADER}{PAGE}phase = 2\nmode = "watch"', 'phase requires mode = "learn"'),
        (f'{DQN_HEADER}{PAGE}phase = 2\nfigure = "loss"', "takes no sliders or figure"),
        (f"{DQN_HEADER}{PAGE}{COMPARISON}network = true", "has no network page"),
        (f"{HEADER}{PAGE}{COMPARISON}trained_steps = 5", "takes no trained_steps"),
        (f"{HEADER}{PAGE}trained_steps = -1", "trained_steps cannot be -1"),
        (f"{HEADER}{PAGE}trained_steps = 11\nsettings.steps = 10", "is 11, but the run has only 10 steps"),
    ],
    ids=range(26),
)
def test_invalid_lesson_raises_one_line_error_with_location(read_lesson_text, text, expected_message):
    with pytest.raises(BadInput, match=f"mine.toml: .*{expected_message}") as error_info:
        read_lesson_text(text)
    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize("lines", ['world = "mine.py"', 'world = "cliff"\nlearner = "mine.py"'])
def test_lesson_never_executes_python_file(tmp_path, monkeypatch, lines):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("open('ran', 'w')")
    (tmp_path / "untrusted.toml").write_text(f'title = "Untrusted"\n{lines}\n[[part]]\ntext = "Hello"')
    with pytest.raises(BadInput):
        read_lesson("untrusted.toml")
    assert not (tmp_path / "ran").exists()
