"""What an agent and a policy both do: give values and greedy actions."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlambda import _native
from qlambda._episodes import State, Step, carried
from qlambda._masks import read_masks
from qlambda._spaces import Spaces
from qlambda._tables import Table, cells_of, column_names, is_table, table

# Where the ε of Stable-Baselines3's DQN ends.
PREDICT_EPSILON = 0.05


class Acting:
    """Each method takes one observation or a batch of them.

    After `fit`, an observation is a row of features in their order, or a mapping or DataFrame
    that has them by name. Actions are then the log's own labels, and costs are given as costs.
    """

    _values: _native.Agent | _native.Policy
    _spaces: Spaces
    _names: _native.Names | None

    def q_values(self, obs: Any, mask: ArrayLike | None = None) -> NDArray[np.float64]:
        """The value of each action, in the reward's units. No action is left out for its mask.

        Factored actions have a value for each level of each entry in turn: that of the best action
        with this level, after the best that `mask` allows for the earlier entries. Candidates have
        one for each row, and -inf for rows that are absent.
        """
        spaces = self._spaces
        if spaces.lists and (other := self._for_lists(obs)) is not self:
            return other.q_values(obs, mask)
        flat, batch = self._flatten(obs)
        actions = spaces.actions
        masks = self._masks(obs, mask, batch) if actions.is_factored or actions.candidates else None
        if masks is None and self._values.needs_mask():
            masks = spaces.filled_rows(flat)
        values = self._values.q_values(flat, masks) if flat.size else np.zeros(0)
        values = self._signed(values).reshape(*batch, actions.count)
        if actions.candidates and not actions.candidates["is_array"]:
            return values[
                ..., : spaces.offered(flat.reshape(-1, spaces.width)).sum(-1).max(initial=0)
            ]
        return values

    def state_values(self, obs: Any, mask: ArrayLike | None = None) -> Any:
        """The best allowed action's value; for an agent with the setting `policy`, that policy's.

        Gives a float for one observation, and an array for a batch.
        """
        if self._spaces.lists and (other := self._for_lists(obs)) is not self:
            return other.state_values(obs, mask)
        flat, batch = self._flatten(obs)
        values = self._values.state_values(flat, self._masks(obs, mask, batch)) if flat.size else []
        return self._signed(np.array(values, np.float64)).reshape(batch)[()]

    def act(self, obs: Any, mask: ArrayLike | None = None) -> Any:
        """The best action that `mask` allows, in the action space's own numbering.

        Gives an int for one observation, and an array for a batch. After training with masks,
        a mask is required, unless the observation has an `action_mask` entry. A policy with
        `memory` acts through `start` or `predict` instead.
        """
        if self._spaces.lists and (other := self._for_lists(obs)) is not self:
            return other.act(obs, mask)
        flat, batch = self._flatten(obs)
        return self._labelled(self._best(flat, self._masks(obs, mask, batch)), batch)

    def _best(self, flat: NDArray[np.float32], masks: NDArray[np.bool_] | None) -> Any:
        return self._values.act(flat, masks) if flat.size else []

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
        reward: ArrayLike | None = None,
    ) -> tuple[Any, State | None]:
        """The action and the next state, as in Stable-Baselines3 and sb3-contrib.

        The state holds the `memory`, and with `frame_stack` the earlier frames, so this takes
        single ones. None begins an episode, and `episode_start` does so for some rows of a batch.
        With `observe_reward`, `reward` is that of each row's last action. Unless `deterministic`,
        5% of the actions are random, by NumPy's global generator.
        """
        step = self._step(observation, state, episode_start, deterministic, action_masks, reward)
        return step.action if self._spaces.actions.sizes else np.asarray(step.action), step.state

    def _step(
        self,
        obs: Any,
        state: State | None,
        episode_start: ArrayLike | None,
        deterministic: bool,
        mask: ArrayLike | None,
        reward: ArrayLike | None,
    ) -> Step:
        spaces, native = self._spaces, self._values
        if spaces.lists and (other := self._for_lists(obs)) is not self:
            return other._step(obs, state, episode_start, deterministic, mask, reward)
        if self._names and self._names.is_fitted and not deterministic:
            raise ValueError("a fitted policy keeps to its log, so it is always deterministic")
        frames, batch = self._frames(obs)
        width = native.state_width() if isinstance(native, _native.Policy) else 0
        if width and len(frames) > 1 and is_table(obs) and repeats_episodes(obs):
            raise ValueError(
                "each row of a batch is another episode, but `episode` repeats; give the rows to "
                "a player from `start` in turn, or the table to the `predict` command"
            )
        stacks, memory = carried(state, episode_start, frames, spaces.frames, width)
        masks, values = self._masks(obs, mask, batch, is_stack=False), None
        rewards = None
        if isinstance(native, _native.Policy) and reward is not None:
            rewards = self._rewards(reward, len(frames))
        # Only a player reads the values, and it has one row.
        if isinstance(native, _native.Policy) and (width or len(frames) == 1):
            actions, values = native.act_after(stacks.ravel(), masks, memory.ravel(), rewards)
        else:
            actions = self._best(stacks.ravel(), masks)
        if not deterministic:
            shape = len(frames), spaces.actions.count
            allowed = spaces.offered(frames) & (True if masks is None else masks.reshape(shape))
            random = spaces.actions.draw(np.random.random(shape) + allowed)
            is_random = np.random.random((len(frames), 1)) < PREDICT_EPSILON
            taken = np.where(is_random, random, np.reshape(actions, random.shape))
            actions = taken.ravel().tolist()
            if isinstance(native, _native.Policy) and width:
                for row in np.flatnonzero(is_random):
                    native.override_action(frames[row], memory[row], taken[row].tolist())
        kept = (stacks,) * (spaces.frames > 1) + (memory,) * (width > 0)
        return Step(self._labelled(actions, batch), kept or None, values, frames)

    def _frames(self, obs: Any) -> tuple[NDArray[np.float32], tuple[int, ...]]:
        """`[row, number]` of observations that are not stacked, and the batch's shape."""
        spaces = self._spaces
        if self._names and self._names.is_fitted:
            numbers, batch = self._flatten(obs)
        else:
            numbers = spaces.joined(obs)
            batch = numbers.shape[: numbers.ndim - len(spaces.shape)]
            if numbers.shape != (*batch, *spaces.shape) or len(batch) > 1:
                found, shape = numbers.shape, spaces.shape
                raise ValueError(f"the observation has shape {found}, but its space has {shape}")
        return np.ascontiguousarray(numbers).reshape(-1, spaces.width), batch

    def _rewards(self, reward: ArrayLike, rows: int) -> list[float]:
        given = np.asarray(reward, np.float64)
        rewards = given.reshape(-1) if given.ndim else np.full(rows, given)
        if len(rewards) != rows:
            raise ValueError(f"`reward` has {len(rewards)} numbers, but must have {rows}")
        return list(self._signed(rewards))

    def _numbers_of(self, action: Any) -> list[int]:
        """The reverse of `_labelled`, for one action."""
        actions, numbers = self._spaces.actions, None
        if self._names and self._names.is_fitted:
            labels = self._names.actions()
            numbers = [actions.first + labels.index(action)] if action in labels else None
        elif isinstance(self._values, _native.Policy):
            numbers = self._values.encode_action(actions.entries_of(action))
        if numbers is None:
            raise ValueError(f"there is no action {action!r:.100}")
        return numbers

    def _labelled(self, actions: Any, batch: tuple[int, ...]) -> Any:
        """From the engine's numbers to what the environment or the log calls the actions."""
        if self._names and self._names.is_fitted:
            labels = self._names.actions()
            places = (np.asarray(actions, np.int64) - self._spaces.actions.first).tolist()
            chosen = [labels[place] for place in places]
            return np.array(chosen, None if chosen else np.int64) if batch else chosen[0]
        if self._spaces.actions.sizes:
            return self._spaces.actions.decode(self._spaces.actions.group(actions, batch))
        return np.asarray(actions, np.int64) if batch else int(actions[0])

    def _for_lists(self, obs: Any) -> "Acting":
        """Itself, or if the lists in `obs` do not fit, the same values with room for them."""
        needed = self._spaces.capacities_for(obs)
        return self if needed == self._spaces.capacities else self._for_capacities(needed)

    def _for_capacities(self, capacities: list[int]) -> "Acting":
        raise NotImplementedError

    def _masks(
        self, obs: Any, mask: Any, batch: tuple[int, ...] = (), *, is_stack: bool = True
    ) -> NDArray[np.bool_] | None:
        if self._names and mask is None and is_table(obs) and has_mask_columns(obs):
            columns = self._names.masks(as_rows(obs)[0])
            given = [column or [True] * (batch[0] if batch else 1) for column in columns]
            mask = np.transpose(given).reshape(*batch, -1)
        mask = self._spaces.mask_in(obs, is_stack=is_stack) if mask is None else mask
        if mask is None:
            return None
        rows = self._spaces.candidate_counts(obs)
        return read_masks(self._spaces.actions, mask, batch, rows).flatten()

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
        columns, is_batch = as_rows(obs)
        flat, cautions = self._names.encode(columns)
        for caution in cautions:
            warnings.warn(caution, RuntimeWarning, stacklevel=4)
        return flat, (flat.size // self._spaces.width,) if is_batch else ()


def as_rows(obs: Any) -> tuple[Table, bool]:
    """A table of one observation or many, and whether it is the latter."""
    if hasattr(obs, "columns") or all(np.ndim(cells) for _, cells in obs.items()):
        return table(obs), True
    return table({name: [cell] for name, cell in obs.items()}), False


def repeats_episodes(table: Any) -> bool:
    names = [name for name in column_names(table) if str(name).lower() == "episode"]
    return any(len(set(cells := list(cells_of(table, name)))) < len(cells) for name in names)


def has_mask_columns(obs: Any) -> bool:
    names = column_names(obs) if hasattr(obs, "columns") else obs.keys()
    return any(str(name).lower().startswith("mask") for name in names)
