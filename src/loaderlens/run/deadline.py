"""Interrupts a loop that is stuck inside the loader when its time is up."""

import ctypes
import signal
import threading
import time
from typing import Any, Self

from loaderlens.model.errors import TimeUp

GRACE = 0.25
"""The loop checks the time between batches, and gets this long to stop by itself."""
REPEAT = 0.5
"""A dataset may swallow the interruption with a bare `except`, so it is repeated."""


class Deadline:
    """Raises `TimeUp` in the entering thread after `seconds`, but only while `armed` is true.

    A timer signal also ends a sleep or a blocked read. Where there is none to be had (Windows,
    other threads, a timer in use), the exception arrives once the blocking call returns.
    """

    def __init__(self, seconds: float | None) -> None:
        self.armed = False
        self._seconds = seconds
        self._due = float("inf") if seconds is None else time.monotonic() + seconds
        # The handler, due time and interval of the timer that this one stands in for.
        self._replaced: tuple[Any, float, float] | None = None
        self._done = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._due

    def __enter__(self) -> Self:
        if self._seconds is None or self._seconds > threading.TIMEOUT_MAX / 8:
            return self
        delay = self._seconds + GRACE
        if self._timer_is_free(delay):
            handler = signal.signal(signal.SIGALRM, self._ring)
            left, interval = signal.setitimer(signal.ITIMER_REAL, delay, REPEAT)
            self._replaced = handler, time.monotonic() + left if left else 0.0, interval
        else:
            arguments = (threading.get_ident(), delay)
            self._thread = threading.Thread(target=self._nudge, args=arguments, daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self.armed = False
        if self._replaced is not None:
            (handler, due, interval), self._replaced = self._replaced, None
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)
            if due:
                signal.setitimer(signal.ITIMER_REAL, max(due - time.monotonic(), 1e-3), interval)
        if self._thread is not None:
            self._done.set()
            self._thread.join()

    @staticmethod
    def _timer_is_free(delay: float) -> bool:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not hasattr(signal, "setitimer") or not in_main_thread:
            return False
        # A handler that was set from C reads as None, and could not be put back.
        if signal.getsignal(signal.SIGALRM) is None:
            return False
        pending = signal.getitimer(signal.ITIMER_REAL)[0]
        return not pending or pending > delay

    def _ring(self, number: int, frame: Any) -> None:
        if self.armed:
            raise TimeUp

    def _nudge(self, thread: int, delay: float) -> None:
        while not self._done.wait(delay):
            if self.armed:
                raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in(ctypes.c_ulong(thread), ctypes.py_object(TimeUp))
            delay = REPEAT
