"""The wording that all findings share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.columns import MAIN, UNKNOWN_WORKER
from loaderlens.model.recording import Recording
from loaderlens.model.text import safe_repr
from loaderlens.model.wording import join, plural
from loaderlens.rules.places import AnyRows, as_rows, distinct, distinct_indices

_SHORTEST_RANGE = 4


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def percent(share: float) -> str:
    """A share between 0 and 1, never rounded to nothing or to everything."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def duration(seconds: float) -> str:
    """``40 µs``, ``3.2 ms``, ``0.5 s``, ``12 min``."""
    if seconds >= 120:
        return f"{seconds / 60:,.0f} min"
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    amount = seconds * scale
    return f"{amount:.0f} {unit}" if amount >= 9.95 else f"{amount:.2g} {unit}"


def capital(text: str) -> str:
    """Start a sentence. Unlike `str.capitalize`, this leaves the rest alone."""
    return text[:1].upper() + text[1:]


def listing(values: Iterable[Any], limit: int = 8) -> str:
    """Values in the order given, with runs as ranges, such as ``4, 9 and 900 more``."""
    items = values if isinstance(values, list | np.ndarray) else list(values)
    if len(items) and isinstance(items[0], int | np.integer):
        try:
            numbers = np.asarray(items)
        except ValueError:
            numbers = np.empty(0, dtype=object)
        if numbers.dtype.kind in "iu":
            return _number_listing(numbers, limit)
    shown = [safe_repr(item, 60) for item in items[:limit]]
    rest = [f"{len(items) - limit:,} more"] if len(items) > limit else []
    return join(shown + rest, limit + 1)


def _number_listing(numbers: NDArray[Any], limit: int) -> str:
    run_ends = np.append(np.flatnonzero(np.diff(numbers) != 1) + 1, len(numbers))
    parts: list[str] = []
    place = 0
    while place < len(numbers) and len(parts) < limit:
        end = int(run_ends[np.searchsorted(run_ends, place, side="right")])
        if end - place >= _SHORTEST_RANGE and numbers[place] >= 0:
            parts.append(f"{numbers[place]}–{numbers[end - 1]}")
            place = end
        else:
            parts.append(str(numbers[place]))
            place += 1
    if place < len(numbers):
        parts.append(f"{len(numbers) - place:,} more")
    return join(parts, limit + 1)


def numbered(noun: str, values: Iterable[Any], limit: int = 8) -> str:
    """``index 4``, ``indices 4 and 9``, ``epochs 0 and 1``."""
    items = values if isinstance(values, list | np.ndarray) else list(values)
    return f"{plural(len(items), noun)} {listing(items, limit)}"


def worker_name(worker: int) -> str:
    special = {MAIN: "the main process", UNKNOWN_WORKER: "a worker"}
    return special.get(worker, f"worker {worker}")


def worker_names(workers: Iterable[int]) -> str:
    """``worker 1``, ``workers 0 and 3``, ``the main process``."""
    distinct = sorted({int(worker) for worker in workers})
    real = [worker for worker in distinct if worker >= 0]
    special = [worker_name(worker) for worker in distinct if worker < 0]
    return join(special + ([numbered("worker", real)] if real else []))


def field_name(path: str | None) -> str:
    """``field `[0]```, or ``the sample`` for the root."""
    return f"field `{path}`" if path else "the sample"


def batch_name(recording: Recording, fetch: int) -> str:
    """``batch 2``, with its epoch and rank where the recording has several."""
    fetches = recording.fetches
    number = int(fetches.batch[fetch])
    name = f"batch {number}" if number >= 0 else "a batch that never reached the loop"
    first, last = recording.epochs[0], recording.epochs[-1]
    if first.epoch != last.epoch or fetches.epoch[fetch] != first.epoch:
        name += f" of epoch {fetches.epoch[fetch]}"
    return name + (f" on rank {fetches.global_rank[fetch]}" if first.world_size > 1 else "")


def sample_names(recording: Recording, rows: AnyRows, limit: int = 8) -> str:
    """Samples as the user knows them: by index, else by `sample_id`, else by place in a batch."""
    where = as_rows(recording, rows)
    samples = recording.samples
    indices = distinct_indices(recording, where)
    names = distinct(samples.name[where])
    names = names[names >= 0]
    if indices:
        named = len(indices) == 1 and len(names) == 1
        aside = f" ({safe_repr(recording.label(int(names[0])))})" if named else ""
        return numbered("index", indices, limit) + aside
    shown = min(limit, 3)
    if len(names):
        parts = [safe_repr(recording.label(name)) for name in names[:shown].tolist()]
        rest = [f"{len(names) - shown:,} more"] if len(names) > shown else []
        return f"{plural(len(names), 'sample')} {join(parts + rest)}"
    positions: dict[int, list[int]] = {}
    for row in where[:shown]:
        positions.setdefault(int(samples.fetch[row]), []).append(int(samples.position[row]))
    parts = [
        f"{numbered('sample', places)} of {batch_name(recording, fetch)}"
        for fetch, places in positions.items()
    ]
    return join(parts + ([f"{len(where) - shown:,} more"] if len(where) > shown else []))
