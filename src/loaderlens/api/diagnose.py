"""`diagnose`: a trace, and then the control runs that some faults need."""

import dataclasses
from typing import Any

from loaderlens.api.arguments import require_loader
from loaderlens.api.control_runs import run_controls
from loaderlens.api.run import record_run
from loaderlens.api.trace import Trace
from loaderlens.model.settings import Detail
from loaderlens.record.options import DEFAULT_MAX_BYTES, SampleId
from loaderlens.record.state import take_snapshot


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
    """Trace a loader for two epochs, and then run controls for faults that a pass cannot show.

    The control runs a stream in one worker in place of many, to find samples that belong to no
    worker. It runs last, on a loader of its own, and leaves your dataset and random state alone.
    It is skipped where it could not, and where it would prove nothing. ``Trace.recording.controls``
    and the trace's summary say which it was.

    Parameters
    ----------
    loader
        A DataLoader, or an object that wraps one.
    epochs
        How many of the loader's own epochs to run. The tables hold these, and no control run.
    max_seconds
        The limit for the loader's own epochs, and again for each control run. None lifts it.
    max_batches, detail, sample_id, values, carry_classes, max_bytes, progress
        As for `trace`.
    """
    require_loader(loader, "diagnose")
    options: dict[str, Any] = {
        "max_seconds": max_seconds,
        "detail": detail,
        "sample_id": sample_id,
        "values": values,
        "carry_classes": carry_classes,
        "max_bytes": max_bytes,
        "progress": progress,
    }
    parts = getattr(loader, "dataset", None), getattr(loader, "collate_fn", None)
    held = take_snapshot(*parts, values=values)
    recording, error = record_run(loader, epochs=epochs, max_batches=max_batches, **options)
    controls = run_controls(loader, recording, held, **options)
    return Trace(dataclasses.replace(recording, controls=controls), error)
