"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from loaderlens.model.paths import expanded


@contextmanager
def replacing(path: Path, example: str) -> Iterator[BinaryIO]:
    """Write beside `path` and rename, so that a failure leaves any earlier file as it was.

    `example` is a file name to suggest to someone who named a folder.
    """
    path = expanded(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file, such as {path / example}.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: make the folder {path.parent} first.")
    if path.exists() and not path.is_file():
        # Renaming would put a plain file in the place of a pipe or a device, such as /dev/stdout.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    draft = path.with_name(f".loaderlens-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # there may be no earlier file whose permissions to keep
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None  # the draft is ours alone
    finally:
        with suppress(OSError):
            draft.unlink()
