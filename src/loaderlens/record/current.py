"""The samples of the batch in hand, at a cost that does not grow as the pass goes on."""

import dataclasses
from pathlib import Path

import numpy as np

from loaderlens.model.columns import Samples
from loaderlens.record import spool_format as at
from loaderlens.record.spool_reader import Journal, build_tables, read_bytes, read_rows

_ROWS_AT_A_TIME = 256


class Follower:
    """Follows one process's files. Its batches are delivered in the order it fetched them."""

    def __init__(self, folder: Path, worker: int) -> None:
        self._stem = folder / at.process_name(worker)
        self._worker = worker
        self._next_row = self._bytes_read = 0
        self._journal = Journal()

    def samples_of(self, task: int, origin: int, **where: int) -> tuple[Samples, list[str]]:
        """The task's samples, with the labels that they refer to."""
        row = self._find(task)
        if row is None:
            return Samples.build(0), []
        first, count = row[0, [at.F_FIRST, at.F_COUNT]].tolist()
        cells = read_rows(self._stem.with_suffix(".samples"), at.SAMPLE_WIDTH, first, count)
        news = read_bytes(self._stem.with_suffix(".events"), self._bytes_read)
        self._bytes_read += news.rfind(b"\n") + 1
        self._journal.add(news).messages.clear()
        samples = build_tables(row, cells, self._journal, origin, worker=self._worker, **where)[1]
        delivered = np.ones(len(samples), dtype=np.bool_)
        return dataclasses.replace(samples, delivered=delivered), self._journal.labels

    def _find(self, task: int) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]] | None:
        path, first = self._stem.with_suffix(".fetches"), self._next_row
        while len(rows := read_rows(path, at.FETCH_WIDTH, first, _ROWS_AT_A_TIME)):
            for place in np.flatnonzero(rows[:, at.F_TASK] == task + 1).tolist():
                self._next_row = first + place
                return rows[place : place + 1]
            first += len(rows)
        return None
