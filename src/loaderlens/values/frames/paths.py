"""The files that a failure names, and for a missing one, those that are nearly it."""

import difflib
import os
import re
import stat
from collections.abc import Iterable
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from loaderlens.model.credentials import is_secret
from loaderlens.model.failure import NamedPath
from loaderlens.model.text import clip
from loaderlens.values.summary import is_a

MAX_PATHS = 3
_MAX_ENTRIES = 5000
_MAX_COMPARED = 500
_LOOKS_LIKE_PATH = re.compile(r"[^\n\0]*([/\\][^\s\0][^\n\0]*|\w\.[A-Za-z]\w{0,4})\s*")


def named_paths(candidates: Iterable[tuple[str, Any]]) -> tuple[NamedPath, ...]:
    """Of these names and values, those that are paths. Parts of a longer one are left out."""
    texts: list[str] = []
    for name, value in candidates:
        text = _path_text(value)
        if text and not is_secret(text, name) and text not in texts:
            texts.append(text)
    whole = [text for text in texts if not any(text in other != text for other in texts)]
    return tuple(_look_at(text) for text in whole[:MAX_PATHS])


def _path_text(value: Any) -> str:
    if is_a(value, PurePath):
        return PurePath.__str__(value)
    if not is_a(value, str) or str.__len__(value) > 1000:
        return ""
    text = str.__str__(value)
    return text if "://" not in text and _LOOKS_LIKE_PATH.fullmatch(text) else ""


def _look_at(text: str) -> NamedPath:
    shown = clip(text, 1000)
    try:
        status = Path(text).stat()
    except (OSError, ValueError):
        path = Path(text).absolute()
        folder = next((each for each in path.parents if os.path.isdir(each)), path)  # noqa: PTH112
        near = tuple(clip(str(each), 1000) for each in _near(path, folder))
        return NamedPath(shown, "missing", folder=clip(str(folder), 1000), near=near)
    if stat.S_ISDIR(status.st_mode):
        return NamedPath(shown, "folder")
    return NamedPath(shown, "file", size=status.st_size)


def _near(path: Path, folder: Path) -> list[Path]:
    """Mend the first part that is missing. Another number is another file, and no near match."""
    if folder == path:
        return []
    wanted, *rest = path.relative_to(folder).parts
    try:
        with os.scandir(folder) as entries:
            names = sorted(entry.name for entry in islice(entries, _MAX_ENTRIES))
    except OSError:
        return []
    numbers = _numbers(wanted)
    names = [name for name in names if _numbers(name) == numbers][:_MAX_COMPARED]
    same_stem = [name for name in names if _stem(name) == _stem(wanted)]
    alike = same_stem or difflib.get_close_matches(wanted, names, cutoff=0.8)
    mended = [folder.joinpath(name, *rest) for name in alike]
    if not mended and rest:  # a folder too many
        mended = [folder.joinpath(*rest)]
    return [each for each in mended if os.path.exists(each)][:3]  # noqa: PTH110


def _stem(name: str) -> str:
    return name.strip().casefold().partition(".")[0]


def _numbers(name: str) -> list[str]:
    return [digits.lstrip("0") for digits in re.findall(r"\d+", _stem(name))]
