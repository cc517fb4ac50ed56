"""Value-based reinforcement learning that is fast on a CPU and repeats to the bit."""

from qlambda import _textbook
from qlambda._agent import Agent
from qlambda._fit import fit
from qlambda._mdp import Mdp
from qlambda._native import DivergenceError, __version__
from qlambda._policy import Policy
from qlambda._results import Evaluation, Progress
from qlambda._solve import Solution, solve

__all__ = [
    "Agent",
    "DivergenceError",
    "Evaluation",
    "Mdp",
    "Policy",
    "Progress",
    "Solution",
    "__version__",
    "fit",
    "solve",
]

_textbook.register()
