"""Where a fault lies: from rows of `samples` to a finding's indices, workers and batches."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.recording import Recording
from loaderlens.model.tables import NO_INDEX, UNKNOWN_WORKER

Rows = NDArray[np.intp]
"""Row numbers in a table of the recording. They are not the dataset's indices."""
AnyRows = NDArray[np.integer] | Sequence[int] | slice
Key = TypeVar("Key")
Item = TypeVar("Item")


class Places(TypedDict):
    """The lists of a `Finding` that say where."""

    indices: list[Any]
    workers: list[int]
    batches: list[tuple[int, int]]
    rows: list[int]


def locate(recording: Recording, rows: AnyRows = (), *, fetches: AnyRows = ()) -> Places:
    """Where these rows of `samples` lie; `fetches` adds batches and workers. All are distinct."""
    where = distinct(as_rows(recording, rows))
    table = recording.fetches
    touched = np.zeros(len(table), dtype=bool)
    touched[recording.samples.fetch[where]] = True
    touched[fetches if isinstance(fetches, slice) else np.asarray(fetches, dtype=np.intp)] = True
    workers = distinct(table.worker[touched])
    touched &= table.batch >= 0
    # Epoch and batch in one number, so that one sort finds the distinct pairs.
    pairs = distinct(table.epoch[touched].astype(np.int64) << 32 | table.batch[touched])
    return Places(
        indices=distinct_indices(recording, where),
        workers=workers[workers != UNKNOWN_WORKER].tolist(),
        batches=list(zip((pairs >> 32).tolist(), (pairs & 0xFFFFFFFF).tolist(), strict=True)),
        rows=where.tolist(),
    )


def distinct_indices(recording: Recording, rows: AnyRows) -> list[Any]:
    """The dataset indices at these rows, each once, whole numbers first and in order."""
    where = as_rows(recording, rows)
    numbers = distinct(recording.samples.index[where])
    labels = distinct(recording.samples.index_label[where])
    others = [recording.label(label) for label in labels[labels >= 0].tolist()]
    return [*numbers[numbers != NO_INDEX].tolist(), *others]


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """`numpy.unique`, which since numpy 2.3 hashes, and is then far slower than a sort."""
    ordered = values if np.all(values[1:] >= values[:-1]) else np.sort(values)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items of each key, both in the order given."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def as_rows(recording: Recording, rows: AnyRows) -> Rows:
    if isinstance(rows, slice):
        return np.arange(*rows.indices(len(recording.samples)))
    return np.asarray(rows, dtype=np.intp)


def rows_of_fetches(recording: Recording, fetches: NDArray[Any] | Sequence[int]) -> Rows:
    chosen = np.zeros(len(recording.fetches), dtype=bool)
    chosen[np.asarray(fetches, dtype=np.intp)] = True
    return np.flatnonzero(chosen[recording.samples.fetch])
