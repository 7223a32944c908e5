import csv
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS
from qscope.experiments.comparison import run_comparison
from qscope.experiments.variants import Variant
from qscope.export import episodes, gifs, plots, tables
from qscope.export.comparisons import write_comparison
from qscope.export.gif_stream import write_gif
from qscope.game.course.lessons import read_lesson
from qscope.game.worlds import open_world
from qscope.game.worlds.maze.spec import parse_maze_spec
from qscope.game.worlds.maze.world import Maze
from qscope.training.curves import get_metric_value
from qscope.training.run import Run
from qscope.training.run_config import RunConfig


def train_run(name="fetch:2", steps=None, learner="q-learning"):
    world = open_world(name)
    run = Run.from_config(world, RunConfig.from_world(world, learner))
    run.advance_to(run.total_steps if steps is None else steps)
    run.record_evaluation()
    return run


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_curve_csv_covers_every_episode_and_step(tmp_path):
    run = train_run()
    tables.write_curve(tmp_path / "curve.csv", run.get_state())
    rows = read_rows(tmp_path / "curve.csv")
    assert sum(int(row["episodes_in_row"]) for row in rows) == int(rows[-1]["episode"]) == run.episodes
    assert sum(float(row["length"]) * int(row["episodes_in_row"]) for row in rows) == pytest.approx(
        int(rows[-1]["steps"])
    )
    assert float(rows[0]["greedy_score"]) < 0 < float(rows[-1]["greedy_score"])


@pytest.mark.parametrize(
    ("name", "learner", "count"),
    [
        ("fetch:2", "double-q", 160),
        ("four-by-three", "dqn", 11),
        ("cartpole", "sarsa", 6912),
        ("gym:Blackjack-v1", "q-learning", 704),
    ],
)
def test_values_csv_has_one_row_per_state(tmp_path, name, learner, count):
    run = train_run(name, 500, learner)
    world = run.world
    tables.write_values(tmp_path / "values.csv", run.get_state())
    rows = read_rows(tmp_path / "values.csv")
    states = world.parse_states([[float(row[field]) for field in world.field_names] for row in rows])
    values = [[float(cell) for column, cell in row.items() if column.startswith("q_")] for row in rows]
    assert len(rows) == len(set(world.get_state_indices(states))) == count
    np.testing.assert_array_equal(values, run.policy(states))
    assert all(float(row[f"q_{row['best']}"]) == max(expected) for row, expected in zip(rows, values, strict=True))


@pytest.mark.long
@pytest.mark.filterwarnings("error")
def test_user_text_is_escaped_in_tables_and_plots(tmp_path):
    world = Maze(parse_maze_spec({"name": "=SUM(A1) $\\oops{$ מבוך 🤖", "map": "S.G"}))
    labels = {"-1+2": 0.1, '@a,"b" $\\no$': 0.5}
    variants = [
        Variant(label, RunConfig.from_world(world, overrides={"steps": 300, "alpha": alpha}))
        for label, alpha in labels.items()
    ]
    write_comparison(tmp_path, world, run_comparison(world, variants, 2, cores=1), "error")
    row_keys = {
        (row["world"], row["label"], float(row["alpha"]), row["seed"]) for row in read_rows(tmp_path / "curves.csv")
    }
    assert row_keys == {
        (f"'{world.title}", f"'{label}", alpha, seed) for label, alpha in labels.items() for seed in "01"
    }
    with Image.open(tmp_path / "curves.png") as image:
        colours = {"#{:02X}{:02X}{:02X}".format(*colour) for _, colour in image.convert("RGB").getcolors(2**24)}
    assert set(plots.COLOURS[:2]) <= colours


@pytest.mark.long
def test_comparison_csv_has_every_plottable_metric(tmp_path):
    world = open_world("four-by-three")
    overrides = {"dqn": {"worlds": 4}, "sarsa": {"exploration": "softmax"}}
    variants = [
        Variant(name, RunConfig.from_world(world, name, None, {"steps": 4000, **overrides[name]})) for name in overrides
    ]
    results = run_comparison(world, variants, 1, cores=1)
    tables.write_curves(tmp_path / "a.csv", world, results)
    rows = read_rows(tmp_path / "a.csv")
    assert list(rows[0])[:14] == ["world", "label", "learner", "seed", *tables.CURVE_COLUMNS]
    for result, expected in zip(results, (("loss", "epsilon"), ("temperature",)), strict=True):
        row = [row for row in rows if row["label"] == result.variant.label][-1]
        evaluation = [
            evaluation for evaluation in result.trials[0].evaluations if evaluation.steps <= int(row["steps"])
        ][-1]
        written = {name: float(cell) for name, cell in row.items() if name.endswith("_at_check") and cell}
        assert written == {
            f"{name}_at_check": get_metric_value(evaluation, name) for name in ("estimate", "error", *expected)
        }


@pytest.fixture
def saved_axes(monkeypatch):
    """The axes of every figure passed to `savefig`."""
    axes = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: axes.extend(figure.axes))
    return axes


def get_ticks_between(axes, low, high):
    bottom, top = axes.get_ylim()
    return [tick for tick in axes.get_yticks() if max(low, bottom) <= tick <= min(high, top)]


@pytest.mark.long
def test_cliff_lesson_plot_has_ticks_near_final_values(tmp_path, saved_axes):
    lesson = read_lesson("cliff")
    page = next(page for page in lesson.pages if page.mode == "compare")
    write_comparison(tmp_path, lesson.world, run_comparison(lesson.world, page.variants, 5, cores=1), page.metric)
    assert len(get_ticks_between(saved_axes[0], -60, -15)) >= 3
    assert all(
        saved_axes[0].get_ylim()[0] < line.get_ydata()[-1] < saved_axes[0].get_ylim()[1] for line in saved_axes[0].lines
    )


@pytest.mark.long
@pytest.mark.parametrize(("name", "low", "high"), [("cliff", -500, -10), ("fetch:3", 4, 20), ("cartpole", 100, 500)])
def test_run_plot_has_ticks_near_final_value(tmp_path, saved_axes, name, low, high):
    plots.write_plot(tmp_path / "a.png", train_run(name).get_state())
    assert low <= saved_axes[0].lines[0].get_ydata()[-1] <= high
    assert len(get_ticks_between(saved_axes[0], low, high)) >= 4


@pytest.mark.long
@pytest.mark.parametrize(("steps", "name", "start"), [(0, "plot.png", b"\x89PNG"), (5000, "plot.SVG", b"<?xml")])
def test_plot_renders_off_the_main_thread(tmp_path, steps, name, start):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(plots.write_plot, tmp_path / name, train_run(steps=steps).get_state()).result()
    assert (tmp_path / name).read_bytes().startswith(start)


def test_gif_is_streamed_and_round_trips(tmp_path):
    rng = np.random.default_rng(0)
    images = [np.zeros((300, 300, 3), np.uint8)]
    sizes = []
    for index in range(4):
        images.append(images[-1].copy())
        images[-1][20 * index :, 30:250] = rng.integers(0, 4, (300 - 20 * index, 220, 3)) * 80
    images.append(images[-1])

    def generate_frames():
        for index, image in enumerate(images):
            sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
            yield Image.fromarray(image), 40 + 10 * index

    write_gif(tmp_path / "a.gif", generate_frames())
    assert sizes[1] < sizes[2] < sizes[3] < sizes[4]
    with Image.open(tmp_path / "a.gif") as gif:
        for index, (frame, image) in enumerate(zip(ImageSequence.Iterator(gif), images, strict=True)):
            assert frame.info["duration"] == 40 + 10 * index
            np.testing.assert_array_equal(frame.convert("RGB"), image)


def test_episode_gif_has_one_frame_per_state(tmp_path):
    run = train_run()
    states, status = episodes.run_greedy_episode(
        run.world, run.policy, episodes.select_demo_start(run.world, 0), 100, 0
    )
    gifs.write_episode_gif(tmp_path / "a.gif", run.world, states, None)
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, status) == (len(states), TERMINATED_SUCCESS)


def test_cyclic_episode_stops_before_the_step_limit():
    run = train_run(steps=0)
    states, status = episodes.run_greedy_episode(
        run.world, run.policy, episodes.select_demo_start(run.world, 0), 1000, 0
    )
    assert (len(states), status) == (17, RUNNING)  # it always turns left: two full rotations


@pytest.mark.long
def test_learning_gif_uses_one_start_and_each_stages_epsilon(tmp_path, monkeypatch):
    frames = []
    fractions = []
    render = gifs.render_still

    def record_render(world, state, q, caption, status):
        frames.append((caption, state, status))
        return render(world, state, q, caption, status, (200, 240))

    monkeypatch.setattr(gifs, "render_still", record_render)
    gifs.write_learning_gif(tmp_path / "a.gif", train_run().get_state(), fractions.append)
    first_frames = [(caption, tuple(state)) for caption, state, _ in frames if caption.endswith("step 0")]
    epsilons = [float(caption.split("ε ")[1][:4]) for caption, _ in first_frames[:-1]]
    assert len(first_frames) == len(gifs.STAGE_FRACTIONS) + 1
    assert len({state for _, state in first_frames}) == 1
    assert epsilons == sorted(epsilons, reverse=True)
    assert epsilons[0] > epsilons[-1]
    assert frames[-1][2] == TERMINATED_SUCCESS
    assert fractions == sorted(fractions)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == len(frames)


@pytest.mark.parametrize("write", [tables.write_values, gifs.write_greedy_gif, gifs.write_learning_gif])
def test_cancellation_leaves_only_the_old_file(tmp_path, write):
    class Cancelled(Exception):
        pass

    def report_progress(fraction):
        if fraction > 0:
            raise Cancelled

    (tmp_path / "out").write_text("old")
    with pytest.raises(Cancelled):
        write(tmp_path / "out", train_run(steps=1000).get_state(), report_progress)
    assert (os.listdir(tmp_path), (tmp_path / "out").read_text()) == (["out"], "old")
