"""``loaderlens show``, ``report`` and ``check``: the commands that read a recording."""

import argparse
import sys

from loaderlens.analysis.lookup import require_loader_number
from loaderlens.api.load import busiest, describe_loader, load_all
from loaderlens.api.trace import Trace
from loaderlens.cli.as_json import as_json
from loaderlens.cli.errors import UsageError
from loaderlens.cli.output import say
from loaderlens.model.errors import TooLargeError
from loaderlens.model.paths import expanded
from loaderlens.model.storage import MAX_UNPACKED_BYTES
from loaderlens.model.text import printable
from loaderlens.record.folder.writer import latest_start_is_empty
from loaderlens.render.check import list_problems, unknown_kinds
from loaderlens.rules.catalogue import KINDS
from loaderlens.text.grammar import counted


def show(arguments: argparse.Namespace) -> int:
    traces = _open(arguments)
    if arguments.json:
        say(as_json(traces))
    else:
        say("\n\n".join(_heading(traces, n) + repr(trace) for n, trace in traces.items()))
    return 0


def report(arguments: argparse.Namespace) -> int:
    """The busiest loader gets the page that was asked for, and each other one a page beside it."""
    traces = _open(arguments)
    source = expanded(arguments.path).resolve()
    default = f"{source.name if source.is_dir() else source.stem}.html"
    page = expanded(arguments.output or source.parent / default)
    if page.resolve() == source:
        raise UsageError(f"The page would replace the trace {source}. Name another file with -o.")
    main = list(traces)[busiest([trace.recording for trace in traces.values()])]
    for number in sorted(traces, key=lambda number: number != main):
        path = page if number == main else page.with_stem(f"{page.stem}-loader-{number}")
        traces[number].to_html(path)
        about = _heading(traces, number).strip()
        say(f"Wrote {path}" + (f" ({about})" if about else ""))
    return 0


def check(arguments: argparse.Namespace) -> int:
    traces = _open(arguments)
    source = expanded(arguments.path)
    if arguments.run is None and source.is_dir() and latest_start_is_empty(source):
        say(
            "The folder's latest job has iterated no loader, so there is nothing to check. To "
            "check an earlier run, pass `--run N`."
        )
        return 1
    ignored = [kind.strip() for kinds in arguments.ignore for kind in kinds.split(",")]
    for message in unknown_kinds(filter(None, ignored), KINDS):
        print(f"loaderlens check: {message}", file=sys.stderr)
    failures = []
    for number, trace in traces.items():
        if found := list_problems(
            trace.analysis, ignored, arguments.allow_incomplete, "--allow-incomplete"
        ):
            failures.append(_heading(traces, number) + found)
    passed = f"No warning or error in {counted(len(traces), 'loader')}."
    say("\n\n".join(failures) or passed)
    return 1 if failures else 0


def _open(arguments: argparse.Namespace) -> dict[int, Trace]:
    max_bytes = MAX_UNPACKED_BYTES if arguments.max_bytes is None else arguments.max_bytes
    try:
        traces = load_all(arguments.path, run=arguments.run, max_bytes=max_bytes)
        if arguments.loader is None:
            return dict(enumerate(traces))
        number = require_loader_number(arguments.loader, len(traces))
    except TooLargeError as error:
        raise UsageError(f"{error.args[0]}, pass a larger `--max-bytes`.") from error
    except (IndexError, ValueError) as error:
        raise UsageError(str(error)) from error
    return {number: traces[number]}


def _heading(traces: dict[int, Trace], number: int) -> str:
    several = len(traces) > 1
    name = printable(describe_loader(traces[number].recording))
    return f"Loader {number}: {name}\n" if several else ""
