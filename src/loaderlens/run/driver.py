"""Runs a loader for `trace`, within limits, and leaves nothing of the run behind."""

import copy
import dataclasses
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from time import perf_counter_ns
from typing import Any

from torch.utils.data import DataLoader

from loaderlens.model.epoch import Ending
from loaderlens.model.errors import TimeUp
from loaderlens.model.events import Gap
from loaderlens.model.recording import Recording
from loaderlens.record import gaps
from loaderlens.record.loop.loader import LoaderRecorder
from loaderlens.record.options import Options
from loaderlens.record.session import Session, begin_epoch
from loaderlens.record.tracebacks import describe_error, detached
from loaderlens.run.deadline import Deadline
from loaderlens.run.length import length_of_copy
from loaderlens.run.progress import Progress
from loaderlens.values.containers import attributes

OnBatch = Callable[[int | None], None]
"""Called after each batch, with how many its epoch is expected to have, if that is known."""

_END = object()

_WRAPPER_DEPTH = 4
_MOST_PARTS = 64


@dataclasses.dataclass(frozen=True)
class Limits:
    epochs: int = 1
    max_batches: int | None = None
    max_seconds: float | None = 60


def record_run(
    loader: Any, limits: Limits, options: Options, *, progress: bool = False
) -> tuple[Recording, BaseException | None]:
    """What `trace` does, giving the plain recording and the loader's error."""
    bar = Progress(limits.epochs, limits.max_batches)
    try:
        with checkpoints_kept(loaders_within(loader)):
            recorder = drive(loader, limits, options, bar if progress else None)
    finally:
        bar.close()
    return recorder.recording(), recorder.first_error()


def drive(
    loader: Any, limits: Limits, options: Options, on_batch: OnBatch | None = None
) -> LoaderRecorder:
    session = Session(options, "trace")
    begun, ending = 0, "interrupt"
    session.open()
    try:
        with Deadline(limits.max_seconds) as deadline:
            for _ in range(limits.epochs):
                begun += 1
                ending = _Epoch(loader, session, deadline).run(limits.max_batches, on_batch)
                if ending not in ("exhausted", "max_batches") or deadline.passed:
                    break
            if ending != "interrupt" and not deadline.passed:
                _ask_length(session, _loader_recorder(session, loader), deadline)
    finally:
        session.close()
        session.finish("interrupt")
    loader_recorder = _loader_recorder(session, loader)
    if begun < limits.epochs and loader_recorder.recording().complete:
        loader_recorder.note(_stopped_between_epochs(begun, limits.epochs))
    if session.loader_recorder_of(loader) is None and len(session.loader_recorders) > 1:
        loader_recorder.note(_several_loaders(len(session.loader_recorders)))
    return loader_recorder


def _ask_length(session: Session, recorder: LoaderRecorder, deadline: Deadline) -> None:
    """Only after the last epoch, so that whatever `__len__` does cannot change a batch."""
    dataset = getattr(session.loader_of(recorder), "dataset", None)

    def ask() -> int | None:
        with suppress(TimeUp, KeyboardInterrupt):
            try:
                deadline.armed = True
                return length_of_copy(dataset)
            finally:
                deadline.armed = False
        return None

    recorder.fill_in_length(ask)


def _loader_recorder(session: Session, loader: Any) -> LoaderRecorder:
    # A wrapper is seen through the loader that it holds.
    return (
        session.loader_recorder_of(loader)
        or next(iter(session.loader_recorders), None)
        or session.loader_recorder_for(loader)
    )


class _Epoch:
    """One epoch of the loop. However it ends, its workers are stopped and its record is closed."""

    def __init__(self, loader: Any, session: Session, deadline: Deadline) -> None:
        self._loader, self._session, self._deadline = loader, session, deadline
        self._epochs_before = self._epochs_begun()
        self._iterator: Any = None
        self._batches_only: Any = None
        self._asked_at = perf_counter_ns()

    def run(self, max_batches: int | None, on_batch: OnBatch | None) -> Ending:
        ending: Ending = "interrupt"
        try:
            try:
                self._deadline.armed = True
                ending = self._loop(max_batches, on_batch)
            finally:
                self._deadline.armed = False
        except (KeyboardInterrupt, TimeUp, Exception, SystemExit) as error:
            ending = self._stopped_by(error)
        finally:
            self._tidy(ending)
        return ending

    def _loop(self, max_batches: int | None, on_batch: OnBatch | None) -> Ending:
        self._iterator = iterator = iter(self._loader)
        count, expected = 0, None
        while True:
            self._asked_at = perf_counter_ns()
            batch = next(iterator, _END)
            if not count:
                self._fall_back_to_batches_only()
                epochs = self._session.open_epochs()
                expected = epochs[0].epoch.expected_batches if epochs else None
            if batch is _END:
                return "exhausted"
            if self._batches_only is not None:
                self._batches_only.delivered(batch, self._asked_at)
            del batch
            count += 1
            if on_batch is not None:
                on_batch(expected)
            if count == max_batches:
                return "max_batches"
            if self._deadline.passed:
                return "max_seconds"

    def _epochs_begun(self) -> int:
        return sum(each.epochs_begun for each in self._session.loader_recorders)

    def _fall_back_to_batches_only(self) -> None:
        """If the loader has made no iterator of torch's, record its batches from outside."""
        if self._epochs_begun() == self._epochs_before:
            self._batches_only = begin_epoch(self._loader, [self._session])
            self._batches_only.record_batches_only(gaps.NO_TORCH_ITERATOR)
            self._batches_only.asked = True

    def _stopped_by(self, error: BaseException) -> Ending:
        ending: Ending = "error"
        if isinstance(error, KeyboardInterrupt | TimeUp):
            ending = "max_seconds" if isinstance(error, TimeUp) else "interrupt"
        self._fall_back_to_batches_only()
        epochs = self._session.open_epochs()
        loader_recorder = _loader_recorder(self._session, self._loader)
        for each in epochs:
            each.asked = True
            if each.epoch.ending == "open":  # it was raised outside the loader's own `next`
                if ending == "error":
                    each.fail(error)
                else:
                    each.raised(error, self._asked_at)
        if ending == "error" and loader_recorder.first_error() is None:
            # A wrapper raised it after the epoch beneath had ended.
            described = describe_error(error, values=self._session.options.values)
            loader_recorder.fail_last_epoch(detached(error), described)
        _release_frames(error)
        return ending

    def _tidy(self, ending: Ending) -> None:
        for each in self._session.open_epochs():
            # torch raises from its SIGCHLD handler, at any moment, when a worker dies.
            for _ in range(2):
                with suppress(RuntimeError):
                    each.stop_workers()
                    break
            each.finish(ending)
        self._iterator = None


def _release_frames(error: BaseException) -> None:
    """torch's re-raise makes a cycle through its frames, which would keep the iterator alive."""
    pending, seen = [error], set()
    while pending:
        current = pending.pop()
        if id(current) not in seen:
            seen.add(id(current))
            traceback.clear_frames(current.__traceback__)
            current.__traceback__ = None
            pending += [
                each for each in (current.__cause__, current.__context__) if each is not None
            ]


def _stopped_between_epochs(done: int, asked: int) -> Gap:
    return Gap(
        f"The run was stopped after {done} of {asked} epochs.",
        "If it ran out of time, pass a larger `max_seconds`, or None.",
        hides_fetches=True,
    )


def _several_loaders(count: int) -> Gap:
    return Gap(
        f"This object ran {count} loaders, and the trace holds the first.",
        "Iterate it inside `with loaderlens.watch() as watched:` to get a trace of each.",
        hides_fetches=True,
    )


@contextmanager
def checkpoints_kept(loaders: Iterable[Any]) -> Iterator[None]:
    """Each `StatefulDataLoader` resumes from a copy of its checkpoint, and gets it back after.

    torchdata forgets a loaded checkpoint as soon as an epoch begins.
    """
    kept = [(each, vars(each).get("next_iter_state")) for each in loaders]
    kept = [(loader, state) for loader, state in kept if state is not None]
    for loader, state in kept:
        loader.load_state_dict(copy.deepcopy(state))
    try:
        yield
    finally:
        for loader, state in kept:
            loader.load_state_dict(state)


def loaders_within(thing: Any, depth: int = _WRAPPER_DEPTH) -> list[Any]:
    """The DataLoaders that this is or wraps."""
    # Accelerate's wrappers claim to be DataLoaders, which only `isinstance` believes.
    if issubclass(type(thing), DataLoader):
        return [thing]
    if isinstance(thing, list | tuple):
        parts = list(thing[:_MOST_PARTS])
    else:
        held = thing if type(thing) is dict else attributes(thing)
        parts = list(islice(held.values(), _MOST_PARTS))
    return [each for part in parts for each in loaders_within(part, depth - 1)] if depth else []
