"""The options of ``loaderlens scan``."""

import argparse
from contextlib import suppress

USAGE = "loaderlens scan [options] (SCRIPT | -m MODULE | FILE.py:NAME) [ARGS ...]"


def add_scan_arguments(scan: argparse.ArgumentParser) -> None:
    scan.add_argument(
        "--num-workers", type=_count, metavar="N", help="by default one for each core"
    )
    scan.add_argument(
        "--timeout", type=_seconds, default=30, metavar="S", help="a slower sample is a hang; 30"
    )
    scan.add_argument(
        "--max-seconds", type=_seconds, metavar="S", help="stop each dataset's scan after this"
    )
    scan.add_argument(
        "--loaders",
        type=_count,
        default=1,
        metavar="N",
        help="let the script run on until it has made loaders of N datasets",
    )
    scan.add_argument("--json", action="store_true", help="print JSON in place of text")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number of at least 0.")
    return int(text)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is no number of seconds above 0.")
