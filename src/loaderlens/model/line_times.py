"""How long the user's lines took, in a few samples of a loader that had proved slow."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.tables import FetchRow, Label, Table


@dataclass(frozen=True, eq=False)
class LineTimes(Table):
    """`share` is of the timed samples' fetch, and leaves out the user's other lines within."""

    stored_as = "line_times"

    fetch: FetchRow
    file: Label
    line: NDArray[np.int32]
    source: Label
    share: NDArray[np.float64]
