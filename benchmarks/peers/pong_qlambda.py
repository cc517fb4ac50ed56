"""qlambda's steps a second on Pong, on a GPU: `pong_qlambda.py dqn|pqn`."""

import sys

import qlambda
from dqn_qlambda import agent_for
from workloads import PQN, WORKLOADS, steps_per_second


def rounds(name):
    work = WORKLOADS["atari"]
    if name == "dqn":
        agent, steps = agent_for(work, device="gpu").learn(work.warmup), 10 * work.train_every
    else:
        agent = qlambda.Agent(work.env, "pqn", device="gpu", eval_every=0, **PQN)
        steps = PQN["n_envs"] * PQN["train_freq"]
    print(f"qlambda {qlambda.__version__} on {agent.gpu}", file=sys.stderr)
    while True:
        agent.learn(steps)
        yield steps


if __name__ == "__main__":
    print(f"{steps_per_second(rounds(sys.argv[1])):.0f}")
