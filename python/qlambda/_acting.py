"""What an agent and a policy both do: give values and greedy actions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlambda import _native
from qlambda._spaces import Spaces
from qlambda._tables import is_table, table


class Acting:
    """Each method takes one observation or a batch of them.

    After `fit`, an observation is a row of features in their order, or a mapping or DataFrame
    that has them by name. Actions are then the log's own labels, and costs are given as costs.
    """

    _values: _native.Agent | _native.Policy
    _spaces: Spaces
    _names: _native.Names | None

    def q_values(self, obs: Any) -> NDArray[np.float64]:
        """The value of each action, in the reward's units. It is never masked."""
        flat, batch = self._flatten(obs)
        values = self._values.q_values(flat) if flat.size else np.zeros(0)
        return self._signed(values).reshape(*batch, self._spaces.actions[0])

    def state_values(self, obs: Any, mask: ArrayLike | None = None) -> Any:
        """The best allowed action's value; for an agent with the setting `policy`, that policy's.

        Gives a float for one observation, and an array for a batch.
        """
        flat, batch = self._flatten(obs)
        values = self._values.state_values(flat, self._spaces.flatten_mask(mask, batch))
        return self._signed(np.array(values, np.float64)).reshape(batch)[()]

    def act(self, obs: Any, mask: ArrayLike | None = None) -> Any:
        """The best action that `mask` allows, in the action space's own numbering.

        Gives an int for one observation, and an array for a batch. After training with masks,
        a mask is required.
        """
        flat, batch = self._flatten(obs)
        actions: list[Any] = self._values.act(flat, self._spaces.flatten_mask(mask, batch))
        if self._names and self._names.is_fitted:
            labels = self._names.actions()
            actions = [labels[action - self._spaces.actions[1]] for action in actions]
        return np.array(actions, None if actions else np.int64) if batch else actions[0]

    def _signed(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return 0.0 - values if self._names and self._names.has_costs else values

    def _flatten(self, obs: Any) -> tuple[NDArray[np.float32], tuple[int, ...]]:
        if not self._names or not (self._names.is_fitted or is_table(obs)):
            return self._spaces.flatten(obs)
        features = self._names.features
        if not is_table(obs):
            rows = obs if isinstance(obs, np.ndarray) else np.asarray(obs, object)
            if len(features) == 1 and rows.shape[-1:] != (1,):
                rows = rows[..., None]
            if rows.shape[-1:] != (len(features),) or rows.ndim > 2:
                raise ValueError(f"an observation has shape {rows.shape}, but needs {features}")
            obs = {name: rows[..., at] for at, name in enumerate(features)}
        if hasattr(obs, "columns") or all(np.ndim(cells) for _, cells in obs.items()):
            flat = self._names.encode(table(obs))
            return flat, (flat.size // int(np.prod(self._spaces.shape)),)
        return self._names.encode(table({name: [cell] for name, cell in obs.items()})), ()
