"""One thing that collation did at one field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from enum import StrEnum
from typing import Self

from loaderlens.model.structure import Node

NO_RULE_ERROR = "default_collate: batch must contain"


class CollateFault(StrEnum):
    """A way in which collation raises. Its value is the kind of the finding."""

    caption: str  # for its row in the picture
    error_texts: tuple[str, ...]  # words from the errors of torch and numpy that show it

    def __new__(cls, value: str, caption: str = "", *error_texts: str) -> Self:
        member = str.__new__(cls, value)
        member._value_, member.caption, member.error_texts = value, caption, error_texts
        return member

    __repr__ = str.__repr__

    RAGGED_TENSORS = (
        "ragged-tensors",
        "cannot be stacked",
        *("stack expects each tensor", "resize storage", "must have the same shape"),
    )
    RAGGED_LISTS = (
        "ragged-lists",
        "cannot be grouped: lengths differ",
        *("should be of equal size", "expected sequence of length", "inhomogeneous"),
    )
    MISSING_KEY = "missing-key", "missing from a sample"
    NONE_VALUE = "none-value", "holds None"
    MIXED_TYPES = (
        "mixed-types",
        "types differ",
        "expected Tensor as element",
        "has no attribute 'numel'",
    )
    MIXED_DTYPES = "mixed-dtypes", "dtypes differ", "can't be cast to the desired output type"
    UNSUPPORTED_TYPE = (
        "unsupported-type",
        "no rule for this type",
        *(NO_RULE_ERROR, "Batches of sparse", "Batches of nested"),
    )
    NEGATIVE_STRIDES = (
        "negative-strides",
        "a reversed view cannot become a tensor",
        "stride in the given numpy array is negative",
    )
    REQUIRES_GRAD = (
        "requires-grad",
        "requires grad, in a worker",
        "don't support automatic differentiation",
    )
    COLLATE_ERROR = "collate-error"  # any other error, which says nothing of a field


@dataclass(frozen=True)
class Step:
    """What happened at one field.

    Attributes
    ----------
    field
        Its path in the sample. None for the whole sample, and for a field that only the batch has.
    action
        One word: ``"by-key"``, ``"by-position"``, ``"transposed"``, ``"stacked"``,
        ``"converted"``, ``"gathered"``, ``"padded"``, ``"failed"``, ``"unknown"`` and so on.
    before, after
        Type, dtype and shape in the samples, and in the batch.
    text
        What happened and why. `Backticks` mark code.
    target
        Its path in the batch, where ``""`` is the whole batch. None if it is not in the batch.
    fault
        For a step that fails, the kind of the finding.
    odd
        The positions in the batch of the samples that differ from the rest.
    in_worker
        Whether it fails only because a worker collates.
    """

    field: str | None
    action: str
    before: str
    after: str
    text: str
    target: str | None = None
    fault: CollateFault | None = None
    odd: tuple[int, ...] = dataclass_field(default=(), repr=False)
    # The field in each sample that has it, by position.
    column: dict[int, Node] = dataclass_field(default_factory=dict, repr=False, compare=False)
    in_worker: bool = dataclass_field(default=False, repr=False)

    def __str__(self) -> str:
        return f"{self.name}: {self.before} → {self.after}: {self.text}"

    @property
    def opens(self) -> bool:
        """Whether it takes a container apart, for later steps to collate the parts."""
        return self.action in ("by-key", "by-position", "transposed")

    @property
    def name(self) -> str:
        """The field as a table shows it."""
        return self.field or ("sample" if self.column else self.target or "batch")


def fold_steps(steps: Sequence[Step]) -> list[list[Step]]:
    """Group the steps that say the same of different fields: containers first, outside in."""
    groups: dict[Step, list[Step]] = {}
    for step in sorted(steps, key=lambda step: _depth(step) if step.opens else math.inf):
        depth = str(min(_depth(step), 3)) if step.opens else None
        groups.setdefault(replace(step, field=depth, target=None), []).append(step)
    return list(groups.values())


def _depth(step: Step) -> int:
    return step.name.count("[") + step.name.count(".")
