"""Finds the errors that a post quotes, and tells whether a run raised one of them."""

import re
import tomllib
from functools import cache
from pathlib import Path
from string import Template
from typing import Literal, NamedTuple

EXCEPTION = re.compile(
    r"(?:\w{1,30}\.){0,5}(?P<type>(?:[A-Z]\w{0,40})?(?:Error|Exception)|StopIteration)"
    r"(?: ?: *(?P<message>.*)|$)"
)
Likeness = Literal["exact", "numbers", "none"]
"""``numbers``: the same words, with other numbers."""

_ENOUGH_TO_KNOW = 30
_INCIDENTAL = re.compile(
    r"0x[0-9a-f]+|at entry \d+|\(pid.*?\)|_\w+DataLoaderIter|__main__\.|\. did you mean.*"
    r"| at (/|[a-z]:\\)\S+|, got \d+(?=\))|np\.int64|[\"'`“”‘’*()]",
    re.IGNORECASE,
)


class Raised(NamedTuple):
    """`type_name` is empty where a post gives only the words."""

    type_name: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, self))


class KnownError(NamedTuple):
    """An entry of ``known_errors.toml``, which describes the fields."""

    wordings: list[str]
    example: str
    code: str
    defaults: dict[str, str] = {}  # noqa: RUF012
    any_numbers: bool = False

    def values_in(self, error: Raised) -> dict[str, str] | None:
        text = re.sub('[‘’“”"]', "'", str(error))
        match = next(filter(None, (re.search(each, text) for each in self.wordings)), None)
        return match and {name: value for name, value in match.groupdict().items() if value}

    def script(self, error: Raised) -> str:
        """Only what the patterns let through comes from the post: numbers and plain words."""
        return Template(self.code).substitute(self.defaults | (self.values_in(error) or {}))


@cache
def known_errors() -> dict[str, KnownError]:
    table = tomllib.loads(Path(__file__).with_name("known_errors.toml").read_text("utf-8"))
    return {name: KnownError(**entry) for name, entry in table.items()}


def known(error: Raised) -> KnownError | None:
    entries = known_errors().values()
    return next((each for each in entries if each.values_in(error) is not None), None)


def errors_in(traceback: str, said: str) -> list[Raised]:
    """Those of tracebacks first, and of one error the fullest quotation."""
    found: list[Raised] = []
    for line in [*traceback.split("\n"), *said.split("\n")]:
        line = line.strip(" *`#>")
        match = EXCEPTION.search(line)
        if match and match["type"] == "Error":  # a label, as in "Error: TypeError: ..."
            match = EXCEPTION.search(line, match.end("type"))
        if match and (match["message"] or match.start() == 0):
            message = re.split(r"`(?:[ .,]|$)(?<!\w` )|``", match["message"] or "")[0]
            if line[: match.start()].endswith(("`", '"', "“")):
                message = re.split('[`"”]', message)[0]
            error = Raised(match["type"], message.strip())
        elif known(Raised("", line)):
            error = Raised("", line)
        else:
            continue
        is_wrapper = re.match(r"Caught \w+ in |Traceback \(most", error.message)
        is_repeat = any(
            _plain(error.message) in _plain(each.message) or (known(each) or 0) == known(error)
            for each in found
        )
        if not (is_wrapper or is_repeat):
            found.append(error)
    return found[:10]


def is_quoted(ours: Raised, said: str) -> bool:
    """Whether a post has all the words of an error, though not its class."""
    words = _plain(ours.message)
    return len(words) >= _ENOUGH_TO_KNOW and f" {words} " in f" {_plain(said)} "


def innermost(type_name: str, message: str) -> Raised:
    """A worker's error holds its whole traceback, of which the last exception counts."""
    if re.match(r"'?Caught \w+ in ", message):
        message = message.rpartition(f"{type_name}: ")[2] if f"{type_name}: " in message else ""
    return Raised(type_name, message.strip().split("\n")[0])


def likeness(posted: Raised, ours: Raised) -> Likeness:
    entry = known(posted)
    if entry is not None and (got := entry.values_in(ours)) is not None:
        # torch has reworded it, or words it otherwise in a worker.
        wanted = entry.values_in(posted) or {}
        pairs = [(_plain(wanted[name]), _plain(got[name])) for name in wanted.keys() & got.keys()]
        if any(_masked(theirs) != _masked(own) for theirs, own in pairs):
            return "none"
        if {"first", "other"} <= wanted.keys() & got.keys() and _axes(wanted) != _axes(got):
            return "numbers"
        is_exact = entry.any_numbers or all(theirs == own for theirs, own in pairs)
        return "exact" if is_exact else "numbers"
    if posted.type_name != ours.type_name:
        return "none"
    theirs, own = _plain(posted.message), _plain(ours.message)
    if _agree(theirs, own):
        return "exact"
    return "numbers" if _agree(_masked(theirs), _masked(own)) else "none"


def _axes(shapes: dict[str, str]) -> list[bool]:
    """Along which axes two shapes agree. Images differ in size or in channels for other reasons."""
    first, other = shapes["first"].split(","), shapes["other"].split(",")
    return [one == two for one, two in zip(first, other, strict=False)]


def _agree(theirs: str, own: str) -> bool:
    """A quotation may be cut short, or run on into its sentence."""
    shorter, longer = sorted([theirs, own], key=len)
    is_long = len(shorter) >= _ENOUGH_TO_KNOW
    return shorter == longer or (is_long and longer.startswith(f"{shorter} "))


def _plain(message: str) -> str:
    # Without a GPU, `.cuda()` is run as `.to("cpu")`.
    message = re.sub(r"attribute (.?)cuda\b", r"attribute \1to", message)
    return " ".join(re.findall(r"-?\w+", _INCIDENTAL.sub(" ", message).lower()))


def _masked(message: str) -> str:
    return re.sub(r"(?<![a-wyz\d])\d+", "0", message)
