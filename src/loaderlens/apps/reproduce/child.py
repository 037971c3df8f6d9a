"""The child process. It reads a line for each script to run, and leaves files in that folder.

On Linux each script runs in a fork, so that several cost one import of torch.
"""

import io
import json
import multiprocessing
import os
import random
import socket
import sys
import time
import traceback
import types
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from loaderlens.api.tracing import diagnose
from loaderlens.api.watch import Watch, watch
from loaderlens.apps.reproduce.runner import DONE, MOST_TRACES, OUTCOME, RECORDING, SCRIPT, Outcome
from loaderlens.apps.reproduce.stand_ins import FOLDER_VARIABLE
from loaderlens.model.errors import TimeUp
from loaderlens.model.text import safe_str
from loaderlens.run.deadline import Deadline
from loaderlens.values.frames.loop import read_loop

_MOST_PRINTED = 20_000
_MOST_DIAGNOSED = 3
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname")
_COMMANDS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.startfile")


class NotRunError(RuntimeError):
    """Not an `OSError`, which a download would try again."""


def _refuse(event: str, arguments: tuple[Any, ...]) -> None:
    """Keeps an honest post from its downloads and commands. It is no defence against others."""
    is_remote = event == "socket.connect" and arguments[0].family != getattr(socket, "AF_UNIX", 0)
    if is_remote or event in _LOOKUPS:
        raise NotRunError("The code asked for the network, which `reproduce` does not use.")
    if event in _COMMANDS:
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        # Libraries start programs to look at the machine.
        callers = (each for each in files if not each.endswith(("subprocess.py", "os.py", " os>")))
        if next(callers, "") == SCRIPT:
            raise NotRunError("The code started a program, which `reproduce` does not do.")


class _Printed(io.TextIOWrapper):
    """Keeps the start of what the script prints."""

    count = 0

    def write(self, text: str) -> int:
        self.count += len(text)
        return super().write(text) if self.count < _MOST_PRINTED else len(text)


def _attempt(folder: Path, seconds: float) -> None:
    due = time.monotonic() + seconds
    os.chdir(folder / "work")
    os.environ[FOLDER_VARIABLE] = str(folder / "stand-ins")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr = _Printed(
        (folder / "printed.txt").open("wb"), "utf-8", "replace", line_buffering=True
    )
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__, sys.argv = SCRIPT, [SCRIPT]
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    sys.addaudithook(_refuse)
    outcome, watched = Outcome(), watch(folder / RECORDING, carry_classes=False)
    try:
        with watched:
            _run(main, seconds * 0.7)
    except KeyboardInterrupt:
        outcome = Outcome(timed_out=True)
    except (Exception, SystemExit) as error:
        if not isinstance(error, SystemExit) or error.code:
            outcome = _failed(error)
    (folder / OUTCOME).write_bytes(msgspec.json.encode(outcome))
    for number, trace in enumerate(watched.traces[:MOST_TRACES]):
        trace.save(folder / f"watched-{number}")
    if not outcome.timed_out:
        _diagnose(watched, folder, due)


def _run(main: types.ModuleType, seconds: float) -> None:
    code = compile(Path(SCRIPT).read_text(encoding="utf-8"), SCRIPT, "exec", dont_inherit=True)
    try:
        with Deadline(seconds) as deadline:
            deadline.armed = True
            exec(code, vars(main))
    except TimeUp as error:  # `watch` knows what to record of an interrupt
        raise KeyboardInterrupt().with_traceback(error.__traceback__) from None


def _failed(error: BaseException) -> Outcome:
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == SCRIPT]
    return Outcome(
        type(error).__name__,
        safe_str(error, 20_000),
        lines=[each.lineno or 0 for each in frames],
        loop=read_loop(error).reading,
    )


def _diagnose(watched: Watch, folder: Path, due: float) -> None:
    """Faults that raise nothing may need two epochs, or a look inside a sample."""
    session = watched._session
    for number, recorder in enumerate(session.loader_recorders[:_MOST_DIAGNOSED]):
        loader, left = session.loader_of(recorder), due - time.monotonic()
        if loader is not None and left > 1:
            with suppress(Exception):  # the watched trace stands without it
                run = diagnose(loader, max_seconds=min(left / 4, 4), progress=False)
                run.save(folder / f"diagnosed-{number}")


def main() -> None:
    for line in sys.stdin:
        job = json.loads(line)
        folder = Path(job["folder"])
        for library in job["libraries"]:
            with suppress(Exception):  # the script will meet the same error
                __import__(library)
        if sys.platform != "linux":
            _attempt(folder, job["due"] - time.time())
            return
        if (process := os.fork()) == 0:
            try:
                multiprocessing.set_start_method("fork")  # as when most posts were written
                _attempt(folder, job["due"] - time.time())
            finally:
                for worker in multiprocessing.active_children():
                    worker.kill()
                os._exit(0)
        os.waitpid(process, 0)
        (folder / DONE).touch()
