"""A tiny run of every kind, as the release of each file format stores it.

To add a format, run this file with that release, in a new folder under `tests/formats`.
"""

import json
import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import qlambda
from gymnasium import spaces
from support import ROOT, command

STEPS, MORE_STEPS = 150, 90


def draw(space, rng):
    """As `space.sample`, whose numbers differ between versions of Gymnasium."""
    if isinstance(space, spaces.Dict):
        return {key: draw(part, rng) for key, part in space.items()}
    if isinstance(space, spaces.Sequence):
        return tuple(draw(space.feature_space, rng) for _ in range(rng.integers(3)))
    if isinstance(space, spaces.Discrete):
        return int(space.start + rng.integers(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return rng.integers(space.nvec)
    if isinstance(space, spaces.MultiBinary):
        return rng.integers(2, size=space.shape).astype(np.int8)
    if space.dtype == np.uint8:
        return (255 * (rng.integers(8, size=space.shape) == 0)).astype(np.uint8)
    low, high = space.low.clip(-1, 1), space.high.clip(-1, 1)
    return (low + (high - low) * rng.integers(17, size=space.shape) / 16).astype(np.float32)


class Noise(gym.Env):
    """Random observations of any space. Episodes end by chance, or are cut after 11 steps."""

    def __init__(self, observations, actions=None, masked=False, stacks=False):
        self.observation_space, self.action_space = observations, actions or spaces.Discrete(3)
        self.masked, self.stacks = masked, stacks

    def observe(self):
        new = draw(self.observation_space, self.np_random)
        self.obs = np.concatenate([self.obs[1:], new[:1]]) if self.stacks and self.time else new
        mask = np.arange(3) != self.np_random.integers(4)
        return self.obs, {"action_mask": mask} if self.masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        self.time += 1
        reward = float(np.sum(action)) - int(self.np_random.integers(4)) / 2
        obs, info = self.observe()
        info["hours"] = self.time % 3 / 2
        return obs, reward, bool(self.np_random.integers(16) == 0), self.time == 11, info


def noise(*args, **options):
    return {"env": partial(Noise, *args, **options)}


def builtin(env, **args):
    return {"env": env, "env_args": {"max_episode_steps": 17, **args}}


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def vector(size):
    return spaces.Box(-1, 1, (size,))


POLE, CAR = builtin("CartPole-v1"), builtin("MountainCar-v0")
WALK, GAMBLE = builtin("qlambda/RandomWalk-v0", states=5), builtin("qlambda/MaximizationBias-v0")
OFFSET = spaces.Discrete(5, start=-2), spaces.Discrete(3, start=1)
MIXED = spaces.Dict(
    camera=image(5, 5, 1), gear=spaces.Discrete(3), flags=spaces.MultiBinary(2), speed=vector(2)
)
LISTS = spaces.Dict(rows=spaces.Box(-1, 1, (3, 2)), others=spaces.Sequence(vector(1)))
TILES = {"tilings": 2, "tiles": 2}
NETWORK = {"approximator": "network", "net_arch": [5]}
REPLAY = {"net_arch": [5], "learning_starts": 30, "buffer_size": 100, "batch_size": 4}
TARGET = {**REPLAY, "target_update_interval": 28}
BLOCKS = {**REPLAY, "block_size": 4, "train_freq": 8, "gradient_steps": 3}
ROLLOUT = {"net_arch": [5], "train_freq": 8, "batch_size": 8}
CONV = {"conv": [[2, 3, 2]]}

# Each run's agent, environment and settings.
RUNS = {
    "auto-table": ("auto", GAMBLE, {}),
    "auto-masked-table": ("auto", noise(*OFFSET, masked=True), {"n_envs": 2}),
    "auto-network": ("auto", POLE, {**TARGET, "cut_returns_from": 60, "average_updates": 20}),
    "auto-image": (
        "auto",
        noise(image(5, 5, 2)),
        {**BLOCKS, **CONV, "n_envs": 2, "average_updates": 9},
    ),
    "auto-objectives": ("auto", POLE, {**BLOCKS, "average_updates": 20}),
    "auto-codes": ("auto", noise(spaces.Box(0, 2, (2, 1), np.int64)), BLOCKS),
    "auto-factored": (
        "auto",
        noise(spaces.MultiDiscrete([3, 4]), spaces.MultiDiscrete([2, 5])),
        {**BLOCKS, "action_head": "factored", "duration": "hours"},
    ),
    "auto-candidates": (
        "auto",
        noise(LISTS, masked=True),
        {**BLOCKS, "net_arch": [6, 5], "candidates": "rows"},
    ),
    "auto-memory": ("auto", POLE, {**BLOCKS, "memory": 32, "observe_reward": True}),
    "auto-timed-table": ("auto", noise(*OFFSET), {"duration": "hours"}),
    "mdp-file": ("q-learning", {"env": "machine.csv", "env_args": {"max_episode_steps": 17}}, {}),
    "q-learning-offsets": ("q-learning", noise(*OFFSET), {"count_bonus": 0.3, "n_envs": 3}),
    "q-learning-compound": (
        "q-learning",
        noise(spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([2, 2])),
        {"compound": {2: 0.5, 4: 0.5}, "target_network": True, "target_update_interval": 28},
    ),
    "q-learning-residual": (
        "q-learning",
        POLE,
        {"features": "scaled", "gradient": "residual", "learning_rate_steps": 400},
    ),
    "double-q-table": ("double-q", GAMBLE, {"initial_value": 0.5}),
    "double-q-network": ("double-q", POLE, {**NETWORK, "optimizer": "sgd"}),
    "sarsa-fourier": ("sarsa", CAR, {"n_steps": 4, "features": "fourier", "fourier_order": 2}),
    "sarsa-stacked-tiles": ("sarsa", CAR, {**TILES, "frame_stack": 2, "overlap": True}),
    "expected-sarsa-model": (
        "expected-sarsa",
        WALK,
        {"use_model": True, "exploration": "boltzmann"},
    ),
    "expected-sarsa-tree": (
        "expected-sarsa",
        noise(spaces.MultiBinary(3), spaces.MultiBinary(2)),
        {"n_steps": 3, "correction": "tree"},
    ),
    "monte-carlo": ("monte-carlo", CAR, TILES),
    "lambda-return": ("lambda-return", WALK, {}),
    "sarsa-lambda-tiles": ("sarsa-lambda", CAR, {**TILES, "n_envs": 3}),
    "sarsa-lambda-dutch": ("sarsa-lambda", POLE, {"features": "raw", "traces": "dutch"}),
    "q-lambda-binned": ("q-lambda", noise(vector(2), vector(1)), {**TILES, "action_bins": 3}),
    "td-given-policy": ("td", WALK, {"policy": [[0.25, 0.75]] * 5}),
    "td-network": ("td", POLE, {**NETWORK, "policy": "uniform"}),
    "td-lambda-features": (
        "td-lambda",
        WALK,
        {"features": [[1, state / 4] for state in range(5)], "traces": "accumulating"},
    ),
    "dqn-polyak": (
        "dqn",
        POLE,
        {**TARGET, "tau": 0.25, "optimizer": "rmsprop", "loss": "huber", "scale_rewards": True},
    ),
    "dqn-thompson": (
        "dqn",
        POLE,
        {**TARGET, "exploration": "thompson", "ensemble_size": 3, "prior_scale": 0.5},
    ),
    "dqn-counts": ("dqn", CAR, {**TARGET, "count_bonus": 0.1, "target_clock": "updates"}),
    "dqn-frames": (
        "dqn",
        noise(image(16, 16)),
        {**TARGET, "conv": [[1, 4, 6]], "frame_stack": 3, "n_envs": 2, "buffer_size": 20},
    ),
    "dqn-own-stack": (
        "dqn",
        noise(image(3, 16, 16), stacks=True),
        {**TARGET, "conv": [[1, 4, 6]], "buffer_size": 20},
    ),
    # Its replay is large enough to be stored in files of its own.
    "dqn-chunks": (
        "dqn",
        noise(vector(64)),
        {"net_arch": [1], "learning_starts": 1000, "buffer_size": 1100, "batch_size": 2},
    ),
    "double-dqn-dict": (
        "double-dqn",
        noise(MIXED, masked=True),
        {**TARGET, **CONV, "dueling": True, "layer_norm": True, "normalize_obs": True},
    ),
    "double-dqn-discrete": (
        "double-dqn",
        noise(*OFFSET),
        {**TARGET, "net_arch": [5, 3], "prioritized": True, "n_steps": 2, "n_envs": 3},
    ),
    "dqn-hl-gauss": ("dqn", POLE, {**TARGET, "head": "hl-gauss", "atoms": 13}),
    "dqn-munchausen": ("dqn", noise(vector(2), masked=True), {**TARGET, "munchausen": True}),
    "c51": ("c51", POLE, {**TARGET, "atoms": 5}),
    "qr-dqn": (
        "qr-dqn",
        POLE,
        {**TARGET, "atoms": 4, "kappa": 1.0, "popart": True, "exploration_duration": 20},
    ),
    "rainbow-vector": (
        "rainbow",
        noise(vector(3)),
        {**TARGET, "atoms": 5, "n_envs": 2, "train_freq": 4},
    ),
    "der-image": (
        "der",
        noise(image(1, 5, 5)),
        {**TARGET, **CONV, "atoms": 3, "n_steps": 5, "clip_rewards": True, "overlap": True},
    ),
    "async-q-one-actor": ("async-q", POLE, {**ROLLOUT, "actors": 1}),
    "async-q-two-actors": ("async-q", POLE, ROLLOUT),
    "dqn-lambda-retrace": (
        "dqn-lambda",
        POLE,
        {**BLOCKS, "backup": "expected", "correction": "retrace"},
    ),
    "pqn": ("pqn", POLE, {**ROLLOUT, "n_envs": 3}),
    "stream-q": ("stream-q", POLE, {"net_arch": [12], "sparse_init": 0.5}),
}
# These are large, but mostly zeros or few distinct numbers.
ZIPPED = ["dqn-chunks", "dqn-counts"]
# With no environment of their own.
OWN_LOOP, FITTED = "own-loop", {"fitted-table": ["duty"], "fitted-network": ["vibration", "duty"]}
SWEEP = (
    "sweep qlambda/RandomWalk-v0 --env-arg states=5 --env-arg max_episode_steps=17 --seeds 1 "
    "--agent q-learning,sarsa --episodes 2 --jobs 1 --out sweep"
)


def go_on(name, agent, steps):
    if name != OWN_LOOP:
        return agent.learn(steps)
    for step in range(agent.steps, agent.steps + steps):
        stream, time = step % 2, step // 2
        obs, next_obs = ([own % 7 / 7, stream] for own in (time, time + 1))
        action = agent.explore(obs, stream=stream)
        agent.observe(action - obs[0], next_obs, time % 7 == 6, False, stream=stream)
    return agent


def load(name, folder):
    env = RUNS[name][1] if name in RUNS else {}
    return qlambda.Agent.load(folder, **({} if name == OWN_LOOP else env))


def observed_by(name):
    """The space of a run's single observations, and how many it stacks."""
    if name == OWN_LOOP:
        return vector(2), 1
    _, given, settings = RUNS.get(name, (None, WALK, {}))
    env, frames = given["env"], settings.get("frame_stack", 1)
    if callable(env):
        return env().observation_space, frames
    if env == "machine.csv":
        return spaces.Discrete(4), frames
    space = gym.make(env, **given["env_args"]).observation_space
    # The car stays in its valley, so values elsewhere would show nothing.
    valley = spaces.Box(np.float32([-0.6, -0.01]), np.float32([-0.4, 0.01]))
    return valley if given is CAR else space, frames


def values(name, actor):
    """What an agent or a policy makes of three observations."""
    rng = np.random.default_rng(0)
    if name in FITTED:
        rows = {"vibration": [1.0, 2.5, 4.0], "duty": ["heavy", "light", "heavy"]}
        return actor.q_values({key: rows[key] for key in FITTED[name]}).ravel().tolist()
    value = actor.state_values if name.startswith("td") else actor.q_values
    space, frames = observed_by(name)
    stacks = [[draw(space, rng) for _ in range(frames)] for _ in range(3)]
    if name == "auto-memory":
        player = actor.start()
        for (obs,) in stacks:
            player.act(obs, reward=1)
        return player.q_values.tolist()
    return np.ravel([value(stack if frames > 1 else stack[0]) for stack in stacks]).tolist()


def counters(agent):
    return [agent.steps, agent.updates, agent.progress.episodes]


def record(name, folder):
    agent = load(name, folder)
    facts = {"counters": counters(agent), "values": values(name, agent)}
    facts["best"] = values(name, qlambda.Policy.load(folder))
    facts["last"] = values(name, qlambda.Policy.load(folder, last=True))
    go_on(name, agent, MORE_STEPS)
    return facts | {"later_counters": counters(agent), "later_values": values(name, agent)}


def store():
    shutil.copy(ROOT / "examples/machine.csv", ".")
    for name, (preset, env, settings) in RUNS.items():
        steps = 1150 if name == "dqn-chunks" else STEPS
        judging = {} if name.startswith("td") else {"eval_every": steps // 3, "eval_episodes": 2}
        qlambda.Agent(agent=preset, seed=3, out=name, **env, **settings, **judging).learn(steps)
    own = qlambda.Agent.for_spaces(vector(2), spaces.Discrete(2), n_envs=2, out=OWN_LOOP, **TARGET)
    go_on(OWN_LOOP, own, STEPS).save(OWN_LOOP)
    log = (ROOT / "examples/pump-log.csv").read_text().splitlines(keepends=True)
    Path("log.csv").write_text("".join(log[:313]))
    qlambda.fit("log.csv", FITTED["fitted-table"], out="fitted-table", approximator="table")
    unfinished = {**NETWORK, "steps": 60, "learning_rate_steps": 400}
    qlambda.fit("log.csv", FITTED["fitted-network"], out="fitted-network", **unfinished)
    command(f"{SWEEP} --steps {STEPS}")

    facts = {name: record(name, name) for name in [*RUNS, OWN_LOOP, *FITTED]}
    for run in sorted(Path("sweep").glob("*/*/*")):
        facts[run.as_posix()] = record("sweep", run)
    lines = [f"{json.dumps(name)}: {json.dumps(own)}" for name, own in facts.items()]
    Path("kinds.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for pattern in ["log.csv", "previous.bin", "*lock", "output.txt"]:
        for path in list(Path().rglob(pattern)):
            path.unlink()
    for name in ZIPPED:
        shutil.make_archive(name, "zip", name)
        shutil.rmtree(name)


if __name__ == "__main__":
    store()
