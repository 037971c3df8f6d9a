"""Reads a folder that `watch` recorded in, also while the job runs or after it was killed.

The layout is ``rank-R-NAME/loader-L/pass-P/``. NAME keeps two processes from sharing files.
"""

import re
from pathlib import Path

from loaderlens.model.errors import TraceFileError
from loaderlens.model.integrity import check_references
from loaderlens.model.merge import empty_recording, merge
from loaderlens.model.recording import Recording
from loaderlens.record import gaps
from loaderlens.record import spool_format as at
from loaderlens.record.assemble import PassFiles, assemble
from loaderlens.record.spool_reader import read_bytes


def numbered(folder: Path, prefix: str) -> list[tuple[int, Path]]:
    """The subfolders named ``prefix-N``, in order of N."""
    matches = ((re.match(rf"{prefix}-(\d+)", path.name), path) for path in folder.iterdir())
    return sorted((int(match[1]), path) for match, path in matches if match and path.is_dir())


def read_loader(folder: Path) -> Recording | None:
    """One loader on one rank, or None if none of its passes can be read."""
    parts: list[Recording] = []
    unreadable = []
    for _, path in numbered(folder, "pass"):
        _refuse_newer(path)
        try:
            part = assemble(PassFiles.read(path), len(parts))
            if part is not None:
                check_references(part)
        except (ValueError, IndexError, OverflowError):
            part = None
        if part is None:
            unreadable.append(gaps.damaged(f"{path.name}/{at.LOOP}"))
        else:
            parts.append(part)
    return merge([*parts, empty_recording(parts[0].about, unreadable)]) if parts else None


def read_folder(folder: Path) -> list[Recording]:
    """Each loader, in order of first use, with its ranks joined."""
    by_loader: dict[int, list[Recording]] = {}
    for _, rank_folder in numbered(folder, "rank"):
        for number, loader_folder in numbered(rank_folder, "loader"):
            if (recording := read_loader(loader_folder)) is not None:
                by_loader.setdefault(number, []).append(recording)
    if not by_loader:
        raise TraceFileError(
            f"{folder} holds no recording that can be read. Pass the folder that was given to "
            "`watch` or to `loaderlens run -o`, once the job has begun to iterate a loader."
        )
    return [merge(ranks) for _, ranks in sorted(by_loader.items())]


def _refuse_newer(path: Path) -> None:
    first_line = read_bytes(path / f"{at.LOOP}.events", size=1 << 12)
    version = at.version_of(first_line)
    if version is not None and version > at.SPOOL_VERSION:
        raise TraceFileError(
            f"{path} was recorded by a newer loaderlens, in folder version {version}; this one "
            f"reads up to {at.SPOOL_VERSION}. Upgrade loaderlens to open it."
        )
