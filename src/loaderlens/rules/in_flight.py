"""What a process was fetching when it raised, died or got stuck."""

from collections.abc import Sequence

from loaderlens.model.columns import Status
from loaderlens.model.evidence import Event, Unfinished
from loaderlens.model.labels import decode_label
from loaderlens.model.recording import Recording
from loaderlens.model.wording import counted
from loaderlens.rules.phrases import batch_name, numbered, sample_names
from loaderlens.rules.places import Places, Rows, distinct_indices, locate, rows_of_fetches


def rows_in_flight(recording: Recording, fetches: Sequence[int]) -> Rows:
    """The samples of these fetches that the dataset never returned."""
    rows = rows_of_fetches(recording, [fetch for fetch in fetches if fetch >= 0])
    return rows[~recording.samples.returned[rows]]


def locate_in_flight(recording: Recording, events: Sequence[Event]) -> Places:
    """The samples that these events broke off, and their workers, also those in no fetch."""
    fetches = [event.fetch for event in events if event.fetch >= 0]
    places = locate(recording, rows_in_flight(recording, fetches), fetches=fetches)
    places["workers"] = sorted({event.worker for event in events})
    return places


def in_flight(recording: Recording, fetch: int) -> str:
    """What a fetch was doing: ``in __getitem__ for index 5, while building batch 1``."""
    if fetch < 0:
        return "while it was not fetching"
    asked = next((e.indices for e in recording.events_of(Unfinished) if e.fetch == fetch), ())
    indices = [decode_label(index) for index in asked]
    indices = indices or distinct_indices(recording, recording.sample_rows(fetch))
    batch = batch_name(recording, fetch) if recording.fetches.batch[fetch] >= 0 else "a later batch"
    batch += f" ({numbered('index', indices)})" if indices else ""
    status = recording.fetches.status[fetch]
    if status == Status.COLLATING:
        return f"in `collate_fn`, while building {batch}"
    rows = rows_in_flight(recording, [fetch])
    if not len(rows):
        return f"{'after' if status == Status.DONE else 'while'} building {batch}"
    if recording.settings.stream:
        samples, row = recording.samples, rows[0]
        earlier = samples.returned & (samples.worker == samples.worker[row])
        earlier &= (samples.epoch == samples.epoch[row]) & (
            samples.global_rank == samples.global_rank[row]
        )
        yielded = counted(int(earlier.sum()), "sample")
        return f"in `__iter__`, after yielding {yielded}, while building {batch}"
    if recording.fetches.bulk[fetch]:
        return f"in `__getitems__`, while building {batch}"
    return f"in `__getitem__` for {sample_names(recording, rows)}, while building {batch}"
