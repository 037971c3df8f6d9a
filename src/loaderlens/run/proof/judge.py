"""What the run with a fix shows about the run without it."""

from collections import Counter

import numpy as np

from loaderlens.analysis.analysis import Analysis
from loaderlens.analysis.epochs import delivered_rows
from loaderlens.analysis.refetching import fetched_again, left_out
from loaderlens.analysis.rows import distinct
from loaderlens.model.edits import Edit, LeaveOut, Outcome, ShardStream
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.rules.catalogue import KINDS
from loaderlens.rules.failures.speed import STRAGGLER
from loaderlens.text.grammar import counted, numbered

_Key = tuple[str, str | None, str]


def judge(finding: Finding, edit: Edit, before: Analysis, after: Analysis) -> tuple[Outcome, str]:
    """The outcome, and a clause that accounts for it."""
    old, new = before.recording, after.recording
    if not new.epochs:
        return "not run", "the copy could not be iterated"
    earlier, later = _counts(before, finding), _counts(after, finding)
    if later[_key(finding)] >= earlier[_key(finding)]:
        return "failed", "the fault was still there"
    for other in after.findings:
        if other.severity != "note" and other.kind != STRAGGLER.name and _key(other) not in earlier:
            # A run that failed has not shown all its faults, so this one may be the next.
            is_next = old.error is not None and _is_elsewhere(other, finding, new)
            account = f"the run then showed `{other.kind}` ({other.title})"
            return ("unconfirmed" if is_next else "failed"), account
    if new.error is not None:
        return "unconfirmed", f"the loader still raised `{new.error.type_name}`, for another reason"
    first = new.epochs[0]
    got = len(delivered_rows(new, first))
    if missing := _missing(edit, before, after):
        if first.finished:
            return "failed", f"{counted(missing, 'sample')} no longer arrived"
        if old.epochs[0].ending != "max_seconds":  # two runs get unequally far in their time
            return "unconfirmed", "the run was stopped before it had come as far as yours"
    if isinstance(edit, LeaveOut) and first.finished and not left_out(finding, old, new):
        return "unconfirmed", "the run did not show that just those samples are gone"
    if not got or not (isinstance(edit, LeaveOut) or fetched_again(finding, old, new)):
        return "unconfirmed", "the samples that had failed were not fetched again"
    saw_less = len(new.epochs) < len(old.epochs) or (old.inspections and not new.inspections)
    if saw_less and KINDS[finding.kind].needs_diagnose:
        return "unconfirmed", "there was no time for the runs that show this fault"
    account = f"the fault is gone, no warning is new, and {counted(got, 'sample')} arrived"
    if first.finished and not saw_less:
        lost = "none lost"
        if isinstance(edit, LeaveOut):
            lost = f"only {numbered('index', edit.indices)} left out"
        return "rerun", f"{account} in the epoch, with {lost}"
    return "samples", f"{account} before the run was stopped"


def _key(finding: Finding) -> _Key:
    """One kind of error has many causes, which their titles tell apart."""
    return finding.kind, finding.field, finding.title if finding.severity == "error" else ""


def _counts(analysis: Analysis, finding: Finding) -> Counter[_Key]:
    kept = [f for f in analysis.findings if f.severity != "note" or finding.severity == "note"]
    return Counter(map(_key, kept))


def _is_elsewhere(other: Finding, finding: Finding, new: Recording) -> bool:
    if other.field or finding.field:
        return other.field != finding.field
    if other.where and finding.where:
        return other.where != finding.where and other.title != finding.title
    return new.error is None


def _missing(edit: Edit, before: Analysis, after: Analysis) -> int:
    """No other edit changes which indices a sampler can draw, so for those a count is enough."""
    old, new = (delivered_rows(a.recording, a.recording.epochs[0]) for a in (before, after))
    if isinstance(edit, LeaveOut):
        whole, epoch = before.recording.epochs[0].dataset_length or 0, after.recording.epochs[0]
        wanted = whole - len(edit.indices)
        if epoch.settings.drop_last:
            wanted -= wanted % (epoch.settings.batch_size or 1)
        return max(wanted - len(new), 0) if epoch.finished else 0
    if not isinstance(edit, ShardStream):
        return max(len(old) - len(new), 0)
    recording = before.recording
    whole = int(np.bincount(recording.samples.worker[old]).max())
    keys = distinct(before.sample_keys.identity[old])
    if len(keys) <= whole and after.recording.epochs[0].finished:  # so no augmentation alters them
        is_stable = len(distinct(before.sample_keys.identity[recording.samples.delivered])) == len(
            keys
        )
        if is_stable:
            return int(np.count_nonzero(~np.isin(keys, after.sample_keys.identity[new])))
    return max(whole - len(new), 0)
