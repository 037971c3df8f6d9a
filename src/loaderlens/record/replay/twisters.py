"""Where a Mersenne Twister's state lies in memory, in Python's, numpy's and torch's generators.

None of them promises that. So each layout is tried once on a generator of our own, against what
its public getter gives, and a layout that fails is never used.
"""

import math
import random
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from loaderlens.model.replay import GeneratorKind
from loaderlens.values.arrays import plain_torch
from loaderlens.values.hashing import ADDRESS_SPACE

WORDS = 624
KEY_BYTES = 4 * WORDS
POSITION = struct.Struct("i")
TWISTER_BYTES = KEY_BYTES + POSITION.size
NUMPY_SPARE_NORMAL = struct.Struct("id")  # whether there is one, and its value
TORCH_KEY = slice(24, 24 + 2 * KEY_BYTES)  # in `get_state`, torch gives each word eight bytes
_TORCH_HEAD, _TORCH_SPARES = 20, 28  # in memory, the bytes before and after the key


class Views(NamedTuple):
    """Valid for as long as the generator lives.

    `state` joins to what `public_state` gives. `signs` are a few bytes that change with every draw
    or new seed: the position, a word of the key, and the spare normal number.
    """

    state: list[memoryview]
    signs: list[memoryview]


def views(kind: GeneratorKind, generator: Any) -> Views | None:
    """None if this release keeps the state elsewhere."""
    return _LAYOUTS[kind](generator) if _is_laid_out_as_assumed(kind) else None


def public_state(kind: GeneratorKind, generator: Any) -> bytes:
    """Python's lacks the spare normal number, and torch's is only the key."""
    if kind == "random":
        *key, position = random.Random.getstate(generator)[1]
        return struct.pack(f"i{WORDS}I", position, *key)
    if kind == "torch":
        state = bytes(generator.get_state().tolist())
        return np.frombuffer(state[TORCH_KEY], np.uint64).astype(np.uint32).tobytes()
    legacy: Any = np.random.RandomState.get_state(generator)
    _, words, position, *spare = legacy
    return b"".join([words.tobytes(), POSITION.pack(position), NUMPY_SPARE_NORMAL.pack(*spare)])


@cache
def _is_laid_out_as_assumed(kind: GeneratorKind) -> bool:
    seen = set()
    try:
        with plain_torch():
            for probe in _probe_after_each_draw(kind):
                found = _LAYOUTS[kind](probe)
                signs = b"".join(found.signs)
                if signs in seen or b"".join(found.state) != public_state(kind, probe):
                    return False
                seen.add(signs)
    except (AttributeError, TypeError, ValueError, RuntimeError):
        return False
    return True


def _probe_after_each_draw(kind: GeneratorKind) -> Iterator[Any]:
    """Every other normal number is a spare one, and a whole key's worth keeps the position."""
    probe: Any
    if kind == "random":
        probe = random.Random(1)
        draws = [probe.random, lambda: probe.getrandbits(32 * WORDS)]
    elif kind == "torch":
        probe = torch.Generator("cpu").manual_seed(1)
        single = torch.empty(1, dtype=torch.float32, device="cpu")
        double, key = single.double(), single.repeat(WORDS)
        draws = [
            lambda: single.normal_(generator=probe),
            lambda: double.normal_(generator=probe),
            lambda: key.uniform_(generator=probe),
        ]
    else:
        probe = np.random.RandomState(1)
        draws = [probe.standard_normal, lambda: probe.random_sample(WORDS // 2)]
    for draw in draws * 2:
        draw()
        yield probe


def _at(start: int, size: int) -> memoryview:
    return ADDRESS_SPACE[start : start + size]


def _python_views(generator: Any) -> Views:
    if type(generator).__basicsize__ < object.__basicsize__ + TWISTER_BYTES:
        raise ValueError("The key is not inside the object.")
    twister = _at(id(generator) + object.__basicsize__, TWISTER_BYTES)
    return Views([twister], [twister[: POSITION.size + 8]])


def _numpy_views(generator: Any) -> Views:
    twister = _at(generator._bit_generator.ctypes.state_address, TWISTER_BYTES)
    spare = _at(id(generator) + _spare_normal_offset(), NUMPY_SPARE_NORMAL.size)
    return Views([twister, spare], [twister[KEY_BYTES - 8 :], spare])


@cache
def _spare_normal_offset() -> int:
    """Where a RandomState keeps the second of the two normal numbers that it makes at a time."""
    probe = np.random.RandomState(0)
    probe.set_state(("MT19937", np.ones(WORDS, np.uint32), 0, 1, math.pi))
    memory = _at(id(probe), type(probe).__basicsize__).tobytes()
    return memory.index(NUMPY_SPARE_NORMAL.pack(1, math.pi))


def _torch_views(generator: Any) -> Views:
    start = generator._cdata + _torch_twister_offset()
    key = start + _TORCH_HEAD
    signs = [_at(start, _TORCH_HEAD + 8), _at(key + KEY_BYTES, _TORCH_SPARES)]
    return Views([_at(key, KEY_BYTES)], signs)


@cache
def _torch_twister_offset() -> int:
    """It begins with its seed."""
    seed = struct.pack("d", math.pi)
    probe: Any = torch.Generator("cpu").manual_seed(*struct.unpack("q", seed))
    return _at(probe._cdata, KEY_BYTES).tobytes().index(seed)


_LAYOUTS: dict[GeneratorKind, Callable[[Any], Views]] = {
    "random": _python_views,
    "RandomState": _numpy_views,
    "torch": _torch_views,
}
