"""Counts the samples that several groups have in common, and weighs that against chance."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.analysis.rows import distinct

NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Repeats:
    """How values repeat within groups and between them. The groups may be workers or ranks.

    Attributes
    ----------
    groups, sizes, own
        The groups that have any value; for each, how many values, and how many distinct ones.
    shared
        The number of distinct values that more than one group has.
    is_shared
        For each value given, whether it is one of those.
    rate_within, rate_between
        The share of equal pairs among all pairs from one group, and among those from two.
    chance
        A bound on the probability that so many repeats fall between groups, and so few within
        them, if the data simply repeats.
    """

    groups: list[int]
    sizes: NDArray[np.intp]
    own: NDArray[np.intp]
    distinct: int
    shared: int
    is_shared: NDArray[np.bool_]
    rate_within: float
    rate_between: float
    chance: float

    @property
    def total(self) -> int:
        return int(self.sizes.sum())

    @property
    def inner_share(self) -> float:
        """The share of values that repeat one from the same group."""
        return 1 - int(self.own.sum()) / self.total


def count_repeats(values: NDArray[Any], groups: NDArray[Any]) -> Repeats | None:
    """`groups` numbers each value's group from 0. None if no value occurs in two of them."""
    if len(distinct(values)) == len(values):
        return None
    value_ids = np.unique(values, return_inverse=True)[1].astype(np.int64, copy=False)
    width = int(groups.max()) + 1
    cells = np.sort(value_ids * width + groups)
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    cell_sizes = np.diff(starts, append=len(cells))
    cell_values, cell_groups = np.divmod(cells[starts], width)
    holders = np.bincount(cell_values)
    if holders.max() < 2:
        return None

    sizes = np.bincount(groups)
    active = np.flatnonzero(sizes)
    # A placeholder that occurs everywhere says nothing about the split, and would drown the rest.
    copies = np.bincount(value_ids)
    rare = copies <= len(active)
    pairs, inner = _pairs(copies[rare]), _pairs(cell_sizes[rare[cell_values]])
    within, overall = _pairs(sizes), _pairs(np.array([len(values)]))
    return Repeats(
        groups=active.tolist(),
        sizes=sizes[active],
        own=np.bincount(cell_groups)[active],
        distinct=len(holders),
        shared=int((holders > 1).sum()),
        is_shared=(holders > 1)[value_ids],
        rate_within=_pairs(cell_sizes) / max(within, 1),
        rate_between=(_pairs(copies) - _pairs(cell_sizes)) / (overall - within),
        chance=_tail(pairs - inner, pairs, 1 - within / overall),
    )


def _pairs(sizes: NDArray[Any]) -> int:
    return int((sizes.astype(np.int64) * (sizes - 1) // 2).sum())


def _tail(hits: int, trials: int, probability: float) -> float:
    """Chernoff's bound on at least so many hits; exact when all trials hit."""
    if not trials or hits <= trials * probability:
        return 1.0
    rate = hits / trials
    divergence = rate * math.log(rate / probability)
    if rate < 1:
        divergence += (1 - rate) * math.log((1 - rate) / (1 - probability))
    return math.exp(-trials * divergence)


def common_sequence(values: NDArray[Any], workers: NDArray[Any]) -> NDArray[Any] | None:
    """The values that every worker began with, if no two workers ever disagree."""
    sequences = [values[workers == worker] for worker in distinct(workers)]
    shortest = min(sequences, key=len)
    same = all(np.array_equal(sequence[: len(shortest)], shortest) for sequence in sequences)
    return shortest if same else None


def is_irregular(sequence: NDArray[np.uint64]) -> bool:
    """Too disorderly for two workers to agree on it by chance, or because the data is periodic."""
    head = sequence[:4096]
    steps = head[:-1] * np.uint64(3) + head[1:]
    return len(head) >= 32 and len(distinct(steps)) > 2 * len(distinct(head))
