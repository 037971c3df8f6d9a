"""The samples of the batch in hand, at a cost that does not grow as the epoch goes on."""

import dataclasses
from pathlib import Path

import numpy as np

from loaderlens.model.tables import Samples
from loaderlens.record.spool import format as fmt
from loaderlens.record.spool.fetches import Records, build_tables, record_length
from loaderlens.record.spool.reader import EventLog, read_bytes, read_cells


class TailReader:
    """Follows one process's files. Its batches are delivered in the order it fetched them."""

    def __init__(self, folder: Path, worker: int) -> None:
        self._stem = folder / fmt.process_name(worker)
        self._worker = worker
        self._place = self._bytes_read = 0
        self._log = EventLog()

    def samples_of(self, task: int, origin: int, **where: int) -> tuple[Samples, list[str]]:
        """The task's samples, with the labels that they refer to."""
        record = self._find(task)
        if record is None:
            return Samples.build(0), []
        news = read_bytes(self._stem.with_suffix(".events"), self._bytes_read)
        self._bytes_read += news.rfind(b"\n") + 1
        self._log.add(news).messages.clear()
        samples = build_tables(record, self._log, origin, worker=self._worker, **where)[1]
        delivered = np.ones(len(samples), dtype=np.bool_)
        return dataclasses.replace(samples, delivered=delivered), self._log.labels

    def _find(self, task: int) -> Records | None:
        path, place = self._stem.with_suffix(".fetches"), self._place
        while len(header := read_cells(path, place, fmt.HEADER_CELLS)) == fmt.HEADER_CELLS:
            length = record_length(header.data)
            if not length:
                break
            if header[fmt.F_TASK] == task + 1:
                self._place = place
                return Records(read_cells(path, place, length), np.zeros(1, dtype=np.int64))
            place += length
        return None
