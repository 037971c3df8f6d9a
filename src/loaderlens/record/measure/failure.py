"""Reads the values at the place where a fetch failed, while its frames are alive."""

import traceback

from msgspec.structs import replace

from loaderlens.model.tables import Status
from loaderlens.record.measure.base import Fetch, Measurement
from loaderlens.values.frames.evaluate import UNKNOWN
from loaderlens.values.surroundings.reader import read_dataset_failure

_MOST_PLACES = 4


class FailureMeasurement(Measurement):
    subject = "the values at a failure"
    light_hooks = ("on_error",)

    def start(self) -> None:
        self._places: set[tuple[object, ...]] = set()

    def on_error(self, fetch: Fetch, error: BaseException, status: Status) -> None:
        if status not in (Status.FETCH_FAILED, Status.COLLATE_FAILED):
            return
        lines = [line for _, line in traceback.walk_tb(error.__traceback__)]
        place = (type(error).__name__, *lines)
        if place in self._places or len(self._places) >= _MOST_PLACES:
            return
        self._places.add(place)
        read = read_dataset_failure(
            error,
            UNKNOWN if self.stream else fetch.dataset,
            fetch.samples if status == Status.COLLATE_FAILED else (),
            values=self.config.values,
        )
        self.spool.write(replace(read, fetch=fetch.number))
