"""What to restore and what to fetch, to come to a recorded fetch again."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from loaderlens.analysis.lookup import matching_epochs
from loaderlens.analysis.state import process_states
from loaderlens.model.epoch import Epoch
from loaderlens.model.events import Checkpoint, Snapshot, Unfinished
from loaderlens.model.labels import decode_label
from loaderlens.model.recording import Recording
from loaderlens.model.replay import CHECKPOINT_EVERY, Number, SavedGenerator
from loaderlens.model.tables import Status

States = dict[str, SavedGenerator | Number]
"""By path. Each generator has its key."""


@dataclass(frozen=True)
class PlannedFetch:
    """Restore `states`, and then ask for `indices`. A stream's are all None."""

    indices: list[Any]
    states: States


@dataclass(frozen=True)
class Plan:
    """The fetches of one process, of which the last is the one that is wanted.

    Attributes
    ----------
    start
        To be restored after `worker_init_fn`, and before ``iter(dataset)``.
    numbers
        The dataset's plain attributes as they were, where the run itself never changed them.
    has_states
        Whether the recording holds the random states that this needs.
    ran_out_of_room
        It does not, because they would have taken too much of `max_bytes`.
    nothing_moved
        No fetch of this process is known to have moved anything.
    writes_data
        The run changed an array or a container that the dataset holds.
    """

    epoch: Epoch
    worker: int
    fetches: list[PlannedFetch]
    start: States = field(default_factory=dict)
    numbers: dict[str, Number] = field(default_factory=dict)
    worker_seed: int = 0
    has_states: bool = False
    ran_out_of_room: bool = False
    nothing_moved: bool = False
    writes_data: bool = False

    def last_alone(self, states: States | None = None) -> "Plan":
        """Without the fetches that lead up to it, and with `states` in their place."""
        earlier = {path: state for each in self.fetches for path, state in each.states.items()}
        last = PlannedFetch(self.fetches[-1].indices, earlier | (states or {}))
        return replace(self, fetches=[last])


def plan_fetch(recording: Recording, fetch: int) -> Plan:
    fetches = recording.fetches
    worker, rank = int(fetches.worker[fetch]), int(fetches.global_rank[fetch])
    epoch = matching_epochs(recording, int(fetches.epoch[fetch]), rank)[0]
    rows = _rows_up_to(recording, epoch, fetch)
    checkpoints = recording.events_of(Checkpoint)
    place = epoch.epoch, rank, worker
    own = [each for each in checkpoints if (each.epoch, each.global_rank, each.worker) == place]
    numbers = {row: number for number, row in enumerate(rows)} | {-1: -1}
    needed = [each for each in own if each.fetch in numbers]
    changing = _changing_numbers(checkpoints, recording.events_of(Snapshot))
    out_of_room = any(each.out_of_room for each in needed)

    first = 0
    if not epoch.settings.stream:
        whole = [numbers[each.fetch] for each in needed if each.whole]
        first = max([(len(rows) - 1) // CHECKPOINT_EVERY * CHECKPOINT_EVERY, *whole])
        if out_of_room or not own:
            first = len(rows) - 1
    states: dict[int, States] = {number: {} for number in (-1, *range(first, len(rows)))}
    keys: dict[str, bytes | None] = {}
    for each in needed:
        number = numbers[each.fetch]
        into = states[number if number >= first else -1]
        into |= {path: value for path, value in each.numbers.items() if path in changing}
        for path, saved in each.generators.items():
            keys[path] = keys.get(path) if saved.key is None else saved.key
            into[path] = SavedGenerator(saved.kind, keys[path], saved.rest)
    unfinished = {each.fetch: each.indices for each in recording.events_of(Unfinished)}
    return Plan(
        epoch=epoch,
        worker=worker,
        fetches=[
            PlannedFetch(_indices(recording, epoch, row, unfinished.get(row)), states[number])
            for number, row in enumerate(rows[first:], first)
        ],
        start=states[-1],
        numbers={p: n for each in needed for p, n in each.numbers.items() if p not in changing},
        worker_seed=next((each.worker_seed for each in own if each.worker_seed is not None), 0),
        has_states=bool(own) and not out_of_room,
        ran_out_of_room=out_of_room,
        nothing_moved=all(each.fetch < 0 for each in own),
        writes_data=any(
            new.kind in ("array", "sequence", "mapping")
            for process in process_states(recording)
            for _, new in process.changes()
        ),
    )


def _rows_up_to(recording: Recording, epoch: Epoch, fetch: int) -> list[int]:
    """The fetches of the same process, in the order in which it made them."""
    fetches, span = recording.fetches, recording.fetch_rows_of(epoch)
    same = fetches.worker[span] == fetches.worker[fetch]
    same &= fetches.status[span] != Status.NOT_RECORDED
    rows = span.start + np.flatnonzero(same & (fetches.task[span] <= fetches.task[fetch]))
    return [int(row) for row in rows[np.argsort(fetches.task[rows])]]


def _changing_numbers(checkpoints: list[Checkpoint], snapshots: list[Snapshot]) -> set[str]:
    """An epoch number or a counter is put back. A setting that was edited afterwards is not."""
    first: dict[str, Number] = {}
    changing: set[str] = set()
    for each in checkpoints:
        changing.update(each.generators)  # it may have been None until it was needed
        changing.update(path for path, n in each.numbers.items() if first.setdefault(path, n) != n)
    # The loop may have changed a number of which persistent workers kept their own copy.
    digests: dict[str, int] = {}
    for entry in (entry for each in snapshots for entry in each.entries):
        if digests.setdefault(entry.attribute, entry.digest) != entry.digest:
            changing.add(entry.attribute)
    return changing


def _indices(
    recording: Recording, epoch: Epoch, row: int, asked: tuple[str, ...] | None
) -> list[Any]:
    if epoch.settings.stream:
        return [None] * (epoch.settings.batch_size or 1)
    if asked is not None:
        return list(map(decode_label, asked))
    return recording.indices(recording.sample_rows(row))
