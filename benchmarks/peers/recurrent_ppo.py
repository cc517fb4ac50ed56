"""Seconds of one core to 0.95 on POPGym's PositionOnlyCartPoleEasy: `recurrent_ppo.py [SEED...]`.

`auto` with `memory = true` races sb3-contrib's RecurrentPPO. Each is checked on 30 episodes about
every 1,000 steps, and the checks are not timed.
"""

import math
import statistics
import sys
import time

import gymnasium as gym
import qlambda
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

STEPS_PER_CHECK, MOST_STEPS, GOAL, EPISODES = 1024, 100_000, 0.95, 30


def make():
    return gym.make("popgym:popgym-PositionOnlyCartPoleEasy-v0", disable_env_checker=True)


class Race:
    """Counts the time between checks."""

    def __init__(self):
        self.seconds, self.since, self.is_won = 0.0, time.process_time(), False

    def check(self, predict):
        self.seconds += time.process_time() - self.since
        env, lost = make(), 0.0
        for seed in range(EPISODES):
            obs, state, ended, lost = env.reset(seed=10**6 + seed)[0], None, False, lost + 1
            while not ended:
                action, state = predict(obs, state)
                obs, reward, terminated, truncated, _ = env.step(int(action))
                lost, ended = lost - reward, terminated or truncated
            if lost > (1 - GOAL) * EPISODES:
                break
        else:
            self.is_won = True
        self.since = time.process_time()
        return self.is_won

    def result(self, steps):
        return self.seconds if self.is_won else math.inf, steps


def with_qlambda(seed):
    race, agent = Race(), qlambda.Agent(make, seed=seed, memory=True, threads=1, eval_every=0)
    while agent.steps < MOST_STEPS and not race.check(agent.learn(STEPS_PER_CHECK).predict):
        pass
    return race.result(agent.steps)


def with_sb3(seed):
    """RL Zoo's settings for CartPoleNoVel-v1, with normalising and a small LSTM."""
    race, envs = Race(), VecNormalize(make_vec_env(make, 8, seed), gamma=0.98)
    network = {
        "ortho_init": False,
        "activation_fn": torch.nn.ReLU,
        "lstm_hidden_size": 64,
        "net_arch": {"pi": [64], "vf": [64]},
    }
    model = RecurrentPPO(
        "MlpLstmPolicy",
        envs,
        n_steps=32,
        batch_size=256,
        gae_lambda=0.8,
        gamma=0.98,
        n_epochs=20,
        learning_rate=lambda left: 0.001 * left,
        clip_range=lambda left: 0.2 * left,
        policy_kwargs=network,
        seed=seed,
        device="cpu",
    )

    def predict(obs, state):
        return model.predict(envs.normalize_obs(obs), state, deterministic=True)

    class Check(BaseCallback):
        def _on_step(self):
            return self.num_timesteps % STEPS_PER_CHECK > 0 or not race.check(predict)

    return race.result(model.learn(MOST_STEPS, Check()).num_timesteps)


def main():
    torch.set_num_threads(1)
    seeds, medians = list(map(int, sys.argv[1:])) or range(100, 105), []
    for train in (with_qlambda, with_sb3):
        seconds, steps = zip(*map(train, seeds), strict=True)
        medians.append(statistics.median(seconds))
        print(train.__name__, "seconds", [round(own, 2) for own in seconds], "steps", list(steps))
    print(f"{medians[1] / medians[0]:.1f} times sooner")


if __name__ == "__main__":
    main()
