"""`load` and `load_all`: open a saved trace, or a folder that was recorded in."""

import os
import sys
import warnings
from numbers import Real
from pathlib import Path

from loaderlens.analysis.lookup import require_loader_number, require_whole
from loaderlens.analysis.splits.partners import with_partners
from loaderlens.analysis.splits.roles import name_of
from loaderlens.api.block_traces import traces_of
from loaderlens.api.trace import Trace
from loaderlens.model.errors import TraceFileError
from loaderlens.model.events import Gap
from loaderlens.model.paths import expanded
from loaderlens.model.recording import Recording
from loaderlens.model.storage import MAX_UNPACKED_BYTES, load_recording
from loaderlens.record.folder.writer import has_recordings, latest_start_is_empty, runs_in
from loaderlens.text.grammar import counted

_MOST_NAMED = 6


def load(
    path: str | os.PathLike[str],
    *,
    loader: int | None = None,
    run: int | None = None,
    max_bytes: int | None = MAX_UNPACKED_BYTES,
) -> Trace:
    """Open a file that `Trace.save` wrote, or a folder that `watch` recorded in.

    A folder's ranks are joined, and it can be opened while the job runs or after it was killed.
    Nothing in it is run or unpickled.

    Parameters
    ----------
    loader
        Which of a folder's loaders, counting from 0 in order of first use. By default the one that
        fetched the most samples, with a warning that names the others; `load_all` gives them all.
    run
        Which run, counting from 1, in a folder that was used more than once. By default the latest.
    max_bytes
        The most memory that the contents may take. None lifts the limit.

    Raises
    ------
    TraceFileError
        If it is damaged, is no trace, comes from a newer loaderlens, or is larger than `max_bytes`.
    """
    recordings = _read(path, run, max_bytes)
    if loader is not None:
        return Trace(with_partners(recordings, require_loader_number(loader, len(recordings))))
    if len(recordings) == 1:
        return Trace(recordings[0])

    from loaderlens.record.folder.reader import with_gaps

    chosen = busiest(recordings)
    others = [f"{n}: {describe_loader(each)}" for n, each in enumerate(recordings) if n != chosen]
    if len(others) > _MOST_NAMED:
        others[_MOST_NAMED:] = [f"{len(others) - _MOST_NAMED} more"]
    gap = Gap(
        f"The folder holds {len(recordings)} loaders, and this is number {chosen}, which fetched "
        f"the most. Left out: {'; '.join(others)}.",
        "Choose with `load(folder, loader=N)`, or open all with `load_all(folder)`.",
    )
    warnings.warn(f"{gap.message} {gap.advice}", stacklevel=2)
    return Trace(with_gaps([recordings[chosen]], [gap]))


def load_all(
    path: str | os.PathLike[str],
    *,
    run: int | None = None,
    max_bytes: int | None = MAX_UNPACKED_BYTES,
) -> list[Trace]:
    """Like `load`, but one Trace for each loader, in order of first use."""
    return traces_of(_read(path, run, max_bytes))


def busiest(recordings: list[Recording]) -> int:
    """The place of the one with the most samples, or where none were seen, the most batches."""
    sizes = [(len(each.samples), len(each.fetches)) for each in recordings]
    return sizes.index(max(sizes))


def describe_loader(recording: Recording) -> str:
    """``train, Photos at train.py:42, 120 batches``."""
    place = f" at {recording.site}" if recording.site else ""
    parts = name_of(recording), recording.settings.dataset + place
    return ", ".join([*filter(None, parts), counted(recording.delivered_batches, "batch")])


def _read(path: str | os.PathLike[str], run: int | None, max_bytes: int | None) -> list[Recording]:
    if max_bytes is None:
        max_bytes = sys.maxsize
    elif not isinstance(max_bytes, Real):
        raise TypeError(f"max_bytes must be a number of bytes, or None, not {max_bytes!r}.")
    source = expanded(path)
    if not source.exists():
        raise FileNotFoundError(f"There is no trace at {source.absolute()}. Check the path.")
    if run is not None:
        require_whole("run", run)
    if source.is_dir():
        return _read_folder(source, run, max_bytes)
    if run is not None:
        raise ValueError(f"{source} is one saved trace, and has no runs to choose from.")
    return [load_recording(source, max_bytes)]


def _read_folder(folder: Path, run: int | None, max_bytes: int) -> list[Recording]:
    from loaderlens.record.folder.reader import read_run, with_gaps  # it imports torch

    runs = runs_in(folder) or [(1, folder)]  # one run's own folder will do too
    if run is not None and run not in dict(runs):
        numbers = ", ".join(str(number) for number, _ in runs)
        raise IndexError(f"There is no run {run} in {folder}. It has: {numbers}.")
    wanted = [each for each in runs if run in (None, each[0])]
    # A later start of the job may have failed before it iterated anything.
    number, chosen = next((each for each in wanted[::-1] if has_recordings(each[1])), wanted[-1])
    recordings = read_run(chosen, max_bytes)
    if not recordings:
        raise TraceFileError(
            f"{folder} holds no recording that can be read. Pass the folder that was given to "
            "`watch` or to `loaderlens run -o`, once the job has begun to iterate a loader."
        )
    if run is None and latest_start_is_empty(folder):
        gap = Gap(
            f"The folder's latest job has iterated no loader. This is the older run {number}.",
            f"If you mean that one, pass `run={number}`, or `--run {number}` on the command line.",
            hides_fetches=True,
        )
    elif len(wanted) > 1:
        gap = Gap(
            f"The folder holds {len(runs)} runs, and this is run {number}, the latest.",
            "Open another with `load(folder, run=N)`, or `--run N` on the command line.",
        )
    else:
        return recordings
    return [with_gaps([each], [gap]) for each in recordings]
