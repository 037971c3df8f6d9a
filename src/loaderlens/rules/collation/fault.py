"""One kind of fault at one field, and the phrases that point at its samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loaderlens.analysis.rows import Rows
from loaderlens.collation.step import Step
from loaderlens.model.structure import Node
from loaderlens.rules.context import Context
from loaderlens.rules.phrases import field_name, sample_names
from loaderlens.text.grammar import article, capital, counted, join
from loaderlens.text.structures import type_text


@dataclass(frozen=True)
class Fault:
    """One kind of fault at one field. `step` and `fetch` are its first occurrence."""

    ctx: Context
    path: str
    fetch: int
    step: Step
    odd: dict[int, Node | None]  # by row of `Samples`; None where the sample lacks the field

    @property
    def rows(self) -> Rows:
        return np.array(sorted(self.odd), dtype=np.intp)

    @property
    def subject(self) -> str:
        return capital(field_name(self.path))

    @property
    def short(self) -> str:
        return f"`{self.path}`" if self.path else "The sample"

    @property
    def who(self) -> str:
        return sample_names(self.ctx.recording, self.rows)

    @property
    def odd_node(self) -> Node:
        return next((node for node in self.odd.values() if node), self.first)

    @property
    def first(self) -> Node:
        return next(iter(self.step.column.values()))

    def by_group(self, key: Callable[[Node], str], limit: int = 6) -> str:
        """``[1, 6, 6] at index 4 and [2, 6, 6] at indices 7 and 9``."""
        groups: dict[str, list[int]] = {}
        for row, node in self.odd.items():
            groups.setdefault(key(node or self.first), []).append(row)
        shown = list(groups.items())[:limit]
        parts = [f"{text} at {sample_names(self.ctx.recording, rows, 5)}" for text, rows in shown]
        rest = len(self.odd) - sum(len(rows) for _, rows in shown)
        if any(" and " in part for part in parts):
            return "; ".join(parts) + (f"; and so on for {rest:,} more" if rest else "")
        return join(parts + ([f"so on for {rest:,} more"] if rest else []), limit + 1)

    def others(self, key: Callable[[Node], object]) -> str:
        """What the samples that are unlike the odd ones hold, over the whole trace."""
        odd_keys = {key(node) for node in self.odd.values() if node}
        counts = self.ctx.analysis.sample_fields.tally(
            self.path, lambda n: "" if key(n) in odd_keys else type_text(n)
        )
        del counts[""]
        return join(
            f"{article(text)} in {counted(n, 'sample')}" for text, n in counts.most_common(2)
        )
