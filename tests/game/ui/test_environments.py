import inspect
import os

import numpy as np
import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.rendering.worlds.field_grid import FieldGrid
from qscope.game.worlds import open_world
from qscope.training.interactive.step_rate import MAX_RATE
from tests.game.ui.test_layout import find_omitted_texts
from tests.game.worlds.gymnasium import envs

OLD_GYM_SOURCE = """
import gym

class Ladder(gym.Env):
    observation_space = gym.spaces.Discrete(6)
    action_space = gym.spaces.Discrete(2)

    def reset(self):
        self.rung = 0
        return self.rung

    def step(self, action):
        self.rung += 2 * action
        if self.rung == 4:
            return self.rung, -1, True, {}
        return self.rung, -1, False, {}
"""


@pytest.fixture
def reward_loop_path(tmp_path):
    path = tmp_path / "ferry.py"
    path.write_text(f"import gymnasium\nfrom gymnasium import spaces\n\n{inspect.getsource(envs.RewardLoopEnv)}")
    return path


@pytest.mark.long
def test_dropped_environment_shows_reward_loop_and_is_solved_after_fix(open_app, reward_loop_path):
    app = open_app(LaunchOptions(step_rate=MAX_RATE))
    session = app.session
    app.post_event(pygame.DROPFILE, file=str(reward_loop_path))
    app.wait_until(lambda: any(" cycle earns more than success" in text for text in app.get_texts()))
    app.click("reward-loop")
    app.wait_until(lambda: session.modes.name == "watch")
    episode = session.modes.current.episode
    assert len(episode.transitions) >= 12 and not episode.is_done and episode.transitions[-1].episode_return > 1
    assert len({state.tobytes() for state in episode.states[-10:]}) == 2

    reward_loop_path.write_text(reward_loop_path.read_text().replace("praise=0.3", "praise=0"))
    os.utime(reward_loop_path, (0, 0))
    app.wait_until(lambda: session.inspector.file_watcher.is_modified)
    app.redraw()
    app.click("reload")
    app.wait_until(lambda: session.messages.current and "found nothing" in session.messages.current.text)
    assert not session.inspector.findings and not session.inspector.file_watcher.is_modified
    app.press_keys("f5", "space")
    app.wait_until(
        lambda: (
            (snapshot := session.training.snapshot)
            and snapshot.latest_evaluation
            and snapshot.latest_evaluation.metrics.solved
        )
    )


@pytest.mark.long
def test_save_of_environment_file_opens_only_after_file_is_trusted(open_app, reward_loop_path, tmp_path):
    import qscope

    save = qscope.train(reward_loop_path, env_args={"praise": 0}, steps=500).save(tmp_path / "ferry.qscope")
    app = open_app()
    app.post_event(pygame.DROPFILE, file=str(save))
    app.wait_until(lambda: app.session.messages.current)
    assert "if you trust that" in app.session.messages.current.text
    app.session.set_world(open_world(reward_loop_path, {"env_args": {"praise": 0}}))
    app.wait_until_idle()
    app.post_event(pygame.DROPFILE, file=str(save))
    app.wait_until(lambda: app.session.training.snapshot and app.session.training.snapshot.steps == 500)


@pytest.mark.long
@pytest.mark.parametrize("env_class", [envs.ActionMaskEnv, envs.MaskedBoxEnv])
@pytest.mark.parametrize("mode", ["play", "watch", "learn"])
def test_masked_action_key_shows_error_and_takes_no_step(open_app, env_class, mode):
    app = open_app(LaunchOptions(mode, open_world(env_class)))
    app.wait_until(lambda: app.session.training.snapshot)
    app.session.modes.current.restart_episode()
    app.press_keys("2")
    assert "not allowed" in app.session.messages.current.text
    assert 2 not in [transition.action for transition in app.session.modes.current.episode.transitions]


@pytest.mark.long
def test_map_uses_selected_fields_and_click_sets_state(open_app):
    app = open_app(LaunchOptions("watch", open_world(envs.RewardLoopEnv, {"env_args": {"praise": 0}})))
    app.wait_until_idle()
    app.press_keys("space")
    app.click("chooser 0 0", "1")  # `quay` on the x axis, which puts `boat` on the y axis
    map_rect = app.workspace.viewport.view.map_rect
    app.drag((map_rect.left + map_rect.width * 5.5 / 7, map_rect.top + map_rect.height * 1.5 / 7))
    assert app.session.training.world.to_jsonable_state(app.session.modes.current.episode.state) == {
        "boat": 1,
        "quay": 5,
    }


class ManyActionsEnv(envs.ChainEnv):
    action_space = envs.spaces.Discrete(40)

    def step(self, action):
        return super().step(int(action == 33))


@pytest.mark.long
def test_decision_panel_shows_best_ten_of_many_actions(open_app):
    app = open_app(LaunchOptions("watch", open_world(ManyActionsEnv)))
    app.press_keys("space")  # pause, or the episode may end before the decision panel is read
    app.wait_until(lambda: app.session.solver.solution)
    app.session.agents.select_agent("optimum")
    app.wait_until_idle()
    assert {"best 10 of 40", "Action 33"} <= set(app.get_texts()) and not find_omitted_texts(app)


@pytest.mark.long
def test_old_gym_file_opens_without_a_dialog_and_maps_only_its_reachable_states(open_app, tmp_path):
    (tmp_path / "ladder.py").write_text(OLD_GYM_SOURCE)
    world = open_world(str(tmp_path / "ladder.py"))
    app = open_app(LaunchOptions("play", world))
    app.wait_until(lambda: app.session.inspector.findings)
    app.redraw()
    assert not app.workspace.stack.top_dialog
    assert "done, False, info in each of its 2 return statements" in app.session.inspector.findings[0].text
    assert np.flatnonzero(FieldGrid(world).build_states(np.zeros(1))[1]).tolist() == [0, 2]
