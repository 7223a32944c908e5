"""The sentence in which a level states the rewards of its world."""

from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS
from qscope.game.viewmodels.formatting import format_number
from qscope.game.worlds import World
from qscope.game.worlds.classic_control.cartpole import CartPole
from qscope.game.worlds.classic_control.mountain_car import MountainCar
from qscope.game.worlds.fetch.world import Fetch
from qscope.game.worlds.maze.world import RESTART_CELL, Maze
from qscope.game.worlds.munch import dynamics as munch_dynamics
from qscope.game.worlds.munch.world import Munch

MAX_LISTED_VALUES = 3
CELL_PHRASES = {
    TERMINATED_SUCCESS: "at a goal",
    TERMINATED: "in a pit",
    RESTART_CELL: "for a fall back to the start",
    RUNNING: "on a marked cell",
}


def format_reward(reward: float) -> str:
    """Return `reward` with its sign, unless it is 0."""
    return ("+" if reward > 0 else "") + format_number(reward)


def _list_maze_rewards(maze: Maze) -> list[str]:
    spec = maze.spec
    legend = spec.legend
    noise_text = f" ± {format_number(spec.reward_noise)}" if spec.reward_noise else ""
    phrases = [f"{format_reward(spec.step_reward)}{noise_text} a step"]
    for cell_type, phrase in CELL_PHRASES.items():
        cell_rewards = {legend[symbol].reward for symbol in set(maze.symbols[maze.cell_types == cell_type])}
        texts = [format_reward(value) for value in sorted(value for value in cell_rewards if value is not None)]
        if len(texts) > MAX_LISTED_VALUES:
            phrases.append(f"{texts[0]} to {texts[-1]} {phrase}")
        elif texts:
            phrases.append(f"{' or '.join(texts)} {phrase}")
    return phrases


def _list_rewards(world: World) -> list[str]:
    if isinstance(world, Maze):
        return _list_maze_rewards(world)
    if isinstance(world, Fetch):
        rewards = {
            "a step": world.settings.step_reward,
            "for the pick-up": world.settings.pick_reward,
            "at the goal": world.settings.goal_reward,
        }
    elif isinstance(world, Munch):
        rewards = {
            "a step": munch_dynamics.STEP_REWARD,
            "a dot": munch_dynamics.DOT_REWARD,
            "a scared ghost": munch_dynamics.GHOST_REWARD,
            "a win": munch_dynamics.WIN_REWARD,
            "if caught": munch_dynamics.CAUGHT_REWARD,
        }
    elif isinstance(world, CartPole):
        return ["+1 a step, until the pole falls or the cart leaves the track"]
    elif isinstance(world, MountainCar):
        return ["−1 a step, until the car reaches the flag"]
    elif world.controls.has_joystick_actions:
        return ["each change in the game's score"]
    else:
        return ["those that the environment's step returns"]
    return [f"{format_reward(reward)} {phrase}" for phrase, reward in rewards.items()]


def describe_rewards(world: World) -> str:
    """Return a sentence that states the rewards of `world`."""
    return f"Rewards: {', '.join(_list_rewards(world))}."
