"""Runs a loader for `trace`, within limits, and leaves nothing of the run behind."""

import dataclasses
import traceback
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter_ns
from typing import Any

from loaderlens.model.epoch import Ending
from loaderlens.model.evidence import Gap
from loaderlens.record import gaps
from loaderlens.record.deadline import Deadline, TimeUp
from loaderlens.record.frames import describe_error, detached
from loaderlens.record.history import History
from loaderlens.record.options import Options
from loaderlens.record.session import Session, begin_pass

OnBatch = Callable[[int | None], None]
"""Called after each batch, with how many its epoch is expected to have, if that is known."""
"""Called with the epoch, the batches so far in it, and how many are expected."""

_END = object()


@dataclasses.dataclass(frozen=True)
class Limits:
    epochs: int = 1
    max_batches: int | None = None
    max_seconds: float | None = 60


def drive(
    loader: Any, limits: Limits, options: Options, on_batch: OnBatch | None = None
) -> History:
    session = Session(options, "trace")
    begun = 0
    session.open()
    try:
        with Deadline(limits.max_seconds) as deadline:
            for _ in range(limits.epochs):
                begun += 1
                ending = _Epoch(loader, session, deadline).run(limits.max_batches, on_batch)
                if ending not in ("exhausted", "max_batches") or deadline.passed:
                    break
    finally:
        session.close()
        session.finish("interrupt")
    history = _history(session, loader)
    if begun < limits.epochs and history.recording().complete:
        history.note(_stopped_between_epochs(begun, limits.epochs))
    if session.history_of(loader) is None and len(session.histories) > 1:
        history.note(_several_loaders(len(session.histories)))
    return history


def _history(session: Session, loader: Any) -> History:
    # A wrapper is seen through the loader that it holds.
    return (
        session.history_of(loader)
        or next(iter(session.histories), None)
        or session.history_for(loader)
    )


class _Epoch:
    """One pass of the loop. However it ends, its workers are stopped and its record is closed."""

    def __init__(self, loader: Any, session: Session, deadline: Deadline) -> None:
        self._loader, self._session, self._deadline = loader, session, deadline
        self._passes_before = self._passes_begun()
        self._iterator: Any = None
        self._blind: Any = None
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
                self._go_blind_if_unseen()
                passes = self._session.open_passes()
                expected = passes[0].epoch.expected_batches if passes else None
            if batch is _END:
                return "exhausted"
            if self._blind is not None:
                self._blind.delivered(batch, self._asked_at)
            del batch
            count += 1
            if on_batch is not None:
                on_batch(expected)
            if count == max_batches:
                return "max_batches"
            if self._deadline.passed:
                return "max_seconds"

    def _passes_begun(self) -> int:
        return sum(history.passes_begun for history in self._session.histories)

    def _go_blind_if_unseen(self) -> None:
        """If the loader has made no iterator of torch's, record its batches from outside."""
        if self._passes_begun() == self._passes_before:
            self._blind = begin_pass(self._loader, [self._session])
            self._blind.go_blind(gaps.NO_TORCH_ITERATOR)
            self._blind.asked = True

    def _stopped_by(self, error: BaseException) -> Ending:
        ending: Ending = "error"
        if isinstance(error, KeyboardInterrupt | TimeUp):
            ending = "max_seconds" if isinstance(error, TimeUp) else "interrupt"
        self._go_blind_if_unseen()
        passes = self._session.open_passes()
        history = _history(self._session, self._loader)
        for each in passes:
            each.asked = True
            if each.epoch.ending == "open":  # it was raised outside the loader's own `next`
                if ending == "error":
                    each.fail(error)
                else:
                    each.raised(error, self._asked_at)
        if ending == "error" and history.first_error() is None:
            # A wrapper raised it after the pass beneath had ended.
            described = describe_error(error, values=self._session.options.values)
            history.fail_last_pass(detached(error), described)
        _release_frames(error)
        return ending

    def _tidy(self, ending: Ending) -> None:
        for each in self._session.open_passes():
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
        blinding=True,
    )


def _several_loaders(count: int) -> Gap:
    return Gap(
        f"This object ran {count} loaders, and the trace holds the first.",
        "Iterate it inside `with loaderlens.watch() as watched:` to get a trace of each.",
        blinding=True,
    )
