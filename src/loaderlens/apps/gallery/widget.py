"""The gallery: pick an example, and see its broken loader beside its fixed one."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets

from loaderlens import examples
from loaderlens.api.comparison import Comparison, compare
from loaderlens.apps.panel import ControlPanel, classed, close_all, problem_html, themed
from loaderlens.explorer.widget import Explorer
from loaderlens.render.comparison import comparison_html
from loaderlens.render.gallery import sides_html, story_html
from loaderlens.values.rng import seeded

SIDES = ("broken", "fixed")


@dataclass(frozen=True)
class Shelf:
    """The catalogue, and how to run it.

    `get` gives a kind's example, or raises a KeyError that suggests another. `run` traces both of
    an example's loaders and returns their `Comparison`, or None once its second argument says
    that nobody wants the result.
    """

    families: Mapping[str, Sequence[str]]
    get: Callable[[str], Any]
    run: Callable[[Any, Callable[[], bool]], Any]


class Gallery(ControlPanel):
    """Runs both loaders of the chosen example, and shows them side by side.

    Attributes
    ----------
    controls : dict
        The ipywidgets menus, ``"family"`` and ``"kind"``.
    """

    _opened_by = "gallery"

    def __init__(self, shelf: Shelf, kind: str) -> None:
        super().__init__()
        self.add_class("ll-gallery")
        self._shelf = shelf
        self._comparison: Any = None
        self._explorer: Explorer | None = None
        self._story, self._report = ipywidgets.HTML(), ipywidgets.HTML()
        self._side = ipywidgets.ToggleButtons(
            options=[(f"Explore {side}()", side) for side in SIDES], style={"button_width": "11em"}
        )
        self._side.observe(lambda _change: self._explore(), "value")
        self.controls = {
            "family": ipywidgets.Dropdown(options=list(shelf.families), description="Family"),
            "kind": ipywidgets.Dropdown(description="Example"),
        }
        for name, control in self.controls.items():
            control.add_class(f"ll-set-{name}")
        bar = classed(ipywidgets.Box([*self.controls.values(), self._status]), "ll-controls")
        self._lay_out(bar, self._story)
        self.select(kind)

    def select(self, kind: str) -> None:
        """Choose an example by its kind, such as ``"ragged-tensors"``, and wait for its run."""
        self._require_open()
        self._move_controls({"family": self._shelf.get(kind).family})
        self._move_controls({"kind": kind})
        self._turns.now()

    @property
    def example(self) -> Any:
        """The chosen `Example`."""
        return self._shelf.get(self.controls["kind"].value)

    @property
    def comparison(self) -> Any:
        """The `Comparison` of the two loaders; None if they could not be run."""
        self._turns.catch_up()
        return self._comparison

    @property
    def broken(self) -> Any:
        """The `Trace` of the broken loader."""
        return self.comparison and self.comparison.before

    @property
    def fixed(self) -> Any:
        """The `Trace` of the fixed loader."""
        return self.comparison and self.comparison.after

    @property
    def explorer(self) -> Explorer | None:
        """The explorer of whichever of the two is chosen."""
        self._turns.catch_up()
        return self._explorer

    def close(self) -> None:
        """Remove the gallery from the notebook."""
        if self.comm is not None:
            close_all(self._side)  # not among the children after a failed run
        super().close()

    def __repr__(self) -> str:
        return f"<Gallery: {self.example.kind}, {self.example.title}>"

    def _follow_controls(self) -> None:
        kinds = self._shelf.families[self.controls["family"].value]
        if self.controls["kind"].value not in kinds:
            titles = [self._shelf.get(kind).title.replace("`", "") for kind in kinds]
            self._offer("kind", kinds, titles)
        self._story.value = themed(story_html(self.example))

    def _refresh(self) -> None:
        self._say("Running both loaders…", busy=True)
        try:
            comparison = self._shelf.run(self.example, lambda: self._turns.outdated)
        except (Exception, KeyboardInterrupt) as problem:
            self._show(None, problem_html("The example could not be run", problem), "Nothing ran.")
            return
        if not self._turns.outdated:
            changes = comparison_html(comparison.difference)
            report = sides_html(_recordings(comparison), comparison.findings, changes)
            self._show(comparison, themed(report), "")

    def _show(self, comparison: Any, report: str, status: str) -> None:
        self._comparison, self._report.value = comparison, report
        if self._side.value == SIDES[0]:
            self._explore()
        else:
            self._side.value = SIDES[0]  # its observer opens the explorer
        self._say(status, busy=self._turns.outdated)

    def _explore(self) -> None:
        earlier, self._explorer = self._explorer, None
        if comparison := self._comparison:
            side = SIDES.index(self._side.value)
            recording, findings = _recordings(comparison)[side], comparison.findings[side]
            self._explorer = Explorer(recording, findings, verdict=False)
        below = [self._side, self._explorer] if self._explorer else []
        self._result.children = [self._report, *below]
        self._retire(earlier)


def _recordings(comparison: Any) -> list[Any]:
    return [comparison.before.recording, comparison.after.recording]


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
