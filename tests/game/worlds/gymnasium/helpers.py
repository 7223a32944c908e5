import numpy as np

from qscope.game.worlds import open_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig


def train_until_solved(env_factory, learner=None, env_args=None, **overrides):
    world = open_world(env_factory, {"env_args": env_args})
    run = Run.from_config(world, RunConfig.from_world(world, learner, overrides=overrides))
    list(run.train(until_solved=True))
    return run


def evaluate_run(run):
    return run.record_evaluation(is_quick=False).metrics


def collect_returns(env, run, episodes, limit):
    """Return each episode's return from a plain Gymnasium loop over `env`."""
    returns = []
    for seed in range(episodes):
        observation, info = env.reset(seed=10**6 + seed)
        returns.append(0.0)
        for _ in range(limit):
            state = run.world.parse_masked_state(observation, info.get("action_mask"))
            observation, reward, terminated, truncated, info = env.step(int(run.policy(state[None]).argmax()))
            returns[-1] += reward
            if terminated or truncated:
                break
    return np.array(returns)
