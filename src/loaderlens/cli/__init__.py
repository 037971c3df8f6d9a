"""The ``loaderlens`` command. Each subcommand imports what it needs only when it is chosen."""

import importlib
import io
import sys
from collections.abc import Sequence

from loaderlens.cli.errors import UsageError
from loaderlens.cli.parser import parse
from loaderlens.model.errors import TraceFileError
from loaderlens.model.text import printable

_CANNOT_RUN = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand, and give the exit code."""
    arguments = parse(sys.argv[1:] if argv is None else argv)
    # Called from other Python code, a command must not replace the process or change its stdout.
    arguments.owns_process = argv is None
    if arguments.owns_process and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    module = importlib.import_module(f"{__name__}.{arguments.module}")
    try:
        code: int = getattr(module, arguments.command)(arguments)
    except (UsageError, TraceFileError, OSError) as error:
        print(printable(f"loaderlens {arguments.command}: {error}"), file=sys.stderr)
        return _CANNOT_RUN
    return code
