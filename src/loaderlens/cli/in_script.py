"""What runs inside a script under ``loaderlens run``, and inside each Python process it starts."""

import atexit
import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from loaderlens.record.after_import import after_importing
from loaderlens.record.folder.writer import RunFolder, launcher_rank

_watches: list[Any] = []
CONFIG_VARIABLE = "LOADERLENS_RUN"


class RunConfig(NamedTuple):
    """The command's options, as they travel in the environment.

    Attributes
    ----------
    shown_as
        The folder as the user typed it, or None for a temporary one.
    family
        A token by which the script and the processes that it starts find the same run.
    first
        True for the script's own process, which is the one to print the verdict.
    """

    folder: str
    shown_as: str | None
    family: str
    detail: Any
    sample_id: str | None
    values: bool
    max_bytes: int | None
    quiet: bool
    first: bool


class PartOfSample:
    """The `sample_id` that ``--sample-id KEY`` stands for."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __call__(self, sample: Any) -> Any:
        numeric = self._key.removeprefix("-").isdecimal()
        if isinstance(sample, Mapping):
            key = int(self._key) if numeric and self._key not in sample else self._key
            if key not in sample:  # asking a defaultdict would add the key
                raise KeyError(key)
            return sample[key]
        if numeric and isinstance(sample, Sequence):
            return sample[int(self._key)]
        return getattr(sample, self._key)


def begin() -> None:
    if CONFIG_VARIABLE not in os.environ:
        return
    config = RunConfig(**json.loads(os.environ[CONFIG_VARIABLE]))
    folder = RunFolder(Path(config.folder), config.family)
    if config.first:
        os.environ[CONFIG_VARIABLE] = json.dumps(config._replace(first=False)._asdict())
        folder.announce()
        atexit.register(_remember_interrupt)
        atexit.register(_finish, config, folder, os.getpid())
        if not config.quiet and launcher_rank()[0] == 0:
            # A job that hangs or is killed prints no verdict, so say now where to look.
            print(f"loaderlens: recording in {config.shown_as or config.folder}", file=sys.stderr)
    # Scripts set variables such as OMP_NUM_THREADS before they import torch, so let them.
    after_importing("torch", lambda: _watch(config, folder))


def _watch(config: RunConfig, folder: RunFolder) -> None:
    try:
        from loaderlens.api.watch import Watch
        from loaderlens.record.options import DEFAULT_MAX_BYTES, Options
        from loaderlens.record.session import Session

        options = Options(
            detail=config.detail,
            sample_id=None if config.sample_id is None else PartOfSample(config.sample_id),
            values=config.values,
            carry_classes=False,
            max_bytes=config.max_bytes or DEFAULT_MAX_BYTES,
        )
        _watches.append(Watch(Session(options, folder=folder)).__enter__())
    except Exception as error:
        print(f"loaderlens: cannot record ({error!r}). The script goes on.", file=sys.stderr)
        return
    # Registered after multiprocessing's, so that it runs before workers are terminated.
    atexit.register(lambda: folder.leave(_uncaught_error()))


def _uncaught_error() -> BaseException | None:
    error = getattr(sys, "last_value", None)
    # pytest and debuggers set it too, for errors that they have dealt with.
    frames = getattr(error, "__traceback__", None)
    return error if frames is not None and frames.tb_frame.f_back is None else None


def _remember_interrupt() -> None:
    """Python ends by SIGINT if the last source text that it ran raised KeyboardInterrupt.

    The verdict's imports run such text, for each namedtuple and dataclass, and so make it forget.
    """
    if type(_uncaught_error()) is KeyboardInterrupt and not hasattr(sys, "ps1"):
        with suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


def _finish(config: RunConfig, folder: RunFolder, pid: int) -> None:
    if os.getpid() != pid:
        return
    failed = _uncaught_error() is not None
    folder.end(failed)
    if not config.quiet:
        from loaderlens.cli.verdict import print_verdict

        print_verdict(folder, config.shown_as or config.folder, failed, *_watches[:1])
