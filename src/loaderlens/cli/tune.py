"""``loaderlens tune``. It finds its loader as ``loaderlens scan`` does."""

import argparse
from typing import Any, TextIO

from loaderlens.cli.scan import with_targets


def tune(arguments: argparse.Namespace) -> int:
    return with_targets(arguments, _tune_all)


def _tune_all(targets: list[Any], arguments: argparse.Namespace, output: TextIO) -> int:
    from loaderlens.api.tune import tune as tune_loader

    for loader in targets:
        result = tune_loader(
            loader, step_time=arguments.step_time, max_seconds=arguments.max_seconds
        )
        text = repr(result).replace("`max_seconds`", "`--max-seconds`")
        text = text.replace("`step_time`", "`--step-time`")
        print(f"{type(loader.dataset).__name__}\n{text}\n", file=output, flush=True)
    return 0
