"""Writes one process's files for one pass."""

import errno
import mmap
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from loaderlens.collation.forms import Form, cut, split_sizes, to_skeleton
from loaderlens.model.labels import encode_label
from loaderlens.model.structure import Node
from loaderlens.record.spool_format import CELL_BYTES, AnyMessage, Interned, encode_message

MAX_SKELETONS = 4096
_FIRST_WINDOW = 1 << 14
_LARGEST_WINDOW = 1 << 19
_MADV_POPULATE_WRITE = 23
"""Has the kernel map a whole window at once, which is cheaper than a fault for each page."""
_REMEMBERED = 1 << 16
"""Interning forgets beyond this many entries. The reader merges what is then stored twice."""


class CapReachedError(Exception):
    """The pass has used all of the disk that it was allowed."""


class Allowance:
    def __init__(self, size: int) -> None:
        self.left = size

    def spend(self, size: int) -> None:
        if size > self.left:
            raise CapReachedError
        self.left -= size


class RowFile:
    """An append-only table of int64 cells. Only a window near its end is mapped.

    `reserve` may move the window, so read `cells` after it.
    """

    __slots__ = ("_allowance", "_first_cell", "_path", "_size", "_width", "cells", "rows")

    def __init__(self, path: Path, width: int, allowance: Allowance) -> None:
        self._path = path
        self._width = width
        self._allowance = allowance
        self._size = 0
        self._first_cell = 0
        self.rows = 0
        self.cells = memoryview(b"").cast("q")

    def reserve(self, rows: int) -> int:
        """Add rows of zeros, and give the place of their first cell in `cells`."""
        start = self.rows * self._width
        needed = (start + rows * self._width) * CELL_BYTES
        if needed > self._size:
            self._grow(start * CELL_BYTES, needed)
        self.rows += rows
        return start - self._first_cell

    def _grow(self, keep_from: int, needed: int) -> None:
        step = min(max(self._size, _FIRST_WINDOW), _LARGEST_WINDOW, self._allowance.left // 4)
        size = max(needed, self._size + step - step % CELL_BYTES)
        self._allowance.spend(size - self._size)
        offset = keep_from - keep_from % mmap.ALLOCATIONGRANULARITY
        with self._path.open("r+b" if self._size else "x+b") as file:
            _allocate(file, self._size, size)
            window = mmap.mmap(file.fileno(), size - offset, offset=offset)
        if sys.platform == "linux":
            with suppress(OSError):  # before Linux 5.14
                window.madvise(_MADV_POPULATE_WRITE)
        self.cells = memoryview(window).cast("q")
        self._first_cell, self._size = offset // CELL_BYTES, size

    def close(self) -> None:
        self.cells = memoryview(b"").cast("q")
        if self._size:
            with suppress(OSError):
                os.truncate(self._path, self.rows * self._width * CELL_BYTES)


def _allocate(file: Any, start: int, stop: int) -> None:
    # Touching a mapped page that a full disk cannot back is a SIGBUS, so claim the blocks now.
    if hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(file.fileno(), start, stop - start)
            return
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                raise
    file.seek(start)
    file.write(bytes(stop - start))
    file.flush()


class Spool:
    """A process's messages and interned ids, and the maker of its tables."""

    def __init__(self, folder: Path, name: str, allowance: int) -> None:
        self._stem = folder / name
        self._allowance = Allowance(allowance)
        self._events = self._stem.with_suffix(".events").open("xb", buffering=0)
        self._tables: list[RowFile] = []
        self._layout_ids: dict[Form, int] = {}
        self._skeleton_ids: dict[Form, int] = {}
        self._label_ids: dict[str, int] = {}
        self._layouts = self._labels = 0
        self._new_skeletons: list[Node] = []
        self._new_layouts: list[list[int]] = []
        self._new_labels: list[str] = []
        self.skeleton_of: dict[int, int] = {}

    def table(self, suffix: str, width: int) -> RowFile:
        self._tables.append(RowFile(self._stem.with_suffix(suffix), width, self._allowance))
        return self._tables[-1]

    def write(self, message: AnyMessage, *, last_word: bool = False) -> None:
        """Append a message. A `last_word` says why recording stops, and may pass the cap."""
        line = encode_message(message)
        if not last_word:
            self._allowance.spend(len(line))
        if self._events.write(line) != len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def layout_ids(self, forms: list[Form]) -> list[int]:
        """Each form's id, plus one. Call `flush` before anything refers to them."""
        if forms.count(forms[0]) == len(forms):
            return [self.layout_id(forms[0])] * len(forms)
        known = self._layout_ids.get
        return [known(form) or self.layout_id(form) for form in forms]

    def layout_id(self, form: Form) -> int:
        known = self._layout_ids.get(form)
        if known is not None:
            return known
        stripped, sizes = split_sizes(form)
        if stripped not in self._skeleton_ids:
            if len(self._skeleton_ids) >= MAX_SKELETONS and form[0].kind != "cut":
                return self.layout_id(cut(form[0].type_name, "size"))
            self._skeleton_ids[stripped] = len(self._skeleton_ids)
            self._new_skeletons.append(to_skeleton(stripped))
        self._new_layouts.append([self._skeleton_ids[stripped], *sizes])
        self._layouts += 1
        self._layout_ids[form] = self._layouts
        self.skeleton_of[self._layouts] = self._skeleton_ids[stripped]
        return self._layouts

    def label_id(self, value: Any) -> int:
        """The id, plus one, of an index, a name or a field's path."""
        label = encode_label(value)
        known = self._label_ids.get(label)
        if known is None:
            self._new_labels.append(label)
            self._labels += 1
            known = self._label_ids[label] = self._labels
        return known

    def flush(self) -> None:
        """Write out the ids given since the last call, in one message."""
        if self._new_layouts or self._new_labels:
            self.write(Interned(self._new_skeletons, self._new_layouts, self._new_labels))
            self._new_skeletons, self._new_layouts, self._new_labels = [], [], []

    def forget_if_large(self) -> None:
        """Bound the memory that interning takes. Ids given before stay valid on disk."""
        if len(self._layout_ids) + len(self._label_ids) > _REMEMBERED:
            self._layout_ids.clear()
            self._label_ids.clear()
            self.skeleton_of.clear()

    def close(self) -> None:
        for table in self._tables:
            table.close()
        with suppress(OSError):
            self._events.close()
