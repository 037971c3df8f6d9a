"""The ranks have different numbers of batches."""

from collections.abc import Iterator

from loaderlens.model.epoch import Epoch
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.fetching.ranks.advice import for_imbalance
from loaderlens.rules.fetching.ranks.rounds import Round, also, rounds_of, when
from loaderlens.text.grammar import capital, counted

RANK_IMBALANCE = Kind("rank-imbalance", Family.FETCHING, "warning", view="map")


@rule(RANK_IMBALANCE)
def rank_imbalance(ctx: Context) -> Iterator[Finding]:
    cases = [(job, pair) for job in ctx.shared(rounds_of) if (pair := _extremes(job))]
    if not cases:
        return
    cases = [case for case in cases if case[0].trains] or cases
    rounds, (job, (short, long)) = [job for job, _ in cases], cases[0]
    if long.finished:
        theirs = f"had {long.delivered_batches:,}"
    elif long.expected_batches:
        theirs = f"has {long.expected_batches:,}, and had come to {long.delivered_batches:,}"
    else:
        theirs = f"had come to {long.delivered_batches:,} where its record ends"
    fix = for_imbalance(job.first)
    evaluation = "Gradients were off, so this blocks only if each step calls a collective."
    message = capital(
        f"{when(rounds)}rank {short.global_rank} ran out after "
        f"{counted(short.delivered_batches, 'batch')}, while rank {long.global_rank} {theirs}."
        f"{also(rounds)} {fix.cause if job.trains else evaluation}"
    )
    unmatched = [
        ctx.recording.fetch_rows_of(each).start + batch
        for job, (shortest, _) in cases
        for each in job.epochs
        for batch in range(shortest.delivered_batches, each.delivered_batches)
        if ctx.recording.find_batch(batch, each.epoch, each.global_rank) is not None
    ]
    yield ctx.finding(
        RANK_IMBALANCE,
        severity="warning" if job.trains else "note",
        title="The ranks have different numbers of batches",
        message=message,
        advice=fix.advice,
        fetches=unmatched,
    )


def _extremes(job: Round) -> tuple[Epoch, Epoch] | None:
    """A rank that ran out, and one that has more. That one need not have ended: it may hang."""
    # Under Accelerate's dispatcher, only rank 0 reads.
    if any("accelerate.DataLoaderDispatcher" in each.caller.libraries for each in job.epochs):
        return None
    ran_out = [each for each in job.epochs if each.whole]
    if not ran_out:
        return None
    short = min(ran_out, key=lambda each: each.delivered_batches)
    long = max(job.epochs, key=_known_batches)
    return (short, long) if _known_batches(long) > short.delivered_batches else None


def _known_batches(epoch: Epoch) -> int:
    promised = 0 if epoch.finished or epoch.resumed else epoch.expected_batches or 0
    return max(epoch.delivered_batches, promised)
