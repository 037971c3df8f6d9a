"""Where the time goes: a stuck worker, a few slow samples, a loop that waits for data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.columns import MAIN, NO_INDEX, Status
from loaderlens.model.epoch import Epoch
from loaderlens.model.evidence import Stall, Unpicklable
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.rules.failures import in_flight, last_line, rows_in_flight
from loaderlens.rules.passes import Indices, rows_of_fetches
from loaderlens.rules.phrases import (
    batch_name,
    capital,
    count,
    distinct,
    duration,
    locate,
    numbered,
    percent,
    plural,
    sample_names,
    worker_name,
    worker_names,
)

_FAR_LONGER = 20
_SLOW_ONCE = 0.25
"""Seconds. On a busy machine any sample can be held up for less, by the scheduler or by `gc`."""
_SLOW_EVERY_TIME = 0.05
_STUCK_WITH_NO_COMPARISON = 10.0


def hang(recording: Recording) -> Iterator[Finding]:
    passes = {(epoch.epoch, epoch.global_rank): epoch for epoch in recording.epochs}
    unsent = any(event.direction == "batch" for event in recording.events_of(Unpicklable))
    stalls = [
        stall
        for stall in recording.events_of(Stall)
        if not (unsent and not len(rows_in_flight(recording, [stall.fetch])))
        if _is_stuck(recording, passes[stall.epoch, stall.global_rank], stall)
    ]
    if not stalls:
        return
    # A worker between fetches is only waiting for the one that is stuck.
    stalls = [stall for stall in stalls if stall.fetch >= 0] or stalls
    first = min(stalls, key=lambda stall: stall.fetch)
    epoch = passes[first.epoch, first.global_rank]
    fetches = [stall.fetch for stall in stalls if stall.fetch >= 0]
    places = locate(recording, rows_in_flight(recording, fetches), fetches=fetches)
    places["workers"] = sorted({stall.worker for stall in stalls})
    others = set(places["workers"]) - {first.worker}
    where = last_line(first.stack)
    if _timed_out(epoch):
        end = f"The loader gave up at its timeout of {epoch.settings.timeout:g} s"
    else:
        end = f"The run was stopped after a wait of {duration(first.waited)}"
    doing = in_flight(recording, first.fetch) if first.fetch >= 0 else "before it began a batch"
    order = " Batches are delivered in order, so all later ones wait." * (first.worker != MAIN)
    advice = "Find out what that line waits for, and give it a time limit of its own."
    if epoch.settings.start_method == "fork" and first.worker != MAIN:
        advice += (
            " If it loads with `num_workers=0`, a lock or a thread pool may not have survived the "
            'fork: pass `multiprocessing_context="spawn"`.'
        )
    if _timed_out(epoch):
        advice += " If it is only slow, raise `timeout`."
    yield Finding(
        "hang",
        "error",
        "The loader is stuck",
        f"{capital(worker_name(first.worker))} was stuck {doing}."
        + f" It stood {where[2:-1]}." * bool(where)
        + f" {capital(worker_names(others))} had not finished either." * bool(others)
        + f" {end}, having delivered {count(epoch.delivered_batches, 'batch')}.{order}",
        advice,
        **places,
    )


def _timed_out(epoch: Epoch) -> bool:
    return epoch.error is not None and "DataLoader timed out" in epoch.error.message


def _is_stuck(recording: Recording, epoch: Epoch, stall: Stall) -> bool:
    """A time limit also finds a healthy loader busy. Stuck is far longer than any batch took."""
    fetches = recording.fetches
    if stall.fetch < 0:
        return _timed_out(epoch) or stall.waited >= 3 * _STUCK_WITH_NO_COMPARISON
    rows = rows_in_flight(recording, [stall.fetch])
    since = recording.samples.start[rows[0]] if len(rows) else fetches.collate_start[stall.fetch]
    since = fetches.start[stall.fetch] if np.isnan(since) else since
    busy = float(np.fmin(stall.waited, epoch.end - since))
    if _timed_out(epoch):
        return bool(fetches.failed[stall.fetch]) or busy >= stall.waited / 2
    done = (fetches.collate_end - fetches.start)[fetches.status == Status.DONE]
    if not len(done):
        done = recording.samples.duration[recording.samples.returned].astype(np.float64)
    done = done[np.isfinite(done)]
    if not len(done):
        return busy >= _STUCK_WITH_NO_COMPARISON
    return busy >= max(0.5, _FAR_LONGER * float(np.median(done)), 2 * float(done.max()))


def straggler(recording: Recording) -> Iterator[Finding]:
    samples, fetches = recording.samples, recording.fetches
    bulk = bool(fetches.bulk.any())
    if bulk:  # One call served a whole batch, so only the batch has a time.
        units = np.flatnonzero(fetches.status == Status.DONE)
        seconds = (fetches.fetch_end - fetches.start)[units]
    else:
        units = np.flatnonzero(samples.returned & np.isfinite(samples.duration))
        seconds = samples.duration[units].astype(np.float64)
    if len(units) < 4 or not np.nanmax(seconds) >= _SLOW_EVERY_TIME:
        return
    usual = float(np.nanmedian(seconds))
    table = fetches if bulk else samples
    process = (
        (table.epoch[units].astype(np.int64) << 36)
        | (table.global_rank[units].astype(np.int64) << 16)
        | (table.worker[units] + 2)
    )
    slow = seconds >= max(_SLOW_EVERY_TIME, _FAR_LONGER * usual)
    slow &= ~_is_start_up(process, seconds, slow)
    if not slow.any():
        return
    slow &= _is_no_accident(recording, None if bulk else units, process, seconds, slow)
    elapsed = sum(epoch.end - epoch.start for epoch in recording.epochs)
    lost = float(seconds[slow].sum())
    if not slow.any() or slow.mean() > 0.25 or lost < 0.1 * min(elapsed, float(np.nansum(seconds))):
        return
    rows = rows_of_fetches(recording, units[slow]) if bulk else units[slow]
    worst = int(units[slow][np.argmax(seconds[slow])])
    fetch = worst if bulk else int(samples.fetch[worst])
    noun = "batch" if bulk else "sample"
    name = batch_name(recording, fetch) if bulk else sample_names(recording, [worst])
    others = (
        np.setdiff1d(rows, rows[samples.index[rows] == samples.index[worst]])
        if not bulk and samples.index[worst] != NO_INDEX
        else rows[rows != worst]
    )
    also = ""
    if bulk and slow.sum() > 1:
        also = f" {count(int(slow.sum()) - 1, 'other batch was', 'other batches were')} slow too."
    elif not bulk and len(others):
        also = f" Also slow: {sample_names(recording, others)}."
    yield Finding(
        "straggler",
        "warning",
        f"A few {plural(2, noun)} take far longer than the rest",
        f"{capital(name)} took {duration(float(seconds[slow].max()))}, while a usual {noun} takes "
        f"{duration(usual)}.{also} That is {percent(lost / float(np.nansum(seconds)))} of all the "
        f"time spent fetching. {_delay(recording, fetch)}",
        "Find what makes it slow, such as a huge file or a retry, and do that work once, ahead of "
        "training."
        + " A larger `prefetch_factor` hides short delays."
        * (fetches.worker[fetch] >= 0),
        **locate(recording, rows),
    )


def _is_start_up(
    process: NDArray[Any], seconds: NDArray[Any], slow: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """A process's first fetch opens files and imports modules, unless the others' were quick."""
    _, firsts = np.unique(process, return_index=True)
    passes = process[firsts] >> 16
    quick = np.isin(passes, passes[seconds[firsts] < _SLOW_EVERY_TIME / 10])
    start_up = np.zeros(len(slow), dtype=bool)
    start_up[firsts[~quick]] = True
    return start_up


def _is_no_accident(
    recording: Recording,
    rows: Indices | None,
    process: NDArray[Any],
    seconds: NDArray[Any],
    slow: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    """A sample that was fetched again must have been slow again; any other, very slow."""
    very_slow: NDArray[np.bool_] = seconds >= _SLOW_ONCE
    if rows is None:
        return very_slow
    if recording.settings.stream:
        keys = recording.identity[rows].view(np.int64)
        known = keys != 0
    else:
        keys = recording.samples.index[rows]
        known = keys != NO_INDEX
    suspects = distinct(keys[slow & known])
    again = np.flatnonzero(np.isin(keys, suspects))
    which = np.searchsorted(suspects, keys[again])
    fetched = np.bincount(which, minlength=len(suspects))
    was_slow = np.bincount(which, seconds[again] >= _SLOW_EVERY_TIME, minlength=len(suspects))
    verdict = very_slow.copy()
    repeated = fetched[which] > 1
    verdict[again[repeated]] = (was_slow > fetched / 2)[which][repeated]
    return verdict


def _delay(recording: Recording, fetch: int) -> str:
    fetches = recording.fetches
    if fetches.batch[fetch] < 0:
        return "A batch waits for its slowest sample."
    text = f"It held up {batch_name(recording, fetch)} in {worker_name(int(fetches.worker[fetch]))}"
    later = (fetches.epoch == fetches.epoch[fetch]) & (
        fetches.global_rank == fetches.global_rank[fetch]
    )
    later &= (fetches.batch > fetches.batch[fetch]) & (
        fetches.collate_end < fetches.collate_end[fetch]
    )
    if not later.any():
        return f"{text}."
    waiting = numbered("batch", fetches.batch[later])
    return f"{text}, and finished {waiting} waited behind it, since batches are delivered in order."


def input_bound(recording: Recording) -> Iterator[Finding]:
    if recording.about.driver != "user":
        return
    fetches = recording.fetches
    got = fetches.delivered & np.isfinite(fetches.wait_end - fetches.wait_start)
    waits = (fetches.wait_end - fetches.wait_start)[got]
    first = fetches.batch[got] == 0
    elapsed = sum(epoch.end - epoch.start for epoch in recording.epochs)
    waited, starting = float(waits.sum()), float(waits[first].sum())
    # In a short run, starting the workers is most of the time, and says nothing of a long one.
    steady = waited - starting
    many_starts = len(recording.epochs) >= 5 and starting >= 1
    if (
        not elapsed
        or waited < 0.3 * elapsed
        or (steady < max(0.25, 0.2 * elapsed) and not many_starts)
    ):
        return
    fetching = float(np.nansum((fetches.fetch_end - fetches.start)[got]))
    collating = float(np.nansum((fetches.collate_end - fetches.collate_start)[got]))
    settings, batches = recording.settings, int(got.sum())
    if starting > steady and settings.num_workers and not settings.persistent_workers:
        advice = "Most of the wait is for workers to start. Pass `persistent_workers=True`."
    elif not settings.num_workers:
        advice = "Pass `num_workers=2` or more, so that batches load while your loop computes."
    elif fetching + collating < steady / 2:
        advice = (
            "The workers are not busy for long, so the time goes into sending batches. Send fewer "
            "and smaller tensors, such as uint8 images, and convert them in your loop."
        )
    else:
        slowest = "`collate_fn`" if collating > fetching else "the dataset"
        advice = (
            f"Raise `num_workers` above {settings.num_workers} if you have idle cores, or move "
            f"slow work out of {slowest} and do it once, ahead of training."
        )
    yield Finding(
        "input-bound",
        "note",
        "The loop waits for data",
        f"Your loop spent {percent(min(waited / elapsed, 1))} of its time waiting for batches: "
        f"{duration(waited)} of {duration(elapsed)}, with {duration(starting)} of that for the "
        f"first batch of an epoch. On average a batch takes {duration(fetching / batches)} in the "
        f"dataset and {duration(collating / batches)} in collation.",
        advice,
        workers=distinct(fetches.worker[got]).tolist(),
    )
