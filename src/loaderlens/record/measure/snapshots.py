"""Makes a snapshot fit to be written down: it has the value of an attribute only if that varies.

A process compares its snapshot with its own last one, and with those that the other side of the
epoch has written. What it withheld earlier and now knows to vary, it gives in `Snapshot.earlier`.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from torch.utils.data import get_worker_info

from loaderlens.model.events import Gap, Snapshot
from loaderlens.model.state import StateEntry, without_keys
from loaderlens.record.spool import format as fmt
from loaderlens.record.state.snapshot import take_snapshot

Entries = dict[str, StateEntry]
"""By path, less the keys of dicts."""

_MOST_LOADERS = 64
_last: dict[tuple[int, int], Entries] = {}


def snapshot_event(
    moment: Literal["before", "after"],
    dataset: Any,
    collate_fn: Any,
    *,
    values: bool,
    folder: Path | None,
    loader: int = 0,
) -> Snapshot | Gap:
    """`folder` is the epoch's. `loader` is any number that is the same in each of its epochs."""
    try:
        entries = take_snapshot(dataset, collate_fn, values=values)
        if not values:
            return Snapshot(moment, entries)
        now = _by_path(entries)
        last = _last.pop((loader, id(dataset)), {})
        _last[loader, id(dataset)] = now
        if len(_last) > _MOST_LOADERS:
            del _last[next(iter(_last))]
        others = [*filter(None, [last]), *_written_by_others(folder)]
        varying = {path for other in others for path in _differences(now, other)}
        return Snapshot(
            moment,
            tuple(
                entry if path in varying else entry.without_value() for path, entry in now.items()
            ),
            earlier=tuple(e for path, e in last.items() if path in varying and e != now.get(path)),
        )
    except Exception as error:
        return Gap(f"The dataset's state could not be read ({type(error).__name__}).")


def _by_path(entries: tuple[StateEntry, ...]) -> Entries:
    return {without_keys(entry.attribute): entry for entry in entries}


def _differences(one: Entries, other: Entries) -> set[str]:
    unlike = {path for path in one.keys() & other.keys() if one[path].differs_from(other[path])}
    return unlike | (one.keys() ^ other.keys())


def _written_by_others(folder: Path | None) -> Iterator[Entries]:
    """A worker reads its parent's snapshots, and the parent those of its workers."""
    pattern = "worker-*.events" if get_worker_info() is None else f"{fmt.LOOP}.events"
    for path in folder.glob(pattern) if folder else ():
        with suppress(OSError), path.open("rb") as file:
            lines = b"".join(line for line in file if b'"Snapshot"' in line[:40])
            for message in fmt.decode_messages(lines):
                if isinstance(message, Snapshot):
                    yield _by_path(message.entries)
