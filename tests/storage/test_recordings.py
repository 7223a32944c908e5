import numpy as np
import pytest

from qscope.game.worlds import BadInput, open_world
from qscope.storage.library import list_files
from qscope.storage.recordings import Recording, read_recording, write_recording
from qscope.storage.saves import read_save


def record_random_episode(name):
    world = open_world(name)
    rng = np.random.default_rng(0)
    states = [world.sample_start(rng)]
    actions = []
    noises = []
    status = 0
    while not status:
        actions.append(int(rng.integers(world.n_actions)))
        noises.append(rng.random())
        state, _, status = world.step(states[-1], actions[-1], noises[-1])
        states.append(state)
    values = tuple(map(tuple, rng.random((len(actions), world.n_actions)).tolist()))
    return Recording(world, "שרה <b>", states[0], tuple(actions), tuple(noises), values), states


@pytest.mark.parametrize("name", ["fetch:2", "frozen-lake", "cartpole", "gym:CartPole-v1"])
def test_recording_replays_the_same_episode(tmp_path, name):
    original, states = record_random_episode(name)
    write_recording(tmp_path / "game", original)
    restored = read_recording(tmp_path / "game")
    assert (restored.player, restored.q_values) == (original.player, original.q_values)
    state = restored.initial_state
    for action, noise, expected in zip(restored.actions, restored.noises, states[1:], strict=True):
        state = restored.world.step(state, action, noise).state
        assert (restored.world.observe(state) == original.world.observe(expected)).all()


def test_listing_shows_player_return_and_steps(home):
    start = np.array([0.0, 0, 4, 0, 0, 0])
    write_recording(home / "win.qplay", Recording(open_world("fetch:2"), "You", start, (4, 2), (0.0, 0.0)))
    (entry,) = list_files()
    assert (entry.file_type, entry.learner, entry.score, entry.steps) == ("recording", "You", 25, 2)
    assert read_recording(entry.path).q_values is None
    with pytest.raises(BadInput, match="not a Qscope save"):
        read_save(entry.path)


@pytest.mark.parametrize(
    "mutate",
    [
        lambda header, arrays: arrays["actions"].fill(5),
        lambda header, arrays: arrays["lucks"].fill(1),
        lambda header, arrays: arrays["start"].fill(9),
        lambda header, arrays: arrays["values"].fill(np.nan),
        lambda header, arrays: arrays.pop("actions"),
        lambda header, arrays: arrays.update(lucks=arrays["lucks"][1:]),
        lambda header, arrays: arrays.update(
            {name: np.concatenate([arrays[name]] * 2) for name in ("actions", "lucks", "values")}
        ),
    ],
    ids=["action", "noise", "start", "values", "missing", "short", "after termination"],
)
def test_invalid_recording_is_rejected(tmp_path, rewrite_file, mutate):
    write_recording(tmp_path / "game", record_random_episode("fetch:2")[0])
    rewrite_file(tmp_path / "game", mutate)
    with pytest.raises(BadInput, match="corrupt"):
        read_recording(tmp_path / "game")
