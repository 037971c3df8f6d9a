"""Where the cost of recording goes, stage by stage: `python -m benchmarks.stages`.

A clock is put around each stage of one traced epoch, which itself adds a little to each.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.overhead import OURS, SLICES, take_turns, untraced
from benchmarks.workloads import workloads
from loaderlens.record.batch_shapes import BatchShapes
from loaderlens.record.fetch_recorder import FetchRecorder
from loaderlens.record.history import History
from loaderlens.record.inspector import Inspector
from loaderlens.record.loader_pass import Pass

STAGES = {
    "rows for a batch": [(FetchRecorder, "_begin"), (FetchRecorder, "_seal"), (Pass, "delivered")],
    "batch shape": [(BatchShapes, "of")],
    "structure, fingerprints": [(Inspector, "describe")],
    "NaN": [(Inspector, "check_finite")],
    "sampled checks": [(Inspector, n) for n in ("_note_return", "study_if_due", "after_collation")],
    "start, end, reading back": [(Pass, "__init__"), (Pass, "finish"), (History, "recording")],
}


def clocked(function: Callable[..., Any], stage: str, spent: Counter[str]) -> Callable[..., Any]:
    def timed(*args: Any) -> Any:
        began = time.perf_counter()
        result = function(*args)
        spent[stage] += time.perf_counter() - began
        return result

    return timed


def main() -> None:
    print("Added time as a share of the untraced epoch, 0 workers\n")
    print("| workload | detail | " + " | ".join(STAGES) + " | the rest |")
    print("|---" * (3 + len(STAGES)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, make in workloads(Path(folder)):
            for detail, run in OURS.items():
                spent: Counter[str] = Counter()
                with ExitStack() as patches:
                    for stage, places in STAGES.items():
                        for owner, method in places:
                            timed = clocked(getattr(owner, method), stage, spent)
                            patches.enter_context(patch.object(owner, method, timed))
                    times = take_turns([untraced, run], make(0), SLICES)
                parts = [spent[stage] for stage in STAGES]
                parts.append(times[run] - times[untraced] - sum(parts))
                shares = " | ".join(f"{part / times[untraced]:.1%}" for part in parts)
                print(f"| {name} | {detail} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
