"""``loaderlens reproduce``."""

import argparse
import sys

from loaderlens.apps.reproduce import result
from loaderlens.cli.errors import UsageError
from loaderlens.cli.output import say
from loaderlens.model.paths import expanded
from loaderlens.model.text import printable


def reproduce(arguments: argparse.Namespace) -> int:
    """Exits with 1 if nothing could be run as far as a loader."""
    from bs4 import UnicodeDammit

    from loaderlens.fixes.reproduce.post import MAX_BYTES

    with sys.stdin.buffer if arguments.file == "-" else expanded(arguments.file).open("rb") as file:
        data = file.read(2 * MAX_BYTES + 4)  # enough to be refused, also as UTF-16
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    try:
        if arguments.code:
            from loaderlens.fixes.reproduce.script import script_of

            say(printable(script_of(result.usable_post(text), {}).code))
            return 0
        found = result.reproduce(text, max_seconds=arguments.max_seconds)
    except ValueError as error:
        raise UsageError(str(error)) from None
    say(printable(found.to_markdown()) if arguments.markdown else repr(found))
    if arguments.notebook:
        found.to_notebook(arguments.notebook)
    return int(found.verdict == "not-run")
