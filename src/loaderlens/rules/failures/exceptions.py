"""Exceptions from the dataset, the sampler or `worker_init_fn`."""

import re
from collections.abc import Iterator

from loaderlens.analysis.rows import distinct_indices
from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.events import Failure
from loaderlens.model.recording import Recording
from loaderlens.model.settings import LoaderSettings
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.failures.in_flight import (
    in_flight,
    last_line,
    locate_in_flight,
    quote_error,
    rows_in_flight,
    unwrapped,
)
from loaderlens.text.grammar import counted, numbered
from loaderlens.text.units import worker_name

GETITEM_ERROR = Kind("getitem-error", Family.FAILURES, "error", view="samples")

_NOT_A_DATASET = {
    "type": "Pass an instance of your dataset, as in `MyDataset()`, and not the class itself.",
    "generator": (
        "A generator is not a dataset. Pass `list(generator)`, or put its code in the `__iter__` "
        "of a subclass of `IterableDataset`."
    ),
    "DataLoader": "This loader was given another loader. Give it the dataset: `other.dataset`.",
}
_STREAM = " If samples can only be read in order, subclass `IterableDataset` and write `__iter__`."
_MAIN_PROCESS = (
    "Look at the code that runs in the main process: the sampler, and the dataset's `__len__`."
)


def is_early_stop(recording: Recording, failure: Failure) -> bool:
    """A map-style loader takes a `StopIteration` for its end, and raises nothing."""
    stops = failure.error.type_name == "StopIteration" and failure.stage in ("fetch", "collate")
    return stops and not recording.settings.stream


@rule(GETITEM_ERROR)
def getitem_error(ctx: Context) -> Iterator[Finding]:
    """One finding for each place that raised."""
    causes: dict[tuple[str, str, str], list[Failure]] = {}
    for failure in ctx.recording.events_of(Failure):
        if failure.stage in ("init", "iter", "fetch") and not is_early_stop(ctx.recording, failure):
            line = last_line(unwrapped(failure.error).frames)
            causes.setdefault((failure.stage, failure.error.type_name, line), []).append(failure)
    for failures in causes.values():
        yield _raised(ctx, sorted(failures, key=lambda failure: failure.fetch))


def _raised(ctx: Context, failures: list[Failure]) -> Finding:
    recording = ctx.recording
    # A worker fetches ahead, so a failure may lie in a batch that the loop never asked for.
    reached = [f for f in failures if f.fetch < 0 or recording.fetches.failed[f.fetch]]
    first = (reached or failures)[0]
    error, who = quote_error(first.error), worker_name(first.worker)
    places = locate_in_flight(recording, failures)
    name, code = ctx.settings.dataset, ""
    if first.stage == "fetch":
        title = f"The dataset raised {first.error.type_name}"
        message = f"`{name}` raised {error} in {who}, {in_flight(recording, first.fetch)}."
        advice = "Mend that sample or the code that reads it, or leave the sample out."
        rows = rows_in_flight(recording, [first.fetch])
        if len(own := distinct_indices(recording, rows)) == 1:
            code = f"loader.dataset[{own[0]!r}]  # fetches it here, where %debug can follow"
            failed = distinct_indices(recording, places["rows"])
            if others := [index for index in failed if index != own[0]]:
                message += f" It failed in the same way for {numbered('index', others)}."
            beneath = recording.samples.source_index[rows[0]]
            if beneath >= 0 and beneath != own[0]:
                message += f" In the dataset beneath the `Subset`, that is index {beneath}."
        if first.error.type_name in ("IndexError", "KeyError") and not ctx.settings.stream:
            advice += " Check too that every index below `len(dataset)` exists."
    else:
        source = "`worker_init_fn`" if first.stage == "init" else f"`{name}.__iter__`"
        title = f"{source} raised {first.error.type_name}"
        message = f"{source} raised {error} in {who}, before any sample was fetched."
        advice = "Mend that line."
    message += last_line(unwrapped(first.error).frames)
    if method := method_advice(unwrapped(first.error), ctx.settings):
        advice, code = method, ""
    if not reached:
        message += " The loop stopped before that batch, but would have failed on it."
    return ctx.finding(
        GETITEM_ERROR,
        severity="error" if reached else "warning",
        title=title,
        message=message,
        advice=advice,
        code=code,
        **places,
    )


def unexplained_error(ctx: Context) -> Finding | None:
    """For an error that no rule speaks of, such as one from the sampler."""
    epoch = next((epoch for epoch in ctx.recording.epochs if epoch.error), None)
    if epoch is None or epoch.error is None:
        return None
    method = method_advice(unwrapped(epoch.error), ctx.settings)
    unseen = " The trace saw no failure in `__getitem__` or in collation that would explain it."
    return ctx.finding(
        GETITEM_ERROR,
        title=f"The loader raised {epoch.error.type_name}",
        message=f"The loader raised {quote_error(epoch.error)} after "
        f"{counted(epoch.delivered_batches, 'batch')} of epoch {epoch.epoch}."
        f"{last_line(unwrapped(epoch.error).frames)}{'' if method else unseen}",
        advice=method or _MAIN_PROCESS,
    )


def method_advice(error: ErrorInfo, settings: LoaderSettings) -> str | None:
    """What to write, if the error is about the dataset itself and not about one sample."""
    name, text = settings.dataset, error.message
    if "iter() returned non-iterator" in text and settings.stream:
        return f"`{name}.__iter__` must give an iterator: use `yield`, or `return iter(samples)`."
    if settings.stream:
        return None
    if "should implement __getitem__" in text or text == f"'{name}' object is not subscriptable":
        advice = f"Give your dataset a `__getitem__(self, index)` that returns one sample.{_STREAM}"
        return _NOT_A_DATASET.get(name, advice)
    if re.match(rf"object of type '([\w.]+\.)?{re.escape(name)}' has no len\(\)", text):
        advice = f"Give `{name}` a `__len__(self)` that returns the number of samples.{_STREAM}"
        return _NOT_A_DATASET.get(name, advice)
    return None
