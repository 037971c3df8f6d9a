"""The dtype and shape that each field of the batches had, over a whole run."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.recording import Recording
from loaderlens.model.structure import VARIES, Node

Shape = tuple[int | range | None, ...]
"""A size that differs between batches is a range, and one that differs within a batch None."""


@dataclass(frozen=True)
class FieldShape:
    """One way in which a field came: `leaf` has its type, and `shape` its sizes."""

    leaf: Node
    shape: Shape | None

    @property
    def dtype(self) -> str:
        """The dtype, or for what has none, the type."""
        return self.leaf.element_type or self.leaf.type_name

    def without_batch_dimension(self, batch_size: int | range | None) -> "FieldShape":
        if batch_size is None or not self.shape or self.shape[0] != batch_size:
            return self
        return FieldShape(self.leaf, self.shape[1:])


def size_or_range(least: int, most: int) -> int | range:
    return least if least == most else range(least, most + 1)


def field_shapes(recording: Recording, epochs: list[int]) -> dict[str, list[FieldShape]]:
    """The types and shapes of each leaf of the delivered batches, the commonest first."""
    fetches, layouts = recording.fetches, recording.layouts
    chosen = fetches.delivered & (fetches.layout >= 0) & np.isin(fetches.epoch, epochs)
    used, counts = np.unique(fetches.layout[chosen], return_counts=True)
    skeletons = layouts.skeletons_of(used)
    batches = np.bincount(skeletons, counts)
    extremes: dict[str, dict[Node, list[NDArray[np.int64]]]] = {}
    for number in np.argsort(-batches, kind="stable")[: np.count_nonzero(batches)]:
        skeleton, members = layouts.skeletons[number], used[skeletons == number]
        slices = skeleton.size_slices()
        for path, leaf in skeleton.leaves():
            shapes = layouts.shapes(members, slices.get(path, slice(0, 0)))
            found = extremes.setdefault(path, {}).setdefault(leaf, [])
            found += [shapes.min(axis=0), shapes.max(axis=0)]
    return {
        path: [FieldShape(leaf, _shape(leaf, np.array(found))) for leaf, found in variants.items()]
        for path, variants in extremes.items()
    }


def _shape(leaf: Node, shapes: NDArray[np.int64]) -> Shape | None:
    if leaf.shape is None:
        return None
    return tuple(
        None if least == VARIES else size_or_range(least, most)
        for least, most in zip(shapes.min(0).tolist(), shapes.max(0).tolist(), strict=True)
    )
