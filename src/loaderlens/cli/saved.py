"""``loaderlens show``, ``report`` and ``check``: the commands that read a recording."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import msgspec

from loaderlens.api.check import list_problems
from loaderlens.api.load import busiest, describe_loader, load_all, require_loader_number
from loaderlens.api.trace import Trace
from loaderlens.cli.errors import UsageError
from loaderlens.model.counts import count_workers
from loaderlens.model.finding import Finding
from loaderlens.model.storage import MAX_UNPACKED_BYTES

JSON_VERSION = 1
_MOST_LISTED = 1000


def show(arguments: argparse.Namespace) -> int:
    traces = _open(arguments)
    if arguments.json:
        loaders = [_as_json(number, trace) for number, trace in traces.items()]
        document = {
            "format_version": JSON_VERSION,
            "complete": all(loader["complete"] for loader in loaders),
            "findings": [finding for loader in loaders for finding in loader.pop("findings")],
            "loaders": loaders,
        }
        print(json.dumps(_finite(document), indent=2))
    else:
        print("\n\n".join(_heading(traces, n) + repr(trace) for n, trace in traces.items()))
    return 0


def report(arguments: argparse.Namespace) -> int:
    """The busiest loader gets the page that was asked for, and each other one a page beside it."""
    traces = _open(arguments)
    source = Path(arguments.path).expanduser().resolve()
    default = f"{source.name if source.is_dir() else source.stem}.html"
    page = Path(arguments.output or source.parent / default).expanduser()
    if page.resolve() == source:
        raise UsageError(f"The page would replace the trace {source}. Name another file with -o.")
    main = list(traces)[busiest([trace.recording for trace in traces.values()])]
    for number in sorted(traces, key=lambda number: number != main):
        path = page if number == main else page.with_stem(f"{page.stem}-loader-{number}")
        traces[number].to_html(path)
        about = _heading(traces, number).strip()
        print(f"Wrote {path}" + (f" ({about})" if about else ""))
    return 0


def check(arguments: argparse.Namespace) -> int:
    traces = _open(arguments)
    ignored = [kind.strip() for kinds in arguments.ignore for kind in kinds.split(",")]
    failures = [
        _heading(traces, number) + problems
        for number, trace in traces.items()
        if (
            problems := list_problems(
                trace.recording, trace.findings, ignored, arguments.allow_incomplete
            )
        )
    ]
    passed = f"No warning or error in {len(traces)} loader{'s' * (len(traces) > 1)}."
    print(_in_shell_terms("\n\n".join(failures)) or passed)
    return 1 if failures else 0


def _open(arguments: argparse.Namespace) -> dict[int, Trace]:
    max_bytes = MAX_UNPACKED_BYTES if arguments.max_bytes is None else arguments.max_bytes
    try:
        traces = load_all(arguments.path, run=arguments.run, max_bytes=max_bytes)
        if arguments.loader is None:
            return dict(enumerate(traces))
        number = require_loader_number(arguments.loader, len(traces))
    except (IndexError, ValueError) as error:
        raise UsageError(_in_shell_terms(str(error))) from error
    return {number: traces[number]}


def _in_shell_terms(text: str) -> str:
    text = text.replace("`allow_incomplete=True`", "`--allow-incomplete`")
    return text.replace("`max_bytes` to `load`", "`--max-bytes`")


def _heading(traces: dict[int, Trace], number: int) -> str:
    several = len(traces) > 1
    return f"Loader {number}: {describe_loader(traces[number].recording)}\n" if several else ""


def _as_json(number: int, trace: Trace) -> dict[str, Any]:
    recording = trace.recording
    columns = {name: each.tolist() for name, each in count_workers(recording).columns().items()}
    for name in ("fetched", "samples", "distinct", "repeats", "batches"):
        columns[name] = [None if count < 0 else count for count in columns[name]]
    return {
        "loader": number,
        "site": next((epoch.caller.site for epoch in recording.epochs), ""),
        "complete": recording.complete,
        "error": msgspec.to_builtins(recording.error),
        "samples": int(recording.samples.delivered.sum()),
        "batches": sum(epoch.delivered_batches for epoch in recording.epochs),
        "ranks": sorted({epoch.global_rank for epoch in recording.epochs}),
        "versions": recording.about.versions,
        "settings": msgspec.to_builtins(recording.settings),
        "epochs": [
            {
                "epoch": epoch.epoch,
                "global_rank": epoch.global_rank,
                "batches": epoch.delivered_batches,
                "ending": epoch.ending,
                "seconds": epoch.end - epoch.start,
            }
            for epoch in recording.epochs
        ],
        "workers": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
        "findings": [_finding_as_json(number, finding) for finding in trace.findings],
    }


def _finding_as_json(loader: int, finding: Finding) -> dict[str, Any]:
    plain = ("kind", "severity", "field", "title", "message", "fix", "workers")
    described = {"loader": loader} | {name: getattr(finding, name) for name in plain}
    for name in ("indices", "batches"):
        described[name] = getattr(finding, name)[:_MOST_LISTED]
        described[f"n_{name}"] = len(getattr(finding, name))
    return described


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
