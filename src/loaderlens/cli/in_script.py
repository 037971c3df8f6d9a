"""What runs inside a script under ``loaderlens run``, and inside each Python process it starts."""

import atexit
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from loaderlens.record.folder.writer import RunFolder, launcher_rank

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
        Watch(Session(options, folder=folder)).__enter__()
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


def _finish(config: RunConfig, folder: RunFolder, pid: int) -> None:
    if os.getpid() != pid:
        return
    failed = _uncaught_error() is not None
    folder.end(failed)
    if not config.quiet:
        from loaderlens.cli.verdict import print_verdict

        print_verdict(folder, config.shown_as or config.folder, failed)


def after_importing(name: str, then: Callable[[], None]) -> None:
    """Call `then` once the script has imported this module, without importing it first."""
    if name in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, _Lookout(name, then))


class _Lookout:
    """A finder that finds nothing itself, and notes when the module has run.

    The module may be imported by one of loaderlens's own, and then that has to finish too.
    """

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name = name
        self._then = then
        self._running = 0

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name and not name.startswith("loaderlens."):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            find = getattr(finder, "find_spec", None)
            spec: ModuleSpec | None = find and find(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None

    def run(self, loader: Any, module: ModuleType) -> None:
        self._running += 1
        try:
            loader.exec_module(module)
        finally:
            self._running -= 1
        if not self._running and self._name in sys.modules and self in sys.meta_path:
            # Another thread may be going through the list.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            self._then()


class _Loader:
    def __init__(self, real: Any, lookout: _Lookout) -> None:
        self._real = real
        self._lookout = lookout

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._real
        if module.__spec__ is not None:
            module.__spec__.loader = self._real
        self._lookout.run(self._real, module)
