"""The structure of a sample or batch: types, dtypes and shapes, without values.

A field's path is the concatenation of the steps that reach it: ``[1]['boxes']``, ``.reward``.
The root's path is the empty string, which public tables and findings show as None.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Kind = Literal[
    "tensor",
    "array",  # numpy.ndarray
    "scalar",  # a Python or numpy number or bool
    "text",  # str or bytes
    "none",
    "mapping",
    "sequence",
    "namedtuple",
    "object",  # a dataclass, or another object that is opened by attribute
    "opaque",  # anything that is not opened
    "cut",  # a limit was met here; the one trait says which
]
CONTAINERS = frozenset({"mapping", "sequence", "namedtuple", "object"})
PLAIN_VALUES = frozenset({"scalar", "text"})

EVERY = "[*]"
"""The step of a folded sequence, whose one child stands for all of its items."""
VARIES = -1
"""A size that differs between the items of a folded sequence."""

MAX_DEPTH = 24
MAX_KEYS = 256
MAX_ITEMS = 32
"""Longer sequences are folded if their items are alike, and cut short if not."""


class Node(Struct, frozen=True, omit_defaults=True):
    """One value in a structure.

    Attributes
    ----------
    type_name
        The class's bare name: ``Tensor``, ``ndarray``, ``float``, ``Transition``.
    dtype
        For tensors, arrays and numpy scalars, without a prefix: ``float32``, ``<U6``.
    shape
        For tensors, arrays and images; ``(length,)`` for a sequence.
    traits
        What else decides how the value collates. Tensors: ``requires_grad``, ``sparse``,
        ``nested``, ``device:cuda``. Arrays: ``negative_strides``, ``foreign_byte_order``,
        ``masked``. Scalars: ``numpy``, and ``bool``, ``int`` or ``float`` for the Python base
        class. Containers: ``tuple``, ``mutable``, ``dataclass``, ``truncated``. Opaque values:
        ``image``, ``unread``. Cuts: ``depth``, ``cycle``, ``size``, ``unreadable``.
    steps, children
        A container's contents. A sequence of like plain values, or a long one of like items,
        is folded: it has the single step `EVERY`.
    """

    kind: Kind
    type_name: str
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    traits: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    children: tuple["Node", ...] = ()

    @property
    def folded(self) -> bool:
        return self.steps == (EVERY,)

    @property
    def is_leaf(self) -> bool:
        """True for all but containers; a list of like numbers or strings is a leaf too."""
        return not self.children or (self.folded and self.children[0].kind in PLAIN_VALUES)

    @property
    def element_type(self) -> str | None:
        """The dtype, or for a leaf that is a list of plain values, their type."""
        if self.folded and self.is_leaf:
            return self.children[0].dtype or self.children[0].type_name
        return self.dtype

    def child(self, step: str) -> "Node | None":
        """The child at one step, looking through a fold."""
        if step in self.steps:
            return self.children[self.steps.index(step)]
        if self.folded and self.shape and step[1:-1].isdecimal():
            return self.children[0] if int(step[1:-1]) < self.shape[0] else None
        return None

    def walk(self, path: str = "") -> Iterator[tuple[str, "Node"]]:
        """Every node with its path, parents first."""
        yield path, self
        for step, child in zip(self.steps, self.children, strict=True):
            yield from child.walk(path + step)

    def leaves(self, path: str = "") -> Iterator[tuple[str, "Node"]]:
        """Every leaf with its path."""
        if self.is_leaf:
            yield path, self
            return
        for step, child in zip(self.steps, self.children, strict=True):
            yield from child.leaves(path + step)

    def with_sizes(self, sizes: Iterator[int]) -> "Node":
        """This structure with its shapes refilled from `sizes`, in the order of `walk`."""
        shape = None if self.shape is None else tuple([next(sizes) for _ in self.shape])
        children = tuple([child.with_sizes(sizes) for child in self.children])
        return replace(self, shape=shape, children=children)

    def size_slices(self) -> dict[str, slice]:
        """Where each path's shape lies in the flat list of sizes that `with_sizes` takes."""
        slices, used = {}, 0
        for path, node in self.walk():
            if node.shape is not None:
                slices[path] = slice(used, used + len(node.shape))
                used += len(node.shape)
        return slices

    def count_sizes(self) -> int:
        return sum(len(node.shape or ()) for _, node in self.walk())
