"""Exceptions, dead workers, and things that cannot be pickled."""

import re
from collections.abc import Iterator, Sequence

from loaderlens.model.columns import Status
from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.evidence import Carried, Failure, Unfinished, Unpicklable, WorkerExit
from loaderlens.model.finding import Finding
from loaderlens.model.labels import decode_label
from loaderlens.model.recording import Recording
from loaderlens.model.text import clip
from loaderlens.rules.dataset_methods import method_advice
from loaderlens.rules.phrases import (
    batch_name,
    capital,
    count,
    join,
    numbered,
    plural,
    sample_names,
    worker_name,
    worker_names,
)
from loaderlens.rules.places import Rows, distinct, distinct_indices, locate, rows_of_fetches
from loaderlens.rules.snapshots import as_code

_FRAME = re.compile(r'File "([^"\n]+)", line (\d+),? in ([^\n]+)(?:\n {4}(\S[^\n]*))?')
_NOT_THE_USERS = re.compile(r"(site|dist)-packages|[/\\]lib[/\\]python\d|[/\\]Lib[/\\]|^<frozen")
_MACHINERY = re.compile(r"loaderlens[/\\](record|api|collation)[/\\]|torch[/\\]utils[/\\]data[/\\]")


def last_line(frames: str) -> str:
    """A sentence, after a space, on where the user's own code stood; empty if that is unknown."""
    found = _FRAME.findall(frames)
    if "most recent call first" in frames:
        found.reverse()
    found = [frame for frame in found if not _MACHINERY.search(frame[0])]
    own = [frame for frame in found if not _NOT_THE_USERS.search(frame[0])] or found
    if not own:
        return ""
    path, line, function, source = own[-1]
    file = re.split(r"[/\\]", path)[-1]
    # A notebook cell's file has a number for a name, which would tell the reader nothing.
    where = "" if file.removesuffix(".py").isdecimal() else f" of {file}"
    code = f": `{clip(source.replace('`', chr(39)), 100)}`" if source else ""
    return f" The last line to run was line {line}{where}, in `{function.strip()}`{code}."


def unwrapped(error: ErrorInfo) -> ErrorInfo:
    """The original of an error that torch sent from a worker, with its traceback in the text."""
    _, relayed, original = error.message.partition("Original Traceback (most recent call last):")
    ending = re.search(rf"^[\w.]*{re.escape(error.type_name)}(?:: (.*))?", original, re.M | re.S)
    if not (relayed and ending):
        return error
    return ErrorInfo(error.type_name, ending[1] or "", original[: ending.start()])


def quote_error(error: ErrorInfo) -> str:
    text = unwrapped(error).message.strip()
    return f'`{error.type_name}` ("{clip(text, 300)}")' if text else f"`{error.type_name}`"


def rows_in_flight(recording: Recording, fetches: Sequence[int]) -> Rows:
    """The samples of these fetches that the dataset never returned."""
    rows = rows_of_fetches(recording, [fetch for fetch in fetches if fetch >= 0])
    return rows[~recording.samples.returned[rows]]


def in_flight(recording: Recording, fetch: int) -> str:
    """What a fetch was doing: ``in __getitem__ for index 5, while building batch 1``."""
    if fetch < 0:
        return "while it was not fetching"
    asked = next((e.indices for e in recording.events_of(Unfinished) if e.fetch == fetch), ())
    indices = [decode_label(index) for index in asked]
    indices = indices or distinct_indices(recording, recording.sample_rows(fetch))
    batch = batch_name(recording, fetch) if recording.fetches.batch[fetch] >= 0 else "a later batch"
    batch += f" ({numbered('index', indices)})" if indices else ""
    status = recording.fetches.status[fetch]
    if status == Status.COLLATING:
        return f"in `collate_fn`, while building {batch}"
    rows = rows_in_flight(recording, [fetch])
    if not len(rows):
        return f"{'after' if status == Status.DONE else 'while'} building {batch}"
    if recording.settings.stream:
        samples, row = recording.samples, rows[0]
        earlier = samples.returned & (samples.worker == samples.worker[row])
        earlier &= (samples.epoch == samples.epoch[row]) & (
            samples.global_rank == samples.global_rank[row]
        )
        yielded = count(int(earlier.sum()), "sample")
        return f"in `__iter__`, after yielding {yielded}, while building {batch}"
    if recording.fetches.bulk[fetch]:
        return f"in `__getitems__`, while building {batch}"
    return f"in `__getitem__` for {sample_names(recording, rows)}, while building {batch}"


def is_early_stop(recording: Recording, failure: Failure) -> bool:
    stops = failure.error.type_name == "StopIteration" and failure.stage in ("fetch", "collate")
    return stops and not recording.settings.stream


def getitem_error(recording: Recording) -> Iterator[Finding]:
    """One finding for each place that raised."""
    causes: dict[tuple[str, str, str], list[Failure]] = {}
    for failure in recording.events_of(Failure):
        if failure.stage in ("init", "iter", "fetch") and not is_early_stop(recording, failure):
            key = (
                failure.stage,
                failure.error.type_name,
                last_line(unwrapped(failure.error).frames),
            )
            causes.setdefault(key, []).append(failure)
    for failures in causes.values():
        yield _raised(recording, sorted(failures, key=lambda failure: failure.fetch))


def _raised(recording: Recording, failures: list[Failure]) -> Finding:
    fetches = [failure.fetch for failure in failures if failure.fetch >= 0]
    reached = [f for f in failures if f.fetch < 0 or recording.fetches.failed[f.fetch]]
    first = (reached or failures)[0]
    error, who = quote_error(first.error), worker_name(first.worker)
    rows = rows_in_flight(recording, fetches)
    places = locate(recording, rows, fetches=fetches)
    places["workers"] = sorted({failure.worker for failure in failures})
    name, code = recording.settings.dataset, ""
    if first.stage == "fetch":
        title = f"The dataset raised {first.error.type_name}"
        message = f"`{name}` raised {error} in {who}, {in_flight(recording, first.fetch)}."
        advice = "Mend that sample or the code that reads it, or leave the sample out."
        own = distinct_indices(recording, rows_in_flight(recording, [first.fetch]))
        if len(own) == 1:
            code = f"loader.dataset[{own[0]!r}]  # fetches it here, where %debug can follow"
            others = [index for index in places["indices"] if index != own[0]]
            message += (
                f" It failed in the same way for {numbered('index', others)}." if others else ""
            )
            beneath = recording.samples.source_index[rows_in_flight(recording, [first.fetch])[0]]
            if beneath >= 0 and beneath != own[0]:
                message += f" In the dataset beneath the `Subset`, that is index {beneath}."
        if first.error.type_name in ("IndexError", "KeyError") and not recording.settings.stream:
            advice += " Check too that every index below `len(dataset)` exists."
    else:
        source = "`worker_init_fn`" if first.stage == "init" else f"`{name}.__iter__`"
        title = f"{source} raised {first.error.type_name}"
        message = f"{source} raised {error} in {who}, before any sample was fetched."
        advice = "Mend that line."
    message += last_line(unwrapped(first.error).frames)
    if method := method_advice(unwrapped(first.error), recording.settings):
        advice, code = method, ""
    if not reached:
        message += " The loop stopped before that batch, but would have failed on it."
    return Finding(
        "getitem-error", "error" if reached else "warning", title, message, advice, code, **places
    )


def unexplained_error(recording: Recording) -> Finding | None:
    """For an error that no rule speaks of, such as one from the sampler."""
    epoch = next((epoch for epoch in recording.epochs if epoch.error), None)
    if epoch is None or epoch.error is None:
        return None
    method = method_advice(unwrapped(epoch.error), recording.settings)
    unseen = " The trace saw no failure in `__getitem__` or in collation that would explain it."
    look = (
        "Look at the code that runs in the main process: the sampler, and the dataset's `__len__`."
    )
    return Finding(
        "getitem-error",
        "error",
        f"The loader raised {epoch.error.type_name}",
        f"The loader raised {quote_error(epoch.error)} after "
        f"{count(epoch.delivered_batches, 'batch')} of epoch {epoch.epoch}."
        f"{last_line(unwrapped(epoch.error).frames)}{'' if method else unseen}",
        method or look,
    )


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
        return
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
        fetches = [death.fetch for death in deaths if death.fetch >= 0]
        places = locate(recording, rows_in_flight(recording, fetches), fetches=fetches)
        places["workers"] = sorted({death.worker for death in deaths})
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


def unpicklable(recording: Recording) -> Iterator[Finding]:
    causes: dict[tuple[str, str], list[Unpicklable]] = {}
    for event in recording.events_of(Unpicklable):
        # In a batch that is a list of samples, one field is at fault in every position.
        path = _field_of_sample(recording, event) if event.direction == "batch" else event.path
        causes.setdefault((event.direction, path), []).append(event)
    for (direction, path), events in causes.items():
        if direction == "spawn":
            yield _cannot_start(recording, events[0])
        else:
            yield _cannot_return(recording, path, events)


def _field_of_sample(recording: Recording, event: Unpicklable) -> str:
    """A finding's path starts at the sample, where the batch's has a match there."""
    rows = recording.sample_rows(event.fetch) if event.fetch >= 0 else slice(0, 0)
    layouts = distinct(recording.samples.layout[rows]).tolist()
    nodes = [node for layout in layouts if (node := recording.layouts.node(layout))]
    type_name = "function" if event.type_name == "lambda" else event.type_name
    culprits = [path for node in nodes for path, leaf in node.walk() if leaf.type_name == type_name]
    # The position in the batch is the first step, or the last, or there is none.
    first, last = re.sub(r"^\[\d+\]", "", event.path), re.sub(r"\[\d+\]$", "", event.path)
    matches = [path for path in (first, last, event.path) if path in culprits]
    return matches[0] if matches else event.path


def _cannot_start(recording: Recording, event: Unpicklable) -> Finding:
    method = recording.settings.start_method or "spawn"
    if event.type_name in ("lambda", "function", "type") or "local object" in event.error.message:
        advice = (
            "Define it with `def` or `class` at the top level of a module, not as a lambda or "
            "inside a function. To give a function arguments, use `functools.partial`."
        )
        code = ""
    else:
        advice = "Make it inside the worker, on first use, and not in `__init__`."
        held = as_code(event.path)
        code = f"{held} = None  # in __init__\n\n"
        code += f"if {held} is None:  # in __getitem__\n    {held} = ..."
        code = code if event.path.startswith("dataset.") else ""
    return Finding(
        "unpicklable-spawn",
        "error",
        f"`{event.path}` cannot be sent to a worker",
        f"No worker could start, because `{event.path}` (a `{event.type_name}`) cannot be pickled: "
        f"{quote_error(event.error)}. With the `{method}` start method, each worker is a new "
        "Python process, which gets the dataset and `collate_fn` by pickle. Under `fork` it "
        "inherits them, so the same code may work on another machine.",
        advice,
        code,
    )


def _cannot_return(recording: Recording, path: str, events: list[Unpicklable]) -> Finding:
    first = events[0]
    fetches = [event.fetch for event in events if event.fetch >= 0]
    places = locate(recording, rows_of_fetches(recording, fetches), fetches=fetches)
    places["workers"] = sorted({event.worker for event in events})
    timeout = recording.settings.timeout
    wait = f"until its timeout of {timeout:g} s" if timeout else "for ever"
    subject = f"Field `{path}` holds" if path else "The batch holds"
    return Finding(
        "unpicklable-batch",
        "error",
        "A batch cannot be sent back from its worker",
        f"{subject} a `{first.type_name}` that cannot be pickled: {quote_error(first.error)}. So "
        f"{worker_names(places['workers'])} built {count(max(len(fetches), 1), 'batch')} that "
        "could not be sent. The worker only prints this error, and the loop waits for the batch "
        f"{wait}.",
        "Put only data in a sample: tensors, numbers, strings, and containers of them. In place of "
        "a function or an open file, return what is needed to make one.",
        field=path or None,
        **places,
    )


def carried(recording: Recording) -> Iterator[Finding]:
    names = list(dict.fromkeys(name for e in recording.events_of(Carried) for name in e.names))
    if names:
        method = recording.settings.start_method or "spawn"
        yield Finding(
            "unpicklable-spawn",
            "note",
            "This loader works here only because it is traced",
            f"{join(f'`{name}`' for name in names)} {plural(len(names), 'is', 'are')} defined in "
            f"this session, where a worker started by `{method}` cannot import "
            f"{plural(len(names), 'it', 'them')}. loaderlens sent the code along. Plain torch does "
            'not, and fails with "DataLoader worker exited unexpectedly".',
            "Move the definitions to a `.py` file and import them, or use `num_workers=0`.",
        )
