"""The picture of one batch's collation: samples on the left, the batch on the right."""

from loaderlens.collation.story import tell
from loaderlens.model.recording import Recording
from loaderlens.render.collation.html import scene_html
from loaderlens.render.collation.scene import compose, told_steps
from loaderlens.render.collation.text import scene_text


def collation_html(
    recording: Recording,
    fetch: int,
    *,
    step: int | None = None,
    selected_position: int | None = None,
    selected_field: str | None = None,
) -> str:
    """A fragment of static HTML, styled by `render.theme.stylesheet`.

    `step` counts from 0, and shows the story up to and including that step. Samples carry
    ``data-position``, and fields ``data-field``.
    """
    scene = compose(tell(recording, fetch), selected_position, selected_field)
    return scene_html(scene, step, selected_position, selected_field)


def count_steps(recording: Recording, fetch: int) -> int:
    """How many steps `collation_html` can go through."""
    return len(told_steps(tell(recording, fetch))[0])


def collation_text(recording: Recording, fetch: int) -> str:
    """The picture's twin for a terminal."""
    return scene_text(compose(tell(recording, fetch)))
