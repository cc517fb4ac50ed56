"""Value-based reinforcement learning that is fast on a CPU and repeats to the bit."""

from qlambda import _textbook
from qlambda._agent import Agent
from qlambda._episodes import Player
from qlambda._explanation import Explanation
from qlambda._fit import fit
from qlambda._mdp import Mdp
from qlambda._native import DivergenceError, __version__
from qlambda._policy import Policy
from qlambda._results import Evaluation, Finding, Progress
from qlambda._solve import Solution, solve
from qlambda._text import encode_text

__all__ = [
    "Agent",
    "DivergenceError",
    "Evaluation",
    "Explanation",
    "Finding",
    "Mdp",
    "Player",
    "Policy",
    "Progress",
    "Solution",
    "__version__",
    "encode_text",
    "fit",
    "solve",
]

_textbook.register()
