"""Keeps the recorder's frames out of the user's tracebacks and warnings, and describes errors."""

import copy
import traceback
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

import torch

import loaderlens
from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.errors import RecordedError
from loaderlens.model.resource_errors import known_phrase
from loaderlens.model.text import clip, safe_str

Function = TypeVar("Function", bound=Callable[..., Any])

# When `warnings.warn` counts its stacklevel it passes over frames whose file name holds both of
# these words. That is the only way for a frame between caller and callee to leave a warning's
# location, and so its filters, as they were.
HIDDEN_FILE = "<loaderlens, passed over like importlib._bootstrap>"
OUTERMOST_IN_WORKER = " in run_worker\n"

MAX_ERROR_TEXT = 20_000
WITHHELD = "(text withheld: it may quote a sample, and values=False)"
_TORCH = Path(torch.__file__).parent
_TORCH_LOADER = (str(_TORCH / "utils" / "data"), str(_TORCH / "_utils.py"))
_PACKAGE = Path(loaderlens.__file__).parent
_OURS = (HIDDEN_FILE, *(str(_PACKAGE / part) for part in ("record", "run", "api")))


def hidden_frame(function: Function) -> Function:
    """Mark a function that stands between torch and the user's code."""
    function.__code__ = function.__code__.replace(co_filename=HIDDEN_FILE)
    return function


def drop_hidden_frames(error: BaseException) -> None:
    """Follow with a bare `raise`. A worker's traceback becomes part of the error's text."""
    kept: list[TracebackType] = []
    entry = error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_code.co_filename != HIDDEN_FILE:
            kept.append(entry)
        entry = entry.tb_next
    for earlier, later in zip(kept, [*kept[1:], None], strict=False):
        earlier.tb_next = later
    error.__traceback__ = kept[0] if kept else None


def describe_error(error: BaseException, *, values: bool) -> ErrorInfo:
    message = safe_str(error, MAX_ERROR_TEXT)
    if not values and message and not _raised_by_loader(error):
        message = f"{known_phrase(message)} {WITHHELD}".lstrip()
    return ErrorInfo(type(error).__name__, message, user_frames(error))


def user_frames(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_TORCH_LOADER + _OURS)]
    return safe_str("".join(traceback.format_list(own[-30:])), MAX_ERROR_TEXT)


def user_stack(dump: str) -> str:
    """A faulthandler dump, less the recorder's frames and those that a forked worker inherited."""
    if OUTERMOST_IN_WORKER in dump:
        dump = dump.rpartition(OUTERMOST_IN_WORKER)[0].rpartition("\n")[0]
    lines = [line for line in dump.splitlines() if not any(ours in line for ours in _OURS)]
    modules = "Extension modules:"
    return clip("\n".join(line for line in lines if not line.startswith(modules)).strip(), 8000)


def _raised_by_loader(error: BaseException) -> bool:
    """torch's loader and collation speak of types, shapes and keys, and not of contents."""
    frames = traceback.extract_tb(error.__traceback__)
    last = Path(frames[-1].filename) if frames else Path()
    quotes_values = isinstance(error, ValueError)
    own = last.name in ("dataloader.py", "collate.py", "signal_handling.py")
    return own and last.is_relative_to(_TORCH) and not quotes_values


def detached(error: BaseException) -> BaseException:
    """An equal exception that holds no frames, and so keeps no iterator or worker alive."""
    text = safe_str(error, MAX_ERROR_TEXT)
    try:
        twin = copy.copy(error)
        if twin is not error and safe_str(twin, MAX_ERROR_TEXT) == text:
            return twin
    except Exception:
        pass
    return RecordedError(text, type(error).__name__)
