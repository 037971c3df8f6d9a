"""What a rule is given, and the one way in which it makes a finding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from loaderlens.analysis.analysis import Analysis
from loaderlens.analysis.rows import AnyRows, Places, locate
from loaderlens.model.finding import Edit, Finding, Fix, Kind, Severity, Where

Shared = TypeVar("Shared")


class Context:
    """One recording, for one run of the rules."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.recording = analysis.recording
        self.settings = analysis.recording.settings
        self._shared: dict[Callable[[Context], Any], Any] = {}
        self._located: tuple[AnyRows, AnyRows, Places] | None = None

    def shared(self, make: "Callable[[Context], Shared]") -> Shared:
        """``make(self)``, worked out once for all the rules that ask for it."""
        if make not in self._shared:
            self._shared[make] = make(self)
        value: Shared = self._shared[make]
        return value

    def finding(
        self,
        kind: Kind,
        *,
        title: str,
        message: str,
        advice: str = "",
        severity: Severity | None = None,
        code: str = "",
        tried: str = "",
        edit: Edit | None = None,
        field: str | None = None,
        where: Where | None = None,
        step: str | None = None,
        rows: AnyRows = (),
        fetches: AnyRows = (),
        indices: Iterable[Any] | None = None,
        workers: Iterable[int] | None = None,
    ) -> Finding:
        """A finding at these `rows` of the samples and `fetches`, which give its places.

        `indices` and `workers` replace those that the rows give, for what was never fetched.
        """
        places = self._locate(rows, fetches)
        return Finding(
            kind=kind.name,
            severity=severity or kind.severity,
            title=title,
            message=message,
            advice=advice,
            code=code,
            tried=tried,
            indices=places["indices"] if indices is None else list(indices),
            workers=places["workers"] if workers is None else list(workers),
            batches=places["batches"],
            rows=places["rows"],
            field=field or None,
            where=where,
            step=step,
            edit=edit,
            first_choice=Fix(advice, edit),
            view=kind.view,
            later_epoch=kind.later_epoch,
        )

    def _locate(self, rows: AnyRows, fetches: AnyRows) -> Places:
        # Many fields in a row are often at fault in the very same million samples.
        last = self._located
        if last is None or last[0] is not rows or last[1] is not fetches:
            last = self._located = rows, fetches, locate(self.recording, rows, fetches=fetches)
        return last[2]


Check = Callable[[Context], Iterable[Finding]]


@dataclass(frozen=True)
class Rule:
    check: Check
    kinds: tuple[Kind, ...]


def rule(*kinds: Kind) -> Callable[[Check], Rule]:
    """Say which kinds a function can report. It runs once it is listed in `catalogue.RULES`."""
    return lambda check: Rule(check, kinds)
