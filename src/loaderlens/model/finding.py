"""What a rule has to say about a loader."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    """One cause, with all of its batches and samples.

    `title`, `message`, `advice` and `tried` are plain text in which `backticks` mark code.

    Attributes
    ----------
    kind
        The finding's name, such as ``"list-transposed"``.
    severity
        ``"error"``: the loader failed. ``"warning"``: it ran, and the data is very likely not
        what was meant. ``"note"``: worth knowing, and may be intended.
    title
        A headline of a few words.
    message
        What happened, in this run's numbers, and why torch does that.
    advice
        What to change, in a sentence or two.
    code
        Python to paste, if the fix has any.
    tried
        What `code` gave when it was run on recorded samples. Empty if it was not run.
    field
        The subscripts that reach the field from the sample, or None for the whole sample.
    indices, workers, batches, rows
        The dataset indices, workers, (epoch, batch) pairs and rows of ``Trace.samples`` at fault.
    """

    kind: str
    severity: Severity
    title: str
    message: str
    advice: str = ""
    code: str = ""
    tried: str = ""
    indices: list[Any] = field(default_factory=list, repr=False)
    workers: list[int] = field(default_factory=list)
    batches: list[tuple[int, int]] = field(default_factory=list, repr=False)
    rows: list[int] = field(default_factory=list, repr=False)
    field: str | None = None

    @property
    def fix(self) -> str:
        """The advice and its code, as one text."""
        return "\n\n".join(part for part in (self.advice, self.code) if part)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sort by severity. The sort is stable, so a cause stays above its consequences."""
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))
