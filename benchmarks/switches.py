"""What priorities cost and what a second actor gains, as ratios of speeds taken in turns."""

import statistics
import time

import qlambda

FULL_REPLAY = {
    "agent": "dqn",
    "net_arch": [64, 64],
    "batch_size": 32,
    "train_freq": 1,
    "gradient_steps": 1,
    "target_update_interval": 500,
    "buffer_size": 1_000_000,
    "learning_starts": 1_000_000,
}


def ratio(first, second, warmup, steps):
    agents = [
        qlambda.Agent("CartPole-v1", eval_every=0, **settings).learn(warmup)
        for settings in (first, second)
    ]

    def seconds(agent):
        start = time.perf_counter()
        agent.learn(steps)
        return time.perf_counter() - start

    ratios = [seconds(agents[0]) / seconds(agents[1]) for _ in range(5)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


if __name__ == "__main__":
    prioritized = FULL_REPLAY | {"prioritized": True}
    print("time of a step, with priorities:", ratio(prioritized, FULL_REPLAY, 1_005_000, 20_000))
    one, two = ({"agent": "async-q", "actors": actors} for actors in (1, 2))
    print("steps a second, with two actors:", ratio(one, two, 10_000, 100_000))
