"""Records the fetches of one process in one pass: the main process's, or a worker's."""

import struct
import threading
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from time import perf_counter_ns
from typing import Any, Literal

from xxhash import xxh3_64_intdigest

from loaderlens.model.columns import MAIN, Status
from loaderlens.model.evidence import Failure, Gap, Snapshot
from loaderlens.record import seam
from loaderlens.record import spool_format as at
from loaderlens.record.batch_shapes import BatchShapes
from loaderlens.record.deadline import TimeUp
from loaderlens.record.frames import describe_error, drop_unseen_frames, unseen, user_frames
from loaderlens.record.gaps import recording_stopped
from loaderlens.record.inspector import Inspector
from loaderlens.record.options import Orders
from loaderlens.record.spool import Spool
from loaderlens.record.state import take_snapshot
from loaderlens.record.taps import (
    IndexTap,
    StreamTap,
    SubsetTap,
    Tap,
    reads_in_bulk,
    subset_layers,
    subsets_over,
)

_MOST_FAILURES = 256
_TASK_TO_START = struct.Struct(f"{at.F_START - at.F_TASK + 1}q")
_FETCHING, _COLLATING, _DONE = int(Status.FETCHING), int(Status.COLLATING), int(Status.DONE)


class _Busy(threading.local):
    fetching = False


busy = _Busy()
"""A loader that a dataset runs inside a fetch is part of that fetch, and is not traced."""


class FetchRecorder:
    """Whatever goes wrong in here stops the recording, with a `Gap`, and never the fetch."""

    def __init__(self, orders: Orders, worker: int, *, stream: bool) -> None:
        self.active = True
        self._orders = orders
        self._worker = worker
        self._stream = stream
        self._spool = Spool(orders.folder, at.process_name(worker), orders.allowance)
        self._fetches = self._spool.table(".fetches", at.FETCH_WIDTH)
        self._samples = self._spool.table(".samples", at.SAMPLE_WIDTH)
        self._inspector = Inspector(self._spool, orders, stream=stream, in_worker=worker != MAIN)
        self._index_tap, self._subset_tap, self._stream_tap = IndexTap(), SubsetTap(), StreamTap()
        self._failures_left = _MOST_FAILURES
        self._shapes = BatchShapes(self._spool)
        self._in_fetch = self._closing = self._plain_batches = False
        # The fetch in progress.
        self._tap: Tap = self._index_tap
        self._collate_fn: Any = None
        self._given: list[Any] = []
        self._batched = True
        self._described = False
        self._number = self._row = self._first = self._count = 0

    @unseen
    def start(self, create: Callable[[], Any], fetch: Callable[[Any, Any, Any], Any]) -> Any:
        """Make the real fetcher, which calls ``iter(dataset)``, and send its fetches to `fetch`."""
        was_fetching, busy.fetching = busy.fetching, True
        try:
            fetcher = create()
        except Exception as error:
            self.guarded(self._note_failure, "iter", error)
            raise
        finally:
            busy.fetching = was_fetching
        self.guarded(seam.observe_fetcher, fetcher, fetch)
        self.note(at.Ready())
        return fetcher

    @unseen
    def fetch(
        self, fetcher: Any, real_fetch: Callable[[Any, Any], Any], index: Any, task: int
    ) -> Any:
        """Run the fetcher's own `fetch`, with taps in place of its dataset and collate_fn."""
        if not self.active:
            return real_fetch(fetcher, index)
        attribute = "dataset_iter" if self._stream else "dataset"
        once_only = type(index) is not list and isinstance(index, Iterator)
        if once_only and getattr(fetcher, "auto_collation", False):
            index = list(index)  # a batch sampler may yield generators, which can be read once
        try:
            source, self._collate_fn = getattr(fetcher, attribute), fetcher.collate_fn
            self._batched = fetcher.auto_collation
            stand_in = self._begin(source, index, task)
        except Exception as error:
            self._stop(error)
        if not self.active:
            return real_fetch(fetcher, index)

        was_fetching, busy.fetching = busy.fetching, True
        self._in_fetch = True
        try:
            setattr(fetcher, attribute, stand_in)
            fetcher.collate_fn = self._collate
            return real_fetch(fetcher, index)
        except BaseException as error:
            drop_unseen_frames(error)
            self.guarded(self._failed, error)
            raise
        finally:
            setattr(fetcher, attribute, source)
            fetcher.collate_fn = self._collate_fn
            busy.fetching = was_fetching
            self._tap.release()
            self._collate_fn, self._given = None, []
            self._in_fetch = False
            if self._closing:
                self._spool.close()

    def _begin(self, source: Any, index: Any, task: int) -> Any:
        flags, tap, layers = 0, self._index_tap if not self._stream else self._stream_tap, None
        beneath = source
        if self._batched and not self._stream and reads_in_bulk(source):
            layers, beneath = subset_layers(source)
            if layers and not reads_in_bulk(beneath):
                flags, tap = at.HAS_SOURCE, self._subset_tap
            else:
                flags = at.BULK
        indices = index if self._batched else [index]

        self._spool.forget_if_large()
        self._tap, self._count = tap, len(indices)
        self._number, sample_row = self._fetches.rows, self._samples.rows
        first = self._first = self._samples.reserve(self._count)
        if not self._stream:
            flags |= self._write_indices(indices)
        on_return = self._inspector.recheck(self._number)
        if on_return is not None and not flags & at.BULK:
            flags |= at.RECHECKED
        row = self._row = self._fetches.reserve(1)
        cells = self._fetches.cells
        begun = task + 1, sample_row, self._count, flags, 0, perf_counter_ns()
        _TASK_TO_START.pack_into(cells, (row + at.F_TASK) * at.CELL_BYTES, *begun)
        cells[row + at.F_STATUS] = _FETCHING  # last: it tells a reader that the row is there
        if flags & at.BULK:
            return source
        tap.arm(beneath, self._samples.cells, first, on_return)
        return subsets_over(tap, layers) if layers else tap

    def _write_indices(self, indices: Any) -> int:
        flag = at.NUMBERED
        try:
            listed = indices if type(indices) is list else list(indices)
            if listed and type(listed[0]) is not int and getattr(listed[0], "ndim", False):
                raise TypeError  # a tensor of one index would pass for a number
            numbers = array("q", listed)
        except (TypeError, OverflowError):
            flag, numbers = at.LABELLED, array("q", map(self._spool.label_id, indices))
            self._spool.flush()
        if numbers:
            stop = self._first + self._count * at.SAMPLE_WIDTH
            self._samples.cells[self._first + at.S_INDEX : stop : at.SAMPLE_WIDTH] = numbers
        return flag

    @unseen
    def _collate(self, data: Any) -> Any:
        self.guarded(self._before_collation, data)
        batch = self._collate_fn(data)
        self.guarded(self._after_collation, batch)
        return batch

    def _before_collation(self, data: Any) -> None:
        cells, row = self._fetches.cells, self._row
        cells[row + at.F_FETCH_END] = perf_counter_ns()
        cells[row + at.F_STATUS] = _COLLATING
        samples = self._tap.samples
        if cells[row + at.F_FLAGS] & at.BULK:
            if type(data) is list and len(data) == self._count:
                samples = list(data)
            elif self._orders.full:
                self._inspector.gap(
                    "bulk",
                    f"`__getitems__` returns one {type(data).__name__} for the whole batch, so "
                    "single samples have an index but no structure or fingerprint.",
                )
        self._given, self._described = samples, False
        if samples and self._orders.sample_id is not None:
            self._inspector.name(samples, self._samples.cells, self._first)
            self._spool.flush()
        if samples and self._orders.full:
            # Default collation leaves plain samples alone, and its rows are quicker to read.
            can_wait = (
                self._plain_batches and self._batched and seam.stacks_tensors(self._collate_fn)
            )
            if not can_wait or self._inspector.needs_samples_first(self._number):
                self._study(samples, None)
                self._spool.flush()
        cells[row + at.F_COLLATE_START] = perf_counter_ns()

    def _after_collation(self, batch: Any) -> None:
        cells, row = self._fetches.cells, self._row
        cells[row + at.F_COLLATE_END] = perf_counter_ns()
        (layout, form, paths), tensors = self._shapes.of(batch)
        cells[row + at.F_LAYOUT] = layout
        if self._orders.full:
            samples, inspector = self._given, self._inspector
            plain = self._plain_batches = paths is not None
            if samples and not self._described:
                self._study(samples, dict(zip(paths or (), tensors, strict=False)))
            inspector.check_finite(
                self._number, samples, batch, tensors if plain else None, cells[row + at.F_FIRST]
            )
            if samples:
                inspector.after_collation(
                    self._number, samples, self._collate_fn, self._batched, batch, form
                )
        self._seal(_DONE)

    def _failed(self, error: BaseException) -> None:
        cells, row = self._fetches.cells, self._row
        now, collating = perf_counter_ns(), cells[row + at.F_STATUS] != _FETCHING
        ended = self._stream and not collating and isinstance(error, StopIteration)
        interrupted = isinstance(error, KeyboardInterrupt | TimeUp)
        if interrupted:
            waited = (now - cells[row + at.F_START]) / 1e9
            self._spool.write(at.Stalled(self._worker, now, waited, user_frames(error)))
            if cells[row + at.F_STATUS] == _DONE:
                return
        else:
            cells[row + (at.F_COLLATE_END if collating else at.F_FETCH_END)] = now

        samples = self._given if collating else self._tap.samples
        if samples and not collating and self._orders.sample_id is not None:
            self._inspector.name(samples, self._samples.cells, self._first)
        if samples and not (collating and self._described) and (self._orders.full or not ended):
            self._describe(samples)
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

    def _study(self, samples: list[Any], stacked: dict[str, Any] | None) -> None:
        layouts = self._describe(samples, stacked)
        self._inspector.study_if_due(
            self._number, samples, layouts, self._collate_fn, self._batched
        )

    def _describe(self, samples: list[Any], stacked: dict[str, Any] | None = None) -> list[int]:
        self._described = True
        row = self._fetches.cells[self._row + at.F_FIRST]
        return self._inspector.describe(samples, self._samples.cells, self._first, row, stacked)

    def _seal(self, status: int) -> None:
        self._spool.flush()
        cells, row, first = self._fetches.cells, self._row, self._first
        cells[row + at.F_STATUS] = status
        rows = self._samples.cells[first : first + self._count * at.SAMPLE_WIDTH]
        cells[row + at.F_CHECKSUM] = checksum(cells[row : row + at.F_CHECKSUM], rows)

    def _note_failure(
        self, stage: Literal["iter", "fetch", "collate"], error: BaseException, fetch: int = -1
    ) -> None:
        self._failures_left -= 1
        if self._failures_left >= 0:
            described = describe_error(error, values=self._orders.values)
            self._spool.write(Failure(stage, described, fetch=fetch))

    def note(self, message: at.AnyMessage) -> None:
        self.guarded(self._spool.write, message)

    def snapshot(self, moment: Literal["before", "after"], dataset: Any, collate_fn: Any) -> None:
        if self._orders.full and self.active:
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
            self._spool.write(at.Finished(), last_word=True)
        self.active = False
        # Another thread may be in a fetch, and its tap must keep the memory that it writes to.
        self._closing = True
        if not self._in_fetch:
            self._spool.close()


def checksum(fetch_cells: Any, sample_cells: Any) -> int:
    """Never 0, which marks a fetch that has not ended."""
    return xxh3_64_intdigest(fetch_cells, xxh3_64_intdigest(sample_cells)) >> 1 | 1


def snapshot_event(
    moment: Literal["before", "after"], dataset: Any, collate_fn: Any, values: bool
) -> Snapshot | Gap:
    try:
        return Snapshot(moment, take_snapshot(dataset, collate_fn, values=values))
    except Exception as error:
        return Gap(f"The dataset's state could not be read ({type(error).__name__}).")
