"""Compares recurrent cells in PyTorch, on what a value function must remember: `cells.py [SEED]`.

Each cell has a state of 128 numbers, and the place that it has in qlambda's network. It takes 1,500
updates on about 512 steps each. The table gives its accuracy over the last 300, and its weights,
each of which is one multiplication in each step.
"""

import math
import sys

import torch
from torch import nn
from torch.nn.functional import layer_norm, one_hot

HIDDEN, WIDTH, UPDATES, SCORED = 64, 128, 1_500, 300


def delay():
    """The symbol of 32 steps ago. A task gives inputs, labels and which count, as [step, row]."""
    symbols = torch.randint(4, (104, 5))
    return one_hot(symbols, 4).float(), symbols.roll(32, 0), torch.arange(104) >= 32


def cue():
    """The sign that came before 400 steps of noise."""
    inputs, signs = torch.zeros(401, 2, 4), torch.randint(2, (2,))
    inputs[:, :, 1:3], inputs[0, :, 0], inputs[-1, :, 3] = torch.randn(401, 2, 2), 2 * signs - 1, 1
    return inputs, signs.expand(401, 2), torch.arange(401) == 400


def latch():
    """The last of some rare symbols."""
    symbols, are_shown = torch.randint(4, (200, 3)), torch.rand(200, 3) < 0.03
    are_shown[0] = True
    last = (are_shown * torch.arange(200)[:, None]).cummax(0).values
    inputs = one_hot(symbols, 4).float() * are_shown[..., None]
    return inputs, symbols.gather(0, last), torch.arange(200) >= 0


class Scan(torch.autograd.Function):
    """h[t] = factors[t] × h[t − 1] + terms[t]"""

    @staticmethod
    def run(factors, terms):
        factors, states = factors.detach().resolve_conj().numpy(), terms.detach().numpy().copy()
        for time in range(1, len(states)):
            states[time] += factors[time] * states[time - 1]
        return torch.from_numpy(states)

    @staticmethod
    def forward(context, factors, terms):
        states = Scan.run(factors, terms)
        context.save_for_backward(factors, states)
        return states

    @staticmethod
    def backward(context, gradient):
        factors, states = context.saved_tensors
        totals = Scan.run(factors.conj().roll(-1, 0).flip(0), gradient.flip(0)).flip(0)
        return totals * torch.cat([0 * states[:1], states[:-1]]).conj(), totals


class Gru(nn.GRU):
    def __init__(self):
        super().__init__(HIDDEN, WIDTH)

    def forward(self, inputs):
        return super().forward(inputs)[0]


class MinGru(nn.Linear):
    """With timescales from 1 to 1,000 steps at the start, which it needs for any of the tasks."""

    def __init__(self):
        super().__init__(HIDDEN, 2 * WIDTH)

    def forward(self, inputs):
        values, logits = super().forward(inputs).chunk(2, -1)
        gates = (logits - torch.logspace(0, 3, WIDTH).log()).sigmoid()
        return Scan.apply(1 - gates, gates * values)


class Lru(nn.Linear):
    def __init__(self):
        super().__init__(HIDDEN, WIDTH)
        radii = torch.empty(WIDTH // 2).uniform_(0.9**2, 0.999**2).sqrt()
        self.decays = nn.Parameter(radii.log().neg().log())
        self.angles = nn.Parameter(math.pi * torch.rand(WIDTH // 2))

    def forward(self, inputs):
        radii = self.decays.exp().neg().exp()
        terms = torch.complex(*super().forward(inputs).chunk(2, -1)) * (1 - radii**2).sqrt()
        states = Scan.apply(torch.polar(radii, self.angles).expand_as(terms), terms)
        return torch.cat([states.real, states.imag], -1)


class Qlambda(nn.Linear):
    """As `Units` in qlambda-nn."""

    def __init__(self):
        super().__init__(HIDDEN, WIDTH)
        holders, turners = torch.ones(WIDTH // 8), torch.arange(3 * WIDTH // 8)
        timescales = 4 * 16 ** (turners * 0.618034 % 1)
        angles = torch.cat([0 * holders, math.pi * (turners + 0.5) / len(turners)])
        self.turns = torch.polar(torch.ones(1), angles)
        self.gains = torch.cat([holders, (2 * timescales).sqrt()])
        self.slopes = torch.cat([8 * holders, torch.ones(len(turners))])
        self.biases = -torch.cat([torch.logspace(0, 3, len(holders)), timescales]).log()

    def forward(self, inputs):
        values, logits = super().forward(inputs).chunk(2, -1)
        gates = (self.slopes * logits + self.biases).sigmoid()
        states = Scan.apply((1 - gates) * self.turns, (gates * self.gains * values).cfloat())
        return torch.cat([states.real, states.imag], -1)


def accuracy(cell, task):
    sizes = (4, HIDDEN), (WIDTH, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, 4)
    first, read, second, last = layers = nn.ModuleList(nn.Linear(*size) for size in sizes)
    optimizer, scores = torch.optim.Adam([*layers.parameters(), *cell.parameters()], 1e-3), []
    for _ in range(UPDATES):
        inputs, labels, counts = task()
        hidden = layer_norm(first(inputs), [HIDDEN]).relu()
        hidden = (hidden + read(cell(hidden)))[counts].relu()
        outputs = last(layer_norm(second(hidden), [HIDDEN]).relu())
        optimizer.zero_grad()
        (outputs - one_hot(labels[counts], 4)).square().mean().backward()
        optimizer.step()
        scores.append((outputs.argmax(-1) == labels[counts]).float().mean())
    return sum(scores[-SCORED:]) / SCORED


def main():
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(int(sys.argv[1]) if sys.argv[1:] else 100)
    print("| Cell | Delay | Cue | Latch | Weights |\n|---|---|---|---|---|")
    for make in (Qlambda, Lru, MinGru, Gru):
        scores = [f"{accuracy(make(), task):.2f}" for task in (delay, cue, latch)]
        weights = sum(array.numel() for array in make().parameters())
        print(f"| {make.__name__} | {' | '.join(scores)} | {weights:,} |", flush=True)


if __name__ == "__main__":
    main()
