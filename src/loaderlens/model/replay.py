"""What a recording holds so that a batch can be made again, and the result proved."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from loaderlens.model.tables import FetchRow, Table

CHECKPOINT_EVERY = 32
"""A process saves all that has moved before each fetch whose number is a multiple of this."""

GeneratorKind = Literal["random", "torch", "RandomState", "Generator"]
Number = bool | int | float | None


class SavedGenerator(Struct, frozen=True, array_like=True):
    """A generator's state.

    `key` is the 624 words of a Mersenne Twister, which change only once in as many draws. It is
    None if the process last saved the same key for this generator, and empty for other algorithms.
    """

    kind: GeneratorKind
    key: bytes | None
    rest: bytes


@dataclass(frozen=True, eq=False)
class BatchFingerprints(Table):
    """Of the batches that do not follow from their samples' fingerprints by torch's own rules."""

    stored_as = "batch_fingerprints"

    fetch: FetchRow
    fingerprint: NDArray[np.int64]
