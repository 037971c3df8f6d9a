"""A broken and a fixed loader for every kind of finding, to list, run and read.

>>> from loaderlens import examples
>>> example = examples.get("duplicated-stream")
>>> print(example.source)  # doctest: +SKIP
>>> example.run().findings[0].kind
'duplicated-stream'
"""

import difflib

from loaderlens.examples.example import Example
from loaderlens.model.finding import Family
from loaderlens.rules.catalogue import KINDS

__all__ = ["Example", "families", "get", "kinds"]


def kinds() -> list[str]:
    """The name of every kind of finding that has an example."""
    return [kind for family in families().values() for kind in family]


def families() -> dict[str, list[str]]:
    """The kinds, grouped under headings such as ``"Collation"``."""
    grouped = {
        family.value: [
            kind.name for kind in KINDS.values() if kind.family is family and kind.example
        ]
        for family in Family
    }
    return {heading: names for heading, names in grouped.items() if names}


def get(kind: str) -> Example:
    """The example for one kind of finding.

    Parameters
    ----------
    kind
        One of `kinds`, as in ``Finding.kind``.

    Raises
    ------
    KeyError
        If there is no such kind, or it has no example.
    """
    if known := KINDS.get(str(kind)):
        if not known.example:
            raise KeyError(
                f"There is no example for {kind!r}, because it takes a scan, a GPU, a full "
                "`/dev/shm` or a library that loaderlens does not install. "
                "The finding's own message and fix say what is known."
            )
        severity = f"{known.severity} or error" if known.can_be_error else known.severity
        return Example(known.name, known.family.value, severity)
    close = difflib.get_close_matches(str(kind), kinds(), n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    raise KeyError(f"There is no example for {kind!r}.{guess} examples.kinds() lists them all.")
