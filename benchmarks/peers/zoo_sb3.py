"""Training seconds until Stable-Baselines3's DQN solves a task: `zoo_sb3.py ENV SEED`.

It uses RL Zoo's settings for that task and its budget. Evaluation is not timed.
"""

import sys
import time

import gymnasium as gym
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

KEYS = (
    "learning_rate",
    "batch_size",
    "buffer_size",
    "learning_starts",
    "gamma",
    "target_update_interval",
    "train_freq",
    "gradient_steps",
    "exploration_fraction",
    "exploration_final_eps",
)
ZOO = {
    "CartPole-v1": (50_000, (2.3e-3, 64, 100_000, 1_000, 0.99, 10, 256, 128, 0.16, 0.04)),
    "MountainCar-v0": (120_000, (4e-3, 128, 10_000, 1_000, 0.98, 600, 16, 8, 0.2, 0.07)),
    "Acrobot-v1": (100_000, (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.12, 0.1)),
}
CHECK_EVERY = 2_560


def main(name: str, seed: int) -> None:
    torch.set_num_threads(1)
    budget, values = ZOO[name]
    model = DQN(
        "MlpPolicy",
        name,
        policy_kwargs={"net_arch": [256, 256]},
        seed=seed,
        device="cpu",
        **dict(zip(KEYS, values, strict=True)),
    )
    judge, goal = make_vec_env(name, 10, seed=1_000), gym.spec(name).reward_threshold
    solved, untimed = False, 0.0

    def go_on(*_: object) -> bool:
        nonlocal solved, untimed
        if model.num_timesteps % CHECK_EVERY == 0:
            paused = time.perf_counter()
            solved = all(evaluate_policy(model, judge, n)[0] >= goal for n in (10, 100))
            untimed += time.perf_counter() - paused
        return not solved

    start = time.perf_counter()
    model.learn(budget, callback=go_on)
    seconds = time.perf_counter() - start - untimed
    print(f"{name} seed {seed}: solved={solved} steps={model.num_timesteps} seconds={seconds:.1f}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
