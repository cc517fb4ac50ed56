"""What an agent and a policy both do: give values and greedy actions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlambda import _native
from qlambda._spaces import Spaces


class Acting:
    """Each method takes one observation or a batch of them."""

    _values: _native.Agent | _native.Policy
    _spaces: Spaces

    def q_values(self, obs: ArrayLike) -> NDArray[np.float64]:
        """The value of each action, in the reward's units. It is never masked."""
        flat, batch = self._spaces.flatten(obs)
        values = self._values.q_values(flat) if flat.size else np.zeros(0)
        return values.reshape(*batch, self._spaces.actions[0])

    def state_values(self, obs: ArrayLike, mask: ArrayLike | None = None) -> Any:
        """The best allowed action's value; for an agent with the setting `policy`, that policy's.

        Gives a float for one observation, and an array for a batch.
        """
        flat, batch = self._spaces.flatten(obs)
        values = self._values.state_values(flat, self._spaces.flatten_mask(mask, batch))
        return np.array(values, np.float64) if batch else np.float64(values[0])

    def act(self, obs: ArrayLike, mask: ArrayLike | None = None) -> Any:
        """The best action that `mask` allows, in the action space's own numbering.

        Gives an int for one observation, and an array for a batch. After training with masks,
        a mask is required.
        """
        flat, batch = self._spaces.flatten(obs)
        actions = self._values.act(flat, self._spaces.flatten_mask(mask, batch))
        return np.array(actions, np.int64) if batch else actions[0]
