"""The options of ``loaderlens scan`` and ``loaderlens tune``."""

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
    scan.add_argument("--json", action="store_true", help="print JSON in place of text")
    _add_loaders(scan)


def add_tune_arguments(tune: argparse.ArgumentParser) -> None:
    tune.add_argument(
        "--step-time", type=_step_time, default=0, metavar="S", help="your loop's time for a batch"
    )
    tune.add_argument(
        "--max-seconds", type=_seconds, default=60, metavar="S", help="for each loader; 60"
    )
    _add_loaders(tune)


def _step_time(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < float("inf"):
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is no number of seconds.")


def _add_loaders(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--loaders",
        type=_count,
        default=1,
        metavar="N",
        help="let the script run on until it has made loaders of N datasets",
    )


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number of at least 0.")
    return int(text)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is no number of seconds above 0.")
