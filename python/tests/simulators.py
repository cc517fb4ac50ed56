"""Environments that misbehave, for sweeps. Tests copy this file to their working directory."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv


class Mortal(CartPoleEnv):
    """The first copy to reach `at` steps kills its process, or else the one that started that."""

    def __init__(self, mark, at=3500, victim="self"):
        super().__init__()
        self.mark, self.countdown, self.victim = Path(mark), at, victim

    def step(self, action):
        self.countdown -= 1
        if self.countdown == 0 and not self.mark.exists():
            self.mark.write_text(os.getcwd())
            # There is time for the last save to be sent.
            time.sleep(2 if self.victim == "parent" else 0)
            if self.victim == "parent":
                os.kill(os.getppid(), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


class Fragile(CartPoleEnv):
    """Fails in its first step, until a file named `mended` exists."""

    def __init__(self, how="raise"):
        super().__init__()
        self.how = how

    def step(self, action):
        if not Path("mended").exists():
            if self.how == "exit":
                os._exit(7)
            raise RuntimeError("the <b>valve</b> is stuck")
        return super().step(action)


class Lonely(CartPoleEnv):
    """Writes down when its process took its first and its latest step."""

    def step(self, action):
        with open(f"times-{os.getpid()}", "a") as file:
            print(time.time(), file=file)
        return super().step(action)


for kind in (Mortal, Fragile, Lonely):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=200)
