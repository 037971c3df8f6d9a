"""Fingerprints the batches that a `collate_fn` of the user's makes, so that a replay is proved."""

from typing import Any

from torch.utils.data import default_collate, default_convert

from loaderlens.model.replay import BatchFingerprints
from loaderlens.record.measure.base import Fetch, Measurement
from loaderlens.record.measure.batch_shapes import BatchShape
from loaderlens.record.replay.fingerprint import (
    PlainBatch,
    as_plain,
    batch_fingerprint,
    plain_fingerprint,
)
from loaderlens.record.spool import format as fmt

_REMEMBERED = 4096
_ROW_CELLS = 3
_WRITE_ROW = fmt.cells(_ROW_CELLS).pack_into


class BatchFingerprintMeasurement(Measurement):
    subject = "the fingerprints of batches"

    def start(self) -> None:
        self._rows = self.spool.cell_file(f".{BatchFingerprints.stored_as}")
        # By the id of a shape, which is held so that no other gets its id.
        self._known: dict[int, tuple[PlainBatch | None, BatchShape]] = {}

    def after_collate(self, fetch: Fetch, batch: Any) -> None:
        collate_fn = fetch.collate_fn
        if fetch.samples and (collate_fn is default_collate or collate_fn is default_convert):
            return
        plain, _ = self._known.get(id(fetch.shape)) or self._remember(fetch.shape, batch)
        found = (plain and plain_fingerprint(plain, fetch.tensors)) or batch_fingerprint(batch)
        number = fetch.number
        # `Spool.add_rows` would take longer than the hashing does.
        _WRITE_ROW(self._rows.append(_ROW_CELLS), 0, number, found, number + found + fmt.ROW_SALT)

    def _remember(self, shape: BatchShape, batch: Any) -> tuple[PlainBatch | None, BatchShape]:
        if shape.paths is None:  # it stands for this batch alone
            return None, shape
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        return self._known.setdefault(id(shape), (as_plain(batch), shape))
