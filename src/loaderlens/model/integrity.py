"""Checks that a recording read from outside hangs together, before anything indexes by it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.recording import TABLES, Recording
from loaderlens.model.structure import Node
from loaderlens.model.tables import UNKNOWN_WORKER, Reference

MAX_WORKERS = 2**15 - 1
TEXT_GROWTH = 8
"""Parsed text takes several times its length in memory, and is counted so against a limit."""
_BYTES_AN_ITEM = 80


def growth_by_items(text: bytes, separators: bytes) -> int:
    """What parsed text takes beyond `TEXT_GROWTH`: each item costs memory, however short it is."""
    by_items = _BYTES_AN_ITEM * sum(map(text.count, separators))
    return max(by_items - len(text) * (TEXT_GROWTH - 3), 0)


def check_references(recording: Recording) -> None:
    """Raise ValueError if one part points past the end of another."""
    fetches, samples, layouts = recording.fetches, recording.samples, recording.layouts
    _require(all(map(well_formed, layouts.skeletons)), "structures")
    _within(layouts.skeleton_ids, 0, len(layouts.skeletons), "structures")
    _require(layouts.offsets[-1] == len(layouts.sizes), "shapes")

    _within(fetches.n_samples, 0, len(samples) + 1, "batch sizes")
    _require(recording.first_sample[-1] == len(samples), "batch sizes")
    owners = np.repeat(np.arange(len(fetches), dtype=np.int32), fetches.n_samples)
    _require(np.array_equal(samples.fetch, owners), "batches and samples")
    _within(fetches.batch, -1, len(fetches), "batch numbers")
    for table in map(recording.table, TABLES):
        for name, mark in table.marks().items():
            if isinstance(mark, Reference):
                low, beyond = -1 if mark.optional else 0, len(getattr(recording, mark.target))
            else:
                low, beyond = min(mark), max(mark) + 1
            _within(getattr(table, name), low, beyond, f"{table.stored_as} and their `{name}`")
    _require(all(-1 <= event.fetch < len(fetches) for event in recording.events), "events")
    _require(all(each.is_consistent for each in recording.inspections), "steps and values")

    covered = 0
    for epoch in recording.epochs:
        _require(0 <= epoch.settings.num_workers <= MAX_WORKERS, "settings")
        workers = fetches.worker[recording.fetch_rows_of(epoch)]
        _within(workers, UNKNOWN_WORKER, epoch.settings.num_workers, "workers")
        covered += len(workers)
    _require(covered == len(fetches), "epochs")


def well_formed(skeleton: Node) -> bool:
    return len(skeleton.steps) == len(skeleton.children) and all(
        map(well_formed, skeleton.children)
    )


def _within(column: NDArray[Any], low: int, beyond: int, what: str) -> None:
    _require(not len(column) or (low <= column.min() and column.max() < beyond), what)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not fit together")
