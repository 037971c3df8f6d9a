"""``loaderlens scan``. It imports torch only once the user's code has."""

import argparse
import json
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

from loaderlens.cli.errors import UsageError
from loaderlens.cli.launch import hand_over
from loaderlens.cli.scan_targets import distinct_datasets, reach_target
from loaderlens.record.folder.writer import launcher_rank

if TYPE_CHECKING:
    from loaderlens.model.scan import ScanRecord

_FOUND, _CANNOT_RUN = 1, 2


def scan(arguments: argparse.Namespace) -> int:
    return with_targets(arguments, _scan_all)


def with_targets(
    arguments: argparse.Namespace, work: Callable[[list[Any], argparse.Namespace, TextIO], int]
) -> int:
    """Run the script up to its loaders, and end the process with the exit code of `work`."""
    if not arguments.owns_process:  # the script gets a process to itself, which ends with the scan
        command = [sys.executable, "-m", "loaderlens", *arguments.argv]
        return hand_over(command, dict(os.environ), owns_process=False)
    # Whatever the script prints goes to stderr, so that stdout holds the result alone.
    sys.stdout.flush()
    output = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)

    def finish(targets: list[Any]) -> NoReturn:
        code = _CANNOT_RUN
        try:
            code = work(distinct_datasets(targets), arguments, output)
        except (UsageError, TypeError, RuntimeError) as error:
            print(f"loaderlens {arguments.command}: {error}", file=sys.stderr)
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            # An exception would run the script's `finally`, which may save an untrained model.
            os._exit(code)

    try:
        reach_target(arguments.passed_on, arguments.loaders, finish)
    except UsageError:
        raise
    except Exception as error:
        traceback.print_exc()
        problem = f"{type(error).__name__} before there was a dataset to {arguments.command}."
        raise UsageError(problem) from None


def _scan_all(targets: list[Any], arguments: argparse.Namespace, output: TextIO) -> int:
    from loaderlens.api.scan import Scan, plan_scan
    from loaderlens.run.scan.driver import run_scan
    from loaderlens.run.scan.ranks import Ranks

    rank, world_size = launcher_rank()
    ranks_here = int(os.environ.get("LOCAL_WORLD_SIZE", "1")) if world_size > 1 else 1
    limits = arguments.num_workers, arguments.timeout, arguments.max_seconds
    plans, refusals = [], []
    for target in targets:
        try:
            plans.append(plan_scan(target, *limits, ranks_here=ranks_here))
        except TypeError as error:
            refusals.append(str(error))
    if not plans:
        raise UsageError(refusals[0])

    ranks = Ranks() if world_size > 1 else None
    records: list[ScanRecord] = [] if ranks is None else ranks.scan(plans)
    for plan in plans if ranks is None else []:
        if records and records[-1].ending == "interrupt":
            plan = plan._replace(max_seconds=0)
        records.append(run_scan(plan))
    results = list(map(Scan, records))
    if rank == 0:
        if arguments.json:
            text = _as_json(records, refusals)
        else:
            text = "\n\n\n".join([*map(repr, results), *(f"Left out: {each}" for each in refusals)])
            text = text.replace("`max_seconds`", "`--max-seconds`")
        with suppress(BrokenPipeError):  # as in `| head`, which leaves the exit code as it is
            print(text, file=output, flush=True)
    if ranks is not None:
        ranks.leave()
    vouches = all(record.length and record.n_scanned == record.length for record in records)
    faults = [each for result in results for each in result.findings if each.severity != "note"]
    return _FOUND if faults or refusals or not vouches else 0


def _as_json(records: "list[ScanRecord]", refusals: list[str]) -> str:
    from loaderlens.api.scan import BAD_COLUMNS, Scan, bad_rows
    from loaderlens.cli.as_json import JSON_VERSION, finding_as_json, without_nan
    from loaderlens.model.statistics import STATISTICS_COLUMNS, statistics_rows

    document = {
        "format_version": JSON_VERSION,
        "complete": not refusals and all(Scan(record).complete for record in records),
        "findings": [
            finding_as_json(number, finding)
            for number, record in enumerate(records)
            for finding in Scan(record).findings
        ],
        "loaders": [
            {
                "loader": number,
                "dataset": record.dataset,
                "length": record.length,
                "scanned": record.n_scanned,
                "ending": record.ending,
                "seconds": record.seconds,
                "workers": record.workers,
                "ranks": record.ranks,
                "bad": [dict(zip(BAD_COLUMNS, row, strict=True)) for row in bad_rows(record)],
                "stats": [
                    dict(zip(STATISTICS_COLUMNS, row, strict=True))
                    for row in statistics_rows(record.tally.statistics)
                ],
            }
            for number, record in enumerate(records)
        ],
        "left_out": refusals,
    }
    return json.dumps(without_nan(document), indent=2)
