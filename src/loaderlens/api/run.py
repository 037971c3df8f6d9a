"""`trace`: run a loader and record it."""

from typing import Any

from loaderlens.api.arguments import checked_limits, loaders_within, require_loader
from loaderlens.api.progress import Progress
from loaderlens.api.trace import Trace
from loaderlens.model.recording import Recording
from loaderlens.model.settings import Detail
from loaderlens.record.checkpoints import checkpoints_kept
from loaderlens.record.driver import drive
from loaderlens.record.options import DEFAULT_MAX_BYTES, Options, SampleId


def trace(
    loader: Any,
    *,
    epochs: int = 1,
    max_batches: int | None = None,
    max_seconds: float | None = 60,
    detail: Detail = "full",
    sample_id: SampleId | None = None,
    values: bool = True,
    carry_classes: bool = True,
    max_bytes: int | None = DEFAULT_MAX_BYTES,
    progress: bool = True,
) -> Trace:
    """Run a loader and record what it does.

    A fault of the loader is not raised: it is ``Trace.error``, and the trace holds all that came
    before it. Reaching a limit, or an interrupt, gives a trace whose ``complete`` is false.

    Parameters
    ----------
    loader
        A DataLoader, or an object that wraps one.
    epochs
        How many times to iterate it.
    max_batches
        Leave each epoch after this many batches.
    max_seconds
        Stop the whole run after this long, even inside a stuck fetch. None lifts the limit.
    detail
        ``"light"`` keeps only index, worker, times and the shapes of batches.
    sample_id
        Takes a sample and returns its name, such as a file name, in place of its fingerprint.
    values
        False keeps samples' contents out of the trace, for one that will be shared.
    carry_classes
        Send a notebook's classes to spawned workers, where plain torch would fail.
    max_bytes
        The cap on what is recorded. At the cap recording stops, and the trace says so.
    progress
        Show a progress bar once the run has taken two seconds.
    """
    return Trace(
        *record_run(
            loader,
            epochs=epochs,
            max_batches=max_batches,
            max_seconds=max_seconds,
            detail=detail,
            sample_id=sample_id,
            values=values,
            carry_classes=carry_classes,
            max_bytes=max_bytes,
            progress=progress,
        )
    )


def record_run(
    loader: Any,
    *,
    epochs: int = 1,
    max_batches: int | None = None,
    max_seconds: float | None = 60,
    progress: bool = True,
    **options: Any,
) -> tuple[Recording, BaseException | None]:
    """What `trace` does, giving the plain recording and the loader's error."""
    require_loader(loader)
    limits = checked_limits(epochs, max_batches, max_seconds)
    bar = Progress(limits.epochs, limits.max_batches)
    try:
        with checkpoints_kept(loaders_within(loader)):
            history = drive(loader, limits, Options(**options), bar if progress else None)
    finally:
        bar.close()
    return history.recording(), history.first_error()
