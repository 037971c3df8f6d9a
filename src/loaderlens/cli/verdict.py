"""What ``loaderlens run`` prints when the script has ended: once for a job, on stderr."""

import os
import re
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from loaderlens.model.text import printable
from loaderlens.record.folder.writer import (
    ENDED_FILE,
    RunFolder,
    has_recordings,
    launcher_rank,
    ranks_in,
)

_NOTHING_SEEN = "loaderlens: the script iterated no DataLoader, so there is nothing to show."
_MOST_IN_FULL = 4
_WAIT_SECONDS = 3.0
_POLL = 0.05


def print_verdict(folder: RunFolder, shown_as: str, failed: bool, watched: Any = None) -> None:
    """Never raises: the script's own ending is what counts."""
    with suppress(Exception):
        sys.stdout.flush()
    path = shell_quoted(shown_as)
    try:
        run = folder.find_run()
        if failed and watched and not watched.traces and not (run and has_recordings(run)):
            text = f"loaderlens: the verdict\n\n{watched!r}"
        elif run is None:
            text = _NOTHING_SEEN
        elif _should_print(run, failed):
            text = _verdict(run, path)
        else:
            return
    except Exception as error:
        text = f"loaderlens: no verdict ({error}). Try `loaderlens show {path}`."
    with suppress(Exception):
        print(printable(f"\n{text}", sys.stderr.encoding), file=sys.stderr, flush=True)


def shell_quoted(path: str) -> str:
    """cmd.exe knows no single quotes, and neither it nor PowerShell minds a backslash."""
    if sys.platform != "win32":
        return shlex.quote(path)
    return path if re.fullmatch(r"[\w\\/:.~+-]+", path) else f'"{path}"'


def _should_print(run: Path, failed: bool) -> bool:
    """The last rank to end speaks, or the first to fail, since the rest are about to be killed."""
    # Each `loaderlens run` is a family. Under torchrun there is one a rank, and some may be late.
    scripts = len(list(run.glob("claims/family-*")))
    local = os.environ.get("LOCAL_WORLD_SIZE", "") if launcher_rank()[1] > 1 else ""
    to_come = local.isdecimal() and scripts < int(local)
    if not failed and (to_come or (scripts > 1 and not _all_ended(run))):
        return False
    try:
        (run / "claims" / "verdict").touch(exist_ok=False)
    except FileExistsError:
        return False
    if launcher_rank()[1] > 1:
        # torchrun ends all ranks when one has failed, and then waits for them.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Ranks that this script started, or that fail with it, may be just about to end.
    due = time.monotonic() + _WAIT_SECONDS
    while not _all_ended(run) and time.monotonic() < due:
        time.sleep(_POLL)
    return True


def _all_ended(run: Path) -> bool:
    return all((folder / ENDED_FILE).exists() for _, _, folder in ranks_in(run))


def _verdict(run: Path, path: str) -> str:
    # Before the imports, which a script that had no loader should not have to wait for.
    if not has_recordings(run):
        return _NOTHING_SEEN

    from loaderlens.api.load import describe_loader, load_all
    from loaderlens.render.verdict import verdict_text

    traces = load_all(run)
    blocks, brief = [], []
    said: set[object] = set()
    for number, trace in enumerate(traces):
        name = f"Loader {number}: {describe_loader(trace.recording)}"
        # A script that builds its loader anew in each epoch has many that are alike.
        gist = (
            trace.recording.site,
            trace.recording.settings.dataset,
            frozenset(
                (each.kind, each.field) for each in trace.findings if each.severity != "note"
            ),
        )
        if len(traces) > _MOST_IN_FULL and gist in said:
            brief.append(number)
            continue
        said.add(gist)
        heading = f"{name}\n" if len(traces) > 1 else ""
        blocks.append(heading + verdict_text(trace.analysis))
    if brief:
        blocks.append(f"{len(brief)} more loaders repeat the warnings and errors above, if any.")
    closer_look = f"Look closer with `loaderlens show {path}` or `loaderlens report {path}`."
    return "\n\n".join(["loaderlens: the verdict", *blocks, closer_look])
