"""The loop's side of an epoch's spool: what it waited for and got, and the epoch's own messages."""

import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import count
from pathlib import Path
from time import perf_counter_ns
from typing import Any, Literal, Self

from msgspec.structs import replace

from loaderlens.model.edits import UserCode
from loaderlens.model.epoch import Ending, Epoch
from loaderlens.record.finalizers import on_deletion
from loaderlens.record.gaps import recording_stopped
from loaderlens.record.loop import settings
from loaderlens.record.loop.classes import read_classes
from loaderlens.record.loop.lengths import Lengths, Listening
from loaderlens.record.loop.libraries import is_resumed, read_caller, read_traits
from loaderlens.record.loop.optimizers import StepCounter
from loaderlens.record.measure.snapshots import snapshot_event
from loaderlens.record.options import EpochConfig
from loaderlens.record.splits.names import read_name
from loaderlens.record.splits.origins import origins_event
from loaderlens.record.spool import format as fmt
from loaderlens.record.spool.budget import Account, Allowance
from loaderlens.record.spool.writer import Spool
from loaderlens.record.tracebacks import drop_hidden_frames, hidden_frame
from loaderlens.values.frames.user_code import read_user_code
from loaderlens.values.structure.walk import pack

_WRITE_ROW = fmt.cells(fmt.DELIVERY_WIDTH).pack_into
_global_seeds = count()

_MOST_UPDATES = 64
"""A loop that catches errors for days must not fill the disk with news of them."""


class LoopLog:
    """Messages are kept in memory too, so that a full disk cannot hide that it is full."""

    def __init__(
        self, folder: Path | None, allowance: int, accounts: tuple[Account, ...] = ()
    ) -> None:
        self.messages: list[fmt.AnyMessage] = []
        self._spool: Spool | None = None
        self._recording = False
        if folder is not None:
            try:
                self._spool = Spool(folder, fmt.LOOP, Allowance(allowance, accounts))
                self._rows = self._spool.cell_file(".deliveries")
                self._recording = True
            except OSError as error:
                self.messages.append(recording_stopped(error))

    def write(self, message: fmt.AnyMessage) -> None:
        self.messages.append(message)
        if self._spool is not None:
            with suppress(Exception):
                self._spool.write(message, past_cap=True)

    def describe(self, batch: Any) -> int:
        """The layout id of a batch whose fetch was not seen."""
        spool = self._spool
        if self._recording and spool is not None:
            try:
                layout = spool.ids.layout_id(spool.ids.layout_of(pack(batch)))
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
            row = self._rows.append(fmt.DELIVERY_WIDTH)
            check = outcome + task + worker + layout + fmt.ROW_SALT + start + end
            _WRITE_ROW(row, 0, outcome, task, worker, layout, start, end, check)
        except Exception as error:
            self._stop(error)

    def _stop(self, error: Exception) -> None:
        if self._recording:  # else another thread has ended the epoch
            self._recording = False
            self.write(recording_stopped(error))

    def close(self) -> None:
        self._recording = False
        spool, self._spool = self._spool, None
        if spool is not None:
            spool.close()


class EpochNotes:
    """Keeps the `Epoch` up to date, in memory and in the log."""

    def __init__(self, loader: Any, config: EpochConfig) -> None:
        self.batches = 0  # that were delivered
        self._config = config
        self._updates = 0
        self._loader = weakref.ref(loader)
        self._dataset = getattr(loader, "dataset", None)
        self._collate_fn = getattr(loader, "collate_fn", None)
        self.optimizer = StepCounter()
        read, now = settings.read_settings(loader), self._now()
        named = config.options.values and config.options.detail == "full"
        classes, may_relabel = read_classes(self._dataset if named else None)
        self.epoch = replace(
            Epoch(0, *settings.rank_and_world_size(), read, start=now, end=now, ending="open"),
            resumed=is_resumed(loader),
            caller=replace(read_caller(), **read_name(loader)._asdict()),
            traits=replace(read_traits(self._dataset), classes=classes, may_relabel=may_relabel),
            global_seeds=0 if read.has_generator else next(_global_seeds),
            user_code=read_user_code(loader) if config.options.detail == "full" else UserCode(),
        )
        self.log = LoopLog(config.folder, config.loop_allowance, config.accounts)
        self.log.write(fmt.Opened(fmt.SPOOL_VERSION, config.about, config.origin))
        batching = getattr(loader, "batch_sampler", None)
        sampler = getattr(loader, "sampler", None) if batching is None else batching
        self._lengths = Lengths(self._dataset, None if read.stream else sampler)
        self.update(**({} if read.stream else self._lengths.known()))
        self._snapshot("before")
        if config.about.driver == "user":
            self.optimizer.open()

    def update(self, **changes: Any) -> None:
        now = {"end": self._now(), "delivered_batches": self.batches}
        now["optimizer_steps"] = self.optimizer.steps
        self.epoch = replace(self.epoch, **(now | changes))
        self._updates += 1
        if self._updates <= _MOST_UPDATES:
            self.log.write(fmt.Progress(self.epoch))

    def end(self, ending: Ending) -> None:
        """`ending` counts unless a better reason is already known."""
        self._updates = 0
        known = ending != "exhausted" and self.epoch.ending != "open"
        self.update(ending=self.epoch.ending if known else ending)

    def look_back(self, asked: bool) -> None:
        """Read what has to wait for the end of the epoch."""
        self._snapshot("after")
        config = self._config
        if asked and config.about.driver == "user" and config.options.detail == "full":
            event = origins_event(
                self._loader(), self.epoch, config.origin, values=config.options.values
            )
            if event is not None:
                self.log.write(event)
        if self.epoch.settings.stream and asked and self.epoch.ending == "exhausted":
            self.update(**self._lengths.known(), end=self.epoch.end)

    def close(self) -> None:
        self._dataset = self._collate_fn = None
        self._lengths = Lengths(None, None)
        self.optimizer.close()
        self.log.close()

    def hearing_lengths(self) -> AbstractContextManager[None]:
        """For a step in which torch may start its sampler."""
        epoch = self.epoch
        if epoch.settings.stream or None not in (epoch.dataset_length, epoch.expected_batches):
            return nullcontext()
        return Listening(self._lengths, self._note_lengths)

    def _note_lengths(self) -> None:
        known = self._lengths.known()
        if any(getattr(self.epoch, name) != length for name, length in known.items()):
            self.update(**known)

    def _snapshot(self, moment: Literal["before", "after"]) -> None:
        options = self._config.options
        if options.detail == "full" and self._dataset is not None:
            event = snapshot_event(
                moment,
                self._dataset,
                self._collate_fn,
                values=options.values,
                folder=self._config.folder,
                loader=self._config.origin,
            )
            self.log.write(event)

    def _now(self) -> float:
        return (perf_counter_ns() - self._config.origin) / 1e9


class BatchesOnlyIterator:
    """Records the batches of an iterator that cannot be seen into."""

    def __init__(self, iterator: Iterator[Any], observer: Any) -> None:
        self._iterator = iterator
        self._observer = observer
        self._ending = on_deletion(self, lambda: observer.finish("break"))

    def __iter__(self) -> Self:
        return self

    @hidden_frame
    def __next__(self) -> Any:
        try:
            return self._observer.next(self._iterator, next)
        except BaseException as error:
            drop_hidden_frames(error)
            raise

    def __len__(self) -> int:
        return len(self._iterator)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)
