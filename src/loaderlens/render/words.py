"""Numbers and names as every view writes them."""

import math

from loaderlens.model.columns import MAIN, UNKNOWN_WORKER


def seconds(time: float) -> str:
    """A duration to three figures, in the unit that suits it."""
    if not math.isfinite(time):
        return "?"
    if abs(time) >= 99.95:
        return f"{time:,.0f} s"
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if abs(time) >= size * 0.9995 or time == 0:
            return f"{time / size:.3g} {unit}"
    return f"{round(time * 1e6, 2):.3g} µs"


def worker_name(worker: int) -> str:
    return {MAIN: "main", UNKNOWN_WORKER: "not seen"}.get(worker, f"worker {worker}")
