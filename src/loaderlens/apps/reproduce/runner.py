"""Starts the child process, hands it scripts, and ends it with all that it started."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from loaderlens.model.loop_failure import LoopReading

SCRIPT, RECORDING, OUTCOME, DONE = "post.py", "recording", "outcome.json", "done"
MOST_TRACES = 10
_START = "from loaderlens.apps.reproduce.child import main; main()"
_SETTINGS = {"MPLBACKEND": "agg", "HF_HUB_OFFLINE": "1", "NO_ALBUMENTATIONS_UPDATE": "1"}
_POLL_SECONDS = 0.01


class Outcome(msgspec.Struct, frozen=True):
    """How a script ended. `lines` are its own in the traceback, the outermost first."""

    type_name: str = ""
    message: str = ""
    lines: list[int] = []
    loop: LoopReading | None = None
    timed_out: bool = False
    crashed: bool = False


class Runner:
    """The child starts at once, so that it imports torch while the post is being repaired."""

    def __init__(self, max_seconds: float) -> None:
        self._due = time.monotonic() + max_seconds
        self._home = tempfile.TemporaryDirectory(prefix="loaderlens-", ignore_cleanup_errors=True)
        self._count = 0
        self._child = self._start()

    @property
    def seconds_left(self) -> float:
        return self._due - time.monotonic()

    def run(self, code: str, share: float = 1) -> tuple[Outcome, Path]:
        """Run for at most that share of the time that is left. The folder lasts until the exit."""
        self._count += 1
        folder = Path(self._home.name, str(self._count))
        for name in ("work", "stand-ins"):
            (folder / name).mkdir(parents=True)
        (folder / "work" / SCRIPT).write_text(code, encoding="utf-8")
        if self._child.poll() is not None:
            self._end()
            self._child = self._start()
        seconds = self.seconds_left * share
        due = time.monotonic() + seconds
        libraries = [each for each in ("torchvision", "pandas") if each in code]
        job = {"folder": str(folder), "due": time.time() + seconds, "libraries": libraries}
        assert self._child.stdin is not None
        with suppress(BrokenPipeError):
            print(json.dumps(job), file=self._child.stdin, flush=True)
        while not (folder / DONE).exists() and self._child.poll() is None:
            if time.monotonic() > due:
                self._end()
            time.sleep(_POLL_SECONDS)
        try:
            return msgspec.json.decode((folder / OUTCOME).read_bytes(), type=Outcome), folder
        except (OSError, msgspec.DecodeError):
            is_late = time.monotonic() > due
            return Outcome(timed_out=is_late, crashed=not is_late), folder

    def _start(self) -> "subprocess.Popen[str]":
        paths = [each for each in sys.path if each and Path(each).is_absolute()]
        temporary = {"TMPDIR": self._home.name, "PYTHONPATH": os.pathsep.join(paths)}
        return subprocess.Popen(
            [sys.executable, "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=self._home.name,
            env=os.environ | _SETTINGS | temporary,
            text=True,
            start_new_session=True,
        )

    def _end(self) -> None:
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
        self._child.kill()
        self._child.wait()
        with suppress(BrokenPipeError):
            assert self._child.stdin is not None
            self._child.stdin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._end()
        self._home.cleanup()
