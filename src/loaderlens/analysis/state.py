"""Snapshots paired up: what each process held before and after each epoch."""

from typing import NamedTuple

from loaderlens.model.events import Snapshot
from loaderlens.model.recording import Recording
from loaderlens.model.state import StateEntry
from loaderlens.model.tables import MAIN


class ProcessState(NamedTuple):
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


def process_states(recording: Recording) -> list[ProcessState]:
    """Every process's view, by rank, epoch and worker, with the main process first."""
    views: dict[tuple[int, int, int], ProcessState] = {}
    for snapshot in recording.events_of(Snapshot):
        key = (snapshot.global_rank, snapshot.epoch, snapshot.worker)
        if key not in views:
            views[key] = ProcessState(snapshot.epoch, snapshot.global_rank, snapshot.worker, {}, {})
        side = views[key].before if snapshot.moment == "before" else views[key].after
        side.update({entry.attribute: entry for entry in snapshot.entries})
    return [views[key] for key in sorted(views)]


def state_changes(recording: Recording) -> list[StateChange]:
    """Every process's row for each attribute that changed, or differs between processes.

    An attribute that the main process changed between two epochs is listed in the later one.
    """
    epochs: dict[tuple[int, int], list[ProcessState]] = {}
    for view in process_states(recording):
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


Change = tuple[ProcessState, StateEntry, StateEntry]


class Snapshots:
    """A recording's views, paired up once for all rules."""

    def __init__(self, recording: Recording) -> None:
        self.views = process_states(recording)
        self.parents = {(v.epoch, v.global_rank): v for v in self.views if v.worker == MAIN}
        self.changes: dict[str, list[Change]] = {}
        for view in self.views:
            for old, new in view.changes():
                self.changes.setdefault(old.attribute, []).append((view, old, new))
        root = next(
            (view.before["dataset"] for view in self.views if "dataset" in view.before), None
        )
        self.dataset_traits = root.traits if root else ()

    def draws(self) -> list[Change]:
        """Each generator that moved in a process that fetched, where only fetching can move it."""
        return [
            (view, old, new)
            for changes in self.changes.values()
            for view, old, new in changes
            if old.kind == "generator" == new.kind
            # Every loader draws a seed from torch's generator in the main process.
            if view.worker != MAIN or old.attribute != "torch.random"
        ]

    def made(self) -> list[Change]:
        """Each generator that a worker made as it fetched. It stands for its own start."""
        return [
            (view, new, new)
            for view in self.views
            if view.worker != MAIN and view.before
            for name, new in view.after.items()
            if new.kind == "generator" and new.digest and "library" not in new.traits
            if name not in view.before or view.before[name].kind != "generator"
        ]

    def first(self, kind: str) -> StateEntry | None:
        """The first attribute of a kind that the dataset held at the start."""
        held = self.views[0].before.values() if self.views else ()
        return next((e for e in held if e.kind == kind and is_of_dataset(e.attribute)), None)


def is_of_dataset(attribute: str) -> bool:
    """The dataset or what it holds, and not an enclosed variable such as ``dataset_rng in f``."""
    return attribute == "dataset" or is_inside(attribute, "dataset")


def is_inside(attribute: str, outer: str) -> bool:
    return attribute.startswith((f"{outer}.", f"{outer}["))
