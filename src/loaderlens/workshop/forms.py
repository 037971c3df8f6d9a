"""The form that an exercise's batches must have, and the samples within one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from loaderlens.text.grammar import counted

TOLERANCE = 1e-3

Sample = tuple[Any, ...]


@dataclass(frozen=True)
class Part:
    """A tensor with one row a sample, or with `listed` a list with one tensor a sample.

    A size that may vary is given by a word, such as ``"longest"``.
    """

    name: str
    dtype: torch.dtype
    shape: tuple[int | str, ...] = ()
    listed: bool = False

    def __str__(self) -> str:
        if self.listed:
            return f"a list of {_tensor_words(self.dtype, self.shape, 'tensors')}"
        return _tensor_words(self.dtype, ("batch", *self.shape), "")

    def fits(self, value: Any) -> bool:
        if self.listed:
            return isinstance(value, list | tuple) and all(
                self._tensor_fits(each, self.shape) for each in value
            )
        return self._tensor_fits(value, ("batch", *self.shape))

    def _tensor_fits(self, value: Any, shape: tuple[int | str, ...]) -> bool:
        return (
            isinstance(value, torch.Tensor)
            and (value.dtype, value.ndim) == (self.dtype, len(shape))
            and all(isinstance(a, str) or a == b for a, b in zip(shape, value.shape, strict=True))
        )


class Form:
    """A batch that is one part, a sequence of parts, or with `keyed` a dict of them."""

    def __init__(self, *parts: Part, keyed: bool = False) -> None:
        self.parts, self.keyed = parts, keyed

    def __str__(self) -> str:
        parts = "; ".join(f"`{part.name}` is {part}" for part in self.parts)
        if self._bare:
            return f"A batch is {self.parts[0]}"
        return f"A batch is {'a dict' if self.keyed else self._container()}: {parts}"

    def fault(self, batch: Any) -> str:
        """What is wrong with this batch, or nothing."""
        if self.keyed and isinstance(batch, Mapping) and not self._holds_the_parts(batch):
            lacking = ", ".join(f"`{part.name}`" for part in self.parts if part.name not in batch)
            return f"A batch has no {lacking}."
        if not self._holds_the_parts(batch):
            return f"A batch is {_describe(batch)}, but should be {self._container()}."
        values = self.values(batch)
        faults = [
            f"`{part.name}` is {_describe(value)}."
            for part, value in zip(self.parts, values, strict=True)
            if not part.fits(value)
        ]
        if not faults and len(set(map(len, values))) > 1:
            sizes = ", ".join(str(len(value)) for value in values)
            return f"The parts of one batch hold different numbers of samples: {sizes}."
        return " ".join(faults)

    def values(self, batch: Any) -> list[Any]:
        if self.keyed:
            return [batch[part.name] for part in self.parts]
        return [batch] if self._bare else list(batch)

    def samples(self, batches: Iterable[Any]) -> list[Sample]:
        """Undo collation: a tuple of parts for each sample."""
        return [sample for batch in batches for sample in zip(*self.values(batch), strict=True)]

    @property
    def _bare(self) -> bool:
        return len(self.parts) == 1 and not self.keyed

    def _holds_the_parts(self, batch: Any) -> bool:
        if self.keyed:
            return isinstance(batch, Mapping) and all(part.name in batch for part in self.parts)
        return self._bare or (isinstance(batch, list | tuple) and len(batch) == len(self.parts))

    def _container(self) -> str:
        names = ", ".join(part.name for part in self.parts)
        return f"a dict with the keys `{names}`" if self.keyed else f"`({names})`"


def identify(samples: Sequence[Sample], expected: Sequence[Sample]) -> list[int | None]:
    """For each sample, the place of the expected one that it equals, or None."""
    vectors = [_as_vector(sample) for sample in expected]
    places = defaultdict(list)
    for place, vector in enumerate(vectors):
        places[len(vector)].append(place)
    tables = {size: np.stack([vectors[p] for p in group]) for size, group in places.items()}

    def find(vector: NDArray[np.float64]) -> int | None:
        if len(vector) not in tables:
            return None
        equal = np.flatnonzero((np.abs(tables[len(vector)] - vector) <= TOLERANCE).all(axis=1))
        return places[len(vector)][equal[0]] if len(equal) else None

    return [find(_as_vector(sample)) for sample in samples]


def _as_vector(sample: Sample) -> NDArray[np.float64]:
    """Each part's shape and then its values, so that one comparison covers both."""
    parts = [torch.as_tensor(part).detach().cpu().double().numpy() for part in sample]
    return np.concatenate([np.concatenate([part.shape, part.ravel()]) for part in parts])


def _tensor_words(dtype: torch.dtype, shape: Iterable[int | str], noun: str) -> str:
    words = [str(dtype).removeprefix("torch."), noun, f"[{', '.join(map(str, shape))}]"]
    return " ".join(filter(None, words))


def _describe(value: Any, *, with_first: bool = True) -> str:
    if isinstance(value, torch.Tensor):
        return f"a tensor, {_tensor_words(value.dtype, value.shape, '')}"
    if isinstance(value, Mapping):
        return f"a dict with the keys `{', '.join(map(str, value))}`"
    if isinstance(value, list | tuple):
        whole = f"a {type(value).__name__} of {counted(len(value), 'item')}"
        if value and with_first:
            return f"{whole} (the first is {_describe(value[0], with_first=False)})"
        return whole
    return "`None`" if value is None else f"of type `{type(value).__name__}`"
