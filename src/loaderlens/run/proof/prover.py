"""The last part of `diagnose`: runs each fix, and stores how that went."""

import dataclasses
import time

from loaderlens.analysis.analysis import Analysis
from loaderlens.model.edits import Edit, Outcome, key_of
from loaderlens.model.events import FixTried
from loaderlens.model.finding import Finding
from loaderlens.rules.engine import analyse
from loaderlens.run.proof.judge import judge
from loaderlens.run.proof.rerun import Rerunner

_MOST_RUNS = 6
_TOO_MANY = "too many other fixes came first"


def with_proofs(before: Analysis, rerunner: Rerunner) -> Analysis:
    """Notes are left alone, since a healthy loader has some. All runs share one `max_seconds`."""
    seconds = rerunner.limits.max_seconds
    due = None if seconds is None else time.monotonic() + seconds
    runs: dict[Edit, Analysis | str] = {}
    analysis = before
    if any(epoch.ending == "interrupt" for epoch in before.recording.epochs):
        return before
    # Once an edit has failed, its finding may have a second one to offer.
    while waiting := [f for f in analysis.findings if _awaits_proof(f)]:
        trials = []
        for finding in waiting:
            edit = finding.edit
            assert edit is not None
            if edit not in runs:
                run = (
                    _TOO_MANY
                    if len(runs) >= _MOST_RUNS
                    else rerunner.run(edit, before.recording, due)
                )
                runs[edit] = run if isinstance(run, str) else analyse(run)
            outcome, account = outcome_of(finding, before, runs[edit])
            trials.append(FixTried(key_of(edit), finding.kind, finding.field, outcome, account))
        recording = analysis.recording
        analysis = analyse(dataclasses.replace(recording, events=(*recording.events, *trials)))
    return analysis


def outcome_of(finding: Finding, before: Analysis, after: Analysis | str) -> tuple[Outcome, str]:
    if isinstance(after, str):
        return "not run", after
    assert finding.edit is not None
    return judge(finding, finding.edit, before, after)


def _awaits_proof(finding: Finding) -> bool:
    return finding.edit is not None and finding.severity != "note" and not finding.evidence
