"""Describes one live value as a `StateEntry`."""

import ctypes
import inspect
import io
import os
import stat
import types
from typing import Any

from loaderlens.model.state import StateEntry
from loaderlens.model.text import clip
from loaderlens.record.state.arrays import inspect_array, take_excerpt
from loaderlens.record.state.digests import (
    CONTAINERS,
    FUNCTIONS,
    digest_generator,
    is_shared_ctype,
    kind_of,
    length_of,
    plain_text,
    read_container,
)
from loaderlens.values.containers import attributes
from loaderlens.values.structure.leaves import hash_text

_WHOLE_ARRAY = 1 << 16
_FILE_WRAPPERS = (io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)


def describe(path: str, value: Any, *, values: bool, contents: bool) -> tuple[StateEntry, int]:
    """The entry, and the work that it took, in plain values read.

    With `contents` false, a container or array gets its size and no digest.
    """
    cls = type(value)
    kind, name = kind_of(cls), cls.__name__
    if kind == "value":
        text = plain_text(value)
        shown = values or value is None or issubclass(cls, FUNCTIONS)
        return StateEntry(path, clip(text, 60) if shown else name, hash_text(text)), 1
    if kind == "array":
        return _describe_array(path, value, values, contents), 60
    if kind in CONTAINERS:
        return _describe_container(path, value, contents)
    if kind == "generator":
        digest = digest_generator(value)
        summary = f"{cls.__module__.partition('.')[0]} {name}".removeprefix("random ")
        return StateEntry(path, summary + _mark(digest), digest, kind), 10
    if kind == "file":
        return _describe_file(path, value), 5
    if is_shared_ctype(cls):
        return _describe_ctype(path, value, values), 5
    if cls is types.GeneratorType and inspect.getgeneratorstate(value) == inspect.GEN_CLOSED:
        name = "spent generator"
    shared = ("shared",) if cls.__module__.startswith("multiprocessing.") else ()
    return StateEntry(path, name, hash_text(name), kind, traits=shared), 1


def _mark(digest: int) -> str:
    """A few digits by which a reader can tell two states apart."""
    return f" #{digest & 0xFFFFFF:06x}" if digest else ""


def _describe_container(path: str, container: Any, contents: bool) -> tuple[StateEntry, int]:
    kind, length = kind_of(type(container)), length_of(container)
    summary = f"{type(container).__name__} of {length:,}"
    if not contents:
        return StateEntry(path, summary, 0, kind, length), 1
    held = read_container(container)
    entry = StateEntry(
        path,
        summary + (_mark(held.digest) if length else ""),
        held.digest,
        kind,
        length,
        form=held.form,
        unordered=held.unordered,
        traits=held.traits,
    )
    return entry, held.cost


def _describe_array(path: str, array: Any, values: bool, contents: bool) -> StateEntry:
    info = inspect_array(array)
    excerpt = take_excerpt(info, _WHOLE_ARRAY) if contents else None
    digest = hash_text(f"{info.shape}{info.dtype}{excerpt.digest()}") if excerpt else 0
    name = f"shared {type(array).__name__}" if info.shared else type(array).__name__
    summary = f"{name} {info.dtype} {list(info.shape)}"
    readable = info.dtype.startswith(("int", "float16", "float32", "float64"))
    if excerpt and excerpt.whole and values and readable:
        low, high = excerpt.rows.min(), excerpt.rows.max()
        summary += f" = {low:g}" if excerpt.rows.size == 1 else f", values {low:g} to {high:g}"
    summary += _mark(digest)
    traits = {"shared": info.shared, "blank": excerpt is not None and excerpt.blank()}
    return StateEntry(
        path,
        summary,
        digest,
        "array",
        length=info.shape[0] if info.shape else None,
        shape=info.shape,
        unordered=excerpt.unordered() if excerpt else 0,
        traits=tuple(name for name, holds in traits.items() if holds),
    )


def _describe_file(path: str, file: Any) -> StateEntry:
    raw = file
    while type(raw) in _FILE_WRAPPERS:
        raw = raw.buffer if type(raw) is io.TextIOWrapper else raw.raw
    name = type(file).__name__
    if type(raw) is not io.FileIO:
        # It lives in memory, or it wraps a real file, which the walk finds among its attributes.
        return StateEntry(path, name, hash_text(name), "object")
    if raw.closed:
        return StateEntry(path, "closed file", hash_text("closed file"), "object")
    number = raw.fileno()
    status = os.fstat(number)
    if not stat.S_ISREG(status.st_mode):
        return StateEntry(path, "pipe or terminal", hash_text("pipe"), "channel")
    # `file.tell()` would refresh a buffered file's own idea of its position.
    offset = os.lseek(number, 0, os.SEEK_CUR)
    # A forked process has the same object at the same address; one that reopens the file has not.
    digest = hash_text(f"{status.st_dev} {status.st_ino} {number} {id(file)}")
    traits = ("readable",) if raw.readable() else ()
    summary = f"open file at byte {offset:,}"
    return StateEntry(path, summary, digest, "file", offset=offset, traits=traits)


def _describe_ctype(path: str, value: Any, values: bool) -> StateEntry:
    # Going round the wrapper avoids its lock, which a dead worker may hold for ever.
    held = attributes(value).get("_obj", value)
    size = ctypes.sizeof(held)
    digest = hash_text(ctypes.string_at(ctypes.addressof(held), min(size, 4096)).hex())
    shared = "_wrapper" in attributes(held)
    summary = f"shared {type(held).__name__}" if shared else type(held).__name__
    number = type(held) in (ctypes.c_int, ctypes.c_long, ctypes.c_double, ctypes.c_bool)
    summary += f" = {held.value}" if number and values else _mark(digest)
    return StateEntry(path, summary, digest, "object", traits=("shared",) if shared else ())
