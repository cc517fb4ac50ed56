"""Sarsa(λ) with 8 tilings on Mountain Car: beside a NumPy loop, and with 100 times the weights."""

import argparse
import math
import statistics
import time

import gymnasium as gym
import numpy as np
import qlambda

TILINGS, TILES, RATE, GAMMA, LAMBDA, EPSILON = 8, 8, 0.1, 0.99, 0.9, 0.01
LOW, HIGH = np.array([-1.2, -0.07]), np.array([0.6, 0.07])
SETTINGS = {
    "tilings": TILINGS,
    "learning_rate": RATE,
    "gamma": GAMMA,
    "td_lambda": LAMBDA,
    "traces": "replacing",
    "exploration_initial_eps": EPSILON,
    "exploration_final_eps": EPSILON,
    "eval_every": 0,
}


class BareCar:
    """The task in plain floats, which is several times quicker than Gymnasium's."""

    def reset(self, seed):
        self.position, self.velocity, self.steps = -0.6 + 0.2 * (seed * 0.618 % 1), 0.0, 0
        return (self.position, self.velocity), {}

    def step(self, action):
        push = (action - 1) * 0.001 - 0.0025 * math.cos(3 * self.position)
        self.velocity = min(max(self.velocity + push, -0.07), 0.07)
        self.position = min(max(self.position + self.velocity, -1.2), 0.6)
        if self.position == -1.2:
            self.velocity = 0.0
        self.steps += 1
        return (self.position, self.velocity), -1.0, self.position >= 0.5, self.steps == 200, {}


def numpy_loop(env, steps=40_000):
    rng, scale = np.random.default_rng(0), TILES / (HIGH - LOW)
    offsets = np.arange(TILINGS)[:, None] * [1, 3] % TILINGS / TILINGS
    firsts, strides = np.arange(TILINGS) * (TILES + 1) ** 2, np.array([TILES + 1, 1])
    weights = np.zeros((TILINGS * (TILES + 1) ** 2, 3))

    def choose(obs):
        tiles = firsts + ((obs - LOW) * scale + offsets).astype(int) @ strides
        values = weights[tiles].sum(0)
        action = int(rng.integers(3) if rng.random() < EPSILON else values.argmax())
        return tiles, action, values[action]

    ended, start = True, time.perf_counter()
    for step in range(steps):
        if ended:
            trace, (tiles, action, _) = np.zeros_like(weights), choose(env.reset(seed=step)[0])
        obs, reward, terminated, truncated, _ = env.step(action)
        next_tiles, next_action, next_value = choose(obs)
        error = reward + GAMMA * next_value * (not terminated) - weights[tiles, action].sum()
        trace[tiles, action] = 1
        weights += RATE / TILINGS * error * trace
        trace *= GAMMA * LAMBDA
        tiles, action, ended = next_tiles, next_action, terminated or truncated
    return steps / (time.perf_counter() - start)


def rate(agent, steps):
    start = time.perf_counter()
    agent.learn(steps)
    return steps / (time.perf_counter() - start)


def ours(tiles):
    return rate(qlambda.Agent("MountainCar-v0", "sarsa-lambda", tiles=tiles, **SETTINGS), 2_000_000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    contenders = {
        "qlambda": lambda: ours(TILES),
        "qlambda, tiles a tenth as wide": lambda: ours(10 * TILES + 9),
        "NumPy, stepping Gymnasium": lambda: numpy_loop(gym.make("MountainCar-v0")),
        "NumPy, stepping plain floats": lambda: numpy_loop(BareCar()),
    }
    rounds = [[run() for run in contenders.values()] for _ in range(parser.parse_args().rounds)]
    medians = [statistics.median(rates) for rates in zip(*rounds, strict=True)]
    for name, median in zip(contenders, medians, strict=True):
        print(f"{name:32} {median:12,.0f} steps/s  qlambda is {medians[0] / median:6.1f} times")


if __name__ == "__main__":
    main()
