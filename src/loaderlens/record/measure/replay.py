"""Fingerprints the batches that a `collate_fn` of the user's makes, so that a replay is proved."""

from typing import Any

from torch.utils.data import default_collate, default_convert

from loaderlens.model.replay import BatchFingerprints
from loaderlens.record.measure.base import Fetch, Measurement
from loaderlens.record.replay.fingerprint import batch_fingerprint
from loaderlens.record.spool import format as fmt

_ROW_CELLS = 3
_WRITE_ROW = fmt.cells(_ROW_CELLS).pack_into


class BatchFingerprintMeasurement(Measurement):
    subject = "the fingerprints of batches"

    def start(self) -> None:
        self._rows = self.spool.cell_file(f".{BatchFingerprints.stored_as}")

    def after_collate(self, fetch: Fetch, batch: Any) -> None:
        collate_fn = fetch.collate_fn
        if fetch.samples and (collate_fn is default_collate or collate_fn is default_convert):
            return
        # `Spool.add_rows` would take longer than the hashing does.
        found, number = batch_fingerprint(batch), fetch.number
        _WRITE_ROW(self._rows.append(_ROW_CELLS), 0, number, found, number + found + fmt.ROW_SALT)
