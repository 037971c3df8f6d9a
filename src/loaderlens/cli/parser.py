"""The command's arguments."""

import argparse
import re
from collections.abc import Sequence

import loaderlens
from loaderlens.cli.reproduce_arguments import add_reproduce_arguments
from loaderlens.cli.scan_arguments import USAGE, add_scan_arguments, add_tune_arguments

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_LOCAL_RANK = re.compile(r"--local[-_]rank(=\d+)?")
JUPYTERLAB_FLAGS = (
    *("--allow-root", "--autoreload", "--collaborative", "--core-mode", "--custom-css", "--debug"),
    *("--dev-mode", "--expose-app-in-browser", "--extensions-in-dev-mode", "--generate-config"),
    *("--no-browser", "--no-script", "--script", "--show-config", "--show-config-json"),
    *("--skip-dev-build", "--splice-source", "--watch", "-y"),
)
"""Its options that take no value, so that the word after one may be the folder."""


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="loaderlens", description="See what a PyTorch DataLoader really does."
    )
    parser.add_argument("--version", action="version", version=loaderlens.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(
        name: str, module: str, summary: str, usage: str | None = None
    ) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, usage=usage, allow_abbrev=False
        )
        command.set_defaults(module=module)
        return command

    run = add(
        "run",
        "launch",
        "run a script unchanged, record its loaders, and print the verdict",
        "loaderlens run [options] (SCRIPT | -m MODULE) [ARGS ...]",
    )
    _add_run_arguments(run)

    scan = add("scan", "scan", "list every bad sample of a script's datasets", USAGE)
    add_scan_arguments(scan)

    add_reproduce_arguments(add("reproduce", "reproduce", "run a question as it was posted"))
    tune_usage = USAGE.replace("scan", "tune")
    tune = add("tune", "tune", "find the fastest settings for a script's loader", tune_usage)
    add_tune_arguments(tune)

    show = add("show", "saved", "print a saved trace")
    _add_source(show)
    show.add_argument("--json", action="store_true", help="print JSON in place of text")

    report = add("report", "saved", "write a saved trace as one HTML page")
    _add_source(report)
    report.add_argument("-o", "--output", metavar="FILE", help="by default PATH with .html")

    check = add("check", "saved", "exit with 1 if a saved trace has a warning or an error")
    _add_source(check)
    check.add_argument(
        "--ignore", action="append", default=[], metavar="KIND[,KIND]", help="let these pass"
    )
    check.add_argument(
        "--allow-incomplete", action="store_true", help="let a run pass that was cut short"
    )

    lab = add(
        "lab",
        "lab",
        "copy the notebooks to a folder and open JupyterLab there",
        "loaderlens lab [FOLDER] [--copy-only] [JUPYTERLAB OPTIONS ...]",
    )
    lab.add_argument(
        "folder", nargs="?", default="loaderlens-notebooks", metavar="FOLDER", help="%(default)s"
    )
    lab.add_argument("--copy-only", action="store_true", help="do not open JupyterLab")

    add("doctor", "doctor", "check this machine: versions, widgets, workers and shared memory")

    local_rank, argv = _split_off_local_rank(list(argv))
    with_target = {"run": run, "scan": scan, "tune": tune}.get(argv[0]) if argv else None
    own, passed_on = _split_off_target(list(argv), with_target) if with_target else (list(argv), [])
    if own[:1] == ["lab"]:
        own, passed_on = _split_off_jupyter_options(own)
    arguments = parser.parse_args(own)
    if with_target and passed_on in ([], ["-m"]):
        with_target.error("name a script, or a module with -m")
    if with_target:
        after_script = 2 if passed_on[0] == "-m" else 1
        passed_on[after_script:after_script] = local_rank
    arguments.argv, arguments.passed_on = [*local_rank, *argv], passed_on
    return arguments


def _add_run_arguments(run: argparse.ArgumentParser) -> None:
    run.add_argument(
        "-o", "--output", metavar="OUT", help="the folder to record in; by default a temporary one"
    )
    run.add_argument(
        "--detail", choices=("full", "light"), default="full", help="light is for long jobs"
    )
    run.add_argument(
        "--sample-id",
        metavar="KEY",
        help="name each sample by this key, position or attribute of it, such as __key__",
    )
    run.add_argument("--no-values", action="store_true", help="keep samples' contents out")
    run.add_argument(
        "--max-bytes", type=_cap, metavar="SIZE", help="the cap for each rank; by default 2G"
    )
    run.add_argument("-q", "--quiet", action="store_true", help="record, and print nothing")


def _add_source(command: argparse.ArgumentParser) -> None:
    command.add_argument("path", metavar="PATH", help="a saved trace, or a recording folder")
    command.add_argument(
        "--loader", type=int, metavar="N", help="one of a folder's loaders, from 0"
    )
    command.add_argument(
        "--run", type=int, metavar="N", help="an earlier run in the folder, from 1"
    )
    command.add_argument(
        "--max-bytes", type=_size, metavar="SIZE", help="the most to read; by default 4G"
    )


def _split_off_local_rank(argv: list[str]) -> tuple[list[str], list[str]]:
    """`torch.distributed.launch` and DeepSpeed put this first, and mean it for the script."""
    match = _LOCAL_RANK.fullmatch(argv[0]) if argv else None
    count = 0 if match is None else 1 if match[1] else 2
    return argv[:count], argv[count:]


def _split_off_target(argv: list[str], run: argparse.ArgumentParser) -> tuple[list[str], list[str]]:
    """From the script or ``-m`` on, everything is the script's, a later ``--`` or ``-o`` too."""
    with_value = {name for each in run._actions if each.nargs != 0 for name in each.option_strings}
    place = 1
    while place < len(argv):
        word = argv[place]
        if word == "--":
            return argv[:place], argv[place + 1 :]
        if word.startswith("-m") or not word.startswith("-"):
            break
        last_option = re.sub(r"^-q+", "-", word)  # as in -qo
        place += 2 if last_option in with_value else 1
    return argv[:place], argv[place:]


def _split_off_jupyter_options(argv: list[str]) -> tuple[list[str], list[str]]:
    """The folder is the first word that is no option, no option's value and no notebook."""
    own = argv[:1]
    passed_on: list[str] = []
    has_folder = is_value = False
    for word in argv[1:]:
        is_option = word.startswith("-")
        is_folder = not (is_option or is_value or has_folder or word.endswith(".ipynb"))
        is_own = is_folder or word in ("--copy-only", "-h", "--help")
        (own if is_own else passed_on).append(word)
        has_folder |= is_folder
        is_value = is_option and not is_own and "=" not in word and word not in JUPYTERLAB_FLAGS
    return own, passed_on


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([KMG]?)B?", text.upper())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is no size. Write it as 500M or 2G.")
    return int(float(match[1]) * _UNITS[match[2]])


def _cap(text: str) -> int:
    # Not at the top: each Python that starts under `loaderlens run` imports this module.
    from loaderlens.record.options import MIN_BYTES

    size = _size(text)
    if size < MIN_BYTES:
        least = f"{MIN_BYTES // _UNITS['K']}K"
        raise argparse.ArgumentTypeError(f"{text} leaves no room to record. Give at least {least}.")
    return size
