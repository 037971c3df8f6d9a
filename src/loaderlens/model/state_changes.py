"""Snapshots paired up: what each process held before and after each epoch."""

from typing import NamedTuple

from loaderlens.model.columns import MAIN
from loaderlens.model.evidence import Snapshot
from loaderlens.model.recording import Recording
from loaderlens.model.state import StateEntry


class View(NamedTuple):
    """One process in one epoch. A side with no snapshot is empty."""

    epoch: int
    global_rank: int
    worker: int
    before: dict[str, StateEntry]
    after: dict[str, StateEntry]

    def changes(self) -> list[tuple[StateEntry, StateEntry]]:
        """Each attribute that is on both sides and differs."""
        pairs = ((old, self.after.get(name)) for name, old in self.before.items())
        return [(old, new) for old, new in pairs if new is not None and new.differs_from(old)]


class StateChange(NamedTuple):
    """A row of ``Trace.state``. A side is None where it was not seen or did not exist."""

    epoch: int
    global_rank: int
    worker: int
    attribute: str
    before: StateEntry | None
    after: StateEntry | None


def views_of(recording: Recording) -> list[View]:
    """Every process's view, by rank, epoch and worker, with the main process first."""
    views: dict[tuple[int, int, int], View] = {}
    for snapshot in recording.events_of(Snapshot):
        key = (snapshot.global_rank, snapshot.epoch, snapshot.worker)
        if key not in views:
            views[key] = View(snapshot.epoch, snapshot.global_rank, snapshot.worker, {}, {})
        side = views[key].before if snapshot.moment == "before" else views[key].after
        side.update({entry.attribute: entry for entry in snapshot.entries})
    return [views[key] for key in sorted(views)]


def state_changes(recording: Recording) -> list[StateChange]:
    """Every process's row for each attribute that changed, or differs between processes.

    An attribute that the main process changed between two epochs is listed in the later one.
    """
    epochs: dict[tuple[int, int], list[View]] = {}
    for view in views_of(recording):
        epochs.setdefault((view.global_rank, view.epoch), []).append(view)
    rows = []
    last_seen: dict[int, dict[str, StateEntry]] = {}
    for (rank, epoch), views in epochs.items():
        sides = [side for view in views for side in (view.before, view.after) if side]
        compared = [*sides, last_seen[rank]] if last_seen.get(rank) else sides
        for attribute in dict.fromkeys(name for side in sides for name in side):
            if _varies(attribute, compared):
                rows += [
                    StateChange(epoch, rank, view.worker, attribute, *pair)
                    for view in views
                    if any(pair := (view.before.get(attribute), view.after.get(attribute)))
                ]
        if views[0].worker == MAIN:
            last_seen[rank] = views[0].after or views[0].before
    return rows


def _varies(attribute: str, sides: list[dict[str, StateEntry]]) -> bool:
    seen = [side[attribute] for side in sides if attribute in side]
    return len(seen) < len(sides) or any(entry.differs_from(seen[0]) for entry in seen[1:])
