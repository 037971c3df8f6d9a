"""Counts the samples that several workers have in common, and weighs that against chance."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.analysis.rows import distinct


@dataclass(frozen=True)
class Repeats:
    """How the values of one pass repeat, within workers and between them.

    Attributes
    ----------
    yielded, own
        For each worker that yielded anything: how many values, and how many distinct ones.
    shared
        The number of distinct values that more than one worker has.
    is_shared
        For each value given, whether it is one of those.
    chance
        A bound on the probability that so many repeats fall between workers, and so few within
        them, if the data simply repeats.
    """

    workers: list[int]
    yielded: NDArray[np.intp]
    own: NDArray[np.intp]
    distinct: int
    shared: int
    is_shared: NDArray[np.bool_]
    chance: float

    @property
    def total(self) -> int:
        return int(self.yielded.sum())

    @property
    def inner_share(self) -> float:
        """The share of values that repeat one from the same worker."""
        return 1 - int(self.own.sum()) / self.total


def count_repeats(values: NDArray[Any], workers: NDArray[Any]) -> Repeats | None:
    """None if no value occurs in two workers."""
    if len(distinct(values)) == len(values):
        return None
    order = np.argsort(values)
    ordered = values[order]
    value_ids = np.empty(len(values), dtype=np.int64)
    value_ids[order] = np.cumsum(np.append(False, ordered[1:] != ordered[:-1]))
    width = int(workers.max()) + 1
    cells = np.sort(value_ids * width + workers)
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    cell_sizes = np.diff(starts, append=len(cells))
    cell_values, cell_workers = np.divmod(cells[starts], width)
    holders = np.bincount(cell_values)
    if holders.max() < 2:
        return None

    yielded = np.bincount(workers)
    active = np.flatnonzero(yielded)
    # A placeholder that occurs everywhere says nothing about the split, and would drown the rest.
    copies = np.bincount(value_ids)
    rare = copies <= len(active)
    pairs, inner = _pairs(copies[rare]), _pairs(cell_sizes[rare[cell_values]])
    expected = 1 - _pairs(yielded) / _pairs(np.array([len(values)]))
    return Repeats(
        workers=active.tolist(),
        yielded=yielded[active],
        own=np.bincount(cell_workers)[active],
        distinct=len(holders),
        shared=int((holders > 1).sum()),
        is_shared=(holders > 1)[value_ids],
        chance=_tail(pairs - inner, pairs, expected),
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
