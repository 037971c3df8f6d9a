"""A process's view of the dataset's attributes and of the global random generators."""

from typing import Literal

from msgspec import Struct

StateKind = Literal[
    "value",  # None, a number, a string, a path, a function
    "sequence",
    "mapping",
    "set",
    "array",  # a tensor or a numpy array
    "generator",  # of random numbers
    "iterator",
    "file",  # an open file that has a position
    "handle",  # a connection, or anything else that is open
    "channel",  # a queue, pipe, socket or manager proxy
    "lock",
    "object",
]

GLOBAL_GENERATORS = ("random", "numpy.random", "torch.random")
WORKER_SEED = "get_worker_info().seed"


class StateEntry(Struct, frozen=True, omit_defaults=True):
    """One attribute, such as ``dataset.transforms[0].state``, or a global: ``global RNG``.

    A snapshot is bounded, so an attribute that is missing from one may still exist.

    Attributes
    ----------
    summary
        A few words for a reader. With ``values=False``, only types and sizes.
    digest
        Equal where the contents are, in any process; 0 if unknown. Large contents are sampled.
        For a file: equal where it is the same open file, inherited by fork.
    length
        A container's length, or the size of an array's first dimension.
    shape
        An array's shape.
    form
        A digest of the types and keys of a container's items, without their values.
    unordered
        A digest that does not change when the items are shuffled; 0 if they were only sampled.
    offset
        A file's position in the operating system.
    traits
        Of the value: ``shared`` (between processes), ``blank`` (many slots are empty),
        ``handles`` and ``data`` (its items are open things; arrays or containers), ``readable``,
        ``library`` (an installed package owns it).
        Of the user's code that fetches, read from its bytecode: it adds to the attribute
        (``counter``), assigns or empties it (``reset``), seeks in it (``seeks``), may seed it
        (``reseeded``), or draws from it only to shuffle (``orders``).
        On the dataset itself: that code ``shuffles``, or ``writes`` something in place; and the
        dataset ``checkpoints`` its progress in a `state_dict`.
    """

    attribute: str
    summary: str
    digest: int
    kind: StateKind = "value"
    length: int | None = None
    shape: tuple[int, ...] | None = None
    form: int = 0
    unordered: int = 0
    offset: int | None = None
    traits: tuple[str, ...] = ()

    def differs_from(self, other: "StateEntry") -> bool:
        """Whether the contents are known to differ."""
        if (self.kind, self.length, self.offset) != (other.kind, other.length, other.offset):
            return True
        return bool(self.digest and other.digest) and self.digest != other.digest
