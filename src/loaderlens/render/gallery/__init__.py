"""An example's story, and the traces of its two loaders side by side."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.render.epoch_view import leading_epoch
from loaderlens.render.markup import render
from loaderlens.render.pictures import Pictures
from loaderlens.render.shapes import shapes_html
from loaderlens.render.verdict import verdict_html
from loaderlens.render.workers import workers_html


def story_html(example: Any) -> Markup:
    """What you would notice, why, the remedy and the source of an `Example`."""
    return render("gallery/story.html", example=example)


def sides_html(
    recordings: Sequence[Recording], findings: Sequence[Sequence[Finding]], changes: Markup
) -> Markup:
    """The broken loader on the left and the fixed one on the right, above their comparison."""
    sides = [_side(*pair) for pair in zip(recordings, findings, strict=True)]
    return render("gallery/sides.html", sides=sides, changes=changes)


def _side(recording: Recording, findings: Sequence[Finding]) -> dict[str, str]:
    side: dict[str, str] = {"verdict": verdict_html(recording, findings, unfolded=0)}
    if epoch := leading_epoch(recording):
        pictures = Pictures(recording, epoch)
        side["where"] = pictures.view.name
        side["workers"] = workers_html(pictures.workers)
        side["shapes"] = shapes_html(pictures.shapes)
    return side
