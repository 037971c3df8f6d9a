"""The wording that all findings share, and the way from sample rows to a finding's lists."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.columns import MAIN, NO_INDEX, UNKNOWN_WORKER
from loaderlens.model.recording import Recording
from loaderlens.model.text import safe_repr

Rows = NDArray[np.integer] | Sequence[int] | slice
_PLURALS = {"index": "indices", "batch": "batches", "entry": "entries", "copy": "copies"}
_SHORTEST_RANGE = 4


def plural(number: int, noun: str, many: str | None = None) -> str:
    """``sample`` or ``samples``; with `many`, also ``is`` or ``are``."""
    if number == 1:
        return noun
    *qualifiers, last = noun.split(" ")
    regular = last + ("es" if last.endswith(("s", "x", "sh")) else "s")
    return many or " ".join([*qualifiers, _PLURALS.get(last, regular)])


def count(number: int, noun: str, many: str | None = None) -> str:
    """``1 batch``, ``1,200 batches``."""
    return f"{number:,} {plural(number, noun, many)}"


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


def join(parts: Iterable[object], limit: int = 8, word: str = "and") -> str:
    """``a, b and c``, or past the limit ``a, b and 7 more``."""
    items = list(parts)
    texts = [str(item) for item in items[:limit]]
    if len(items) > limit:
        texts.append(f"{len(items) - limit:,} more")
    return f"{', '.join(texts[:-1])} {word} {texts[-1]}" if len(texts) > 1 else "".join(texts)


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


def sample_names(recording: Recording, rows: Rows, limit: int = 8) -> str:
    """Samples as the user knows them: by index, else by `sample_id`, else by place in a batch."""
    where = _as_array(recording, rows)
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


class Places(TypedDict):
    """The lists of a `Finding` that say where: ``Finding(..., **locate(recording, rows))``."""

    indices: list[Any]
    workers: list[int]
    batches: list[tuple[int, int]]
    rows: list[int]


def locate(recording: Recording, rows: Rows = (), *, fetches: Rows = ()) -> Places:
    """Where these rows of `samples` lie; `fetches` adds batches and workers. All are distinct."""
    where = distinct(_as_array(recording, rows))
    table = recording.fetches
    touched = np.zeros(len(table), dtype=bool)
    touched[recording.samples.fetch[where]] = True
    touched[fetches if isinstance(fetches, slice) else np.asarray(fetches, dtype=np.intp)] = True
    workers = distinct(table.worker[touched])
    touched &= table.batch >= 0
    pairs = distinct(table.epoch[touched].astype(np.int64) << 32 | table.batch[touched])
    return Places(
        indices=distinct_indices(recording, where),
        workers=workers[workers != UNKNOWN_WORKER].tolist(),
        batches=list(zip((pairs >> 32).tolist(), (pairs & 0xFFFFFFFF).tolist(), strict=True)),
        rows=where.tolist(),
    )


def distinct_indices(recording: Recording, rows: Rows) -> list[Any]:
    """The dataset indices at these rows, each once, whole numbers first and in order."""
    where = _as_array(recording, rows)
    numbers = distinct(recording.samples.index[where])
    labels = distinct(recording.samples.index_label[where])
    others = [recording.label(label) for label in labels[labels >= 0].tolist()]
    return [*numbers[numbers != NO_INDEX].tolist(), *others]


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """`numpy.unique`, which since numpy 2.3 hashes, and is then far slower than a sort."""
    ordered = values if np.all(values[1:] >= values[:-1]) else np.sort(values)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


def _as_array(recording: Recording, rows: Rows) -> NDArray[np.intp]:
    if isinstance(rows, slice):
        return np.arange(*rows.indices(len(recording.samples)))
    return np.asarray(rows, dtype=np.intp)
