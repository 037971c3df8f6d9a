"""A broken and a fixed loader for every kind of finding, to list, run and read.

>>> from loaderlens import examples
>>> example = examples.get("duplicated-stream")
>>> print(example.source)  # doctest: +SKIP
>>> example.run().findings[0].kind
'duplicated-stream'
"""

import difflib

from loaderlens.examples.example import Example
from loaderlens.examples.families import FAMILIES

__all__ = ["Example", "families", "get", "kinds"]


def kinds() -> list[str]:
    """The name of every kind of finding."""
    return [kind for family in FAMILIES.values() for kind in family]


def families() -> dict[str, list[str]]:
    """The kinds, grouped under headings such as ``"Collation"``."""
    return {name: list(family) for name, family in FAMILIES.items()}


def get(kind: str) -> Example:
    """The example for one kind of finding.

    Parameters
    ----------
    kind
        One of `kinds`, as in ``Finding.kind``.

    Raises
    ------
    KeyError
        If there is no such kind.
    """
    for name, family in FAMILIES.items():
        if isinstance(kind, str) and kind in family:
            return Example(kind, name, family[kind])
    close = difflib.get_close_matches(str(kind), kinds(), n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    raise KeyError(f"There is no example for {kind!r}.{guess} examples.kinds() lists them all.")
