"""The shapes that pictures are made of, shared by the HTML views and the plots."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MARK_BUDGET = 1200
"""About the most marks in one picture, however large the trace."""


class Mark(NamedTuple):
    """A rectangle in a track, measured in shares of the track's width and height.

    `kind` decides its look. A click selects `row` of the samples, or else `fetch`.
    """

    kind: str
    left: float
    width: float
    tip: str = ""
    height: float = 1.0
    bottom: float = 0.0
    label: str = ""
    fetch: int = -1
    row: int = -1


class Track(NamedTuple):
    """One line of a picture. A click on it selects its `worker` or `field`."""

    name: str
    marks: Sequence[Mark]
    note: str = ""
    worker: int | None = None
    field: str | None = None


class Cursor(NamedTuple):
    """An outline around what is selected, in the tracks that a CSS selector matches."""

    where: str
    left: float
    width: float


def marks_per_track(tracks: int, most: int) -> int:
    """A track's share of the budget."""
    return max(min(MARK_BUDGET // max(tracks, 1), most), 4)


def legend(tracks: Sequence[Track], meanings: dict[str, str]) -> dict[str, str]:
    """The meanings of just those kinds of mark that are drawn."""
    drawn = {mark.kind for track in tracks for mark in track.marks}
    return {kind: meaning for kind, meaning in meanings.items() if kind in drawn}


def run_starts(*columns: NDArray[Any]) -> NDArray[np.intp]:
    """Where each run of equal rows begins."""
    changed = np.zeros(len(columns[0]), dtype=bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(changed)
