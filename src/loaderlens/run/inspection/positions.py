"""Where random generators and open files stand. They are shared with the user, and put back."""

import io
import pickle
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from xxhash import xxh3_64_intdigest

from loaderlens.values.containers import attributes
from loaderlens.values.summary import is_a

MAX_WATCHED = 200
"""Of more generators than this, the rest are put back but their draws are not noticed."""


@dataclass
class _Position:
    read: Callable[[], Any]
    write: Callable[[Any], Any]
    first: Any
    marked: Any
    is_random: bool


class Positions:
    """The three global generators, and the generators and files that it has been shown."""

    def __init__(self) -> None:
        self._known: dict[int, _Position] = {}
        self._add(random, random.getstate, random.setstate)
        self._add(np.random, partial(np.random.get_state, legacy=False), np.random.set_state)
        self.notice_generator(torch.default_generator)

    def notice_generator(self, thing: Any) -> bool:
        """Keep track of it from now on if it is a generator, and say whether it is."""
        if is_a(thing, torch.Generator):
            self._add(thing, thing.get_state, thing.set_state)
        elif is_a(thing, np.random.RandomState):
            self._add(thing, partial(thing.get_state, legacy=False), thing.set_state)
        elif is_a(thing, np.random.Generator):
            bits = thing.bit_generator
            self._add(bits, lambda: bits.state, partial(setattr, bits, "state"))
        elif is_a(thing, random.Random) and not is_a(thing, random.SystemRandom):
            self._add(thing, thing.getstate, thing.setstate)
        else:
            return False
        return True

    def notice_generators_of(self, owner: Any) -> None:
        """Those in its attributes, and in its classes', where MONAI keeps one."""
        for held in (attributes(owner), *map(vars, type(owner).__mro__)):
            for thing in held.values():
                self.notice_generator(thing)

    def notice_file(self, file: io.IOBase) -> None:
        with suppress(OSError, ValueError):  # closed, or without a position
            if file.readable():
                self._add(file, file.tell, file.seek, is_random=False)

    def _add(
        self,
        thing: Any,
        read: Callable[[], Any],
        write: Callable[[Any], Any],
        *,
        is_random: bool = True,
    ) -> None:
        if id(thing) not in self._known:
            state = read()
            self._known[id(thing)] = _Position(read, write, state, state, is_random)

    def digests(self) -> list[int]:
        """One for each generator's state. A later list may be longer."""
        return [_digest(position.read()) for position in self._generators()]

    def moved_since(self, before: list[int]) -> list[tuple[str, int]]:
        """The name and the earlier digest of each generator that has moved."""
        late = [_digest(position.first) for position in self._generators()[len(before) :]]
        names = chain(("random", "numpy", "torch"), repeat("own"))
        states = zip(names, [*before, *late], self.digests(), strict=False)
        return [(name, earlier) for name, earlier, now in states if earlier != now]

    def _generators(self) -> list[_Position]:
        return [position for position in self._known.values() if position.is_random][:MAX_WATCHED]

    def mark(self) -> None:
        for position in self._known.values():
            with suppress(OSError, ValueError):
                position.marked = position.read()

    def back_to_mark(self) -> None:
        for position in reversed(self._known.values()):
            with suppress(OSError, ValueError):
                position.write(position.marked)

    def restore(self) -> None:
        """Put each back to where it was first seen."""
        # One generator may be known twice, as the global one is. The earlier sight must win.
        for position in reversed(self._known.values()):
            with suppress(OSError, ValueError):
                position.write(position.first)


def _digest(state: Any) -> int:
    is_tensor = isinstance(state, torch.Tensor)
    return xxh3_64_intdigest(state.numpy().tobytes() if is_tensor else pickle.dumps(state))
