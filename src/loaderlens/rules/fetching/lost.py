"""Compares a stream's workers with the control run of `diagnose`, which has only one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loaderlens.analysis.epochs import per_worker, returned_rows
from loaderlens.analysis.identity import Hashes, SampleKeys
from loaderlens.analysis.rows import Rows, distinct
from loaderlens.model.recording import Recording
from loaderlens.model.splits import SPLIT_CONTROLS
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.phrases import sample_names
from loaderlens.text.grammar import counted, join, numbered

LOST_SAMPLES = Kind("lost-samples", Family.FETCHING, "warning", view="map", needs_diagnose=True)

FEW_REPEATS = 0.25
"""Up to this share of repeats within one worker, contents still tell samples apart."""


class Reference(NamedTuple):
    """What one worker yields on its own."""

    control: Recording
    rows: Rows
    keys: Hashes
    distinct: Hashes


def reference_of(ctx: Context) -> Reference | None:
    """From the control run of `diagnose`, if that was made and ran to its end."""
    for control in ctx.recording.controls:
        run = control.recording
        if control.name not in SPLIT_CONTROLS and run and run.epochs and run.epochs[0].whole:
            rows = returned_rows(run, run.epochs[0])
            keys = SampleKeys(run).identity[rows]
            return Reference(run, rows, keys, distinct(keys[keys != 0]))
    return None


@rule(LOST_SAMPLES)
def lost_samples(ctx: Context) -> Iterator[Finding]:
    """One worker alone yields more distinct samples than all of them do."""
    recording = ctx.recording
    reference = ctx.shared(reference_of)
    epochs = [epoch for epoch in recording.epochs if epoch.whole and not epoch.traits.resamples]
    if reference is None or not epochs:
        return
    rows = [returned_rows(recording, epoch) for epoch in epochs]
    seen = [distinct(ctx.analysis.sample_keys.identity[where]) for where in rows]
    known = len(reference.distinct) > 0 and all(values.all() for values in seen)
    # Among few possible values, which ones turn up is luck; only the count of samples is not.
    by_content = known and len(reference.distinct) >= (1 - FEW_REPEATS) * len(reference.rows)
    alone = len(reference.distinct) if by_content else len(reference.rows)
    together = [len(found) for found in (seen if by_content else rows)]
    if max(together) >= alone:
        return
    subset = by_content and all(np.isin(v, reference.distinct).all() for v in seen)
    if len({len(where) for where in rows}) > 1:
        return  # The stream's length is random.
    all_distinct = len(reference.rows) == len(reference.distinct)
    shorter = len(rows[0]) < len(reference.rows)
    if not (shorter or (subset and all_distinct)):
        return
    # One epoch with other values, or with a generator at work, may be shorter by chance.
    sure = len(epochs) > 1 or (subset and not (shorter and ctx.analysis.snapshots.draws()))
    epoch, missing = epochs[0], alone - together[0]
    shares = per_worker(recording, epoch, rows[0])
    which = _name_missing(reference, seen[0]) if subset else ""
    noun = "distinct sample" if by_content else "sample"
    cause = "Some samples come twice in their place, so the shares overlap."
    if shorter:
        cause = "Look at how the shares are computed: `total // workers` leaves the remainder out."
    doubt = "" if sure else " The stream's length may also be random; a second epoch would tell."
    yield ctx.finding(
        LOST_SAMPLES,
        severity="warning" if sure else "note",
        title="Some samples belong to no worker",
        message=f"{counted(missing, 'sample never arrives', 'samples never arrive')}{which}. In a "
        f"control run, one worker yielded {counted(alone, noun)}. Your {len(shares)} workers "
        f"yielded {join(f'{n:,}' for n in shares)}: {counted(together[0], noun)} in all. The "
        "dataset divides itself between workers, and torch does not check that the shares add "
        f"up.{doubt}",
        advice=f"{cause} Taking every n-th sample of one list, as with `[worker::workers]`, "
        "covers it exactly.",
        workers=list(range(len(shares))),
    )


def _name_missing(reference: Reference, seen: Hashes) -> str:
    places = np.flatnonzero(~np.isin(reference.keys, seen))
    if reference.control.about.named:
        return f": {sample_names(reference.control, reference.rows[places])}"
    return f": {numbered('item', places)} of the stream, counted from 0"
