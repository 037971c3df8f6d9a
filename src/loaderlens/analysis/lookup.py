"""Finds the batch or loader that a user names by number, or says which there are.

A negative number counts from the end, as in a list.
"""

from numbers import Integral

from loaderlens.model.epoch import Epoch
from loaderlens.model.recording import Recording


def require_whole(name: str, value: object) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool):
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
    chosen = _require_epoch(recording, epoch, global_rank)
    span = recording.fetch_rows_of(chosen)
    batches = int((recording.fetches.batch[span] >= 0).sum())
    if not -batches <= batch < batches:
        has = f"batches 0 to {batches - 1}" if batches else "no batches"
        raise IndexError(f"There is no batch {batch}: epoch {chosen.epoch} has {has}.")
    return int(span.start + batch % batches)


def _require_epoch(recording: Recording, epoch: int, global_rank: int | None) -> Epoch:
    require_whole("epoch", epoch)
    if global_rank is not None:
        require_whole("global_rank", global_rank)
    if not recording.epochs:
        raise IndexError("This trace is empty: the loader has not been iterated yet.")
    passes = [each for each in recording.epochs if global_rank in (None, each.global_rank)]
    if not passes:
        raise IndexError(f"This trace has no epoch on rank {global_rank}.")
    epochs = max(each.epoch for each in passes) + 1
    if not -epochs <= epoch < epochs:
        raise IndexError(f"There is no epoch {epoch}: this trace has epochs 0 to {epochs - 1}.")
    for each in passes:
        if each.epoch == epoch % epochs:
            return each
    raise IndexError(
        f"Epoch {epoch % epochs} is missing from this trace. Its `not-traced` note says why."
    )
