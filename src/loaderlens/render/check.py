"""What makes `Trace.check` fail."""

import textwrap
from collections.abc import Iterable

from loaderlens.model.events import Gap
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording

_ENDINGS = {
    "break": "was left before its end",
    "max_batches": "stopped at `max_batches`",
    "max_seconds": "stopped at `max_seconds`",
    "interrupt": "was interrupted",
    "open": "had not ended",
    "error": "ended in an error",
}


def list_problems(
    recording: Recording, findings: list[Finding], ignore: Iterable[str], allow_incomplete: bool
) -> str:
    """The text of the failure, or nothing if the loader passes."""
    if not isinstance(ignore, Iterable):
        raise TypeError(f'ignore must list kinds of finding, such as ["float64"], not {ignore!r}.')
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    problems = [
        _describe(finding)
        for finding in findings
        if finding.severity != "note" and finding.kind not in ignored
    ]
    if not recording.complete and not allow_incomplete:
        problems.append(_incomplete(recording))
    if not problems:
        return ""
    count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
    return "\n\n".join([f"loaderlens found {count} with this loader.", *problems])


def _describe(finding: Finding) -> str:
    place = "" if finding.field is None else f" at {finding.field}"
    lines = [finding.message, *([f"Fix: {finding.fix}"] if finding.fix else [])]
    return f"{finding.severity} {finding.kind}{place}\n" + textwrap.indent("\n".join(lines), "  ")


def _incomplete(recording: Recording) -> str:
    reasons = [
        f"Epoch {epoch.epoch} {_ENDINGS[epoch.ending]}."
        for epoch in recording.epochs
        if not epoch.finished
    ]
    reasons += [gap.message for gap in recording.events_of(Gap) if gap.hides_fetches]
    lines = [*list(dict.fromkeys(reasons))[:5], "Pass `allow_incomplete=True` to accept that."]
    return "The trace is incomplete, so it cannot vouch for the loader.\n" + textwrap.indent(
        "\n".join(lines), "  "
    )
