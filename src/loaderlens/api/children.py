"""Records the processes that are started inside a `watch` block, such as a trainer's ranks.

A forked one has the block's session already. A spawned one is handed an `_Invitation`.
"""

import dataclasses
import logging
import multiprocessing
import os
import pickle
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from loaderlens.model.recording import Recording
from loaderlens.record.after_import import after_importing
from loaderlens.record.folder.writer import RunFolder
from loaderlens.record.options import Options
from loaderlens.record.workers.inheritance import hand_down, handed_down

logger = logging.getLogger("loaderlens")


class Children:
    """They record in the block's folder, or else in a temporary one that lasts as long as it."""

    def __init__(self, options: Options, own: RunFolder | None) -> None:
        self._temporary = own is None
        root = own.root if own else Path(tempfile.mkdtemp(prefix="loaderlens-children-"))
        self.folder = RunFolder(root, own.family if own else None, secrets.token_hex(8))
        self._pid = os.getpid()
        self._invitation = _Invitation(options, root, self.folder.family, self.folder.parent_block)
        process = multiprocessing.current_process()
        hand_down(process, [*handed_down(process), self._invitation])

    def recordings(self) -> list[Recording]:
        """What they have recorded so far, with their ranks joined."""
        folders = self.folder.children() if self._pid == os.getpid() else []
        if not folders:
            return []
        from loaderlens.record.folder.reader import read_run  # it imports torch

        runs = sorted({folder.parent for folder in folders})
        return [each for run in runs for each in read_run(run, sys.maxsize, folders)]

    def close(self) -> list[Recording]:
        process = multiprocessing.current_process()
        hand_down(process, [each for each in handed_down(process) if each is not self._invitation])
        try:
            return self.recordings()
        finally:
            if self._temporary and self._pid == os.getpid():
                shutil.rmtree(self.folder.root, ignore_errors=True)


@dataclasses.dataclass(frozen=True, eq=False)
class _Invitation:
    """Unpickling it makes a process record, from the moment that it has imported torch."""

    options: Options | bytes
    root: Path
    family: str
    block: str

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        options = self.options if isinstance(self.options, bytes) else _pickled(self.options)
        return _accept, (options, self.root, self.family, self.block)


def _pickled(options: Options) -> bytes:
    try:
        return bytes(cloudpickle.dumps(options))
    except Exception as error:
        logger.warning("loaderlens: `sample_id` cannot be sent to a new process (%s).", error)
        return pickle.dumps(dataclasses.replace(options, sample_id=None))


def _accept(options: bytes, root: Path, family: str, block: str) -> _Invitation:
    after_importing("torch", partial(_record, options, RunFolder(root, family, block)))
    return _Invitation(options, root, family, block)


def _record(options: bytes, folder: RunFolder) -> None:
    try:
        from loaderlens.api.watch import Watch
        from loaderlens.record.session import Session

        Watch(Session(pickle.loads(options), folder=folder)).__enter__()
    except Exception as error:
        logger.warning("loaderlens: cannot record a new process (%r). It goes on.", error)
