"""Which steps of an inspected fetch the findings point at."""

from collections.abc import Iterable

from loaderlens.analysis.inspections import step_name
from loaderlens.analysis.lineage import Lineage
from loaderlens.model.finding import Finding
from loaderlens.model.steps import InspectedFetch


def blamed_steps(fetch: InspectedFetch, findings: Iterable[Finding]) -> dict[int, Finding]:
    """The steps that the findings name, each with the first that does.

    A finding names the steps called `Finding.step` at or within its line, or else that line.
    """
    blamed: dict[int, Finding] = {}
    for finding in findings:
        at_line = [
            number
            for number, step in enumerate(fetch.steps)
            if step.kind == "line" and (step.file, step.line) == finding.where
        ]
        named = [
            number
            for number, step in enumerate(fetch.steps)
            if step_name(step) == finding.step
            and (
                finding.where in (None, (step.file, step.line))
                or not set(at_line).isdisjoint(fetch.ancestors(number))
            )
        ]
        if len(named) > 1 and finding.field in fetch.fields:
            # One line may call the same transform for an image and for its mask.
            history = Lineage(fetch).history(fetch.fields[finding.field])
            named = [each.number for each in history if each.number in named] or named
        for number in named or at_line:
            blamed.setdefault(number, finding)
    return blamed
