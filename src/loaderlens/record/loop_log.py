"""The loop's side of a pass's spool: what it waited for and got, and the pass's own messages."""

import struct
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from loaderlens.collation.scan import form_of
from loaderlens.record import spool_format as at
from loaderlens.record.gaps import recording_stopped
from loaderlens.record.spool import Spool

_AFTER_OUTCOME = struct.Struct(f"{at.DELIVERY_WIDTH - 1}q")


class LoopLog:
    """Messages are kept in memory too, so that a full disk cannot hide that it is full."""

    def __init__(self, folder: Path | None, allowance: int) -> None:
        self.messages: list[at.AnyMessage] = []
        self._lock = threading.RLock()
        self._spool: Spool | None = None
        self._recording = False
        if folder is not None:
            try:
                self._spool = Spool(folder, at.LOOP, allowance)
                self._rows = self._spool.table(".deliveries", at.DELIVERY_WIDTH)
                self._recording = True
            except OSError as error:
                self.messages.append(recording_stopped(error))

    def write(self, message: at.AnyMessage) -> None:
        self.messages.append(message)
        if self._spool is not None:
            with suppress(Exception):
                self._spool.write(message, last_word=True)

    def describe(self, batch: Any) -> int:
        """The layout id of a batch whose fetch was not seen."""
        with self._lock:
            if self._recording and self._spool is not None:
                try:
                    layout = self._spool.layout_id(form_of(batch))
                    self._spool.flush()
                    self._spool.forget_if_large()
                    return layout
                except Exception as error:
                    self._stop(error)
            return 0

    def delivery(
        self, outcome: int, task: int, worker: int, layout: int, start: int, end: int
    ) -> None:
        with self._lock:
            if not self._recording:
                return
            try:
                row = self._rows.reserve(1)
            except Exception as error:
                self._stop(error)
                return
            cells = self._rows.cells
            check = outcome + task + worker + layout + start + end + at.ROW_SALT
            place = (row + at.D_TASK) * at.CELL_BYTES
            _AFTER_OUTCOME.pack_into(cells, place, task, worker, layout, start, end, check)
            cells[row + at.D_OUTCOME] = outcome  # last: it tells a reader that the row is there

    def _stop(self, error: Exception) -> None:
        self._recording = False
        self.write(recording_stopped(error))

    def close(self) -> None:
        with self._lock:
            self._recording = False
            if self._spool is not None:
                self._spool.close()
                self._spool = None
