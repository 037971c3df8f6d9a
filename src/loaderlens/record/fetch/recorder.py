"""Records the fetches of one process in one pass: the main process's, or a worker's."""

import struct
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from time import perf_counter_ns
from typing import Any, Literal

from loaderlens.model.errors import TimeUp
from loaderlens.model.events import Failure
from loaderlens.model.tables import MAIN, Status
from loaderlens.record import torch_hooks
from loaderlens.record.fetch.wrappers import (
    StartTimer,
    TimedDataset,
    TimedIterator,
    TimedSubsetSource,
    beneath_subsets,
    subsets_over,
)
from loaderlens.record.gaps import recording_stopped
from loaderlens.record.measure.base import RECHECKED, Inspector
from loaderlens.record.measure.batch_shapes import BatchShape, BatchShapes
from loaderlens.record.options import FetchConfig
from loaderlens.record.spool import format as fmt
from loaderlens.record.spool.writer import NO_CELLS, Spool
from loaderlens.record.state.snapshot import snapshot_event
from loaderlens.record.tracebacks import (
    describe_error,
    drop_hidden_frames,
    hidden_frame,
    user_frames,
)
from loaderlens.values.non_finite import surely_finite

_MOST_FAILURES = 256
_FETCHING, _COLLATING, _DONE = int(Status.FETCHING), int(Status.COLLATING), int(Status.DONE)


class FetchRecorder:
    """Whatever goes wrong in here stops the recording, with a `Gap`, and never the fetch."""

    def __init__(self, orders: FetchConfig, worker: int, *, stream: bool) -> None:
        self.active = True
        self.begun = 0  # fetches, recorded or not
        self._orders = orders
        self._worker = worker
        self._stream = stream
        self._full = orders.full
        self._spool = Spool(orders.folder, fmt.process_name(worker), orders.allowance)
        self._records = self._spool.cell_file(".fetches")
        self._inspector = Inspector(self._spool, orders, stream=stream, in_worker=worker != MAIN)
        self._shapes = BatchShapes(self._spool.ids)
        named = orders.sample_id is not None
        self._looks_at_samples = orders.full or named
        self._columns = 1 + (fmt.S_NAME if named else fmt.S_LAYOUT if orders.full else fmt.S_END)
        self._failures_left = _MOST_FAILURES
        self._plain_batches = False
        # The fetch in progress: its number, and that of its first sample and of the next fetch's.
        self._number = -1
        self._row = self._next_row = 0
        self._record = NO_CELLS
        self._samples: list[Any] = []
        self._tap = (TimedIterator if stream else TimedDataset)(self._samples)
        self._collate_fn: Any = None
        self._batched = True
        self._described = False

    @hidden_frame
    def start(self, create: Callable[[], Any], fetch: Callable[[Any, Any, Any], Any]) -> Any:
        """Make the real fetcher, which calls ``iter(dataset)``, and send its fetches to `fetch`."""
        try:
            fetcher = create()
        except Exception as error:
            self.guarded(self._note_failure, "iter", error)
            raise
        self.guarded(torch_hooks.observe_fetcher, fetcher, fetch)
        self.note(fmt.Ready())
        return fetcher

    @hidden_frame
    def fetch(
        self, fetcher: Any, real_fetch: Callable[[Any, Any], Any], index: Any, task: int = -1
    ) -> Any:
        """Run the fetcher's own `fetch`, with taps in place of its dataset and collate_fn.

        Without workers, the tasks are simply counted.
        """
        self.begun += 1
        if not self.active:
            return real_fetch(fetcher, index)
        once_only = type(index) is not list and isinstance(index, Iterator)
        if once_only and getattr(fetcher, "auto_collation", False):
            index = list(index)  # a batch sampler may yield generators, which can be read once
        try:
            source = fetcher.dataset_iter if self._stream else fetcher.dataset
            self._collate_fn, self._batched = fetcher.collate_fn, fetcher.auto_collation
            stand_in = self._begin(source, index, self.begun - 1 if task < 0 else task)
        except Exception as error:
            self._stop(error)
        except BaseException:
            self.guarded(self._take_back)
            raise
        if not self.active:
            return real_fetch(fetcher, index)

        try:
            if self._stream:
                fetcher.dataset_iter = stand_in
            else:
                fetcher.dataset = stand_in
            fetcher.collate_fn = self._collate
            self._record[fmt.F_START] = perf_counter_ns()
            self._record[fmt.F_STATUS] = _FETCHING  # last: it tells a reader that the rest is there
            return real_fetch(fetcher, index)
        except BaseException as error:
            drop_hidden_frames(error)
            self.guarded(self._failed, error)
            raise
        finally:
            if self._stream:
                fetcher.dataset_iter = source
            else:
                fetcher.dataset = source
            fetcher.collate_fn = self._collate_fn
            # Nothing of the user's, and no map of a file, is kept beyond the fetch.
            self._collate_fn = self._tap.source = self._tap.ends = None
            self._record = NO_CELLS
            self._samples.clear()

    def _begin(self, source: Any, index: Any, task: int) -> Any:
        """Add the fetch's record, and give what is to stand in for the dataset."""
        indices = index if self._batched else [index]
        subsets, beneath, bulk = None, source, False
        if self._batched and not self._stream and getattr(source, "__getitems__", None):
            subsets, beneath = beneath_subsets(source)
            bulk = not subsets or bool(getattr(beneath, "__getitems__", None))
        rechecked = self._full and not bulk and self._number + 1 in RECHECKED
        # An outer Subset looks up all of its indices first, which is no sample's time or fault.
        own_starts = rechecked or (subsets and not bulk and len(subsets) > 1)
        count, columns = len(indices), fmt.MOST_COLUMNS if own_starts else self._columns
        if subsets:
            columns = max(columns, fmt.S_SOURCE + 1)

        record = self._record = self._records.append(fmt.HEADER_CELLS + count * columns)
        self._number += 1
        self._row, self._next_row = self._next_row, self._next_row + count
        self._described = False
        self._write_header(task, indices, columns, fmt.BULK * bulk | fmt.RECHECKED * rechecked)
        if bulk:
            return source
        tap: Any = (
            TimedSubsetSource(self._samples, fmt.column(record, fmt.S_SOURCE))
            if subsets
            else self._tap
        )
        tap.source, tap.ends = beneath, record[fmt.HEADER_CELLS + count :].cast("B").cast("d")
        if own_starts:
            starts = fmt.column(record, fmt.S_START).cast("B").cast("d")
            tap = StartTimer(tap, starts, self._inspector.begin_recheck() if rechecked else None)
        return subsets_over(tap, subsets) if subsets else tap

    def _take_back(self) -> None:
        """An interrupt came before the fetch began. A record half made would hide later ones."""
        if self._record is not NO_CELLS:
            self._records.take_back(self._record)
            self._record, self._next_row = NO_CELLS, self._row
            self._number -= 1

    def _write_header(self, task: int, indices: Any, columns: int, flags: int) -> None:
        """The indices come straight after it, and are written in the same step."""
        record, count = self._record, len(indices)
        if self._stream:
            fmt.header(0).pack_into(record, 0, task + 1, count, columns, flags)
            return
        listed = indices if type(indices) is list else list(indices)
        write = fmt.header(count).pack_into
        # A tensor of one index would pass for a number.
        if not count or type(listed[0]) is int or not getattr(listed[0], "ndim", False):
            try:
                write(record, 0, task + 1, count, columns, flags | fmt.NUMBERED, *listed)
                return
            except (struct.error, TypeError):
                pass
        labels = map(self._spool.ids.label_id, listed)
        write(record, 0, task + 1, count, columns, flags | fmt.LABELLED, *labels)
        self._spool.flush()

    @hidden_frame
    def _collate(self, data: Any) -> Any:
        record = self._record
        record[fmt.F_FETCH_END] = perf_counter_ns()
        record[fmt.F_STATUS] = _COLLATING
        if record[fmt.F_FLAGS] & fmt.BULK:
            self.guarded(self._take_samples_from, data)
        if self._looks_at_samples and self._samples:
            self.guarded(self._before_collation)
        record[fmt.F_COLLATE_START] = perf_counter_ns()
        batch = self._collate_fn(data)
        record[fmt.F_COLLATE_END] = perf_counter_ns()
        if self.active:
            try:
                tensors: list[Any] = []
                shape = self._shapes.of(batch, tensors)
                record[fmt.F_LAYOUT] = shape.layout
                if self._full:
                    self._after_collation(batch, shape, tensors)
                self._seal(_DONE)
            except Exception as error:
                self._stop(error)
        return batch

    def _take_samples_from(self, data: Any) -> None:
        if type(data) is list and len(data) == self._record[fmt.F_COUNT]:
            self._samples += data
        elif self._full:
            self._inspector.gap(
                "bulk",
                f"`__getitems__` returns one {type(data).__name__} for the whole batch, so "
                "single samples have an index but no structure or fingerprint.",
            )

    def _before_collation(self) -> None:
        if self._orders.sample_id is not None:
            self._inspector.name(self._samples, fmt.column(self._record, fmt.S_NAME))
        if self._full:
            # Default collation leaves plain samples alone, and its rows are quicker to read.
            stacks = (
                self._plain_batches
                and self._batched
                and torch_hooks.stacks_tensors(self._collate_fn)
            )
            if not stacks or self._inspector.needs_samples_first(self._number):
                self._study(None)
        self._spool.flush()

    def _after_collation(self, batch: Any, shape: BatchShape, tensors: list[Any]) -> None:
        samples, inspector, paths = self._samples, self._inspector, shape.paths
        self._plain_batches = paths is not None
        if samples and not self._described:
            self._study(None if paths is None else dict(zip(paths, tensors)))  # noqa: B905
        if paths is None or not all(map(surely_finite, map(tensors.__getitem__, shape.floats))):
            inspector.find_non_finite(self._number, samples, batch, self._row)
        if samples:
            fits = len(samples) in shape.leading_sizes
            inspector.after_collation(
                self._number, samples, self._collate_fn, self._batched, batch, fits
            )

    def _study(self, stacked: dict[str, Any] | None) -> None:
        self._described = True
        structure = self._inspector.describe(self._samples, self._record, self._row, stacked)
        self._inspector.study_if_due(
            self._number, self._samples, structure, self._collate_fn, self._batched
        )

    def _failed(self, error: BaseException) -> None:
        record, samples = self._record, self._samples
        if not record[fmt.F_STATUS]:
            self._take_back()
            return
        now, collating = perf_counter_ns(), record[fmt.F_STATUS] > _FETCHING
        ended = self._stream and not collating and isinstance(error, StopIteration)
        interrupted = isinstance(error, KeyboardInterrupt | TimeUp)
        if interrupted:
            waited = (now - record[fmt.F_START]) / 1e9
            self._spool.write(fmt.Stalled(self._worker, now, waited, user_frames(error)))
            if record[fmt.F_STATUS] == _DONE:
                self._seal(_DONE)
                return
        else:
            record[fmt.F_COLLATE_END if collating else fmt.F_FETCH_END] = now

        if samples and not collating and self._orders.sample_id is not None:
            self._inspector.name(samples, fmt.column(record, fmt.S_NAME))
        if samples and not self._described and (self._full or not ended):
            self._describe_failed()
        if interrupted:
            self._spool.flush()
        elif ended:
            self._seal(Status.STREAM_ENDED)
        else:
            if collating and samples:
                self._inspector.after_error(
                    self._number, samples, self._collate_fn, self._batched, error
                )
            self._note_failure("collate" if collating else "fetch", error, self._number)
            self._seal(Status.COLLATE_FAILED if collating else Status.FETCH_FAILED)

    def _describe_failed(self) -> None:
        """Even light detail describes these samples, in columns that it has to add."""
        missing = fmt.S_LAYOUT + 1 - self._record[fmt.F_COLUMNS]
        if missing > 0:
            self._record = self._records.lengthen(self._record, missing * self._record[fmt.F_COUNT])
            self._record[fmt.F_COLUMNS] += missing
        self._inspector.describe(self._samples, self._record, self._row)

    def _seal(self, status: int) -> None:
        if self._spool.ids.has_news:
            self._spool.flush()
        record = self._record
        record[fmt.F_STATUS] = status
        record[fmt.F_CHECKSUM] = fmt.checksum(record)

    def _note_failure(
        self, stage: Literal["iter", "fetch", "collate"], error: BaseException, fetch: int = -1
    ) -> None:
        self._failures_left -= 1
        if self._failures_left >= 0:
            described = describe_error(error, values=self._orders.values)
            self._spool.write(Failure(stage, described, fetch=fetch))

    def note(self, message: fmt.AnyMessage) -> None:
        self.guarded(self._spool.write, message)

    def snapshot(self, moment: Literal["before", "after"], dataset: Any, collate_fn: Any) -> None:
        if self._full and self.active:
            self.note(snapshot_event(moment, dataset, collate_fn, self._orders.values))

    def guarded(self, step: Callable[..., None], *arguments: Any) -> None:
        if self.active:
            try:
                step(*arguments)
            except Exception as error:
                self._stop(error)

    def _stop(self, error: Exception) -> None:
        self.active = False
        with suppress(Exception):
            self._spool.write(recording_stopped(error), last_word=True)

    def close(self) -> None:
        with suppress(Exception):
            self._spool.write(fmt.Finished(), last_word=True)
        self.active = False
        self._spool.close()


def in_fetch() -> bool:
    """Whether this thread is inside a recorded fetch, or is making a fetcher.

    A loader that a dataset runs there is part of that fetch, and is not traced. The stack tells
    this at no cost to the fetches.
    """
    ours = FetchRecorder.fetch.__code__, FetchRecorder.start.__code__
    return any(frame.f_code in ours for frame, _ in traceback.walk_stack(sys._getframe()))
