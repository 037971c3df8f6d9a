"""What the parent knows of a pass as a whole, kept up to date in the loop's log."""

from contextlib import suppress
from time import perf_counter_ns
from typing import Any, Literal

from msgspec.structs import replace

from loaderlens.model.epoch import Ending, Epoch
from loaderlens.record import spool_format as at
from loaderlens.record.job_facts import is_resumed, read_caller, read_traits
from loaderlens.record.loader_facts import (
    dataset_length,
    expected_batches,
    rank_and_world_size,
    read_settings,
)
from loaderlens.record.loop_log import LoopLog
from loaderlens.record.options import Plan
from loaderlens.record.state import snapshot_event

_MOST_UPDATES = 64
"""A loop that catches errors for days must not fill the disk with news of them."""


class EpochNotes:
    def __init__(self, loader: Any, plan: Plan) -> None:
        self.batches = 0  # that were delivered
        self._plan = plan
        self._updates = 0
        self._dataset = getattr(loader, "dataset", None)
        self._collate_fn = getattr(loader, "collate_fn", None)
        settings, now = read_settings(loader), self._now()
        self.epoch = replace(
            Epoch(0, *rank_and_world_size(), settings, now, now, "open"),
            resumed=is_resumed(loader),
            caller=read_caller(),
            traits=read_traits(self._dataset),
        )
        self.log = LoopLog(plan.folder, plan.loop_allowance)
        self.log.write(at.Opened(at.SPOOL_VERSION, plan.about, plan.origin))
        self._measure(loader)
        self._snapshot("before")

    def update(self, **changes: Any) -> None:
        now = {"end": self._now(), "delivered_batches": self.batches}
        self.epoch = replace(self.epoch, **(now | changes))
        self._updates += 1
        if self._updates <= _MOST_UPDATES:
            self.log.write(at.Progress(self.epoch))

    def end(self, ending: Ending) -> None:
        """`ending` counts unless a better reason is already known."""
        self._updates = 0
        known = ending != "exhausted" and self.epoch.ending != "open"
        self.update(ending=self.epoch.ending if known else ending)

    def look_back(self, asked: bool) -> None:
        """Read what has to wait for the end of the pass."""
        self._snapshot("after")
        if self.epoch.settings.stream and asked and self.epoch.ending == "exhausted":
            self.update(dataset_length=dataset_length(self._dataset), end=self.epoch.end)

    def close(self) -> None:
        self._dataset = self._collate_fn = None
        self.log.close()

    def _measure(self, loader: Any) -> None:
        """A stream's length waits until its end, since asking may take as long as the pass."""
        length = batches = None
        if not self.epoch.settings.stream:
            with suppress(Exception):
                length = dataset_length(loader.dataset)
                batching = loader.batch_sampler
                batches = expected_batches(loader.sampler if batching is None else batching)
        self.update(dataset_length=length, expected_batches=batches)

    def _snapshot(self, moment: Literal["before", "after"]) -> None:
        options = self._plan.options
        if options.detail == "full" and self._dataset is not None:
            self.log.write(snapshot_event(moment, self._dataset, self._collate_fn, options.values))

    def _now(self) -> float:
        return (perf_counter_ns() - self._plan.origin) / 1e9
