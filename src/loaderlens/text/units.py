"""Numbers and names as findings and views write them."""

import math
from collections.abc import Iterable

from loaderlens.model.tables import MAIN, UNKNOWN_WORKER
from loaderlens.text.grammar import join, numbered


def duration(time: float) -> str:
    """Seconds to three figures, in the unit that suits them: ``42 µs``, ``250 ms``, ``1.5 s``."""
    if not math.isfinite(time):
        return "?"
    if abs(time) >= 99.95:
        return f"{time:,.0f} s"
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if abs(time) >= size * 0.9995 or time == 0:
            return f"{time / size:.3g} {unit}"
    return f"{round(time * 1e6, 2):.3g} µs"


def size(count: float) -> str:
    """Bytes, as ``48 MB`` or ``1.5 GB``."""
    return f"{count / 1e9:,.1f} GB" if count >= 999.5e6 else f"{count / 1e6:.0f} MB"


def worker_label(worker: int) -> str:
    return {MAIN: "main", UNKNOWN_WORKER: "not seen"}.get(worker, f"worker {worker}")


def percent(share: float) -> str:
    """A share between 0 and 1, never rounded to nothing or to everything."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def worker_name(worker: int) -> str:
    special = {MAIN: "the main process", UNKNOWN_WORKER: "a worker"}
    return special.get(worker, f"worker {worker}")


def worker_names(workers: Iterable[int]) -> str:
    """``worker 1``, ``workers 0 and 3``, ``the main process``."""
    distinct = sorted({int(worker) for worker in workers})
    real = [worker for worker in distinct if worker >= 0]
    special = [worker_name(worker) for worker in distinct if worker < 0]
    return join(special + ([numbered("worker", real)] if real else []))
