"""Paths as users type them."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """The path with a leading ``~`` or ``~user`` replaced by that home folder."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise FileNotFoundError(
            f"{path} starts at the home folder {Path(path).parts[0]}, and there is none. For your "
            f"own, start with ~/. For a name that begins with a tilde, write {Path.cwd() / path}."
        ) from None
