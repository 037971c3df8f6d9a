"""Python's stack of a worker that crashed or is stuck, by faulthandler."""

import faulthandler
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from loaderlens.record.spool.format import process_name
from loaderlens.record.tracebacks import user_stack

# Ignored unless it has a handler, so it is safe to send to a worker that is still starting.
_SIGNAL = getattr(signal, "SIGURG", None) if hasattr(faulthandler, "register") else None
_TIMEOUT = 0.5
_POLL = 0.01


def _path(folder: Path, worker: int) -> Path:
    return folder / f"{process_name(worker)}.stack"


class StackFile:
    """The worker's side."""

    def __init__(self, folder: Path, worker: int) -> None:
        self._file: IO[bytes] = _path(folder, worker).open("ab", buffering=0)
        self._on_request = _SIGNAL is not None and signal.getsignal(_SIGNAL) == signal.SIG_DFL
        self._on_crash = False
        if self._on_request and _SIGNAL is not None:
            faulthandler.register(_SIGNAL, self._file, all_threads=False)

    def catch_crashes(self) -> None:
        """Call after torch has set its own handlers, which then run after this one."""
        if not faulthandler.is_enabled():
            faulthandler.enable(self._file, all_threads=False)
            self._on_crash = True

    def close(self) -> None:
        if self._on_request and _SIGNAL is not None:
            faulthandler.unregister(_SIGNAL)
        if self._on_crash:
            faulthandler.disable()
        self._file.close()


def read_stack(folder: Path, worker: int, start: int = 0) -> str:
    try:
        return user_stack(_path(folder, worker).read_bytes()[start:].decode(errors="replace"))
    except OSError:
        return ""


def request_stacks(folder: Path, pids: dict[int, int]) -> dict[int, str]:
    """Each of these workers' present stack; empty where the platform or the worker gives none."""
    before = {}
    for worker, pid in pids.items():
        if _SIGNAL is not None and pid != os.getpid():
            with suppress(OSError):
                size = _path(folder, worker).stat().st_size
                os.kill(pid, _SIGNAL)
                before[worker] = size
    stacks = dict.fromkeys(pids, "")
    for _ in range(int(_TIMEOUT / _POLL) if before else 0):
        time.sleep(_POLL)
        latest = {worker: read_stack(folder, worker, start) for worker, start in before.items()}
        if all(text and text == stacks[worker] for worker, text in latest.items()):
            break
        stacks |= latest
    return stacks
