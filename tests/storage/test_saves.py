import contextlib
import json
import pickle
import random
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from qscope import ROOT
from qscope.agents.common.learner import Diverged
from qscope.agents.registry import LEARNERS
from qscope.game.worlds import BadInput, open_world
from qscope.storage import container
from qscope.storage.learner_state import flatten_arrays
from qscope.storage.saves import read_save, write_save
from qscope.training.run import Run

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
# For each learner, settings that add state which a save must include.
STATEFUL_SETTINGS = {
    "q-learning": {"planning": 3},
    "sarsa": {"trace": 0.8, "hold": 5},
    "expected-sarsa": {"exploration": "softmax"},
    "double-q": {"alpha_schedule": "visits"},
    "monte-carlo": {},
    "linear-q": {"without": "prey"},
    **{name: {} for name in ("linear-sarsa", "actor-critic", "reinforce", "value-iteration", "policy-iteration")},
    "td": {"n_step": 3, "policy": "optimum"},
    "dqn": {"n_step": 3, "replay_size": 500, "normalise": True},
}
RESUME_SCRIPT = """
import sys
from qscope.cli import main
sys.exit(any(main(["train", "--resume", path, "--out", path]) for path in sys.argv[1:]))
"""


def get_state_bytes(arrays):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


def get_read_error(path):
    with pytest.raises(BadInput) as error:
        read_save(path)
    assert str(path) in str(error.value)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.long
def test_resume_in_a_new_process_restores_identical_arrays(tmp_path, train_run):
    runs = {}
    for learner in LEARNERS:
        for world in ("munch",) if learner == "linear-q" else ("fetch:3", "cartpole"):
            if LEARNERS[learner].validate_env(open_world(world)):
                continue
            path = tmp_path / f"{len(runs)}.qscope"
            interrupted = train_run(learner, world, 777, **STATEFUL_SETTINGS[learner])
            interrupted.total_steps = 1600
            write_save(path, interrupted.get_state())
            runs[path] = train_run(learner, world, 1600, **STATEFUL_SETTINGS[learner])
    subprocess.run([sys.executable, "-c", RESUME_SCRIPT, *runs], cwd=ROOT, check=True, capture_output=True)
    for path, uninterrupted in runs.items():
        assert get_state_bytes(read_save(path).checkpoint.state_dict) == get_state_bytes(
            uninterrupted.learner.create_checkpoint()
        ), uninterrupted.learner_ref


def test_save_keeps_interventions_evaluations_best_and_initial_parameters(tmp_path, train_run):
    first = train_run(steps=20_000)
    run = Run.from_config(first.world, first.config, first.learner.snapshot_policy().parameters)
    run.advance_to(100)
    run.add_intervention(action=2)
    run.advance_to(200)
    run.add_intervention(settings=run.settings.model_copy(update={"gamma": 0.0, "alpha": 1.0}))
    run.advance_to(20_000)
    run.record_evaluation()
    original = run.get_state()
    write_save(tmp_path / "run", original)
    restored = read_save(tmp_path / "run")
    assert (restored.interventions, restored.evaluations, restored.run_id, restored.total_steps) == (
        original.interventions,
        original.evaluations,
        original.run_id,
        original.total_steps,
    )
    assert restored.checkpoint.best.evaluation.metrics.score > restored.evaluations[-1].metrics.score
    assert get_state_bytes(restored.checkpoint.best.parameters) == get_state_bytes(original.checkpoint.best.parameters)
    replayed = Run.from_state_at_start(restored)
    replayed.advance_to(20_000)
    assert get_state_bytes(replayed.learner.create_checkpoint()) == get_state_bytes(original.checkpoint.state_dict)


def test_maze_is_embedded_in_its_save(tmp_path, train_run):
    maze = tmp_path / "מבוך &amp;.toml"
    maze.write_text('slip = 0.2\nmap = "S.G"', encoding="utf-8")
    write_save(tmp_path / "run", train_run(world=str(maze)).get_state())
    maze.unlink()
    world = read_save(tmp_path / "run").world
    assert (world.title, world.spec.slip, world.spec.rows) == ("מבוך &amp;", 0.2, ["S.G"])


@pytest.mark.long
@pytest.mark.parametrize("learner", ["sarsa", "dqn"])
def test_live_gymnasium_world_resumes_from_a_new_episode(tmp_path, train_run, learner):
    write_save(tmp_path / "run", train_run(learner, "gym:CartPole-v1", 100).get_state())
    run = Run.from_state(read_save(tmp_path / "run"))
    assert (run.steps, run.learner.actor.envs.episodes["length"].max()) == (100, 0)
    run.advance_to(200)


def test_non_finite_values_never_overwrite_a_valid_save(tmp_path, train_run):
    path = tmp_path / "run"
    run = train_run()
    write_save(path, run.get_state())
    valid_bytes = path.read_bytes()
    run_state = run.get_state()
    run.learner.table.q[3, 1] = np.nan
    for invalid_state in (
        run.get_state(),
        replace(run_state, evaluations=(replace(run_state.evaluations[0], learner_metrics={"loss": np.inf}),)),
    ):
        with pytest.raises(BadInput, match="have diverged"):
            write_save(path, invalid_state)
    assert path.read_bytes() == valid_bytes


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"x,y\n1,2\n", "not a Qscope save"),
        (b"\x89PNG\r\n\x1a\n" + bytes(100), "not a Qscope save"),
        (pickle.dumps({"q": [1, 2]}), "not a Qscope save"),
        (safetensors.numpy.save({"q": np.zeros(3)}), "not a Qscope save"),
        ((2**60).to_bytes(8, "little") + b"{}", "not a Qscope save"),
        ((90_000_000).to_bytes(8, "little") + b"{}", "truncated"),
        ((100_005).to_bytes(8, "little") + b'{"a":' + b"[" * 100_000, "header"),
    ],
    ids=["empty", "text", "image", "pickle", "safetensors", "huge", "long", "deep"],
)
def test_other_file_types_are_rejected(tmp_path, content, reason):
    (tmp_path / "file").write_bytes(content)
    assert reason in get_read_error(tmp_path / "file")


def test_missing_file_or_directory_is_rejected(tmp_path):
    assert "cannot read" in get_read_error(tmp_path / "none")
    assert "cannot read" in get_read_error(tmp_path)


def test_newer_format_version_is_reported(tmp_path, train_run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        write_save(tmp_path / "run", train_run().get_state())
    (tmp_path / "run").write_bytes((tmp_path / "run").read_bytes() + b"a new kind of checksum")
    assert "newer version" in get_read_error(tmp_path / "run")


@pytest.mark.long
def test_any_changed_byte_or_truncation_is_rejected(tmp_path):
    valid_bytes = (FIXTURE_DIRECTORY / "v1-q-learning.qscope").read_bytes()
    rng = random.Random(0)
    path = tmp_path / "run"
    header_end = 8 + int.from_bytes(valid_bytes[:8], "little")
    offsets = [
        *range(16),
        *rng.sample(range(header_end), 700),
        *rng.sample(range(len(valid_bytes)), 200),
        len(valid_bytes) - 1,
    ]
    for offset in offsets:
        path.write_bytes(
            valid_bytes[:offset]
            + bytes([valid_bytes[offset] ^ rng.choice([1, 32, 128, 255])])
            + valid_bytes[offset + 1 :]
        )
        get_read_error(path)
    for offset in offsets[::10]:
        path.write_bytes(valid_bytes[:offset])
        get_read_error(path)
    path.write_bytes(valid_bytes[:-1])
    assert "truncated" in get_read_error(path)


def set_first_element(name, value):
    return lambda header, arrays: arrays[f"state/{name}"].__setitem__(0, value)


def transform_array(name, mutate):
    return lambda header, arrays: arrays.update({f"state/{name}": mutate(arrays[f"state/{name}"])})


def update_header(section, **values):
    return lambda header, arrays: (header[section] if section else header).update(values)


@pytest.mark.parametrize(
    ("learner", "mutate", "reason"),
    [
        ("q-learning", transform_array("q", lambda q: q[:-1]), "q has shape"),
        ("q-learning", transform_array("q", lambda q: q.astype("f4")), "q has shape"),
        ("q-learning", set_first_element("clock.curve_rows", 1), "curve has"),
        ("q-learning", lambda header, arrays: arrays.pop("state/rng"), "rng is missing"),
        ("q-learning", set_first_element("q", np.nan), "non-finite"),
        ("q-learning", set_first_element("episodes.state", 160), "episodes.state has a value outside the range"),
        ("q-learning", set_first_element("model.next_state", -1), "model.next_state has a value outside the range"),
        ("q-learning", set_first_element("known", 10**9), "model has"),
        ("q-learning", transform_array("model.state", np.zeros_like), "lists a state–action pair twice"),
        ("q-learning", set_first_element("clock.steps", -5), "clock.steps has a value outside the range"),
        ("q-learning", set_first_element("states", 7), "a state that"),
        ("q-learning", set_first_element("curve.count", 0), "no episodes"),
        ("q-learning", update_header("world", name="fetch:3x3"), "has shape"),
        ("q-learning", update_header("world", name="fetch:9999"), "2 to 16"),
        ("q-learning", update_header("world", name="maze.txt"), "unknown world"),
        ("q-learning", update_header("world", name="gym:this:Env-v0"), "would import a module"),
        ("q-learning", update_header("", learner="os.system"), "unknown learner"),
        ("q-learning", update_header("", log=[{"steps": 1, "settings": None, "action": 5}]), "no action 5"),
        (
            "q-learning",
            update_header("", log=[{"steps": 10**9, "settings": None, "action": 1}]),
            "outside the range 0 to",
        ),
        ("sarsa", set_first_element("last.traces", 513), "traces has"),
        ("monte-carlo", set_first_element("episodes.length", 10**6), "trajectory has"),
        ("dqn", set_first_element("ring.next", 10**6), "ring.next has a value outside the range"),
        ("dqn", set_first_element("ring_states", 99), "a state that"),
        ("dqn", update_header("settings", replay_size=10**12), "replay_size cannot be"),
        ("dqn", update_header("settings", layers=[10**6, 10**6]), "cannot be 1000000"),
        (
            "dqn",
            update_header("", log=[{"steps": 4, "settings": {"worlds": 9}, "action": None}]),
            "in the middle of the run",
        ),
    ],
)
def test_invalid_contents_are_rejected(tmp_path, rewrite_file, learner, mutate, reason):
    path = tmp_path / "run"
    path.write_bytes((FIXTURE_DIRECTORY / f"v2-{learner}.qscope").read_bytes())
    read_save(path)  # triggers lazy imports, so that tracemalloc does not count them
    rewrite_file(path, mutate)
    tracemalloc.start()
    try:
        assert reason in get_read_error(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert "this" not in sys.modules


def iterate_entries(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree))[:2]:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from iterate_entries(tree[key])


@pytest.mark.long
@pytest.mark.parametrize("learner", LEARNERS)
def test_fuzzed_contents_are_rejected_or_safe_to_resume(tmp_path, rewrite_file, learner):
    """Bounds are checked in tests, so an invalid index that the reader accepts raises here."""
    rng = random.Random(learner)
    path = tmp_path / "run"
    rejected_count = 0

    def mutate_save(header, arrays):
        if rng.random() < 0.5:
            tree, key = rng.choice(list(iterate_entries(header)))
            tree[key] = rng.choice([None, -1, 0, 3, 10**30, 1e300, np.nan, "", "x\n\udcff", [], [[1]], {}, True])
        elif (array := arrays[rng.choice(sorted(arrays))]).size and array.dtype.kind != "u":
            array.flat[rng.randrange(array.size)] = rng.choice([-30_000, -2, -1, 0, 1, 5, 160, 513, 30_000])

    for _ in range(80):
        path.write_bytes(
            rng.choice(
                sorted(
                    [*FIXTURE_DIRECTORY.glob(f"v?-{learner}.qscope"), *FIXTURE_DIRECTORY.glob(f"v?-{learner}+*.qscope")]
                )
            ).read_bytes()
        )
        rewrite_file(path, mutate_save)
        try:
            run = Run.from_state(read_save(path))
        except BadInput as error:
            assert "\n" not in str(error)
            rejected_count += 1
        else:
            with contextlib.suppress(Diverged):
                run.advance_to(run.steps + 40)
    assert 0 < rejected_count < 80


def test_unknown_fields_are_ignored(tmp_path, rewrite_file):
    path = tmp_path / "run"
    path.write_bytes((FIXTURE_DIRECTORY / "v1-sarsa.qscope").read_bytes())
    rewrite_file(path, lambda header, arrays: (header.update(mood="good"), arrays.update(extra=np.zeros(2))))
    assert read_save(path).learner == "sarsa"


def test_saving_does_not_copy_the_q_table(tmp_path, train_run):
    run_state = train_run(world="fetch:8").get_state()
    tracemalloc.start()
    write_save(tmp_path / "run", run_state)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < run_state.checkpoint.state_dict["q"].nbytes / 2


@pytest.mark.long
@pytest.mark.parametrize("learner", LEARNERS)
def test_safetensors_reads_a_save_with_aligned_arrays(tmp_path, train_run, learner):
    run_state = train_run(learner).get_state()
    write_save(tmp_path / "run", run_state)
    loaded_arrays = safetensors.numpy.load_file(tmp_path / "run")
    content = (tmp_path / "run").read_bytes()
    length = int.from_bytes(content[:8], "little")
    table = json.loads(content[8 : 8 + length])
    for name, array in flatten_arrays(run_state.checkpoint.state_dict, "state/").items():
        np.testing.assert_array_equal(loaded_arrays[name], array, strict=True)
        assert (8 + length + table[name]["data_offsets"][0]) % array.itemsize == 0


def test_version_1_solved_flags_are_recomputed(tmp_path, rewrite_file):
    def mark_solved(header, arrays):
        for evaluation in (*header["checks"], header["best"]):
            evaluation["report"]["solved"] = True

    (path := tmp_path / "run").write_bytes((FIXTURE_DIRECTORY / "v1-q-learning.qscope").read_bytes())
    rewrite_file(path, mark_solved)
    first = read_save(path).evaluations[0].metrics
    assert (first.solved, first.win_rate) == (False, 0)


def test_boolean_arrays_round_trip(tmp_path):
    summary = container.FileSummary(world="", learner="", score=None, steps=0)
    container.write_container(tmp_path / "a", "save", summary, {}, {"mask": np.array([True, False])})
    assert container.read_container(tmp_path / "a", "save", container.HeaderModel)[1]["mask"].tolist() == [True, False]
