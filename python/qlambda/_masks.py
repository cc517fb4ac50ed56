"""Action masks in each form that users give, as the engine's: one switch for each value."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlambda._actions import Actions
from qlambda._native import BadOutput
from qlambda._values import as_numbers

Switches = NDArray[np.bool_]


def read_masks(actions: Actions, mask: Any, batch: tuple[int, ...] = (), rows: Any = 0) -> Switches:
    """A single mask serves a whole batch. `rows` counts the candidates of each `Sequence`."""
    shape = (*batch, actions.count)
    if batch and (actions.sizes or actions.is_listed) and isinstance(mask, list | tuple):
        with suppress(ValueError):
            pairs = zip(mask, np.broadcast_to(rows, batch), strict=True)
            return np.array([read_masks(actions, one, (), count) for one, count in pairs])
    array = of_entries(actions, mask, batch) if actions.sizes else as_mask(mask)
    if actions.is_listed and array.ndim:
        if array.shape[-1] < np.max(rows):
            found = array.shape[-1]
            raise BadOutput(
                f"the action mask has {found} entries, but there are {np.max(rows)} rows"
            )
        given, array = (
            array[..., : actions.count],
            np.zeros((*array.shape[:-1], actions.count), bool),
        )
        array[..., : given.shape[-1]] = given
    if array.shape == shape:
        return array
    if array.shape == (1, *shape):
        return np.asarray(array[0])
    if array.shape == shape[-1:]:
        return np.broadcast_to(array, shape)
    if actions.is_factored and array.shape[-1:] == (math.prod(actions.sizes),):
        raise BadOutput('this mask names whole combinations, which needs action_head="joint"')
    levels = f", or the entries' {sum(actions.sizes)} levels in turn" if actions.sizes else ""
    levels = ": a switch for each level of each entry" if actions.is_factored else levels
    raise BadOutput(f"the action mask has shape {array.shape}, but must have {shape}{levels}")


def names_combinations(actions: Actions, mask: Any) -> bool:
    """Whether one mask of factored actions has a switch for each combination."""
    return math.prod(actions.sizes) == of_entries(actions, mask, ()).size != actions.count


def of_entries(actions: Actions, mask: Any, batch: tuple[int, ...]) -> Switches:
    """Reads Gymnasium's nested masks, sb3-contrib's row of them, or one of combinations."""
    sizes = actions.sizes
    if isinstance(mask, list) and sizes == (2, 2) and lengths(mask) == [2, 2]:
        raise BadOutput(
            f"the action mask {mask} can be read in two ways; give a tuple with a mask for "
            "each entry, or a NumPy array with an axis for each"
        )
    is_nested = isinstance(mask, Mapping) or (isinstance(mask, tuple) and has_inner(mask))
    if isinstance(mask, list) and has_inner(mask):
        is_nested = len(set(sizes)) > 1 and lengths(mask) == list(sizes)
    if is_nested:
        array = nested_levels(actions, mask)
    else:
        array = as_mask(mask)
        if array.shape == (*batch, *sizes):
            return array.reshape(*batch, math.prod(sizes))
        if array.shape[:-2] in ((), batch) and array.shape[-2:] == (len(sizes), *set(sizes)):
            array = array.reshape(*array.shape[:-2], sum(sizes))
    if actions.is_factored or array.shape[-1:] != (sum(sizes),):
        return array
    return np.asarray(array[..., actions.switches].all(-2))


def lengths(mask: list[Any]) -> list[int | None]:
    """Of each part that is a plain row."""
    return [
        len(one) if isinstance(one, list | tuple | np.ndarray) and not has_inner(one) else None
        for one in mask
    ]


def has_inner(mask: Iterable[Any]) -> bool:
    return any(
        part is None or isinstance(part, Mapping | tuple | list) or np.ndim(part) for part in mask
    )


def nested_levels(actions: Actions, mask: Any) -> Switches:
    """All entries' levels in turn, from a mask with the parts of the action space."""
    parts, sizes, arrays = actions.grid.get("parts"), list(actions.sizes), []
    for part in (
        parts if parts and not isinstance(mask, list) else [{"path": [], "shape": [len(sizes)]}]
    ):
        try:
            own = reduce(getitem, part["path"], mask)
        except (LookupError, TypeError):
            path = ".".join(map(str, part["path"]))
            raise BadOutput(f"the action mask has no part {path}: {mask!r:.200}") from None
        count = math.prod(part["shape"])
        arrays += part_levels(own, sizes[:count], len(actions.sizes) - len(sizes))
        del sizes[:count]
    batch = max((array.shape[:-1] for array in arrays), key=len)
    if any(array.shape[:-1] not in ((), batch) for array in arrays):
        raise BadOutput(f"the parts of the action mask are not of one batch: {mask!r:.200}")
    return np.concatenate([np.broadcast_to(one, (*batch, one.shape[-1])) for one in arrays], -1)


def part_levels(mask: Any, sizes: list[int], first_entry: int) -> list[Switches]:
    """As in Gymnasium, None leaves entries free."""
    if mask is None:
        return [np.ones(sum(sizes), np.bool_)]
    if not (isinstance(mask, tuple | list) and has_inner(mask) and len(sizes) > 1):
        array = as_mask(mask[0] if isinstance(mask, tuple) and has_inner(mask) else mask)
        if len(sizes) > 1 and array.shape[-2:] == (len(sizes), *set(sizes)):
            array = array.reshape(*array.shape[:-2], sum(sizes))
        if array.shape[-1:] != (sum(sizes),):
            raise BadOutput(
                f"the mask of the action's entry {first_entry} has shape {array.shape}, but needs "
                f"a switch for each of {sum(sizes)} levels"
            )
        return [array]
    share, rest = divmod(len(sizes), len(mask))
    if rest:
        raise BadOutput(f"the action mask has {len(mask)} parts for {len(sizes)} entries")
    firsts = range(0, len(sizes), share)
    inner = (
        part_levels(one, sizes[at : at + share], first_entry + at)
        for at, one in zip(firsts, mask, strict=True)
    )
    return [array for arrays in inner for array in arrays]


def as_mask(mask: Any) -> Switches:
    if getattr(mask, "dtype", None) == np.bool_:
        # To NumPy any byte but 0 is true, while the engine takes only 1.
        return np.asarray(np.asarray(mask).view(np.uint8) != 0)
    numbers = as_numbers(mask, np.float64, "action mask")
    # A mask of 0 and -inf, meant for adding to values, would be read the wrong way round.
    if not {0.0, 1.0}.issuperset(numbers.ravel().tolist()):
        raise BadOutput(f"an action mask holds 1 for allowed and 0 for not, but this is {mask}")
    return numbers.astype(np.bool_)
