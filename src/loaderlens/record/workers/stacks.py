"""Python's stack of a worker that crashed or is stuck, by faulthandler."""

import faulthandler
import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from loaderlens.record.spool.format import process_name
from loaderlens.record.spool.reader import read_bytes
from loaderlens.record.tracebacks import OUTERMOST_IN_WORKER, user_stack

# Ignored unless it has a handler, so it is safe to send to a worker that is still starting.
_SIGNAL = getattr(signal, "SIGURG", None) if hasattr(faulthandler, "register") else None
_TIMEOUT = 0.5
_POLL = 0.002
_POLLS_PER_REQUEST = 25
"""Another thread may take the signal, and a Ctrl-C that came with it. The next wakes the worker."""
_TOO_DEEP = "  ...\n"
_NOTING_FAILURE = " in _failed\n"


def _path(folder: Path, worker: int) -> Path:
    return folder / f"{process_name(worker)}.stack"


class StackFile:
    """The worker's side."""

    def __init__(self, folder: Path, worker: int) -> None:
        self._path = _path(folder, worker)
        self._file: IO[bytes] = self._path.open("ab", buffering=0)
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
        with suppress(OSError):
            self._path.unlink()  # which tells the parent not to wait for a stack


def read_stack(folder: Path, worker: int) -> str:
    return user_stack(read_bytes(_path(folder, worker)).decode(errors="replace"))


def request_stacks(folder: Path, pids: dict[int, int]) -> dict[int, str]:
    """Each of these workers' present stack; empty where the platform or the worker gives none.

    An interrupt may be waiting for this, so it returns as soon as each has answered or left.
    """
    stacks, awaited = dict.fromkeys(pids, ""), {}
    for worker, pid in pids.items():
        if pid != os.getpid():
            with suppress(OSError):
                awaited[worker] = _path(folder, worker).stat().st_size
    for poll in range(int(_TIMEOUT / _POLL)):
        if _SIGNAL is None or not awaited:
            break
        if poll % _POLLS_PER_REQUEST == 0:
            for worker in awaited:
                with suppress(OSError):
                    os.kill(pids[worker], _SIGNAL)
        time.sleep(_POLL)
        for worker, start in list(awaited.items()):
            answer = _answer(read_bytes(_path(folder, worker), start).decode(errors="replace"))
            if answer is not None or not _path(folder, worker).exists():
                stacks[worker] = answer or ""
                del awaited[worker]
    return stacks


def _answer(dumps: str) -> str | None:
    """The first whole stack of the thread that fetches."""
    for dump in re.split(r"(?m)^(?=\S)", dumps):
        whole = OUTERMOST_IN_WORKER in dump or dump.endswith(_TOO_DEEP)
        # A worker that was interrupted too has left the line, and is writing down which it was.
        if whole and _NOTING_FAILURE not in dump:
            return user_stack(dump)
    return None
