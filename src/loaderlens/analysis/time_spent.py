"""Where a loader's time went: by stage, and within the dataset by step."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loaderlens.analysis.inspections import step_name, where_of
from loaderlens.model.epoch import Epoch
from loaderlens.model.finding import Where
from loaderlens.model.line_times import LineTimes
from loaderlens.model.recording import Recording


@dataclass(frozen=True)
class Stages:
    """Seconds, summed over delivered batches and so over workers.

    `moving` is how long the loop still waited for batches that a worker had finished.
    """

    starting: float
    fetching: float
    collating: float
    moving: float
    waiting: float
    waiting_for_first: float
    elapsed: float
    batches: float


class StepCost(NamedTuple):
    """A line's text or a transform's name, and its share of a fetch less the steps within it."""

    name: str
    where: Where | None
    share: float


def stages_of(recording: Recording, epochs: tuple[Epoch, ...]) -> Stages:
    totals = np.zeros(8)
    for epoch in epochs:
        rows = recording.fetches.take(recording.fetch_rows_of(epoch))
        rows = rows.take(np.flatnonzero(rows.delivered))
        waits = rows.wait_end - rows.wait_start
        in_worker = rows.worker >= 0
        first_fetch = np.fmin.reduce(rows.start[in_worker], initial=np.inf)
        # After a worker's first batch, the recorder itself has work to do.
        is_later = in_worker & (rows.batch >= epoch.settings.num_workers)
        totals += [
            max(first_fetch - epoch.start, 0) if np.isfinite(first_fetch) else 0,
            _sum(rows.fetch_end - rows.start),
            _sum(rows.collate_end - rows.collate_start),
            _sum((rows.wait_end - np.maximum(rows.wait_start, rows.collate_end))[is_later]),
            _sum(waits),
            _sum(waits[rows.batch == 0]),
            epoch.end - epoch.start,
            len(rows),
        ]

    return Stages(*totals.tolist())


def _sum(seconds: NDArray[Any]) -> float:
    return float(np.nansum(np.maximum(seconds, 0)))


def step_costs(recording: Recording) -> list[StepCost]:
    """The costliest first: from the inspections, or else from the lines timed during the epochs."""
    costs: dict[tuple[str, Where | None], float] = defaultdict(float)
    timed = [fetch for fetch in recording.inspections if fetch.duration and not fetch.error]
    for fetch in timed:
        keys = [
            (" ".join(step.source.split()) or step_name(step), where_of(fetch, number))
            for number, step in enumerate(fetch.steps)
        ]
        for key, step in zip(keys, fetch.steps, strict=True):
            # By shares, so that one fetch that was held up weighs no more than another.
            share = (step.duration or 0) / (fetch.duration or 1) / len(timed)
            costs[key] += share
            if step.parent is not None:
                costs[keys[step.parent]] -= share
    if not costs:
        lines = recording.table(LineTimes)
        looks = len(np.unique(lines.fetch))
        for row, line in enumerate(lines.line.tolist()):
            where = Where(recording.label(lines.file[row]), line)
            name = recording.label(lines.source[row]) or f"line {line}"
            costs[name, where] += float(lines.share[row]) / looks
    found = [StepCost(*key, min(share, 1)) for key, share in costs.items() if share > 0]
    return sorted(found, key=lambda cost: -cost.share)
