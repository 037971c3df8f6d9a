"""Finds the batch that a user names, or says which there are."""

from numbers import Integral

from loaderlens.model.recording import Recording


def require_batch(
    recording: Recording, batch: int, epoch: int = 0, global_rank: int | None = None
) -> int:
    """The batch's row of `fetches`. A negative number counts from the end, as in a list."""
    for name, number in (("batch", batch), ("epoch", epoch)):
        if not isinstance(number, Integral):
            raise TypeError(f"{name} must be a whole number, not {number!r}.")
    if global_rank is not None and not isinstance(global_rank, Integral):
        raise TypeError(f"global_rank must be a whole number, not {global_rank!r}.")
    if not recording.epochs:
        raise IndexError("This trace is empty: the loader has not been iterated yet.")
    passes = [each for each in recording.epochs if global_rank in (None, each.global_rank)]
    if not passes:
        raise IndexError(f"This trace has no epoch on rank {global_rank}.")
    epochs = max(each.epoch for each in passes) + 1
    if not -epochs <= epoch < epochs:
        raise IndexError(f"There is no epoch {epoch}: this trace has epochs 0 to {epochs - 1}.")
    chosen = next(each for each in passes if each.epoch == epoch % epochs)
    span = recording.fetch_rows_of(chosen)
    batches = int((recording.fetches.batch[span] >= 0).sum())
    if not -batches <= batch < batches:
        has = f"batches 0 to {batches - 1}" if batches else "no batches"
        raise IndexError(f"There is no batch {batch}: epoch {chosen.epoch} has {has}.")
    return int(span.start + batch % batches)
