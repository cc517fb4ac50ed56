"""Steps that `dqn` with Pop-Art takes to solve CartPole, with its rewards scaled."""

from functools import partial

import gymnasium as gym
import qlambda
from scores import spread


def scaled(scale):
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: scale * reward)


if __name__ == "__main__":
    for scale in (0.001, 1, 1000):
        make, solved, steps = partial(scaled, scale), 0, []
        for seed in range(100, 105):
            agent = qlambda.Agent(make, "dqn", popart=True, seed=seed)
            agent.learn(200_000, target_return=475 * scale)
            solved += agent.policy(best=True).evaluate("CartPole-v1", 100).mean_return >= 475
            steps.append(agent.steps / 1000)
        print(f"| {scale} | {solved}/5 | {spread(steps, 0)} |", flush=True)
