"""What a cell shows for a trace: static HTML that needs no script or network, and a text twin."""

import textwrap

from loaderlens.analysis.analysis import Analysis
from loaderlens.render.collation import collation_text
from loaderlens.render.epoch_view import fetch_caption
from loaderlens.render.markup import framed, render
from loaderlens.render.pictures import captioned_collation, leading_pictures
from loaderlens.render.shapes import shapes_text
from loaderlens.render.verdict import verdict_html, verdict_text
from loaderlens.render.workers import workers_text


def summary_html(analysis: Analysis) -> str:
    """The verdict, then the pictures of the epoch that failed, or else of the first."""
    verdict = verdict_html(analysis)
    if (pictures := leading_pictures(analysis)) is None:
        return framed(verdict)
    fetch = pictures.view.first_interesting_fetch
    return framed(
        render(
            "templates/summary.html",
            verdict=verdict,
            epoch_name=pictures.view.name,
            overview=pictures.overview_html(),
            collation="" if fetch is None else captioned_collation(analysis, fetch),
        )
    )


def summary_text(analysis: Analysis) -> str:
    """The same for a terminal."""
    blocks = [verdict_text(analysis)]
    if pictures := leading_pictures(analysis):
        where = pictures.view.name and f" ({pictures.view.name})"
        sections = {
            f"Samples per worker{where}": workers_text(pictures.workers),
            f"Shape of each batch{where}": shapes_text(pictures.shapes),
            f"Time{where}": pictures.timeline.sentence,
        }
        if (fetch := pictures.view.first_interesting_fetch) is not None:
            title = f"Collation of {fetch_caption(analysis.recording, fetch)}"
            sections[title] = collation_text(analysis, fetch)
        blocks += [f"{title}\n{textwrap.indent(text, '  ')}" for title, text in sections.items()]
    return "\n\n".join(blocks)
