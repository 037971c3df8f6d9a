"""Finds the file behind a bad sample, whichever library reads it."""

# `os.path` answers False for text that is no path, where pathlib raises.
# ruff: noqa: PTH112, PTH118

import os
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from loaderlens.values.containers import attributes
from loaderlens.values.frames.evaluate import is_library_file
from loaderlens.values.frames.paths import MOST_PARTS, is_data_file, path_text, path_texts


class FileWatcher:
    """Reports each file as a fetch comes to it, so that the last is known after a crash.

    Python's own `open` is audited. A reader written in C is not, so the values in the user's
    frames are read too. That is slow, and an audit hook cannot be removed: it is for a worker's
    second look at a bad sample.
    """

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._seen: set[str] | None = None
        sys.addaudithook(self._on_audit)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._seen = set()
        earlier = sys.getprofile()
        sys.setprofile(self._on_call)
        try:
            yield
        finally:
            sys.setprofile(earlier)
            self._seen = None

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self._seen is not None:
            text = path_text(
                os.fsdecode(arguments[0]) if type(arguments[0]) is bytes else arguments[0]
            )
            if text is not None and is_data_file(text):
                self._report(text)

    def _on_call(self, frame: FrameType, event: str, result: Any) -> None:
        caller, seen = frame.f_back, self._seen
        values: list[Any] = []
        if not is_library_file(frame.f_code.co_filename):
            values = list(frame.f_locals.values())
        elif caller is not None and not is_library_file(caller.f_code.co_filename):
            values = [*caller.f_locals.values(), *frame.f_locals.values(), result]
        for text in path_texts(values):
            if seen is not None and text not in seen:
                seen.add(text)
                if is_data_file(text):
                    self._report(text)


def listed_files(dataset: Any, index: int) -> list[str]:
    """The files in the dataset's own lists at this index, as in `cv2.imread(self.paths[i])`."""
    with suppress(Exception):
        dataset, index = innermost(dataset, index)
        held = list(attributes(dataset).values())
        folders = [text for text in map(path_text, held) if text and os.path.isdir(text)]
        names = path_texts(_entry(each, index, len(dataset)) for each in held)
        joined = [os.path.join(folder, name) for name in names for folder in folders]
        return [name for name in names if is_data_file(name)] or list(
            filter(os.path.isfile, joined)
        )
    return []


def innermost(dataset: Any, index: int) -> tuple[Any, int]:
    """The dataset and index that `Subset` and `ConcatDataset` pass a fetch on to."""
    while True:
        fetch = getattr(type(dataset), "__getitem__", None)
        if fetch is Subset.__getitem__:
            dataset, index = dataset.dataset, int(dataset.indices[index])
        elif fetch is ConcatDataset.__getitem__:
            index %= len(dataset)
            part = bisect_right(dataset.cumulative_sizes, index)
            index -= dataset.cumulative_sizes[part - 1] if part else 0
            dataset = dataset.datasets[part]
        else:
            return dataset, index


def _entry(column: Any, index: int, length: int) -> Any:
    is_table = type(column).__module__.startswith("pandas") and hasattr(column, "iloc")
    is_array = isinstance(column, np.ndarray) and column.ndim > 0
    if not (is_table or is_array or isinstance(column, list | tuple)) or len(column) != length:
        return None
    entry = column.iloc[index : index + 1].to_numpy()[0] if is_table else column[index]
    is_row = isinstance(entry, np.ndarray) and entry.dtype.kind in "OU" and entry.ndim == 1
    return list(entry[:MOST_PARTS]) if is_row else entry
