"""Train with the Atari defaults and evaluate in Gymnasium's environments, or time Stable-Baselines3.

A run takes about ten minutes on two cores. Each prints one line of JSON when it finishes.
"""

import argparse
import json
import time
from collections import deque
from typing import Any

import ale_py
import gymnasium
import numpy as np

from qscope.api.agent import Agent
from qscope.game.worlds import open_world
from qscope.policies.pretrained import write_pretrained_agent
from qscope.training.run import Run
from qscope.training.run_config import RunConfig, parse_overrides
from qscope.training.train_result import create_train_result

STAGES = {"early": 0.12, "half": 0.3, "tutor": 1.0}  # fraction of the step budget for each pretrained agent
EVALUATION_EPISODES = 20
PEER_SECONDS = 60


def _get_env_id(game: str) -> str:
    return f"ALE/{ale_py.registration.rom_id_to_name(game.replace('-', '_'))}-v5"


def evaluate_agent(agent: Agent, game: str, episode_count: int) -> list[float]:
    """Return the greedy returns of `agent` in `episode_count` episodes, using only the public API."""
    env = gymnasium.make(_get_env_id(game))
    episode_returns = []
    for seed in range(episode_count):
        frames = deque([env.reset(seed=seed)[0]] * 4, 4)
        episode_return = 0.0
        done = False
        while not done:
            frame, reward, terminated, truncated, _ = env.step(agent.act(np.stack(frames)))
            frames.append(frame)
            episode_return += float(reward)
            done = terminated or truncated
        episode_returns.append(episode_return)
    return episode_returns


def benchmark_qscope(game: str, seed: int, overrides: dict[str, str], should_write_agents: bool) -> dict[str, Any]:
    """Train on `game` and return the run's metrics. With `should_write_agents`, replace its pretrained agents."""
    start_time = time.perf_counter()
    world = open_world(f"atari:{game}")
    run = Run.from_config(world, RunConfig.from_world(world, overrides=overrides, seed=seed))
    stage_parameters = {}
    total_steps = run.total_steps
    for stage, fraction in STAGES.items():
        run.total_steps = int(fraction * total_steps)
        deque(run.train(), 0)
        stage_parameters[stage] = run.learner.snapshot_policy().parameters
    internal_score = run.record_evaluation(is_quick=False).metrics.score
    minutes = (time.perf_counter() - start_time) / 60
    if should_write_agents:
        write_pretrained_agent(world, stage_parameters)
    episode_returns = evaluate_agent(Agent(**vars(create_train_result(run)), run=run), game, EVALUATION_EPISODES)
    return {
        "game": game,
        "seed": seed,
        "minutes": round(minutes, 1),
        "steps a second": round(run.steps / run.seconds),
        "score": round(float(np.mean(episode_returns)), 1),
        "error": round(float(np.std(episode_returns, ddof=1) / np.sqrt(len(episode_returns))), 1),
        "own score": internal_score,
        "checks": [evaluation.metrics.score for evaluation in run.get_past_evaluations()],
    }


def benchmark_peer(game: str, thread_count: int) -> dict[str, Any]:
    """Measure the step rate after warm-up with RL Baselines3 Zoo's Atari hyperparameters."""
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(thread_count)
    env = VecFrameStack(make_atari_env(_get_env_id(game).removeprefix("ALE/").replace("-v5", "NoFrameskip-v4")), 4)
    model = DQN("CnnPolicy", env, 1e-4, 100_000, 200, 32, train_freq=4, target_update_interval=1000)
    model.learn(400)
    start_time = time.perf_counter()
    start_step = model.num_timesteps
    model.learn(10**7, lambda *_: time.perf_counter() < start_time + PEER_SECONDS, reset_num_timesteps=False)
    step_rate = (model.num_timesteps - start_step) / (time.perf_counter() - start_time)
    return {"game": game, "peer": "Stable-Baselines3", "threads": thread_count, "steps a second": round(step_rate)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=["pong"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--with", dest="overrides", default="", help="setting overrides, as in 'batch=32 n_step=4'")
    parser.add_argument("--ship", action="store_true", help="write the first seed's agents to assets/agents")
    parser.add_argument("--peer", action="store_true", help="time Stable-Baselines3 instead")
    options = parser.parse_args()
    for game in options.games:
        if options.peer:
            for thread_count in (1, 2):
                print(json.dumps(benchmark_peer(game, thread_count)), flush=True)
            continue
        for seed in options.seeds:
            should_write_agents = options.ship and seed == options.seeds[0]
            metrics = benchmark_qscope(game, seed, parse_overrides(options.overrides), should_write_agents)
            print(json.dumps(metrics), flush=True)


if __name__ == "__main__":
    main()
