"""What the rules ask of a recording's snapshots."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from loaderlens.model.columns import MAIN
from loaderlens.model.recording import Recording
from loaderlens.model.state import StateEntry
from loaderlens.model.state_changes import View, views_of
from loaderlens.model.wording import join

Change = tuple[View, StateEntry, StateEntry]


class Snapshots:
    """A recording's views, paired up once for all rules."""

    def __init__(self, recording: Recording) -> None:
        self.views = views_of(recording)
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


_CACHE: WeakKeyDictionary[Recording, Snapshots] = WeakKeyDictionary()


def snapshots_of(recording: Recording) -> Snapshots:
    if recording not in _CACHE:
        _CACHE[recording] = Snapshots(recording)
    return _CACHE[recording]


def quoted(attribute: str) -> str:
    """An attribute as a message names it."""
    if attribute.startswith("global "):
        return f"the global `{attribute.removeprefix('global ')}`"
    return f"`{attribute}`"


def quoted_all(attributes: Iterable[str]) -> str:
    return join(map(quoted, attributes), limit=4)


def as_code(attribute: str, owner: str = "self") -> str:
    """An attribute as code spells it that knows the dataset as `owner`."""
    if is_of_dataset(attribute):
        return owner + attribute.removeprefix("dataset")
    return attribute.removeprefix("global ").partition(" in ")[0]


def is_of_dataset(attribute: str) -> bool:
    """The dataset or what it holds, and not an enclosed variable such as ``dataset_rng in f``."""
    return attribute == "dataset" or is_inside(attribute, "dataset")


def is_inside(attribute: str, outer: str) -> bool:
    return attribute.startswith((f"{outer}.", f"{outer}["))


def bare(entry: StateEntry) -> str:
    """A summary without its digest."""
    return entry.summary.partition(" #")[0] if entry.kind != "value" else entry.summary
