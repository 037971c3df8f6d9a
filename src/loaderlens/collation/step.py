"""One thing that collation did at one field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field

from loaderlens.model.structure import Node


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
    """

    field: str | None
    action: str
    before: str
    after: str
    text: str
    target: str | None = None
    fault: str | None = None
    odd: tuple[int, ...] = dataclass_field(default=(), repr=False)
    # The field in each sample that has it, by position.
    column: dict[int, Node] = dataclass_field(default_factory=dict, repr=False, compare=False)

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
