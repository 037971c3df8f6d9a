"""Finds the file behind a bad sample, whichever library reads it."""

# `os.path` answers False for text that is no path, where pathlib raises.
# ruff: noqa: PTH112, PTH118, PTH120, PTH122

import io
import os
import sys
import traceback
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import PurePath
from types import FrameType
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from loaderlens.model.text import safe_str
from loaderlens.values.containers import attributes, traits_of
from loaderlens.values.frames.evaluate import is_library_file

MAX_FILES = 8
_MOST_PARTS = 16
_CODE_SUFFIXES = (".py", ".pyc", ".pyi", ".so", ".pyd", ".dll", ".dylib")
_NOT_DATA = ("/proc/", "/sys/", "/dev/null", "/dev/urandom")


def files_of_error(error: BaseException) -> tuple[list[str], bool]:
    """The files that the failing frames hold, innermost first, and whether one is singled out."""
    found: list[str] = []
    in_reader: list[str] = []
    for link in _chain(error):
        named = _text(link.filename) if isinstance(link, OSError) else None
        if named is not None:
            return [named], True
        message = safe_str(link, 10_000)
        for frame, _ in reversed(list(traceback.walk_tb(link.__traceback__))):
            texts = _texts(frame.f_locals.values())
            files = [text for text in texts if _is_file(text)]
            quoted = [file for file in files if file in message] or [
                text for text in texts if text in message != text and _has_folder_and_suffix(text)
            ]
            if quoted:
                return [max(quoted, key=len)], True
            # `__getitem__` holds all of a sample's files; what it calls holds the one being read.
            if not found and not frame.f_code.co_name.startswith("__getitem"):
                in_reader = distinct_files(files)
            found += files
    return (in_reader, True) if len(in_reader) == 1 else (distinct_files(found), False)


def distinct_files(files: Iterable[str]) -> list[str]:
    """Each file once, under the first of its names."""
    first_names: dict[str, str] = {}
    for file in files:
        first_names.setdefault(os.path.realpath(file), file)
    return list(first_names.values())[:MAX_FILES]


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
            text = _text(os.fsdecode(arguments[0]) if type(arguments[0]) is bytes else arguments[0])
            if text is not None and _is_file(text):
                self._report(text)

    def _on_call(self, frame: FrameType, event: str, result: Any) -> None:
        caller, seen = frame.f_back, self._seen
        values: list[Any] = []
        if not is_library_file(frame.f_code.co_filename):
            values = list(frame.f_locals.values())
        elif caller is not None and not is_library_file(caller.f_code.co_filename):
            values = [*caller.f_locals.values(), *frame.f_locals.values(), result]
        for text in _texts(values):
            if seen is not None and text not in seen:
                seen.add(text)
                if _is_file(text):
                    self._report(text)


def listed_files(dataset: Any, index: int) -> list[str]:
    """The files in the dataset's own lists at this index, as in `cv2.imread(self.paths[i])`."""
    with suppress(Exception):
        dataset, index = innermost(dataset, index)
        held = list(attributes(dataset).values())
        folders = [text for text in map(_text, held) if text and os.path.isdir(text)]
        names = _texts(_entry(each, index, len(dataset)) for each in held)
        joined = [os.path.join(folder, name) for name in names for folder in folders]
        return [name for name in names if _is_file(name)] or list(filter(os.path.isfile, joined))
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
    return list(entry[:_MOST_PARTS]) if is_row else entry


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error that the user's code raised in place of a reader's leads back to that one."""
    for _ in range(_MOST_PARTS):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _texts(values: Iterable[Any]) -> list[str]:
    """What may be a path among these values, and in the small records among them."""
    parts: list[Any] = []
    for value in values:
        if type(value) is dict:
            parts += islice(value.values(), _MOST_PARTS)
        elif type(value) in (tuple, list):
            parts += value if len(value) <= _MOST_PARTS else ()
        else:
            parts.append(value)
    return [text for text in map(_text, parts) if text is not None]


def _text(value: Any) -> str | None:
    cls = type(value)
    if cls in (io.BufferedReader, io.TextIOWrapper, io.FileIO):
        with suppress(AttributeError, ValueError):  # it has no name, or is detached
            return _text(value.name)
    elif issubclass(cls, str | PurePath):
        with suppress(AttributeError):  # a path that is still being made
            text = str(value)
            return text if 0 < len(text) < 4096 and "\n" not in text else None
    elif "image" in traits_of(value):
        return _text(vars(value).get("filename"))
    return None


def _has_folder_and_suffix(text: str) -> bool:
    return bool(os.path.dirname(text)) and os.path.splitext(text)[1][1:].isalnum()


def _is_file(text: str) -> bool:
    """A file of data that exists, or that is missing from a folder that does."""
    if text.endswith(_CODE_SUFFIXES) or text.startswith(_NOT_DATA) or "__pycache__" in text:
        return False
    if os.path.lexists(text):
        return not os.path.isdir(text)
    is_template = "{" in text or "*" in text or "%" in text
    folder = os.path.dirname(text)
    return _has_folder_and_suffix(text) and not is_template and os.path.isdir(folder)
