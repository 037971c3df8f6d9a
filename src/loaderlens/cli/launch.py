"""``loaderlens run``: hands the process over to Python itself, with options in its environment.

So the script's `argv`, `__main__`, `sys.path`, tracebacks, signals and exit code are Python's own.
`boot/sitecustomize.py` finds the options, in the script and in each Python process that it starts.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from loaderlens.cli.in_script import CONFIG_VARIABLE, RunConfig
from loaderlens.cli.parser import UsageError
from loaderlens.record.folder.writer import prepared_folder, torchrun_attempt


def run(arguments: argparse.Namespace) -> int:
    target = arguments.passed_on
    if not target[0].startswith("-m") and not Path(target[0]).exists():
        raise UsageError(
            f"There is no script {target[0]}. Name a Python file, without `python` before it, or "
            "a module with -m."
        )
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise UsageError("Python's -E, -I and -S keep the recorder from starting. Leave them out.")
    config = RunConfig(
        folder=str(prepared_folder(arguments.output or _temporary_folder())),
        shown_as=arguments.output,
        family=secrets.token_hex(8),
        detail=arguments.detail,
        sample_id=arguments.sample_id,
        values=not arguments.no_values,
        max_bytes=arguments.max_bytes,
        quiet=arguments.quiet,
        first=True,
    )
    paths = filter(None, [str(Path(__file__).with_name("boot")), os.environ.get("PYTHONPATH")])
    environment = os.environ | {
        CONFIG_VARIABLE: json.dumps(config._asdict()),
        "PYTHONPATH": os.pathsep.join(paths),
    }
    command = [sys.executable, *(_python_options() if arguments.owns_process else []), *target]
    return hand_over(command, environment, arguments.owns_process)


def hand_over(command: list[str], environment: dict[str, str], owns_process: bool) -> int:
    """Become the command where the system can do that, and else wait for it."""
    sys.stdout.flush()
    sys.stderr.flush()
    if owns_process and os.name == "posix":
        os.execve(command[0], command, environment)
    with subprocess.Popen(command, env=environment) as process:
        while True:
            with suppress(KeyboardInterrupt):  # the terminal sends it to the command too
                return process.wait()


def _temporary_folder() -> Path:
    """The ranks of one machine must arrive at the same one."""
    attempt = torchrun_attempt()
    if attempt is not None and attempt.is_dir():
        return attempt / "loaderlens"
    return Path(tempfile.mkdtemp(prefix="loaderlens-run-"))


def _python_options() -> list[str]:
    """Those that this Python was started with, such as the ``-u`` that torchrun adds."""
    options = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    if options and options[-1].startswith("-") and options[-1][-1] in "mc":
        joined = options.pop()[:-1]  # as in -um
        if joined != "-":
            options.append(joined)
    return options
