"""A progress bar that appears only once a run has proved long."""

import threading
import time
from typing import Any

SHOWN_AFTER = 2.0


class Progress:
    """The driver's `OnBatch`."""

    def __init__(self, epochs: int, max_batches: int | None) -> None:
        self._epochs, self._max_batches = epochs, max_batches
        self._due = time.monotonic() + SHOWN_AFTER
        self._bar: Any = None
        self._batches = 0

    def __call__(self, expected: int | None) -> None:
        self._batches += 1
        if self._bar is not None:
            self._bar.update()
        elif time.monotonic() >= self._due:
            each = min(filter(None, (expected, self._max_batches)), default=None)
            self._bar = make_bar(each and each * self._epochs, self._batches)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def make_bar(total: int | None, done: int, *, label: str = "Tracing", unit: str = "batches") -> Any:
    from tqdm.auto import tqdm

    # By default tqdm starts a thread and makes a multiprocessing lock, and both would outlive it.
    class Bar(tqdm):
        monitor_interval = 0

    Bar.set_lock(threading.RLock())
    # `disable=None` hides it where it cannot be redrawn, as in a log file. A notebook shows it.
    return Bar(desc=label, unit=f" {unit}", total=total, initial=done, leave=False, disable=None)
