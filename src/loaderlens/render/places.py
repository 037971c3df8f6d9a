"""Where a finding can be seen: the batch, sample and view behind "Show me"."""

from typing import Literal, NamedTuple

from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.model.tables import UNKNOWN_WORKER

View = Literal["collation", "map", "samples", "state"]

_KINDS_BY_VIEW: dict[View, tuple[str, ...]] = {
    "map": (
        *("duplicated-stream", "overlapping-shards", "lost-samples", "idle-workers"),
        *("length-mismatch", "drop-last-per-worker", "sampler-coverage", "same-order"),
        *("rank-overlap", "rank-gap", "rank-imbalance", "sampler-padding", "early-stop"),
        "exhausted",
    ),
    "samples": (
        *("duplicated-samples", "getitem-error", "worker-killed", "hang", "straggler"),
        *("non-finite", "short-batches", "singleton-batch"),
    ),
    "state": (
        *("repeated-random", "worker-state-lost", "stale-workers", "dataset-mutated"),
        "shared-file-handle",
    ),
}
"""All other kinds open the collation."""
_BETWEEN_EPOCHS = ("exhausted", "same-order", "stale-workers")
"""Faults that the first epoch cannot show."""


class Place(NamedTuple):
    """`row` is of the samples and `fetch` of the fetches. `epoch` is None if any will do."""

    view: View
    row: int | None
    fetch: int | None
    worker: int | None
    epoch: int | None


def place_of(recording: Recording, finding: Finding) -> Place | None:
    """None if the finding points at nothing that a view shows."""
    if not recording.epochs:
        return None
    views = (view for view, kinds in _KINDS_BY_VIEW.items() if finding.kind in kinds)
    view: View = next(views, "collation")
    row = finding.rows[0] if finding.rows else None
    worker = next((worker for worker in finding.workers if worker != UNKNOWN_WORKER), None)
    fetch = None
    if row is not None:
        fetch = int(recording.samples.fetch[row])
    elif finding.batches:
        epoch, batch = finding.batches[0]
        fetch = recording.find_batch(batch, epoch)
    if fetch is None and worker is None and view not in ("map", "state"):
        return None
    later = recording.epochs[-1].epoch if finding.kind in _BETWEEN_EPOCHS else None
    return Place(view, row, fetch, worker, later)
