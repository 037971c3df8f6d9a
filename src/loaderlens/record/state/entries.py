"""Describes one live value as a `StateEntry`."""

import ctypes
import inspect
import io
import os
import re
import stat
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from loaderlens.model import credentials
from loaderlens.model.state import NUMPY_GENERATOR, TENSOR, TORCH_GENERATOR, StateEntry, digest_mark
from loaderlens.model.text import clip
from loaderlens.record.state.arrays import inspect_array, take_excerpt
from loaderlens.record.state.digests import (
    CONTAINERS,
    FUNCTIONS,
    concealed,
    digest_generator,
    digest_value,
    is_shared_ctype,
    plain_text,
    read_container,
    state_kind,
    stored_length,
)
from loaderlens.values.containers import attributes, loaded_image
from loaderlens.values.hashing import hash_text

_WHOLE_ARRAY = 1 << 16
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")
"""Python's way to write a finite number. A string has quotes round it."""
_FILE_WRAPPERS = (io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)
_TYPE_NAMES = {
    torch.Tensor: TENSOR,
    torch.Generator: TORCH_GENERATOR,
    np.random.Generator: NUMPY_GENERATOR,
}

NewEntry = Callable[..., StateEntry]
"""`StateEntry`, with its attribute and type already given."""


def describe_attribute(
    path: str, value: Any, *, values: bool, contents: bool
) -> tuple[StateEntry, int]:
    """The entry, and the work that it took, in plain values read.

    With `contents` false, a container or array gets its size and no digest.
    """
    cls = type(value)
    kind, name = state_kind(cls), cls.__name__
    type_name = next((_TYPE_NAMES[base] for base in cls.__mro__ if base in _TYPE_NAMES), name)
    entry = partial(StateEntry, path, type_name=type_name)
    if kind != "value" and credentials.is_secret_name(path):
        values = contents = False
    if kind == "value":
        text = plain_text(value)
        plain = concealed(value, path)
        shown = (values and plain is value) or value is None or issubclass(cls, FUNCTIONS)
        summary = clip(credentials.without_remembered(text), 60) if shown else name
        return entry(summary, digest_value(plain), is_number=bool(_NUMBER.fullmatch(summary))), 1
    if kind == "array":
        return _describe_array(entry, value, values, contents), 60
    if kind in CONTAINERS:
        return _describe_container(entry, value, contents)
    if kind == "generator":
        digest = digest_generator(value)
        summary = f"{cls.__module__.partition('.')[0]} {name}".removeprefix("random ")
        return entry(summary + digest_mark(digest), digest, kind), 10
    if kind == "file":
        return _describe_file(entry, value), 5
    if is_shared_ctype(cls):
        return _describe_ctype(entry, value, values), 5
    if cls is types.GeneratorType and inspect.getgeneratorstate(value) == inspect.GEN_CLOSED:
        name = "spent generator"
    if kind == "handle" and _has_closed_its_file(value):
        return entry(name, hash_text(name), kind, traits=("closed",)), 1
    shared = ("shared",) if cls.__module__.startswith("multiprocessing.") else ()
    return entry(name, hash_text(name), kind, traits=shared), 1


def _has_closed_its_file(value: Any) -> bool:
    """PIL does so once it has decoded an image, unless the file has more frames."""
    files = [attributes(value).get(name) for name in ("fp", "_fp")]
    return loaded_image(value) and all(
        type(file) not in (*_FILE_WRAPPERS, io.FileIO) or getattr(file, "closed", False)
        for file in files
    )


def _describe_container(entry: NewEntry, container: Any, contents: bool) -> tuple[StateEntry, int]:
    kind, length = state_kind(type(container)), stored_length(container)
    summary = f"{type(container).__name__} of {length:,}"
    if not contents:
        return entry(summary, 0, kind, length), 1
    digest, item_types, unordered, traits, cost = read_container(container)
    summary += digest_mark(digest) if length else ""
    found = entry(
        summary, digest, kind, length, item_types=item_types, unordered=unordered, traits=traits
    )
    return found, cost


def _describe_array(entry: NewEntry, array: Any, values: bool, contents: bool) -> StateEntry:
    info = inspect_array(array)
    excerpt = take_excerpt(info, _WHOLE_ARRAY) if contents else None
    digest = hash_text(f"{info.shape}{info.dtype}{excerpt.digest()}") if excerpt else 0
    name = f"shared {type(array).__name__}" if info.shared else type(array).__name__
    summary, value_range = f"{name} {info.dtype} {list(info.shape)}", ""
    readable = info.dtype.startswith(("int", "float16", "float32", "float64"))
    if excerpt and excerpt.whole and values and readable:
        low, high = excerpt.rows.min(), excerpt.rows.max()
        value_range = f"{low:g} to {high:g}" if excerpt.rows.size > 1 else ""
        summary += f", values {value_range}" if value_range else f" = {low:g}"
    traits = {"shared": info.shared, "blank": excerpt is not None and excerpt.blank()}
    return entry(
        summary + digest_mark(digest),
        digest,
        "array",
        length=info.shape[0] if info.shape else None,
        shape=info.shape,
        unordered=excerpt.unordered() if excerpt else 0,
        traits=tuple(name for name, holds in traits.items() if holds),
        value_range=value_range,
    )


def _describe_file(entry: NewEntry, file: Any) -> StateEntry:
    raw = file
    while type(raw) in _FILE_WRAPPERS:
        raw = raw.buffer if type(raw) is io.TextIOWrapper else raw.raw
    name = type(file).__name__
    if type(raw) is not io.FileIO:
        # It lives in memory, or it wraps a real file, which the walk finds among its attributes.
        return entry(name, hash_text(name), "object")
    if raw.closed:
        return entry("closed file", hash_text("closed file"), "object")
    number = raw.fileno()
    status = os.fstat(number)
    if not stat.S_ISREG(status.st_mode):
        return entry("pipe or terminal", hash_text("pipe"), "channel")
    # `file.tell()` would refresh a buffered file's own idea of its position.
    offset = os.lseek(number, 0, os.SEEK_CUR)
    # A forked process has the same object at the same address; one that reopens the file has not.
    digest = hash_text(f"{status.st_dev} {status.st_ino} {number} {id(file)}")
    traits = ("readable",) if raw.readable() else ()
    summary = f"open file at byte {offset:,}"
    return entry(summary, digest, "file", offset=offset, traits=traits)


def _describe_ctype(entry: NewEntry, value: Any, values: bool) -> StateEntry:
    # Going round the wrapper avoids its lock, which a dead worker may hold for ever.
    held = attributes(value).get("_obj", value)
    size = ctypes.sizeof(held)
    digest = hash_text(ctypes.string_at(ctypes.addressof(held), min(size, 4096)).hex())
    shared = "_wrapper" in attributes(held)
    summary = f"shared {type(held).__name__}" if shared else type(held).__name__
    number = type(held) in (ctypes.c_int, ctypes.c_long, ctypes.c_double, ctypes.c_bool)
    summary += f" = {held.value}" if number and values else digest_mark(digest)
    return entry(summary, digest, "object", traits=("shared",) if shared else ())
