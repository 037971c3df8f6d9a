"""Workers that were killed, crashed or exited."""

from collections.abc import Iterator

from loaderlens.model.evidence import Unpicklable, WorkerExit
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.rules.in_flight import in_flight, locate_in_flight
from loaderlens.rules.phrases import capital, worker_name, worker_names
from loaderlens.rules.tracebacks import last_line

_DEATHS = {
    "SIGKILL": (
        "That signal usually comes from the system, when memory runs out.",
        "Watch the memory while this sample loads. If it runs out, shrink the sample, or lower "
        "`num_workers`, `batch_size` or `prefetch_factor`.",
    ),
    "SIGBUS": (
        "That usually means that shared memory, through which workers send batches, is full.",
        "Make `/dev/shm` larger (`docker run --shm-size=8g`), or lower `num_workers`, "
        "`batch_size` or `prefetch_factor`.",
    ),
    "SIGTERM": ("Another process told it to stop.", "Look for a job's time or memory limit."),
}
_CRASH = (
    "That is a crash in compiled code, such as an image or video decoder.",
    "Load that sample in a script of its own. If it loads there, a library may not survive a "
    'fork: pass `multiprocessing_context="spawn"`.',
)
_EXIT = (
    "Something called `sys.exit` or `os._exit` there, or the worker could not start.",
    "Read what the worker printed. In the dataset, raise an exception and do not exit.",
)


def worker_killed(recording: Recording) -> Iterator[Finding]:
    if any(event.direction == "spawn" for event in recording.events_of(Unpicklable)):
        return  # The workers could not start, and `pickling` says why.
    causes: dict[int, list[WorkerExit]] = {}
    for death in recording.events_of(WorkerExit):
        causes.setdefault(death.exit_code, []).append(death)
    for code, deaths in causes.items():
        first = min(deaths, key=lambda death: (death.fetch < 0, death.fetch))
        signal = first.signal_name or f"signal {-code}"
        how = f"was killed by {signal}" if code < 0 else f"exited with code {code}"
        why, advice = _DEATHS.get(signal, _CRASH) if code < 0 else _EXIT
        if code > 0 and first.fetch < 0 and recording.settings.start_method != "fork":
            advice += ' In a script, start the loader under `if __name__ == "__main__":`.'
        places = locate_in_flight(recording, deaths)
        others = set(places["workers"]) - {first.worker}
        also = f" {capital(worker_names(others))} ended in the same way." if others else ""
        stood = last_line(first.stack)
        yield Finding(
            "worker-killed",
            "error",
            "A worker died",
            f"{capital(worker_name(first.worker))} {how} {in_flight(recording, first.fetch)}."
            f"{stood}{also} {why} No exception reaches torch, which sees only that it is gone.",
            advice,
            **places,
        )
