"""Recordings with chosen times, for the rules that are functions of time."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from loaderlens.analysis.analysis import Analysis
from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.events import Stall
from loaderlens.model.tables import MAIN, NO_INDEX, Status
from loaderlens.rules.engine import find_all
from tests.render.synthetic import synthetic

BATCH_SIZE = 4


def timed(seconds, *, step=0.0, start_up=0.0, bulk=False, driver="trace", **settings):
    """`seconds` says how long each sample takes, with a row for each epoch.

    The loop computes for `step` after each batch. Workers begin `start_up` after the epoch does.
    """
    seconds = np.atleast_2d(seconds)
    workers = settings.get("num_workers", 0)
    built = synthetic(seconds.shape[1] // BATCH_SIZE, BATCH_SIZE, workers or 1, epochs=len(seconds))
    fetches, samples, epochs, now = built.fetches, built.samples, [], 0.0
    samples.duration[:] = np.nan if bulk else seconds.ravel()
    for epoch in built.epochs:
        began, free = now, np.full(workers or 1, now + start_up)
        for fetch in np.flatnonzero(fetches.epoch == epoch.epoch):
            rows, worker = built.sample_rows(fetch), fetches.worker[fetch]
            start, took = free[worker] if workers else now, seconds.ravel()[rows]
            samples.start[rows] = start + took.cumsum() - took
            free[worker] = end = start + took.sum()
            fetches.start[fetch] = start
            for column in (fetches.fetch_end, fetches.collate_start, fetches.collate_end):
                column[fetch] = end
            fetches.wait_start[fetch], fetches.wait_end[fetch] = now, max(now, end)
            now = max(now, end) + step
        chosen = structs.replace(epoch.settings, **{"num_workers": 0, **settings})
        epochs.append(structs.replace(epoch, start=began, end=now, settings=chosen))
    fetches.bulk[:] = bulk
    if not workers:
        fetches.worker[:] = samples.worker[:] = MAIN
    if settings.get("stream"):
        samples.index[:] = NO_INDEX
    return replace(built, epochs=tuple(epochs), about=structs.replace(built.about, driver=driver))


def stopped(recording, batch, waited, *, in_dataset=True):
    """The loop gives up after waiting for this batch: at the loader's timeout, if it has one.

    The batch is then at its first sample, or else its process is in no fetch at all.
    """
    (epoch,) = recording.epochs
    end, worker = recording.fetches.wait_start[batch] + waited, int(recording.fetches.worker[batch])
    begun = 1 if in_dataset else 0
    fetches = recording.fetches.take(np.arange(batch + begun))
    samples = recording.samples.take(np.arange(batch * BATCH_SIZE + begun))
    if in_dataset:
        fetches.status[-1], fetches.n_samples[-1] = Status.FETCHING, 1
        fetches.delivered[-1], fetches.failed[-1] = False, True
        fetches.fetch_end[-1] = fetches.collate_start[-1] = fetches.collate_end[-1] = np.nan
        samples.returned[-1] = samples.delivered[-1] = False
        samples.duration[-1] = np.nan
    epoch = structs.replace(epoch, end=float(end), ending="max_seconds", delivered_batches=batch)
    if epoch.settings.timeout:
        error = ErrorInfo("RuntimeError", f"DataLoader timed out after {waited} seconds")
        epoch = structs.replace(epoch, ending="error", error=error)
    stall = Stall(waited, worker=worker, fetch=batch if in_dataset else -1)
    return replace(recording, epochs=(epoch,), fetches=fetches, samples=samples, events=(stall,))


def found(recording, kind):
    """The one finding of this kind, or None."""
    findings = [each for each in find_all(Analysis(recording), strict=True) if each.kind == kind]
    assert len(findings) <= 1
    return findings[0] if findings else None
