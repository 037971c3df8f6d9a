"""Things that cannot be sent to a worker, or back from one."""

import re
from collections.abc import Iterator

from loaderlens.analysis.rows import distinct, rows_of_fetches
from loaderlens.model.events import Carried, Unpicklable
from loaderlens.model.recording import Recording
from loaderlens.model.resource_errors import resource_of
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.failures.in_flight import quote_error
from loaderlens.rules.phrases import as_code
from loaderlens.text.grammar import counted, join, plural
from loaderlens.text.units import worker_names

UNPICKLABLE_SPAWN = Kind("unpicklable-spawn", Family.FAILURES, "error")
UNPICKLABLE_BATCH = Kind("unpicklable-batch", Family.FAILURES, "error")


@rule(UNPICKLABLE_SPAWN, UNPICKLABLE_BATCH)
def unpicklable(ctx: Context) -> Iterator[Finding]:
    causes: dict[tuple[str, str], list[Unpicklable]] = {}
    for event in ctx.recording.events_of(Unpicklable):
        if resource_of(event.error.message):
            continue
        # In a batch that is a list of samples, one field is at fault in every position.
        path = _field_of_sample(ctx.recording, event) if event.direction == "batch" else event.path
        causes.setdefault((event.direction, path), []).append(event)
    for (direction, path), events in causes.items():
        if direction == "spawn":
            yield _cannot_start(ctx, events[0])
        else:
            yield _cannot_return(ctx, path, events)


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


def _cannot_start(ctx: Context, event: Unpicklable) -> Finding:
    method = ctx.settings.start_method or "spawn"
    if event.type_name in ("lambda", "function", "type") or "local object" in event.error.message:
        advice = (
            "Define it with `def` or `class` at the top level of a module, not as a lambda or "
            "inside a function. To give a function arguments, use `functools.partial`."
        )
    else:
        advice = "Make it inside the worker, on first use, and not in `__init__`."
        if event.path.startswith("dataset."):
            method_name = "__iter__" if ctx.settings.stream else "__getitem__"
            advice += (
                f" Set `{as_code(event.path)} = None` there, and move the line that makes it into "
                f"`{method_name}`, under `if {as_code(event.path)} is None:`."
            )
    return ctx.finding(
        UNPICKLABLE_SPAWN,
        title=f"`{event.path}` cannot be sent to a worker",
        message=f"No worker could start, because `{event.path}` (a `{event.type_name}`) cannot be "
        f"pickled: {quote_error(event.error)}. With the `{method}` start method, each worker is a "
        "new Python process, which gets the dataset and `collate_fn` by pickle. Under `fork` it "
        "inherits them, so the same code may work on another machine.",
        advice=advice,
    )


def _cannot_return(ctx: Context, path: str, events: list[Unpicklable]) -> Finding:
    first = events[0]
    fetches = [event.fetch for event in events if event.fetch >= 0]
    workers = sorted({event.worker for event in events})
    timeout = ctx.settings.timeout
    wait = f"until its timeout of {timeout:g} s" if timeout else "for ever"
    subject = f"Field `{path}` holds" if path else "The batch holds"
    return ctx.finding(
        UNPICKLABLE_BATCH,
        title="A batch cannot be sent back from its worker",
        message=f"{subject} a `{first.type_name}` that cannot be pickled: "
        f"{quote_error(first.error)}. So {worker_names(workers)} built "
        f"{counted(max(len(fetches), 1), 'batch')} that could not be sent. The worker only prints "
        f"this error, and the loop waits for the batch {wait}.",
        advice="Put only data in a sample: tensors, numbers, strings, and containers of them. In "
        "place of a function or an open file, return what is needed to make one.",
        field=path,
        rows=rows_of_fetches(ctx.recording, fetches),
        fetches=fetches,
        workers=workers,
    )


@rule(UNPICKLABLE_SPAWN)
def carried(ctx: Context) -> Iterator[Finding]:
    """Plain torch would have failed: loaderlens sent a notebook's classes to the workers."""
    names = list(dict.fromkeys(name for e in ctx.recording.events_of(Carried) for name in e.names))
    if names:
        method = ctx.settings.start_method or "spawn"
        yield ctx.finding(
            UNPICKLABLE_SPAWN,
            severity="note",
            title="This loader works here only because it is traced",
            message=f"{join(f'`{name}`' for name in names)} {plural(len(names), 'is', 'are')} "
            f"defined in this session, where a worker started by `{method}` cannot import "
            f"{plural(len(names), 'it', 'them')}. loaderlens sent the code along. Plain torch does "
            'not, and fails with "DataLoader worker exited unexpectedly".',
            advice="Move the definitions to a `.py` file and import them, or use `num_workers=0`.",
        )
