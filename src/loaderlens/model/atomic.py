"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path, example: str) -> Iterator[BinaryIO]:
    """Write beside `path` and rename, so that a failure leaves any earlier file as it was."""
    path = path.expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file, such as {path / example}.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: make the folder {path.parent} first.")
    path = path.resolve()
    draft = path.with_name(f".loaderlens-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
