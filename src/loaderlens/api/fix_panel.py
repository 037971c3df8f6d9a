"""What the explorer shows when a fix is tried."""

import time
from collections.abc import Callable
from functools import partial

from markupsafe import Markup

from loaderlens.analysis.analysis import Analysis
from loaderlens.api.comparison import compare
from loaderlens.api.trace import Trace
from loaderlens.render.comparison import comparison_html
from loaderlens.render.markup import render
from loaderlens.run.proof.prover import outcome_of
from loaderlens.run.proof.rerun import Rerunner

_HEADINGS = {
    "rerun": "The fix works",
    "samples": "The fix works as far as it was run",
    "unconfirmed": "The fix is not confirmed",
    "failed": "The fix does not work",
    "not run": "The fix could not be run",
}


def fix_trier(analysis: Analysis, rerunner: Rerunner | None) -> Callable[[int], str] | None:
    return partial(_try_fix, analysis, rerunner) if rerunner and rerunner.has_loader else None


def _try_fix(before: Analysis, rerunner: Rerunner, number: int) -> str:
    """Run a copy with the fix of this finding, and set the two runs side by side."""
    finding, seconds = before.findings[number], rerunner.limits.max_seconds
    assert finding.edit is not None
    due = None if seconds is None else time.monotonic() + seconds
    run = rerunner.run(finding.edit, before.recording, due)
    changes = Markup()
    if isinstance(run, str):
        outcome, account = outcome_of(finding, before, run)
    else:
        after = Trace(run)
        outcome, account = outcome_of(finding, before, after.analysis)
        if run.epochs:
            both = compare(Trace(before.recording), after, names=("as it is", "with the fix"))
            changes = Markup(comparison_html(both.difference, only_changes=True))
    return render(
        "templates/tried.html", heading=_HEADINGS[outcome], account=account, changes=changes
    )
