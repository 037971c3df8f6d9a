"""Reads a recorded error or stack, to quote its message and the user's last line."""

import re

from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.text import clip

_FRAME = re.compile(r'File "([^"\n]+)", line (\d+),? in ([^\n]+)(?:\n {4}(\S[^\n]*))?')
_NOT_THE_USERS = re.compile(r"(site|dist)-packages|[/\\]lib[/\\]python\d|[/\\]Lib[/\\]|^<frozen")
_MACHINERY = re.compile(r"loaderlens[/\\](record|api|collation)[/\\]|torch[/\\]utils[/\\]data[/\\]")


def last_line(frames: str) -> str:
    """A sentence, after a space, on where the user's own code stood; empty if that is unknown."""
    found = _FRAME.findall(frames)
    if "most recent call first" in frames:
        found.reverse()
    found = [frame for frame in found if not _MACHINERY.search(frame[0])]
    own = [frame for frame in found if not _NOT_THE_USERS.search(frame[0])] or found
    if not own:
        return ""
    path, line, function, source = own[-1]
    file = re.split(r"[/\\]", path)[-1]
    # A notebook cell's file has a number for a name, which would tell the reader nothing.
    where = "" if file.removesuffix(".py").isdecimal() else f" of {file}"
    code = f": `{clip(source.replace('`', chr(39)), 100)}`" if source else ""
    return f" The last line to run was line {line}{where}, in `{function.strip()}`{code}."


def unwrapped(error: ErrorInfo) -> ErrorInfo:
    """The original of an error that torch sent from a worker, with its traceback in the text."""
    _, relayed, original = error.message.partition("Original Traceback (most recent call last):")
    ending = re.search(rf"^[\w.]*{re.escape(error.type_name)}(?:: (.*))?", original, re.M | re.S)
    if not (relayed and ending):
        return error
    return ErrorInfo(error.type_name, ending[1] or "", original[: ending.start()])


def quote_error(error: ErrorInfo) -> str:
    text = unwrapped(error).message.strip()
    return f'`{error.type_name}` ("{clip(text, 300)}")' if text else f"`{error.type_name}`"
