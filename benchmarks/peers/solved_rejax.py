"""Seconds until Rejax's PPO, with its own settings, solves a task: `solved_rejax.py ENV...`.

Its whole loop is compiled by JAX. Compiling and evaluating are not timed, and the first check that
passes counts, all of which favours it. It needs `rejax==0.1.3` and `gymnax==0.0.9`, in a Python
environment apart from the other peers.
"""

import os
import statistics
import sys
import time

os.environ["XLA_FLAGS"] = "--xla_cpu_copy_insertion_use_region_analysis=true"

import gymnasium as gym
import jax
import rejax

STEPS, STEPS_PER_CHECK, SEEDS = 100_000, 2_500, range(5)


def ppo(env):
    return rejax.PPO.create(
        env=env,
        total_timesteps=STEPS,
        eval_freq=STEPS_PER_CHECK,
        skip_initial_evaluation=True,
        agent_kwargs={"activation": "tanh"},
        normalize_observations=env == "Acrobot-v1",
        num_envs=5,
        num_steps=100,
        num_epochs=5,
        num_minibatches=5,
        learning_rate=7.5e-4,
        max_grad_norm=0.5,
        gae_lambda=0.95,
        ent_coef=0.01,
    )


def steps_to_solve(agent, threshold):
    train = jax.jit(agent.train)
    for seed in SEEDS:
        _, (_lengths, returns) = train(jax.random.PRNGKey(seed))
        passes = (at for at, mean in enumerate(returns.mean(1), 1) if mean >= threshold)
        yield STEPS_PER_CHECK * next(passes, float("inf"))


def seconds_per_step(agent):
    unchecked, key = agent.replace(eval_callback=lambda *_: ()), jax.random.PRNGKey(0)
    program = jax.jit(lambda key: jax.tree.leaves(unchecked.train(key))).lower(key).compile()
    start = time.perf_counter()
    jax.block_until_ready(program(key))
    return (time.perf_counter() - start) / STEPS


if __name__ == "__main__":
    for env in sys.argv[1:]:
        agent = ppo(env)
        steps = statistics.median(steps_to_solve(agent, gym.spec(env).reward_threshold))
        print(f"{env}: a median of {steps:,.0f} steps, in {steps * seconds_per_step(agent):.2f} s")
