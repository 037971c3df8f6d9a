"""The loop's side of a pass's spool: what it waited for and got, and the pass's own messages."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from loaderlens.collation.scan import form_of
from loaderlens.record import spool_format as at
from loaderlens.record.gaps import recording_stopped
from loaderlens.record.spool import Spool

_WRITE_ROW = at.cells(at.DELIVERY_WIDTH).pack_into


class LoopLog:
    """Messages are kept in memory too, so that a full disk cannot hide that it is full."""

    def __init__(self, folder: Path | None, allowance: int) -> None:
        self.messages: list[at.AnyMessage] = []
        self._spool: Spool | None = None
        self._recording = False
        if folder is not None:
            try:
                self._spool = Spool(folder, at.LOOP, allowance)
                self._rows = self._spool.cell_file(".deliveries")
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
        spool = self._spool
        if self._recording and spool is not None:
            try:
                layout = spool.ids.layout_id(spool.ids.layout_of(form_of(batch)))
                spool.flush()
                return layout
            except Exception as error:
                self._stop(error)
        return 0

    def delivery(
        self, outcome: int, task: int, worker: int, layout: int, start: int, end: int
    ) -> None:
        if not self._recording:
            return
        try:
            row = self._rows.append(at.DELIVERY_WIDTH)
            check = outcome + task + worker + layout + at.ROW_SALT + start + end
            _WRITE_ROW(row, 0, outcome, task, worker, layout, start, end, check)
        except Exception as error:
            self._stop(error)

    def _stop(self, error: Exception) -> None:
        if self._recording:  # else another thread has ended the pass
            self._recording = False
            self.write(recording_stopped(error))

    def close(self) -> None:
        self._recording = False
        spool, self._spool = self._spool, None
        if spool is not None:
            spool.close()
