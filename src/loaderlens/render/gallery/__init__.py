"""The traces of an example's two loaders side by side."""

from collections.abc import Sequence

from markupsafe import Markup

from loaderlens.analysis.analysis import Analysis
from loaderlens.render.markup import render
from loaderlens.render.pictures import leading_pictures
from loaderlens.render.shapes import shapes_html
from loaderlens.render.verdict import verdict_html
from loaderlens.render.workers import workers_html


def sides_html(sides: Sequence[Analysis], changes: Markup) -> Markup:
    """The broken loader on the left and the fixed one on the right, above their comparison."""
    return render("gallery/sides.html", sides=list(map(_side, sides)), changes=changes)


def _side(analysis: Analysis) -> dict[str, str]:
    side: dict[str, str] = {"verdict": verdict_html(analysis, unfolded=0, routine_notes=True)}
    if pictures := leading_pictures(analysis):
        side["where"] = pictures.view.name
        side["workers"] = workers_html(pictures.workers)
        side["shapes"] = shapes_html(pictures.shapes)
    return side
