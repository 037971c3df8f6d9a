"""Finds the epoch, batch or loader that a user names by number, or says which there are.

A negative number counts from the end, as in a list.
"""

from bisect import bisect_left
from numbers import Integral

from loaderlens.model.epoch import Epoch
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.text.grammar import numbered


class NotInTraceError(IndexError, ValueError):
    """The trace has no such epoch, rank or batch. Callers may catch either base."""


def concerns(finding: Finding, recording: Recording, fetch: int) -> bool:
    """Whether it names a sample of this fetch, or else its batch."""
    if not finding.rows:
        fetches = recording.fetches
        return (int(fetches.epoch[fetch]), int(fetches.batch[fetch])) in finding.batches
    rows = recording.sample_rows(fetch)
    # Its rows are sorted, and may be a million.
    return bisect_left(finding.rows, rows.stop) > bisect_left(finding.rows, rows.start)


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def require_whole(name: str, value: object) -> None:
    if not is_whole(value):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")


def require_loader_number(loader: int, count: int) -> int:
    """The loader's place among `count`."""
    require_whole("loader", loader)
    if not -count <= loader < count:
        has = f"loaders 0 to {count - 1}" if count > 1 else "only loader 0"
        raise IndexError(f"There is no loader {loader}: this recording has {has}.")
    return int(loader) % count


def require_batch(
    recording: Recording, batch: int, epoch: int = 0, global_rank: int | None = None
) -> int:
    """The batch's row of `fetches`."""
    require_whole("batch", batch)
    chosen = matching_epochs(recording, epoch, global_rank)[0]
    span = recording.fetch_rows_of(chosen)
    batches = int((recording.fetches.batch[span] >= 0).sum())
    if not -batches <= batch < batches:
        has = f"batches 0 to {batches - 1}" if batches else "no batches"
        raise NotInTraceError(f"There is no batch {batch}: epoch {chosen.epoch} has {has}.")
    return int(span.start + batch % batches)


def matching_epochs(recording: Recording, epoch: int | None, rank: int | None) -> list[Epoch]:
    """Those of this number on this rank, where None stands for any. There is at least one."""
    for name, value in (("epoch", epoch), ("global_rank", rank)):
        if value is not None:
            require_whole(name, value)
    if not recording.epochs:
        raise NotInTraceError("This trace is empty: the loader has not been iterated yet.")
    on_rank = [each for each in recording.epochs if rank in (None, each.global_rank)]
    if not on_rank:
        ranks = numbered("rank", sorted({each.global_rank for each in recording.epochs}))
        raise NotInTraceError(f"There is no rank {rank}: this trace has {ranks}.")
    if epoch is None:
        return on_rank
    count = max(each.epoch for each in on_rank) + 1
    if not -count <= epoch < count:
        raise NotInTraceError(f"There is no epoch {epoch}: this trace has epochs 0 to {count - 1}.")
    if matching := [each for each in on_rank if each.epoch == epoch % count]:
        return matching
    raise NotInTraceError(
        f"Epoch {epoch % count} is missing from this trace. Its `not-traced` note says why."
    )
