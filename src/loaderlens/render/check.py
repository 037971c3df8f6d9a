"""What makes `Trace.check` fail."""

import difflib
import textwrap
from collections.abc import Collection, Iterable, Iterator

from loaderlens.analysis.analysis import Analysis
from loaderlens.model.events import Gap
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.model.text import printable
from loaderlens.text.grammar import counted

_ENDINGS = {
    "break": "was left before its end",
    "max_batches": "stopped at `max_batches`",
    "max_seconds": "stopped at `max_seconds`",
    "interrupt": "was interrupted",
    "open": "had not ended",
    "error": "ended in an error",
}


def kinds_in(ignore: Iterable[str]) -> list[str]:
    if not isinstance(ignore, Iterable):
        raise TypeError(f'ignore must list kinds of finding, such as ["float64"], not {ignore!r}.')
    return [ignore] if isinstance(ignore, str) else list(ignore)


def unknown_kinds(ignored: Iterable[str], known: Collection[str]) -> Iterator[str]:
    """A warning for each name that can match no finding."""
    for name in dict.fromkeys(ignored):
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            way = f"Did you mean {close[0]!r}?" if close else "See `loaderlens.examples.kinds()`."
            yield f"There is no kind of finding {name!r} to ignore. {way}"


def list_problems(
    analysis: Analysis,
    ignored: Collection[str],
    allow_incomplete: bool,
    spelled: str = "allow_incomplete=True",
) -> str:
    """The text of the failure, if any. `spelled` is how the user would allow an incomplete run."""
    problems = [
        _describe(finding)
        for finding in analysis.findings
        if finding.severity != "note" and finding.kind not in ignored
    ]
    if not analysis.recording.complete and not allow_incomplete:
        problems.append(_incomplete(analysis.recording, spelled))
    if not problems:
        return ""
    count = counted(len(problems), "problem")
    return printable("\n\n".join([f"loaderlens found {count} with this loader.", *problems]))


def _describe(finding: Finding) -> str:
    place = "" if finding.field is None else f" at {finding.field}"
    lines = [finding.message, *([f"Fix: {finding.fix}"] if finding.fix else [])]
    return f"{finding.severity} {finding.kind}{place}\n" + textwrap.indent("\n".join(lines), "  ")


def _incomplete(recording: Recording, option: str) -> str:
    reasons = [
        f"Epoch {epoch.epoch} {_ENDINGS[epoch.ending]}."
        for epoch in recording.epochs
        if not epoch.as_planned
    ]
    reasons += [gap.message for gap in recording.events_of(Gap) if gap.hides_fetches]
    lines = [*list(dict.fromkeys(reasons))[:5], f"Pass `{option}` to accept that."]
    return "The trace is incomplete, so it cannot vouch for the loader.\n" + textwrap.indent(
        "\n".join(lines), "  "
    )
