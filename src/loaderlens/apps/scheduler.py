"""Decides when, and on which thread, a change in the browser is acted on."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

SETTLE_SECONDS = 0.1


class RerunScheduler:
    """Runs `work` for the newest request only, on the thread that made the widget.

    A kernel may hand widget messages to a second thread, even while a cell runs. A loader that ran
    there would share the cell's random generators, and no timer could end a stuck fetch. So the
    work waits for the kernel's own event loop, which is free only between cells. Where there is
    no loop, as in a script, it is done at once.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._lock = threading.RLock()
        self._asked = self._begun = 0
        self._working = self._closed = False
        try:
            self._loop: asyncio.AbstractEventLoop | None = asyncio.get_running_loop()
        except RuntimeError:
            self._loop = None

    @property
    def outdated(self) -> bool:
        """Whether nobody wants the result of the work that began last."""
        return self._closed or self._asked != self._begun

    def soon(self) -> None:
        """Ask for a run, from any thread."""
        self._asked += 1
        self.later(SETTLE_SECONDS, partial(self._run_if_newest, self._asked))

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        if self._loop is None or self._loop.is_closed():
            action()
        else:
            self._loop.call_soon_threadsafe(self._loop.call_later, seconds, action)

    def now(self) -> None:
        """Ask for a run, and return when it is done."""
        self._asked += 1
        self.catch_up()

    def catch_up(self) -> None:
        """Do what has been asked for, if anything."""
        with self._lock:
            # The work itself, or an observer that it sets off, may ask again.
            while not (self._working or self._closed) and self._asked != self._begun:
                self._begun, self._working = self._asked, True
                try:
                    self._work()
                finally:
                    self._working = False

    def close(self) -> None:
        self._closed = True

    def _run_if_newest(self, asked: int) -> None:
        if asked == self._asked:
            # An interrupt that reached the event loop would end the kernel.
            with suppress(KeyboardInterrupt), _interruptible():
                self.catch_up()


@contextmanager
def _interruptible() -> Iterator[None]:
    """Between cells a kernel ignores the stop button."""
    on_main = threading.current_thread() is threading.main_thread()
    if not on_main or signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        yield
        return
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
