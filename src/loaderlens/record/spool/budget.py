"""Shares `max_bytes` among the epochs of a session, in whichever threads and processes they run.

An epoch that is open alone is simply given half of what is left. Those that open beside it draw on
the rest as they go, through a ledger: a file of amounts to which any process can append.
"""

import os
import tempfile
import threading
import weakref
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_LEAST_DRAW = 1 << 12
_LARGEST_DRAW = 1 << 18
_APPEND = os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0)


class CapReachedError(Exception):
    """The epoch has used all of the disk that it was allowed."""


class Account(NamedTuple):
    """An epoch's entries in a ledger."""

    ledger: str
    number: int

    def add(self, amount: int) -> NDArray[np.int64]:
        """Gives every entry so far, as an account's number and an amount."""
        with os.fdopen(os.open(self.ledger, _APPEND), "r+b", buffering=0) as file:
            file.write(np.array([self.number, amount], np.int64).tobytes())
            file.seek(0)
            data = file.read()
        return np.frombuffer(data, np.int64, len(data) // 16 * 2).reshape(-1, 2)


class Allowance:
    """What one process may still write. A byte costs `weight` in each of the accounts."""

    def __init__(self, size: int, accounts: tuple[Account, ...] = (), weight: float = 1) -> None:
        self.left = size
        self._accounts, self._weight = accounts, weight
        self._spent = self._drawn = 0

    def spend(self, size: int) -> None:
        if size > self.left:
            raise CapReachedError
        if self._accounts and self._spent + size > self._drawn:
            ahead = min(max(self._spent // 8, _LEAST_DRAW), _LARGEST_DRAW)
            self._draw(self._spent + size - self._drawn + ahead)
        self.left -= size
        self._spent += size

    def _draw(self, size: int) -> None:
        cost = int(size * self._weight)
        for account in self._accounts:
            if account.add(-cost)[:, 1].sum() < 0:
                account.add(cost)
                raise CapReachedError
        self._drawn += size


class Share(NamedTuple):
    """The most that an epoch may use. Without an account, that much is set aside for it."""

    size: int
    account: Account | None


class Budget:
    def __init__(self, size: int) -> None:
        self.left = size  # neither used by an ended epoch nor set aside
        self._lock = threading.RLock()
        self._numbers = count(1)
        self._open = self._drawing = 0
        self._ledger: str | None = None

    def take(self) -> Share:
        with self._lock:
            size = self.left // 2
            if not self._open:
                self._open, self.left = 1, self.left - size
                return Share(size, None)
            if self._ledger is None:
                handle, self._ledger = tempfile.mkstemp(prefix="loaderlens-", suffix=".ledger")
                os.close(handle)
                self._remove_ledger = weakref.finalize(self, _remove, self._ledger, os.getpid())
                Account(self._ledger, 0).add(self.left)
            self._open += 1
            self._drawing += 1
            return Share(size, Account(self._ledger, next(self._numbers)))

    def settle(self, share: Share, used: int) -> None:
        """The epoch has ended, and what it did not use is free again."""
        with self._lock:
            change = -used if share.account else share.size - used
            self._open -= 1
            self._drawing -= share.account is not None
            self.left += change
            if self._ledger is None:
                return
            if not self._drawing:
                self._ledger = None
                self._remove_ledger()
                return
            with suppress(OSError):
                if share.account:
                    entries = share.account.add(0)
                    change -= int(entries[entries[:, 0] == share.account.number, 1].sum())
                Account(self._ledger, 0).add(change)


def _remove(ledger: str, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            Path(ledger).unlink()
