"""`load`: open a saved trace, or a folder that was recorded in."""

import os
from pathlib import Path

from loaderlens.api.trace import Trace
from loaderlens.model.storage import MAX_UNPACKED_BYTES, load_recording


def load(path: str | os.PathLike[str], *, max_bytes: int = MAX_UNPACKED_BYTES) -> Trace:
    """Open a file that `Trace.save` wrote, or a folder that `watch` recorded in.

    Nothing in it is run or unpickled.

    Raises
    ------
    TraceFileError
        If it is damaged, is no trace, comes from a newer loaderlens, or unpacks to more than
        `max_bytes`.
    """
    source = Path(path).expanduser()
    if not source.exists():
        raise FileNotFoundError(f"There is no trace at {source.absolute()}. Check the path.")
    if source.is_dir():
        from loaderlens.record.folder import read_folder

        return Trace(read_folder(source)[0])
    return Trace(load_recording(source, max_bytes))
