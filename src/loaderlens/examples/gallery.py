"""`gallery`: any of the examples, broken beside fixed."""

import warnings
from collections.abc import Callable

from loaderlens import examples
from loaderlens.api.comparison import Comparison, compare
from loaderlens.api.playground_copies import seeded
from loaderlens.widgets.gallery import SIDES, Gallery, Shelf


def gallery(kind: str = "duplicated-stream") -> Gallery:
    """Menus for `loaderlens.examples`. Each choice runs a broken loader and its fixed twin.

    The global random generators are left as they were.

    Parameters
    ----------
    kind
        The example to start with: one of ``examples.kinds()``, as in ``Finding.kind``.

    Raises
    ------
    KeyError
        If there is no such kind.

    Examples
    --------
    >>> shown = loaderlens.gallery("ragged-tensors")  # doctest: +SKIP
    >>> shown.select("float64")  # doctest: +SKIP
    >>> shown.comparison.fixed  # doctest: +SKIP
    ['float64']
    """
    first = examples.get(kind)
    return Gallery(Shelf(examples.families(), examples.get, _run_both), first.kind)


def _run_both(example: examples.Example, outdated: Callable[[], bool]) -> Comparison | None:
    traces = []
    for side in SIDES:
        if outdated():
            return None
        # Some examples make torch warn. From a menu, that would land in another cell's output.
        with seeded(0), warnings.catch_warnings(action="ignore"):
            traces.append(example.run(fixed=side == "fixed"))
    return compare(*traces, names=SIDES)
