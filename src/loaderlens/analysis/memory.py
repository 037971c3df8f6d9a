"""The memory of each fetching process over its life, and what a worker costs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.memory import NOTICEABLE, Holdings, MemoryReadings
from loaderlens.model.recording import Recording
from loaderlens.model.tables import MAIN

_LAST_PART, _STILL_GROWING = 0.25, 0.08
"""It has levelled off if the last quarter of its samples brought less than this of its growth."""


@dataclass(frozen=True)
class Life:
    """One process's readings, in order: over one epoch, or over all if it is kept.

    `fetched` counts its samples up to each reading. `to_come` is how many its last epoch had left,
    or None if that is unknown.
    """

    global_rank: int
    worker: int
    epochs: tuple[int, ...]
    readings: MemoryReadings
    holdings: Holdings
    fetched: NDArray[np.int64]
    to_come: float | None

    @property
    def growth(self) -> int:
        """Since its first batch, which brings imports and the allocator's warm-up."""
        return int(self.readings.private_bytes[-1] - self.readings.private_bytes[0])

    def growth_between(self, start: float, stop: float) -> float:
        """Between these shares of the samples that it fetched."""
        first, last = self.fetched[[0, -1]]
        places = first + np.array([start, stop]) * (last - first)
        before, after = np.interp(places, self.fetched, self.readings.private_bytes)
        return float(after - before)

    @property
    def still_grows(self) -> bool:
        lately = self.growth_between(1 - _LAST_PART, 1)
        return self.growth >= NOTICEABLE and lately >= _STILL_GROWING * self.growth

    @property
    def bytes_at_end(self) -> int:
        """At the end of its last epoch, if it goes on as in the later half of its samples."""
        now = int(self.readings.private_bytes[-1])
        if not (self.to_come and self.still_grows):
            return now
        rate = self.growth_between(0.5, 1) / max(np.ptp(self.fetched) / 2, 1)
        return now + int(max(rate, 0) * self.to_come)


def lives_of(recording: Recording) -> list[Life]:
    readings, holdings = recording.table(MemoryReadings), recording.table(Holdings)
    if not len(readings):
        return []
    fetches, settings = recording.fetches, recording.settings
    is_kept = settings.persistent_workers or not settings.num_workers
    born = np.zeros_like(fetches.epoch) if is_kept else fetches.epoch
    # One number for each process, whose worker is -2 at the least.
    process = (born.astype(np.int64) << 20 | fetches.global_rank) << 16 | (fetches.worker + 2)
    order = np.lexsort((fetches.start, fetches.epoch, process))
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    counts = np.concatenate([[0], np.cumsum(fetches.n_samples[order], dtype=np.int64)])
    readings = readings.take(np.argsort(place[readings.fetch]))
    holdings = holdings.take(np.argsort(place[holdings.fetch], kind="stable"))
    keys, starts = np.unique(process[readings.fetch], return_index=True)
    epochs = {(epoch.epoch, epoch.global_rank): epoch for epoch in recording.epochs}
    lives = []
    for key, start, stop in zip(keys, starts, [*starts[1:], len(readings)], strict=True):
        own = readings.take(slice(start, stop))
        last = own.fetch[-1]
        rank, epoch = int(fetches.global_rank[last]), int(fetches.epoch[last])
        to_come: float | None = 0 if epochs[epoch, rank].finished else None
        if to_come is None and (expected := epochs[epoch, rank].expected_batches):
            batches = max(expected - 1 - int(fetches.task[last]), 0) / max(settings.num_workers, 1)
            to_come = batches * int(fetches.n_samples[own.fetch[0]])
        lives.append(
            Life(
                rank,
                int(fetches.worker[last]),
                tuple(np.unique(fetches.epoch[own.fetch]).tolist()),
                own,
                holdings.take(process[holdings.fetch] == key),
                counts[place[own.fetch] + 1] - counts[place[own.fetch[0]]],
                to_come,
            )
        )
    return lives


class WorkerCost(NamedTuple):
    """What one more worker would take by an epoch's end, and what there is room for."""

    private_bytes: int
    grows: bool
    usable_bytes: int
    usable_cores: int

    @property
    def most_workers(self) -> int:
        """As many as fit in half of the memory. Cores are not counted: workers may only wait."""
        return self.usable_bytes // 2 // max(self.private_bytes, NOTICEABLE)


def worker_cost(recording: Recording) -> WorkerCost | None:
    """None if memory was not read, as at light detail.

    Without workers, it is what the main process gained, if its dataset was seen to hold more.
    """
    lives = lives_of(recording)
    if not lives:
        return None
    sizes, grows = [0], False
    for life in lives:
        if life.worker != MAIN:
            sizes.append(life.bytes_at_end)
            grows |= life.still_grows
        elif grown_holding(life) is not None:
            sizes.append(life.bytes_at_end - int(life.readings.private_bytes[0]))
            grows |= life.still_grows
    readings = lives[0].readings
    return WorkerCost(
        max(sizes), grows, int(readings.usable_bytes[0]), int(readings.usable_cores[0])
    )


def grown_holding(life: Life) -> int | None:
    """The last row of `life.holdings` for the container that explains its growth."""
    held, readings = life.holdings, life.readings
    private = dict(zip(readings.fetch.tolist(), readings.private_bytes.tolist(), strict=True))
    gains: dict[int, int] = {}
    for attribute in np.unique(held.attribute):
        first, last = np.flatnonzero(held.attribute == attribute)[[0, -1]].tolist()
        gain = int(held.total_bytes[last] - held.total_bytes[first])
        gained = private.get(int(held.fetch[last]), 0) - private.get(int(held.fetch[first]), 0)
        if gain >= max(gained / 3, NOTICEABLE / 4):
            gains[last] = gain
    return max(gains, key=gains.__getitem__, default=None)


def memory_columns(recording: Recording) -> dict[str, NDArray[Any]]:
    """The columns of ``Trace.memory``."""
    readings, fetches = recording.table(MemoryReadings), recording.fetches
    rows = readings.fetch
    columns: dict[str, NDArray[Any]] = {
        "epoch": fetches.epoch[rows],
        "global_rank": fetches.global_rank[rows],
        "worker": fetches.worker[rows],
        "time": np.fmax(fetches.collate_end, np.fmax(fetches.fetch_end, fetches.start))[rows],
        "private_bytes": readings.private_bytes,
        "open_files": readings.open_files,
    }
    order = np.lexsort([columns[name] for name in ("time", "worker", "global_rank", "epoch")])
    return {name: column[order] for name, column in columns.items()}
