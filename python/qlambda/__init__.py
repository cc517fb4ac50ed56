"""Value-based reinforcement learning that is fast on a CPU and repeats to the bit."""

from qlambda import _textbook
from qlambda._agent import Agent
from qlambda._native import DivergenceError, __version__
from qlambda._policy import Policy
from qlambda._results import Evaluation, Progress

__all__ = ["Agent", "DivergenceError", "Evaluation", "Policy", "Progress", "__version__"]

_textbook.register()
