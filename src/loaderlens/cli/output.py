"""Printing for a reader that may stop early, as in ``loaderlens show OUT | head``."""

import os
import sys


def say(text: str) -> None:
    """If nobody reads any more, the command still does its work and gives its own exit code."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
