"""`trace` and `diagnose`: run a loader and record it."""

import dataclasses
from functools import partial
from typing import Any

from loaderlens.api.arguments import checked_limits, require_loader
from loaderlens.api.trace import Trace
from loaderlens.model.settings import Detail
from loaderlens.record.options import DEFAULT_MAX_BYTES, Options, SampleId
from loaderlens.record.replay.parts import KeptParts
from loaderlens.record.state.snapshot import take_snapshot
from loaderlens.run.controls import run_controls, with_inspections
from loaderlens.run.driver import loaders_within, record_run
from loaderlens.run.proof.prover import with_proofs
from loaderlens.run.proof.rerun import Rerunner
from loaderlens.run.trials import with_trial


def trace(
    loader: Any,
    *,
    epochs: int = 1,
    max_batches: int | None = None,
    max_seconds: float | None = 60,
    detail: Detail = "full",
    sample_id: SampleId | None = None,
    values: bool = True,
    carry_classes: bool = True,
    max_bytes: int | None = DEFAULT_MAX_BYTES,
    progress: bool = True,
) -> Trace:
    """Run a loader and record what it does.

    A fault of the loader is not raised: it is ``Trace.error``, and the trace holds all that came
    before it. Reaching a limit, or an interrupt, gives a trace whose ``complete`` is false.
    After an error in the dataset or `collate_fn`, a few other samples are tried on a copy, in
    another process, to tell whether one fails or all do.

    Parameters
    ----------
    loader
        A DataLoader, or an object that wraps one.
    epochs
        How many times to iterate it.
    max_batches
        Leave each epoch after this many batches.
    max_seconds
        Stop the whole run after this long, even inside a stuck fetch. None lifts the limit.
    detail
        ``"light"`` keeps only index, worker, times and the shapes of batches.
    sample_id
        Takes a sample and returns its name, such as a file name, in place of its fingerprint.
    values
        False keeps samples' contents out of the trace, for one that will be shared.
    carry_classes
        Send a notebook's classes to spawned workers, where plain torch would fail.
    max_bytes
        The cap on what is recorded. At the cap recording stops, and the trace says so.
    progress
        Show a progress bar once the run has taken two seconds.
    """
    require_loader(loader)
    limits = checked_limits(epochs, max_batches, max_seconds)
    options = Options(detail, sample_id, values, carry_classes, max_bytes)
    recording, error = record_run(loader, limits, options, progress=progress)
    recording = with_trial(loader, recording, limits.max_seconds)
    return Trace(recording, error, parts=_kept(loader), rerunner=Rerunner(loader, limits, options))


def diagnose(
    loader: Any,
    *,
    epochs: int = 2,
    max_batches: int | None = None,
    max_seconds: float | None = 60,
    detail: Detail = "full",
    sample_id: SampleId | None = None,
    values: bool = True,
    carry_classes: bool = True,
    max_bytes: int | None = DEFAULT_MAX_BYTES,
    progress: bool = True,
) -> Trace:
    """Trace a loader for two epochs, and then run controls for faults that they cannot show.

    One control runs a stream in one worker in place of many, to find samples that belong to no
    worker. Another inspects a few samples step by step, which gives ``Trace.steps``. They run
    last, in other processes, and leave your dataset and random state alone. Each is skipped where
    it could not, and where it would prove nothing. The trace's summary says which it was.

    Then the fix of each error and warning is applied to a copy, which is run again. That sets
    ``Finding.proof``, and a fix that fails is not offered.

    Parameters
    ----------
    loader
        A DataLoader, or an object that wraps one.
    epochs
        How many of the loader's own epochs to run. The tables hold these, and no control run.
    max_seconds
        The limit for the loader's own epochs, and again for each control run, and for all the
        fixes together. None lifts it.
    max_batches, detail, sample_id, values, carry_classes, max_bytes, progress
        As for `trace`.
    """
    require_loader(loader, "diagnose")
    limits = checked_limits(epochs, max_batches, max_seconds)
    options = Options(detail, sample_id, values, carry_classes, max_bytes, every_value=True)
    parts = getattr(loader, "dataset", None), getattr(loader, "collate_fn", None)
    held = take_snapshot(*parts, values=values)
    recording, error = record_run(loader, limits, options, progress=progress)
    recording = with_trial(loader, recording, limits.max_seconds)
    controls = run_controls(loader, recording, held, limits, options, progress=progress)
    recording = with_inspections(loader, recording, limits, options)
    rerunner = Rerunner(loader, limits, options, controls=True)
    result = partial(Trace, error=error, parts=_kept(loader), rerunner=rerunner)
    unproved = result(dataclasses.replace(recording, controls=controls))
    proved = with_proofs(unproved.analysis, rerunner)
    return unproved if proved is unproved.analysis else result(proved.recording)


def _kept(loader: Any) -> KeptParts:
    return KeptParts(next(iter(loaders_within(loader)), None))
