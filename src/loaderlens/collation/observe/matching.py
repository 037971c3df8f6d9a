"""Small copies of the samples' numbers, and the search for them in a batch."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.collation import Action
from loaderlens.values.arrays import view
from loaderlens.values.columns import MISSING
from loaderlens.values.containers import kind_of, packed_items

Array = NDArray[Any]
_POINTS_PER_DIM = {1: 64, 2: 12, 3: 7}
_MAX_NESTED_ROWS = 256
_MAX_NESTED_VALUES = 2048

Order = tuple[int, ...]
"""Positions of samples."""


class Piece(NamedTuple):
    """One sample's field: its shape, and its values on an even lattice of a few hundred points."""

    shape: tuple[int, ...]
    values: Array


class Fit(NamedTuple):
    """How a piece lies in a row. `pad` is the one value around it, if there is any room."""

    pad: Array | None = None
    left: bool = False


_UNPADDED = Fit()


@lru_cache(maxsize=4096)
def lattice(shape: tuple[int, ...]) -> tuple[slice, ...]:
    """The index of evenly spaced points in each dimension, from the first on."""
    points = _POINTS_PER_DIM.get(len(shape), 4 if len(shape) < 6 else 2)
    return tuple(slice(0, size, -(-size // points) or 1) for size in shape)


def take_piece(value: Any) -> Piece | None:
    """A copy, because `collate_fn` may change the sample in place. None for all but numbers."""
    kind = kind_of(value)
    if kind == "sequence":
        return _list_piece(packed_items(value))
    array = np.array(value) if kind == "scalar" else view(value)
    if array is None or array.dtype.kind not in "biuf":
        return None
    return Piece(array.shape, np.array(array[lattice(array.shape)]))


def _list_piece(values: Sequence[Any]) -> Piece | None:
    shape: tuple[int, ...] = (len(values),)
    if values and type(values[0]) in (list, tuple):
        width = len(values[0])
        if len(values) > _MAX_NESTED_ROWS or len(values) * width > _MAX_NESTED_VALUES:
            return None
        if not all(type(row) in (list, tuple) and len(row) == width for row in values):
            return None
        shape += (width,)
        rows, columns = lattice(shape)
        chosen: Any = [row[columns] for row in values[rows]]
        types = {type(item) for row in chosen for item in row}
    else:
        chosen = values[lattice(shape)[0]]
        types = set(map(type, chosen))
    if not all(issubclass(cls, int | float | np.number | np.bool_) for cls in types):
        return None
    array = np.array(chosen)
    return Piece(shape, array) if array.dtype.kind in "biuf" else None


def same_values(found: Array, values: Array) -> bool:
    """Equal after a cast that rounds at most: 0.3 is not 0, and 7 is not True."""
    if found.dtype != values.dtype:
        cast = values.astype(found.dtype)
        if found.dtype.kind != "f" and not (cast == values).all():
            return False
        values = cast
    return found.tobytes() == values.tobytes()


def fit(row: Array, piece: Piece, may_truncate: bool) -> Fit | None:
    """Whether `row` is the piece, perhaps padded with one value or cut short."""
    points = lattice(piece.shape)
    if row.shape == piece.shape:
        return _UNPADDED if same_values(np.asarray(row[points]), piece.values) else None
    room = [width - size for width, size in zip(row.shape, piece.shape, strict=True)]
    if min(room) < 0:
        found = row[points]
        if not may_truncate or max(room) > 0 or found.size < 2:
            return None
        kept = piece.values[tuple(map(slice, found.shape))]
        return _UNPADDED if same_values(found, kept) else None
    for left in (False, True):
        inner = row[tuple(slice(gap, None) for gap in room)] if left else row
        if same_values(inner[points], piece.values):
            pad = _pad_around(row, piece.shape, left)
            if pad is not None:
                return Fit(pad, left)
    return None


def _pad_around(row: Array, shape: tuple[int, ...], left: bool) -> Array | None:
    """The one value that fills the room around a piece of this shape, if it is only one."""
    pad, seen = None, b""
    for dim, (width, size) in enumerate(zip(row.shape, shape, strict=True)):
        if width > size:
            room = slice(width - size) if left else slice(size, None)
            margin = row[(slice(None),) * dim + (room,)]
            pad = margin[lattice(margin.shape)]
            seen += pad.tobytes()
    uniform = seen and seen == seen[: row.itemsize] * (len(seen) // row.itemsize)
    return pad.flat[:1] if uniform and pad is not None else None


def fit_rows(rows: Array, pieces: Sequence[Piece], may_truncate: bool) -> list[Fit] | None:
    """How each piece lies in its row, if all do and all have the same padding."""
    if len(rows) != len(pieces):
        return None
    if rows.ndim == 1:
        together = np.array([piece.values for piece in pieces])
        return [_UNPADDED] * len(rows) if same_values(rows, together) else None
    fits = []
    for row, piece in zip(rows, pieces, strict=True):
        found = fit(row, piece, may_truncate)
        if found is None:
            return None
        fits.append(found)
    pads = {found.pad.tobytes() for found in fits if found.pad is not None}
    return fits if len(pads) <= 1 else None


def fit_end_to_end(target: Array, pieces: Sequence[Piece], dim: int) -> Action | None:
    """``concatenated`` or ``offset``, if `target` is the pieces joined along `dim`."""
    rest = target.shape[:dim] + target.shape[dim + 1 :]
    if sum(piece.shape[dim] for piece in pieces) != target.shape[dim]:
        return None
    action: Action = "concatenated"
    start = 0
    for piece in pieces:
        if piece.shape[:dim] + piece.shape[dim + 1 :] != rest:
            return None
        part = target[(slice(None),) * dim + (slice(start, start + piece.shape[dim]),)]
        found = part[lattice(piece.shape)]
        if not same_values(found, piece.values):
            # As with a graph's node numbers: the first sample stays, and the others shift.
            whole = found.dtype.kind == piece.values.dtype.kind == "i"
            if not whole or not start or np.ptp(found - piece.values):
                return None
            action = "offset"
        start += piece.shape[dim]
    return action


class Source:
    """One field of all samples, as it was before `collate_fn` ran.

    Attributes
    ----------
    present
        The samples that have the field, and not as None.
    pieces, ndim
        Their numbers, if all hold numbers; and the number of dimensions, if all agree in it.
    """

    def __init__(self, path: str, column: list[Any], is_leaf: bool) -> None:
        self.path, self.column, self.is_leaf = path, column, is_leaf
        self.present = tuple(p for p, v in enumerate(column) if v is not MISSING and v is not None)
        self.pieces: dict[int, Piece] = {}
        self._ordered: dict[Order, list[Piece]] = {}
        for position in self.present:
            piece = take_piece(column[position])
            if piece is None:
                self.pieces = {}
                break
            self.pieces[position] = piece
        ranks = {len(piece.shape) for piece in self.pieces.values()}
        self.ndim = ranks.pop() if len(ranks) == 1 else None

    @cached_property
    def identities(self) -> set[int]:
        return set(map(id, self.column))

    @cached_property
    def longest_first(self) -> Order:
        """The order that `pack_padded_sequence` asks for, and so the commonest other one."""
        return tuple(sorted(self.present, key=lambda p: [-n for n in self.pieces[p].shape[:1]]))

    @cached_property
    def is_distinctive(self) -> bool:
        """Whether its values can tell which sample a row came from."""
        distinct = {piece.values.tobytes() for piece in self.pieces.values()}
        return len(distinct) > 1 if self.ndim else len(distinct) == len(self.present)

    def pieces_in(self, order: Order) -> list[Piece]:
        if order not in self._ordered:
            self._ordered[order] = [self.pieces[position] for position in order]
        return self._ordered[order]
