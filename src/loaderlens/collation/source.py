"""One field of a batch's samples, kept for the search through the batch."""

from functools import cached_property
from typing import Any

from loaderlens.collation.live import MISSING
from loaderlens.collation.pieces import Piece, take_piece

Order = tuple[int, ...]
"""Positions of samples."""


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
    def is_telling(self) -> bool:
        """Whether its values can tell which sample a row came from."""
        distinct = {piece.values.tobytes() for piece in self.pieces.values()}
        return len(distinct) > 1 if self.ndim else len(distinct) == len(self.present)

    def pieces_in(self, order: Order) -> list[Piece]:
        if order not in self._ordered:
            self._ordered[order] = [self.pieces[position] for position in order]
        return self._ordered[order]
