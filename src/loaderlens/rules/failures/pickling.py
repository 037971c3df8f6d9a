"""Things that cannot be sent to a worker, or back from one."""

import re
from collections.abc import Iterator

from loaderlens.analysis.rows import distinct, locate, rows_of_fetches
from loaderlens.model.events import Carried, Unpicklable
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.rules.failures.in_flight import quote_error
from loaderlens.rules.phrases import as_code
from loaderlens.text.grammar import counted, join, plural
from loaderlens.text.units import worker_names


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
        f"{worker_names(places['workers'])} built {counted(max(len(fetches), 1), 'batch')} that "
        "could not be sent. The worker only prints this error, and the loop waits for the batch "
        f"{wait}.",
        "Put only data in a sample: tensors, numbers, strings, and containers of them. In place of "
        "a function or an open file, return what is needed to make one.",
        field=path or None,
        **places,
    )


def carried(recording: Recording) -> Iterator[Finding]:
    """Plain torch would have failed: loaderlens sent a notebook's classes to the workers."""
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
