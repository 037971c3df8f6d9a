"""The picture of one batch's collation: samples on the left, the batch on the right."""

from loaderlens.analysis.analysis import Analysis
from loaderlens.collation.batch import explain_batch
from loaderlens.render.collation.html import picture_html
from loaderlens.render.collation.picture import compose, shown_steps
from loaderlens.render.collation.text import picture_text


def collation_html(
    analysis: Analysis,
    fetch: int,
    *,
    step: int | None = None,
    selected_position: int | None = None,
    selected_field: str | None = None,
) -> str:
    """A fragment of static HTML, styled by `render.theme.stylesheet`.

    `step` counts from 0, and shows the batch as it is after that step. Samples carry
    ``data-position``, and fields ``data-field``.
    """
    picture = compose(explain_batch(analysis, fetch), selected_position, selected_field)
    return picture_html(picture, step, selected_position, selected_field)


def count_steps(analysis: Analysis, fetch: int) -> int:
    """How many steps `collation_html` can go through."""
    return len(shown_steps(explain_batch(analysis, fetch))[0])


def collation_text(analysis: Analysis, fetch: int) -> str:
    """The picture's twin for a terminal."""
    return picture_text(compose(explain_batch(analysis, fetch)))
