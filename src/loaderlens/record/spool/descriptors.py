"""Bounds the descriptors that spools hold, however many epochs are open in a process."""

import errno
import os
import weakref
from collections import deque
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Protocol

MOST_DESCRIPTORS = 32
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


class Holder(Protocol):
    def let_go(self) -> None:
        """Give up the descriptor, until it is next needed. Any thread may call this."""


_holders: "deque[weakref.ref[Holder]]" = deque()


def hold(holder: Holder) -> None:
    """`holder` has opened a descriptor. Those that have had theirs longest make room."""
    reference = weakref.ref(holder)
    if reference in list(_holders):
        return
    _holders.append(reference)
    if len(_holders) > MOST_DESCRIPTORS and (oldest := _holders.popleft()()) is not None:
        oldest.let_go()


class _Descriptor:
    """Closes with its last reference, and so never under a thread that is writing to it."""

    def __init__(self, number: int) -> None:
        self.number, self._close = number, partial(os.close, number)

    # It runs no Python code, in which an interrupt would be dropped.
    __del__ = property(attrgetter("_close"))


class AppendedFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._closed = False
        self._descriptor: _Descriptor | None = None
        self._open(os.O_CREAT | os.O_EXCL)

    def write(self, data: bytes) -> None:
        if self._closed:
            raise ValueError(f"{self._path.name} is closed.")
        descriptor = self._descriptor or self._open()
        if os.write(descriptor.number, data) != len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def let_go(self) -> None:
        self._descriptor = None

    def close(self) -> None:
        self._closed, self._descriptor = True, None

    def _open(self, flags: int = 0) -> _Descriptor:
        descriptor = self._descriptor = _Descriptor(os.open(self._path, _APPEND | flags, 0o666))
        hold(self)
        return descriptor
