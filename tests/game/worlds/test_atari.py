import subprocess
import sys

import ale_py
import gymnasium
import numpy as np
import pytest
from PIL import Image

import qscope
from qscope.core.paths import ROOT
from qscope.evaluation.rollouts import run_rollouts
from qscope.game.ui.joystick_input import get_joystick_action
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.atari import registration
from qscope.game.worlds.downsampling import downsample
from qscope.game.worlds.registry import restore_world
from qscope.policies.pretrained import read_pretrained_policies
from tests.agents.helpers import create_default_run

NO_STICKY_ACTIONS = {"env_args": {"repeat_action_probability": 0}}


def run_actions(world, state, moves):
    steps = []
    for action, noise in moves:
        steps.append(world.step(state, action, noise))
        state = steps[-1].state
    return steps


@pytest.mark.long
@pytest.mark.parametrize(("noise", "repeat_count"), [(0.9, 0), (0.25, 0), (0.2, 1), (0.06, 2), (0.01, 3), (0.003, 4)])
def test_sticky_action_repeats_per_frame_with_probability_a_quarter(noise, repeat_count):
    world = open_world("atari:pong")
    ale = gymnasium.make("ALE/Pong-v5", frameskip=1, repeat_action_probability=0)
    ale.reset(seed=0)
    for action in [0] * 60 + [2] * 4 + [2] * repeat_count + [3] * (4 - repeat_count) + [0] * 4:
        screen = ale.step(action)[0]
    steps = run_actions(world, world.get_start(0), [*[(0, 0.9)] * 15, (2, 0.9), (3, noise), (0, 0.9)])
    assert np.array_equal(world.render(steps[-1].state), screen)


@pytest.mark.parametrize("shape", [(210, 160, 3), (84, 84, 4), (57, 300, 1), (10, 10, 5)])
def test_downsample_averages_each_block(shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    factor = -(-max(shape[:2]) // 56)
    padded = np.pad(image, [(0, -shape[0] % factor), (0, -shape[1] % factor), (0, 0)])
    means = padded.reshape(len(padded) // factor, factor, -1, factor, shape[2]).mean(axis=(1, 3))
    assert np.abs(downsample(image) - means).max() <= 0.501
    if shape[2] == 3:
        grey = np.array(Image.fromarray(padded).convert("L").reduce(factor), float)
        assert np.abs(downsample(image, grayscale=True)[..., 0] - grey).max() <= 1


@pytest.mark.long
def test_learner_player_and_external_agent_observe_the_same_game(tmp_path):
    run = create_default_run("atari:pong", worlds=2, warmup_steps=20, replay_size=500, **NO_STICKY_ACTIONS)
    world = run.world
    state = run.world.get_start(0)
    for _ in range(40):
        run.advance_to(run.steps + 2)
        snapshot = run.learner.get_env_snapshot()
        state = world.step(state, snapshot.last_step.action).state
        assert np.array_equal(world.observe(snapshot.state), world.observe(state))
        assert np.array_equal(world.render(snapshot.state), world.render(state))
    screens = world.with_full_resolution().to_jsonable_state(world.with_full_resolution().observe(state))
    assert screens.shape == (4, 210, 160, 3) and np.array_equal(screens[-1], world.render(state))
    assert np.array_equal(world.parse_state(screens.tolist()), world.observe(state))
    for invalid_state in screens[-1], screens / 255, screens.tolist()[:3] + [[1]], "text":
        with pytest.raises(BadInput, match="4×210×160×3"):
            world.parse_state(invalid_state)


@pytest.mark.parametrize("in_file", [False, True])
def test_external_agent_receives_full_screens(tmp_path, in_file):
    code = "def q_values(s):\n    assert s.shape == (4, 210, 160, 3) and s.dtype == 'uint8' and s.any()\n"
    code += "    return [0, 1, 0, 0]"
    (tmp_path / "fire.py").write_text(code)
    exec(code, namespace := {})
    agent = tmp_path / "fire.py" if in_file else namespace["q_values"]
    assert qscope.evaluate(agent, "atari:breakout", episodes=1, max_steps=10).mean_steps == 10


@pytest.mark.parametrize("name", ["atari:ms-pacman", " Atari: Ms. Pac-Man", "atari:ms_pacman", "gym:ALE/MsPacman-v5"])
def test_game_name_variants_open(name):
    assert open_world(name).name == "atari:ms-pacman"


@pytest.mark.long
@pytest.mark.parametrize("env_id", ["Pong-v4", "Pong-v0", "Pong", "PongNoFrameskip-v4"])
def test_every_form_of_ale_id_opens_before_ale_py_is_imported(env_id):
    code = "from qscope.game.worlds.gymnasium.runtime.source import EnvSource\n"
    code += f"print(EnvSource({env_id!r}, {{}}).create_env().action_space.n)"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, timeout=300)
    assert process.stdout.strip() == "6", process.stderr


def test_save_keeps_ale_options():
    world = open_world("gym:ALE/Pong-v5", {"env_args": {"difficulty": 2, "full_action_space": True}})
    assert restore_world(world.serialize()).ale_options == world.ale_options and world.n_actions == 18


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("atari:brekout", {}, "unknown Atari game 'brekout'; did you mean atari:breakout"),
        ("gym:ALE/Zzzzzz-v5", {}, "unknown Atari game 'Zzzzzz'; try atari:pong"),
        ("atari:warlords", {}, "'warlords' needs two or more players"),
        ("atari:pong", {"mode": 77}, "mode cannot be 77: this game has 0, 1"),
        ("atari:pong", {"frameskip": 2}, "unknown setting 'frameskip'"),
    ],
)
def test_invalid_game_is_rejected(name, args, message):
    with pytest.raises(BadInput, match=message):
        open_world(name, {"env_args": args})


@pytest.mark.parametrize("name", ["atari:pong", "gym:ALE/Pong-v5", "gym:PongNoFrameskip-v4"])
def test_missing_emulator_error_gives_the_install_command(monkeypatch, name):
    monkeypatch.setitem(sys.modules, ale_py.__name__, None)
    registration.list_games.cache_clear()
    monkeypatch.setattr(
        "qscope.game.worlds.gymnasium.runtime.hosts.claim_process", lambda *_: True
    )  # so that the patch applies
    with pytest.raises(BadInput, match=r"qscope\[atari\]; run: pip install ale-py$"):
        open_world(name)


@pytest.mark.parametrize(
    ("game", "keys", "label"),
    [
        ("pong", [], "No-op"),
        ("pong", ["up", "use"], "Up+Fire"),
        ("pong", ["up", "down"], "Down"),
        ("qbert", ["right"], "Down-right"),
        ("breakout", ["left", "use"], "Fire"),
        ("ms-pacman", ["use", "left", "up"], "Up+Left"),
    ],
)
def test_pressed_keys_select_the_closest_action(game, keys, label):
    world = open_world(f"atari:{game}")
    assert world.actions[get_joystick_action(world, keys)].label == label


@pytest.mark.long
@pytest.mark.parametrize(
    ("game", "color", "directions"),
    [
        ("pong", (92, 186, 92), {"Up": (-1, 0), "Down": (1, 0)}),
        ("qbert", (181, 83, 40), {"Down-left": (1, -1), "Down-right": (1, 1)}),
    ],
)
def test_action_moves_the_sprite_in_the_direction_of_its_label(game, color, directions):
    world = open_world(f"atari:{game}")
    labels = [action.label for action in world.actions]
    start = run_actions(world, world.get_start(0), [(0, 0.9)] * 80)[-1].state

    def get_centroid(action):
        screen = world.render(run_actions(world, start, [(action, 0.9)] * 3 + [(0, 0.9)] * 6)[-1].state)
        return np.argwhere((screen[34:194] == color).all(axis=2)).mean(axis=0)

    for label, expected in directions.items():
        displacement = get_centroid(labels.index(label)) - get_centroid(0)
        assert tuple(np.sign(displacement.round(1))) == expected


@pytest.mark.training
@pytest.mark.parametrize(("game", "min_return"), [("pong", 10), ("breakout", 10), ("ms-pacman", 1500)])
def test_pretrained_agents_reach_min_return_and_beat_early_checkpoints(game, min_return):
    world = open_world(f"atari:{game}")
    policies = [read_pretrained_policies(world)[stage] for stage in ("early", "tutor")]
    early, tutor = (run_rollouts(world, policy, 10, truncate_stalls=True)[1]["score"].mean() for policy in policies)
    assert early < tutor and tutor >= min_return
