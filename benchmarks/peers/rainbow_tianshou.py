"""Environment steps per second of Tianshou's Rainbow: `rainbow_tianshou.py WORKLOAD`."""

import os
import sys
import time

import gymnasium as gym
import torch
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.modelfree.rainbow import RainbowDQN
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, PrioritizedVectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import NoisyLinear
from tianshou.utils.torch_utils import policy_within_training_step
from workloads import WORKLOADS, Workload


def steps_per_second(work: Workload) -> float:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    env, stream = gym.make(work.env), {"linear_layer": NoisyLinear}
    network = Net(
        state_shape=env.observation_space.shape,
        action_shape=env.action_space.n,
        hidden_sizes=work.hidden,
        softmax=True,
        num_atoms=51,
        dueling_param=(stream, stream),
        linear_layer=NoisyLinear,
    )
    policy = C51Policy(model=network, action_space=env.action_space, v_min=0, v_max=100)
    algorithm = RainbowDQN(
        policy=policy,
        optim=AdamOptimizerFactory(lr=work.learning_rate),
        gamma=work.gamma,
        n_step_return_horizon=3,
        target_update_freq=work.target_every,
    )
    replay = PrioritizedVectorReplayBuffer(work.capacity, 1, alpha=0.5, beta=0.4)
    collector = Collector(algorithm, DummyVectorEnv([lambda: env]), replay)
    collector.reset()
    with policy_within_training_step(policy):
        collector.collect(n_step=work.warmup, random=True)
        rounds, start = work.steps // work.train_every // 5, time.perf_counter()
        for _ in range(rounds):
            collector.collect(n_step=work.train_every)
            for _ in range(work.updates):
                algorithm.update(replay, work.batch)
    return rounds * work.train_every / (time.perf_counter() - start)


if __name__ == "__main__":
    print(f"{steps_per_second(WORKLOADS[sys.argv[1]]):.0f}")
