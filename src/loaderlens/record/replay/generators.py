"""A random generator's state as bytes, quickly enough to read it before every fetch.

`getstate` and `get_state` take tens of microseconds to turn a Mersenne Twister's 624 words into
objects. So those words are copied from where they lie, and are put back by the public setters.
"""

import json
import math
import random
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from loaderlens.model.caching import cached
from loaderlens.model.replay import GeneratorKind, SavedGenerator
from loaderlens.values.hashing import ADDRESS_SPACE

_WORDS = 624
_KEY_BYTES = 4 * _WORDS
_POSITION = struct.Struct("i")
_TWISTER_BYTES = _KEY_BYTES + _POSITION.size
_SPARE_NORMAL = struct.Struct("d")
_NUMPY_SPARE_NORMAL = struct.Struct("id")  # whether there is one, and its value
_TORCH_KEY = slice(24, 24 + 2 * _KEY_BYTES)  # torch gives each word eight bytes
_TORCH_HEAD, _TORCH_SPARES = 20, 28  # in memory, the bytes before and after the key
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


@cached
def generator_kind(cls: type) -> GeneratorKind | None:
    if issubclass(cls, random.Random):
        return None if issubclass(cls, random.SystemRandom) else "random"
    if issubclass(cls, torch.Generator):
        return "torch"
    if issubclass(cls, np.random.RandomState):
        return "RandomState"
    return "Generator" if issubclass(cls, np.random.Generator) else None


def state_reader(generator: Any) -> Callable[[], bytes]:
    """The function holds on to the generator, and so to the memory that it reads."""
    kind = generator_kind(type(generator))
    if kind == "random":
        return _python_reader(generator)
    if kind == "torch":
        return _torch_reader(generator)
    if kind == "Generator":
        return lambda: _as_json(generator.bit_generator.state)
    if type(generator._bit_generator) is np.random.MT19937:
        return _random_state_reader(generator)
    return lambda: _as_json(generator.get_state(legacy=False))


def _python_reader(generator: Any) -> Callable[[], bytes]:
    start = id(generator) + object.__basicsize__
    twister = ADDRESS_SPACE[start : start + _TWISTER_BYTES]

    def read() -> bytes:
        spare = generator.gauss_next
        return twister.tobytes() if spare is None else twister.tobytes() + _SPARE_NORMAL.pack(spare)

    return read


def _torch_reader(generator: torch.Generator) -> Callable[[], bytes]:
    get_state, size = generator.get_state, len(generator.get_state())

    def read() -> bytes:
        state = get_state()
        start = state.data_ptr()
        return ADDRESS_SPACE[start : start + size].tobytes()

    return read


def _random_state_reader(generator: Any) -> Callable[[], bytes]:
    bits = generator._bit_generator
    start, spare = bits.ctypes.state_address, id(generator) + _spare_normal_offset()
    views = (
        ADDRESS_SPACE[start : start + _TWISTER_BYTES],
        ADDRESS_SPACE[spare : spare + _NUMPY_SPARE_NORMAL.size],
    )

    def read(owners: object = (generator, bits)) -> bytes:
        return b"".join(views)

    return read


@cache
def _spare_normal_offset() -> int:
    """Where a RandomState keeps the second of the two normal numbers that it makes at a time."""
    probe = np.random.RandomState(0)
    probe.set_state(("MT19937", np.ones(_WORDS, np.uint32), 0, 1, math.pi))
    memory = ADDRESS_SPACE[id(probe) : id(probe) + type(probe).__basicsize__].tobytes()
    return memory.index(_NUMPY_SPARE_NORMAL.pack(1, math.pi))


def signs_of_draws(generator: Any) -> list[memoryview]:
    """Views of a few bytes that change with every draw or new seed; none if there are no such.

    They are a Twister's position, a word of its key, and its spare normal number. They are valid
    for as long as the generator's `state_reader` is held.
    """
    kind = generator_kind(type(generator))
    if kind == "random" and generator.gauss_next is None:
        spans = [(id(generator) + object.__basicsize__, _POSITION.size + 8)]
    elif kind == "torch" and generator.device.type == "cpu":
        start = generator._cdata + _torch_twister_offset()
        spans = [(start, _TORCH_HEAD + 8), (start + _TORCH_HEAD + _KEY_BYTES, _TORCH_SPARES)]
    elif kind == "RandomState" and type(generator._bit_generator) is np.random.MT19937:
        key_end = generator._bit_generator.ctypes.state_address + _KEY_BYTES
        spare = id(generator) + _spare_normal_offset()
        spans = [(key_end - 8, 8 + _POSITION.size), (spare, _NUMPY_SPARE_NORMAL.size)]
    else:
        spans = []
    return [ADDRESS_SPACE[start : start + size] for start, size in spans]


@cache
def _torch_twister_offset() -> int:
    """It begins with its seed."""
    seed = struct.pack("d", math.pi)
    probe: Any = torch.Generator().manual_seed(*struct.unpack("q", seed))
    return ADDRESS_SPACE[probe._cdata : probe._cdata + _KEY_BYTES].tobytes().index(seed)


def _as_json(state: Any) -> bytes:
    return json.dumps(state, default=np.ndarray.tolist).encode()


def to_saved(generator: Any, state: bytes) -> SavedGenerator:
    """`state` is what this generator's reader gave."""
    kind = generator_kind(type(generator))
    assert kind is not None
    if kind == "random":
        key = slice(_POSITION.size, _TWISTER_BYTES)
        return SavedGenerator(kind, state[key], state[: key.start] + state[key.stop :])
    if kind == "torch" and generator.device.type == "cpu":
        words = np.frombuffer(state[_TORCH_KEY], np.uint64).astype(np.uint32)
        rest = state[: _TORCH_KEY.start] + state[_TORCH_KEY.stop :]
        return SavedGenerator(kind, words.tobytes(), rest)
    if kind == "RandomState" and type(generator._bit_generator) is np.random.MT19937:
        return SavedGenerator(kind, state[:_KEY_BYTES], state[_KEY_BYTES:])
    return SavedGenerator(kind, b"", state)


def restore(generator: Any, saved: SavedGenerator) -> None:
    key, rest = np.frombuffer(saved.key or b"", np.uint32), saved.rest
    if saved.kind == "torch":
        head, tail = rest[: _TORCH_KEY.start], rest[_TORCH_KEY.start :]
        state = bytearray(head + key.astype(np.uint64).tobytes() + tail)
        generator.set_state(torch.frombuffer(state, dtype=torch.uint8))
    elif saved.kind == "Generator":
        generator.bit_generator.state = json.loads(rest)
    elif not len(key):
        generator.set_state(json.loads(rest))
    else:
        (position,), spare = _POSITION.unpack_from(rest), rest[_POSITION.size :]
        if not 0 <= position <= _WORDS:  # numpy would read past its key
            raise ValueError(f"{position} is no position in a generator's key.")
        if saved.kind == "random":
            normal = _SPARE_NORMAL.unpack(spare)[0] if spare else None
            generator.setstate((random.Random.VERSION, (*key.tolist(), position), normal))
        else:
            generator.set_state(("MT19937", key, position, *_NUMPY_SPARE_NORMAL.unpack(spare)))


def new_generator(saved: SavedGenerator) -> Any:
    """One that `restore` can give this state to."""
    if saved.kind == "random":
        return random.Random(0)
    if saved.kind == "torch":
        return torch.Generator()
    algorithm = "MT19937" if saved.key else json.loads(saved.rest)["bit_generator"]
    if algorithm not in _BIT_GENERATORS:
        raise ValueError(f"{algorithm} is not one of numpy's bit generators.")
    return getattr(np.random, saved.kind)(getattr(np.random, algorithm)(0))
