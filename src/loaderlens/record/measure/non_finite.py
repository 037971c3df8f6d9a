"""Finds NaN and infinity in a batch, and the samples that they came from."""

from typing import Any

from loaderlens.model.events import NonFiniteBatch
from loaderlens.model.tables import Fact, Facts
from loaderlens.record.measure.base import Fetch, Measurement
from loaderlens.values.non_finite import find_non_finite, surely_finite

_MOST_EVENTS = 64
_COUNTED = (Fact.NAN, Fact.POSITIVE_INFINITY, Fact.NEGATIVE_INFINITY)


class NonFiniteMeasurement(Measurement):
    subject = "the search for NaN and infinity"
    _events_left = _MOST_EVENTS

    def after_collate(self, fetch: Fetch, batch: Any) -> None:
        floats = map(fetch.tensors.__getitem__, fetch.shape.floats)
        if fetch.shape.quick and all(map(surely_finite, floats)):
            return
        if not (in_batch := find_non_finite(batch)):
            return
        facts = [
            (row, self.spool.ids.label_id(path), fact, count)
            for row, sample in enumerate(fetch.samples, fetch.first_sample)
            for path, *counts in find_non_finite(sample)
            for fact, count in zip(_COUNTED, counts, strict=True)
            if count
        ]
        self.spool.add_rows(Facts, facts)
        if not facts:
            for found in in_batch[: self._events_left]:
                self._events_left -= 1
                self.spool.write(NonFiniteBatch(*found, fetch=fetch.number))
