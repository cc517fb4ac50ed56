"""Environment steps per second of a DQN whose whole loop is compiled by JAX: `dqn_jax.py WORKLOAD`.

Environment, replay and learner run inside one XLA program, as in PureJaxRL and rejax.
Compilation is not timed. Atari has no JAX environment, so that workload is not offered.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

# Without this XLA copies the whole replay on every step of an image workload.
os.environ["XLA_FLAGS"] = "--xla_cpu_copy_insertion_use_region_analysis=true"

import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import optax
from workloads import WORKLOADS, Workload

GYMNAX_IDS = {"CartPole-v1": "CartPole-v1", "MinAtar/Breakout-v1": "Breakout-MinAtar"}
State = dict[str, Any]


def patches(x: jax.Array, kernel: int, stride: int) -> jax.Array:
    """Turns a convolution into a matrix product, which XLA runs far faster on a CPU."""
    span = x.shape[1] - kernel + 1
    offsets = [(i, j) for i in range(kernel) for j in range(kernel)]
    return jnp.concatenate(
        [x[:, i : i + span : stride, j : j + span : stride] for i, j in offsets], -1
    )


class Network(nn.Module):
    work: Workload
    actions: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for channels, kernel, stride in self.work.conv:
            x = nn.relu(nn.Dense(channels)(patches(x, kernel, stride)))
        x = x.reshape(x.shape[0], -1)
        for width in self.work.hidden:
            x = nn.relu(nn.Dense(width)(x))
        return nn.Dense(self.actions)(x)


def repeat(times: int, body: Callable[[State], State], state: State) -> State:
    return jax.lax.fori_loop(0, times, lambda _, carried: body(carried), state)


def steps_per_second(work: Workload) -> float:
    env, rules = gymnax.make(GYMNAX_IDS[work.env])
    net, adam = Network(work, env.num_actions), optax.adam(work.learning_rate)

    def act(s: State) -> State:
        key, explore, pick, world = jax.random.split(s["key"], 4)
        greedy = net.apply(s["online"], s["obs"][None])[0].argmax()
        random = jax.random.randint(pick, (), 0, env.num_actions)
        action = jnp.where(jax.random.uniform(explore) < work.epsilon, random, greedy)
        obs, env_state, reward, ended, _, info = env.step(world, s["env"], action, rules)
        row = (s["obs"], action, reward, ended, info["final_observation"])
        slot = s["step"] % work.capacity
        write = jax.lax.dynamic_update_index_in_dim
        replay = tuple(
            write(column, value, slot, 0) for column, value in zip(s["replay"], row, strict=True)
        )
        return s | {
            "key": key,
            "obs": obs,
            "env": env_state,
            "replay": replay,
            "step": s["step"] + 1,
        }

    def learn(s: State) -> State:
        key, draw = jax.random.split(s["key"])
        rows = jax.random.randint(draw, (work.batch,), 0, jnp.minimum(s["step"], work.capacity))
        obs, action, reward, done, following = (column[rows] for column in s["replay"])
        goal = reward + work.gamma * ~done * net.apply(s["target"], following).max(1)

        def loss(weights: Any) -> jax.Array:
            chosen = jnp.take_along_axis(net.apply(weights, obs), action[:, None], 1)[:, 0]
            return optax.huber_loss(chosen, goal).mean()

        change, moments = adam.update(jax.grad(loss)(s["online"]), s["moments"])
        return s | {
            "key": key,
            "moments": moments,
            "online": optax.apply_updates(s["online"], change),
        }

    def round_of_updates(s: State) -> State:
        s = repeat(work.updates, learn, repeat(work.train_every, act, s))
        due = s["step"] % work.target_every < work.train_every
        return s | {"target": jax.lax.cond(due, lambda: s["online"], lambda: s["target"])}

    key = jax.random.key(0)
    obs, env_state = env.reset(key, rules)
    online = net.init(key, obs[None])
    columns = (obs, jnp.int32(0), jnp.float32(0), jnp.bool_(False), obs)
    replay = tuple(jnp.zeros((work.capacity, *c.shape), c.dtype) for c in columns)
    state = {
        "key": key,
        "obs": obs,
        "env": env_state,
        "replay": replay,
        "step": jnp.int32(0),
        "online": online,
        "target": online,
        "moments": adam.init(online),
    }
    state = jax.block_until_ready(jax.jit(lambda s: repeat(work.warmup, act, s))(state))
    train = jax.jit(
        lambda s: repeat(work.steps // work.train_every, round_of_updates, s), donate_argnums=0
    )
    state = jax.tree.map(jnp.copy, state)
    compiled = train.lower(state).compile()
    start = time.perf_counter()
    jax.block_until_ready(compiled(state))
    return work.steps / (time.perf_counter() - start)


if __name__ == "__main__":
    print(f"{steps_per_second(WORKLOADS[sys.argv[1]]):.0f}")
