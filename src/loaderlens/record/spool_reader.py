"""Reads the files of one process. Whatever their state, it gives the part that is intact."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.columns import NO_INDEX, Fact, Facts, Fetches, Samples, Status
from loaderlens.model.integrity import well_formed
from loaderlens.model.layouts import Layouts
from loaderlens.model.structure import Node
from loaderlens.record import spool_format as at
from loaderlens.record.fetch_recorder import checksum

Rows = NDArray[np.int64]


@dataclass
class ProcessFiles:
    """One process's files as they lie on disk. `rows` are its fetches, or the loop's deliveries."""

    name: str
    rows: Rows
    samples: Rows
    facts: Rows
    events: bytes

    @classmethod
    def read(cls, folder: Path, name: str) -> "ProcessFiles":
        # The process may be writing. In this order, all that a row refers to is read after it.
        stem = folder / name
        if name == at.LOOP:
            rows = read_rows(stem.with_suffix(".deliveries"), at.DELIVERY_WIDTH)
        else:
            rows = read_rows(stem.with_suffix(".fetches"), at.FETCH_WIDTH)
        facts = read_rows(stem.with_suffix(".facts"), at.FACT_WIDTH)
        samples = read_rows(stem.with_suffix(".samples"), at.SAMPLE_WIDTH)
        return cls(name, rows, samples, facts, read_bytes(stem.with_suffix(".events")))

    @property
    def size(self) -> int:
        return self.rows.nbytes + self.samples.nbytes + self.facts.nbytes + len(self.events)


def read_bytes(path: Path, start: int = 0, size: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(start)
            return file.read(size)
    except OSError:
        return b""


def read_rows(path: Path, width: int, first: int = 0, count: int | None = None) -> Rows:
    row_bytes = width * at.CELL_BYTES
    data = read_bytes(path, first * row_bytes, -1 if count is None else count * row_bytes)
    return np.frombuffer(data, np.int64, len(data) // row_bytes * width).reshape(-1, width)


@dataclass
class Journal:
    """A process's messages, with its interned ids set apart."""

    messages: list[at.AnyMessage] = field(default_factory=list)
    skeletons: list[Node] = field(default_factory=list)
    skeleton_ids: "array[int]" = field(default_factory=lambda: array("i"))
    sizes: "array[int]" = field(default_factory=lambda: array("q"))
    labels: list[str] = field(default_factory=list)
    damaged: bool = False

    def add(self, data: bytes) -> "Journal":
        for message in at.decode_messages(data):
            if isinstance(message, at.Interned) and all(map(well_formed, message.skeletons)):
                self.skeletons += message.skeletons
                self.labels += message.labels
                for layout in message.layouts:
                    self.skeleton_ids.append(layout[0])
                    self.sizes.extend(layout[1:])
            elif message is None or isinstance(message, at.Interned):
                self.damaged = True
                break
            else:
                self.messages.append(message)
        return self

    def layouts(self) -> Layouts:
        ids, sizes = np.array(self.skeleton_ids, np.int32), np.array(self.sizes, np.int64)
        return Layouts(tuple(self.skeletons), ids, sizes)

    def has(self, kind: type) -> bool:
        return any(isinstance(message, kind) for message in self.messages)


def _prefix(good: NDArray[np.bool_]) -> int:
    return len(good) if good.all() else int(good.argmin())


def intact_rows(rows: Rows, marker: int) -> tuple[Rows, bool]:
    """Rows of facts or deliveries up to the first bad one, and whether any was bad."""
    sound = (rows[:, marker] != 0) & (rows[:, :-1].sum(axis=1) + at.ROW_SALT == rows[:, -1])
    count = _prefix(sound)
    # The row after the last may be half written; anything beyond that is damage.
    damaged = count < len(rows) and bool(rows[count, marker] or rows[count + 1 :].any())
    return rows[:count], damaged


def intact_fetches(rows: Rows, samples: Rows) -> tuple[Rows, bool]:
    """Fetch rows up to the first bad one, and whether any was bad."""
    status, first, count = rows[:, at.F_STATUS], rows[:, at.F_FIRST], rows[:, at.F_COUNT]
    sane = (status >= Status.FETCHING) & (status <= Status.STREAM_ENDED)
    sane &= (count >= 0) & (count <= len(samples))
    sane &= (first == np.cumsum(count * sane) - count) & (first + count <= len(samples))
    good = _prefix(sane)
    spans = rows[:good, [at.F_FIRST, at.F_COUNT, at.F_CHECKSUM, at.F_STATUS]].tolist()
    for number, (start, length, sealed, state) in enumerate(spans):
        if sealed:
            found = checksum(rows[number, : at.F_CHECKSUM], samples[start : start + length].ravel())
            if found == sealed:
                continue
        elif number == good - 1 or state <= Status.COLLATING:
            continue  # in flight, or interrupted
        good = number
        break
    damaged = good < len(rows) and bool(rows[good, at.F_STATUS] or rows[good + 1 :].any())
    return rows[:good], damaged


def seconds(clock: Rows, origin: int) -> NDArray[np.float64]:
    times = (clock - origin) / 1e9
    times[clock <= 0] = np.nan
    return times


def known_ids(stored: Rows, count: int) -> Rows:
    """Ids are stored plus one. One whose message was lost is missing."""
    return np.where((stored > 0) & (stored <= count), stored - 1, -1)


def build_tables(
    rows: Rows, cells: Rows, journal: Journal, origin: int, **common: Any
) -> tuple[Fetches, Samples, Rows]:
    """The tables of one process before deliveries are known, and the spool row of each sample.

    `cells` starts at the first sample of the first of `rows`.
    """
    counts, flags = rows[:, at.F_COUNT], rows[:, at.F_FLAGS]
    fetch = np.repeat(np.arange(len(rows), dtype=np.int32), counts)
    cells = cells[: len(fetch)]
    position = (
        np.arange(len(fetch), dtype=np.int32) - (np.cumsum(counts) - counts).astype(np.int32)[fetch]
    )
    bulk = (flags & at.BULK != 0)[fetch]
    begun = np.flatnonzero((cells[:, at.S_START] != 0) | bulk)
    if len(begun) < len(fetch):
        fetch, cells, position, bulk = fetch[begun], cells[begun], position[begun], bulk[begun]

    def flagged(flag: int) -> Any:
        """For each sample, or one bool where all agree, which spares a pass over the column."""
        has = flags & flag != 0
        return bool(has.any()) if has.all() or not has.any() else has[fetch]

    def ids(column: int, count: int, where: Any = True) -> Any:
        stored = cells[:, column]
        return known_ids(stored * where, count) if where is not False and stored.any() else -1

    start, end, source = cells[:, at.S_START], cells[:, at.S_END], cells[:, at.S_SOURCE]
    returned = end != 0
    duration = (end - start).astype(np.float32)
    duration *= np.float32(1e-9)
    duration[~returned] = np.nan
    if bulk.any():
        status = rows[:, at.F_STATUS]
        collated = (status != Status.FETCHING) & (status != Status.FETCH_FAILED)
        returned = np.where(bulk, collated[fetch], returned)
        start = np.where(bulk, rows[:, at.F_START][fetch], start)
    has_source = flagged(at.HAS_SOURCE) is not False
    labels, layouts = len(journal.labels), len(journal.skeleton_ids)
    unmatched = {"batch": -1, "delivered": False, **common}
    samples = Samples.build(
        len(fetch),
        fetch=fetch,
        position=position,
        index=np.where(flagged(at.NUMBERED), cells[:, at.S_INDEX], NO_INDEX),
        index_label=ids(at.S_INDEX, labels, flagged(at.LABELLED)),
        source_index=np.where(source, source - (source > 0), NO_INDEX) if has_source else NO_INDEX,
        returned=returned,
        fingerprint=cells[:, at.S_FINGERPRINT].view(np.uint64).copy(),
        name=ids(at.S_NAME, labels),
        layout=ids(at.S_LAYOUT, layouts),
        start=seconds(start, origin),
        duration=duration,
        **unmatched,
    )
    fetches = Fetches.build(
        len(rows),
        task=rows[:, at.F_TASK] - 1,
        status=rows[:, at.F_STATUS],
        failed=False,
        n_samples=np.bincount(fetch, minlength=len(rows)),
        layout=known_ids(rows[:, at.F_LAYOUT], layouts),
        bulk=flags & at.BULK != 0,
        rechecked=flags & at.RECHECKED != 0,
        start=seconds(rows[:, at.F_START], origin),
        fetch_end=seconds(rows[:, at.F_FETCH_END], origin),
        collate_start=seconds(rows[:, at.F_COLLATE_START], origin),
        collate_end=seconds(rows[:, at.F_COLLATE_END], origin),
        wait_start=np.nan,
        wait_end=np.nan,
        **unmatched,
    )
    return fetches, samples, begun


def build_facts(rows: Rows, spool_rows: Rows, labels: int) -> Facts:
    place = np.searchsorted(spool_rows, rows[:, at.X_SAMPLE])
    field_ids = known_ids(rows[:, at.X_FIELD], labels)
    keep = np.append(spool_rows, -1)[place] == rows[:, at.X_SAMPLE]
    keep &= (place < len(spool_rows)) & (field_ids >= 0) & np.isin(rows[:, at.X_FACT], list(Fact))
    return Facts.build(
        int(keep.sum()),
        sample=place[keep],
        field=field_ids[keep],
        fact=rows[keep, at.X_FACT],
        value=rows[keep, at.X_VALUE].view(np.uint64),
    )


def asked_indices(row: Rows, cells: Rows, labels: Sequence[str]) -> tuple[str, ...]:
    """All the indices of one fetch as labels, also those that it never came to."""
    first, flags = row[at.F_FIRST], row[at.F_FLAGS]
    stored = cells[first : first + row[at.F_COUNT], at.S_INDEX]
    if flags & at.LABELLED:
        return tuple(labels[known] for known in known_ids(stored, len(labels)) if known >= 0)
    return tuple(map(str, stored.tolist())) if flags & at.NUMBERED else ()
