"""The memory of the fetching processes, and what their datasets hold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.tables import FetchRow, Label, Table

MEGABYTE = 10**6
NOTICEABLE = 32 * MEGABYTE
"""Less growth than this is not worth a word, or a costly reading."""


@dataclass(frozen=True, eq=False)
class MemoryReadings(Table):
    """Taken now and then, after a fetch, in the process that made it."""

    stored_as = "memory"

    fetch: FetchRow
    private_bytes: NDArray[np.int64]  # less mapped files, shared memory and inherited pages
    copied_bytes: NDArray[np.int64]  # inherited by fork, and no longer shared
    open_files: NDArray[np.int32]
    usable_bytes: NDArray[np.int64]  # the machine's memory, or the container's
    usable_cores: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Holdings(Table):
    """The dataset's largest containers at some readings. Sizes are estimated from a few items."""

    stored_as = "holdings"

    fetch: FetchRow
    attribute: Label
    item_type: Label
    is_cache: NDArray[np.bool_]  # a dict, or a deque with a limit
    entries: NDArray[np.int64]
    total_bytes: NDArray[np.int64]
    object_bytes: NDArray[np.int64]  # the part that lies beside reference counts
