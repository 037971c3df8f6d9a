"""Where a finding can be seen: the batch, sample and view behind "Show me"."""

from typing import NamedTuple

from loaderlens.model.finding import Finding, View
from loaderlens.model.recording import Recording
from loaderlens.model.tables import UNKNOWN_WORKER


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
    row = finding.rows[0] if finding.rows else None
    worker = next((worker for worker in finding.workers if worker != UNKNOWN_WORKER), None)
    fetch = None
    if row is not None:
        fetch = int(recording.samples.fetch[row])
    elif finding.batches:
        epoch, batch = finding.batches[0]
        fetch = recording.find_batch(batch, epoch)
    if fetch is None and worker is None and finding.view not in ("map", "values", "state"):
        return None
    later = recording.epochs[-1].epoch if finding.later_epoch else None
    return Place(finding.view, row, fetch, worker, later)
