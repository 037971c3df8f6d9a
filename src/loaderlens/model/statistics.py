"""What the numbers of one field add up to. Its size does not grow with their count."""

import math
from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

MAX_DISTINCT = 4096
MAX_DISTINCT_FLOATS = 64
"""Enough for labels, and too few for scaled pixels, which would be costly to count."""
STATISTICS_COLUMNS = ("field", "dtype", "minimum", "maximum", "mean", "std", "distinct", "batches")

Number = int | float


class FieldStatistics(Struct):
    """Parts that were measured apart, in any order, merge to the statistics of the whole.

    Attributes
    ----------
    dtypes
        Each dtype that the field came in.
    count, non_finite
        How many numbers were finite, and how many were not. All else describes the finite ones.
    squares
        The sum of their squared distances from `mean`.
    counts
        Each value with how often it came, or None once there were too many different ones.
    batches
        How many batches, or single samples, were measured.
    """

    dtypes: tuple[str, ...] = ()
    count: int = 0
    non_finite: int = 0
    minimum: Number | None = None
    maximum: Number | None = None
    mean: float = 0.0
    squares: float = 0.0
    counts: tuple[tuple[Number, int], ...] | None = ()
    batches: int = 0

    @property
    def std(self) -> float:
        """Of the numbers themselves, as `numpy.std` gives it."""
        return math.sqrt(self.squares / self.count) if self.count else math.nan

    @property
    def distinct(self) -> int | None:
        return None if self.counts is None else len(self.counts)

    def merge(self, other: "FieldStatistics") -> None:
        """Add `other` to this one, by Chan's formula for the spread."""
        self.dtypes = tuple(sorted({*self.dtypes, *other.dtypes}))
        self.non_finite += other.non_finite
        self.batches += other.batches
        if other.minimum is None or other.maximum is None:
            return
        self.minimum = other.minimum if self.minimum is None else min(self.minimum, other.minimum)
        self.maximum = other.maximum if self.maximum is None else max(self.maximum, other.maximum)
        total, shift = self.count + other.count, other.mean - self.mean
        self.squares += other.squares + shift * (self.count * other.count / total) * shift
        self.mean += shift * (other.count / total)
        self.count = total
        if self.counts is None or other.counts is None:
            self.counts = None
            return
        counts = Counter(dict(self.counts))
        counts.update(dict(other.counts))
        floats = any("float" in dtype for dtype in self.dtypes)
        limit = MAX_DISTINCT_FLOATS if floats else MAX_DISTINCT
        self.counts = tuple(counts.items()) if len(counts) <= limit else None


def merge_fields(into: dict[str, FieldStatistics], other: Mapping[str, FieldStatistics]) -> None:
    """Both map a field's path to its statistics."""
    for path, statistics in other.items():
        into.setdefault(path, FieldStatistics()).merge(statistics)


def statistics_rows(fields: Mapping[str, FieldStatistics]) -> list[tuple[object, ...]]:
    """A row of `STATISTICS_COLUMNS` for each field."""
    return [
        (
            path or None,
            ", ".join(each.dtypes),
            each.minimum,
            each.maximum,
            each.mean if each.count else math.nan,
            each.std,
            each.distinct,
            each.batches,
        )
        for path, each in fields.items()
    ]
