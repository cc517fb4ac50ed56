"""PyTorch's steps a second on Pong, on its best device: `pong_torch.py dqn|pqn eager|compiled`.

`dqn` is the `atari` workload, with its replay kept on the device. `pqn` has the shapes of
qlambda's preset. Both step the same emulator as qlambda does.
"""

import sys

import torch
from ale_py.vector_env import AtariVectorEnv
from torch import nn
from torch.nn import functional
from workloads import PQN, WORKLOADS, steps_per_second

WORK = WORKLOADS["atari"]
DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
IS_COMPILED = sys.argv[2] == "compiled"


class ChannelNorm(nn.Module):
    def forward(self, maps):
        return functional.layer_norm(maps.movedim(1, -1), maps.shape[1:2]).movedim(-1, 1)


def network(actions, is_normalized):
    layers, channels = [], 4
    for outputs, kernel, stride in WORK.conv:
        layers += [nn.Conv2d(channels, outputs, kernel, stride)]
        layers += [ChannelNorm()] * is_normalized + [nn.ReLU()]
        channels = outputs
    layers += [nn.Flatten(), nn.Linear(channels * 7 * 7, 512)]
    layers += [ChannelNorm()] * is_normalized + [nn.ReLU(), nn.Linear(512, actions)]
    return nn.Sequential(*layers).to(DEVICE)


def fast(function):
    return torch.compile(function, mode="reduce-overhead") if IS_COMPILED else function


class Learner:
    def __init__(self, lanes, is_normalized, loss):
        self.env = AtariVectorEnv("pong", lanes, repeat_action_probability=0.25)
        self.seen = torch.as_tensor(self.env.reset(seed=0)[0], device=DEVICE)
        self.actions = int(self.env.single_action_space.n)
        self.online = network(self.actions, is_normalized)
        self.optimizer = torch.optim.Adam(self.online.parameters(), WORK.learning_rate, fused=True)
        self.values = fast(lambda frames: self.online(frames / 255))
        self.loss = fast(loss)

    def taken(self, frames, actions):
        return self.online(frames / 255).gather(1, actions[:, None])[:, 0]

    def step(self):
        """The frames, their best value, the actions, rewards and discounts."""
        with torch.no_grad():
            best, actions = self.values(self.seen).max(1)
        explores = torch.rand(len(actions), device=DEVICE) < WORK.epsilon
        actions = torch.where(explores, torch.randint_like(actions, self.actions), actions)
        frames, reward, ended, _, _ = self.env.step(actions.cpu().numpy())
        before, self.seen = self.seen, torch.as_tensor(frames, device=DEVICE)
        numbers = (
            torch.as_tensor(own, dtype=torch.float32) for own in (reward, ~ended * WORK.gamma)
        )
        return before, best, actions, *(own.to(DEVICE) for own in numbers)

    def update(self, *batch):
        self.optimizer.zero_grad()
        self.loss(*batch).backward()
        nn.utils.clip_grad_norm_(self.online.parameters(), 10)
        self.optimizer.step()


def dqn():
    def loss(frames, actions, rewards, discounts, next_frames):
        with torch.no_grad():
            targets = rewards + discounts * target(next_frames / 255).amax(1)
        return functional.huber_loss(learner.taken(frames, actions), targets)

    learner = Learner(1, False, loss)
    target, replay, steps = network(learner.actions, False), None, 0
    while True:
        frames, _, *rest = learner.step()
        row = frames, *rest, learner.seen
        replay = replay or [own.new_empty(WORK.capacity, *own.shape[1:]) for own in row]
        for column, own in zip(replay, row, strict=True):
            column[steps % WORK.capacity] = own[0]
        steps += 1
        if steps % WORK.target_every == 0:
            target.load_state_dict(learner.online.state_dict())
        if steps > WORK.warmup and steps % WORK.train_every == 0:
            rows = torch.randint(min(steps, WORK.capacity), (WORK.batch,), device=DEVICE)
            learner.update(*(column[rows] for column in replay))
            yield WORK.train_every


def pqn():
    def loss(frames, actions, targets):
        return functional.mse_loss(learner.taken(frames, actions), targets)

    learner = Learner(PQN["n_envs"], True, loss)
    while True:
        rollout = [learner.step() for _ in range(PQN["train_freq"])]
        frames, best, actions, rewards, discounts = map(torch.stack, zip(*rollout, strict=True))
        with torch.no_grad():
            later = value = learner.values(learner.seen).amax(1)
        targets = torch.empty_like(rewards)
        for step in reversed(range(len(rewards))):
            later = rewards[step] + discounts[step] * torch.lerp(value, later, PQN["td_lambda"])
            targets[step], value = later, best[step]
        columns = [own.flatten(0, 1) for own in (frames, actions, targets)]
        for _ in range(PQN["gradient_steps"] * PQN["batch_size"] // targets.numel()):
            for rows in torch.randperm(targets.numel(), device=DEVICE).split(PQN["batch_size"]):
                learner.update(*(column[rows] for column in columns))
        yield targets.numel()


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {DEVICE}", file=sys.stderr)
    print(f"{steps_per_second({'dqn': dqn, 'pqn': pqn}[sys.argv[1]]()):.0f}")
