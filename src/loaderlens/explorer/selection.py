"""What is selected in the explorer, and how one choice decides the others."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from loaderlens.analysis.lookup import is_whole, require_batch
from loaderlens.model.epoch import Epoch
from loaderlens.model.recording import Recording
from loaderlens.model.structure import EVERY
from loaderlens.render.epoch_view import EpochView, find_epoch

NAMES = ("epoch", "global_rank", "batch", "worker", "sample", "field")


@dataclass(frozen=True)
class Selection:
    """What all views of an explorer point at. None means that nothing is selected.

    Attributes
    ----------
    epoch, global_rank, batch, worker
        As in the trace's tables; the main process is worker -1. `batch` is None for an idle
        worker, and for a sample that never reached the loop.
    sample
        A row of ``Trace.samples``.
    field
        A field's path, such as ``"['image']"``.
    """

    epoch: int | None = None
    global_rank: int | None = None
    batch: int | None = None
    worker: int | None = None
    sample: int | None = None
    field: str | None = None
    fetch: int | None = dataclasses.field(default=None, repr=False, compare=False)


class Selector:
    """Completes a choice: a sample implies its batch, and a batch its worker."""

    def __init__(self, recording: Recording, view_of: Callable[[Epoch], EpochView]) -> None:
        self._recording = recording
        self._view_of = view_of

    def changed(self, current: Selection, **wanted: Any) -> Selection:
        """The selection after a change. What cannot be selected raises a ValueError."""
        if unknown := wanted.keys() - set(NAMES):
            raise TypeError(f"Cannot select {min(unknown)!r}; choose from {', '.join(NAMES)}.")
        field = wanted.pop("field", current.field)
        if field is not None and field != current.field:
            self._check_field(field)
        if "sample" in wanted and wanted["sample"] is None:
            current = dataclasses.replace(current, sample=None)
        wanted = {name: value for name, value in wanted.items() if value is not None}
        for name, value in wanted.items():
            if not is_whole(value):
                raise ValueError(f"{name} must be a whole number; got {value!r}.")
            if name in ("epoch", "batch") and value < 0:
                raise ValueError(f"There is no {name} {value}: the explorer counts from 0.")
        chosen = self._moved(current, wanted) if wanted else current
        for name, value in wanted.items():
            if getattr(chosen, name) != value:
                given = ", ".join(f"{name}={value}" for name, value in wanted.items())
                raise ValueError(
                    f"{given} do not go together: that has {name} {getattr(chosen, name)}. "
                    f"Leave {name} out."
                )
        return dataclasses.replace(chosen, field=field)

    def at_fetch(self, fetch: int, sample: int | None = None) -> Selection:
        fetches = self._recording.fetches
        return Selection(
            epoch=int(fetches.epoch[fetch]),
            global_rank=int(fetches.global_rank[fetch]),
            batch=int(fetches.batch[fetch]) if fetches.batch[fetch] >= 0 else None,
            worker=int(fetches.worker[fetch]),
            sample=sample,
            fetch=fetch,
        )

    def opening(self, view: EpochView) -> Selection:
        """The failed batch of an epoch, or else its first."""
        if (fetch := view.first_interesting_fetch) is not None:
            return self.at_fetch(fetch)
        return Selection(view.epoch.epoch, view.epoch.global_rank)

    def _check_field(self, field: object) -> None:
        if not isinstance(field, str):
            raise ValueError(f"A field is named by its path, such as '[0]'; got {field!r}.")
        skeletons = self._recording.layouts.skeletons
        paths = {path: None for skeleton in skeletons for path, _ in skeleton.walk()}
        folded = (re.escape(path).replace(r"\*", r"\d+") for path in paths if EVERY in path)
        if field not in paths and not any(re.fullmatch(path, field) for path in folded):
            known = ", ".join([path for path in paths if path][:8]) or "none"
            raise ValueError(f"This trace has no field {field}; it has {known}.")

    def _moved(self, current: Selection, wanted: dict[str, int]) -> Selection:
        samples = self._recording.samples
        if "sample" in wanted:
            row = int(wanted["sample"])
            if not 0 <= row < len(samples):
                raise ValueError(
                    f"sample is a row of t.samples, which has {len(samples):,}; got {row}. "
                    "To go by dataset index or id, use find()."
                )
            return self.at_fetch(int(samples.fetch[row]), row)
        view = self._view_of(self._epoch(current, wanted))
        epoch = view.epoch.epoch, view.epoch.global_rank
        if "batch" in wanted:
            return self.at_fetch(require_batch(self._recording, wanted["batch"], *epoch))
        if epoch != (current.epoch, current.global_rank):
            kept = current.batch is not None and current.batch < view.n_batches
            fetch = view.first_fetch + (current.batch or 0)
            current = self.at_fetch(fetch) if kept else self.opening(view)
        if wanted.get("worker", current.worker) == current.worker:
            return current
        worker = int(wanted["worker"])
        if worker not in view.workers:
            raise ValueError(f"This epoch has no worker {worker}; it has {view.workers}.")
        if len(fetches := view.fetches_by_worker[worker]):
            return self.at_fetch(view.first_fetch + int(fetches[0]))
        return Selection(current.epoch, current.global_rank, worker=worker)

    def _epoch(self, current: Selection, wanted: dict[str, int]) -> Epoch:
        """Keep the epoch when the rank changes, and the rank when the epoch does, if they exist."""
        number = wanted.get("epoch", current.epoch)
        rank = wanted.get("global_rank", current.global_rank)
        for epoch in self._recording.epochs:
            if (epoch.epoch, epoch.global_rank) == (number, rank):
                return epoch
        return find_epoch(self._recording, wanted.get("epoch"), wanted.get("global_rank"))
