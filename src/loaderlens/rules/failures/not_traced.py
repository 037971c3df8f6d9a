"""What the trace could not see."""

from collections.abc import Iterator

from loaderlens.analysis.rows import grouped
from loaderlens.model.events import Gap, Stall
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.failures.in_flight import in_flight
from loaderlens.text.grammar import capital, counted
from loaderlens.text.units import duration, worker_name

NOT_TRACED = Kind("not-traced", Family.FAILURES, "note")


@rule(NOT_TRACED)
def recorded_gaps(ctx: Context) -> Iterator[Finding]:
    for message, gaps in grouped(ctx.recording.events_of(Gap), lambda gap: gap.message).items():
        hides_fetches = any(gap.hides_fetches for gap in gaps)
        # The others tell of lost detail, or only of which ranks, loader and run this trace holds.
        title = "Part of the run was not seen" if hides_fetches else "What this trace covers"
        workers = sorted({gap.worker for gap in gaps if gap.worker >= 0})
        yield ctx.finding(
            NOT_TRACED, title=title, message=message, advice=gaps[0].advice, workers=workers
        )


@rule(NOT_TRACED)
def time_limit(ctx: Context) -> Iterator[Finding]:
    """Unlike `max_batches`, this limit holds without being asked for."""
    cut = next((epoch for epoch in ctx.recording.epochs if epoch.ending == "max_seconds"), None)
    if cut:
        busy = [stall for stall in ctx.recording.events_of(Stall) if stall.fetch >= 0]
        doing = ""
        if busy and not cut.delivered_batches:
            who = capital(worker_name(busy[0].worker))
            doing = f" {who} was {in_flight(ctx.recording, busy[0].fetch)}."
        yield ctx.finding(
            NOT_TRACED,
            title="The run was cut short",
            message=f"The trace reached its time limit in epoch {cut.epoch}, after "
            f"{counted(cut.delivered_batches, 'batch')} and {duration(cut.end - cut.start)}."
            f"{doing} Later samples were not seen, and checks that need a whole epoch did not run "
            "on it.",
            advice="To see it all, raise the limit or pass `max_seconds=None`.",
        )


@rule(NOT_TRACED)
def missing_control(ctx: Context) -> Iterator[Finding]:
    settings = ctx.settings
    if not (settings.stream and settings.num_workers > 1) or ctx.recording.error:
        return
    for control in ctx.recording.controls:
        run = control.recording
        if run is None or not (run.epochs and run.epochs[0].whole):
            failure = f"raised `{run.error.type_name}`" if run and run.error else "did not finish"
            what = failure if run else f"was skipped, because {control.skipped_because}"
            yield ctx.finding(
                NOT_TRACED,
                title="A control run is missing",
                message=f"The control run with {control.name} {what}. So samples that belong to no "
                "worker would go unnoticed.",
                advice="To check by hand, `ll.compare` this trace with one of a new loader that "
                "has `num_workers=1`.",
            )
