"""Two traces side by side: a verdict, a table and a picture, as HTML and as text."""

import textwrap

from markupsafe import Markup

from loaderlens.analysis.comparison import Difference
from loaderlens.render.comparison.picture import draw_order
from loaderlens.render.comparison.rows import comparison_rows
from loaderlens.render.comparison.wording import headline, notes
from loaderlens.render.markup import render
from loaderlens.text.grammar import counted

MAX_ROWS = 60
OPEN_ROWS = 6


def comparison_html(difference: Difference, *, only_changes: bool = False) -> Markup:
    """A fragment. `only_changes` leaves out the rows that are the same, and folds many."""
    rows = [row for row in comparison_rows(difference) if row.tone or not only_changes]
    return render(
        "comparison/comparison.html",
        names=[side.name for side in difference.sides],
        headline=[] if only_changes else headline(difference),
        rows=rows[:MAX_ROWS],
        folded=only_changes and len(rows) > OPEN_ROWS,
        left_out=max(len(rows) - MAX_ROWS, 0),
        picture=draw_order(difference),
        notes=notes(difference),
    )


def comparison_text(difference: Difference) -> str:
    rows = comparison_rows(difference)
    cells = [("", difference.before.name, difference.after.name, "")]
    cells += [(row.subject, row.before, row.after, row.change) for row in rows[:MAX_ROWS]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
    if len(rows) > MAX_ROWS:
        lines.append(f"{counted(len(rows) - MAX_ROWS, 'more row')} in `.table`.")
    title = f"{difference.before.name} → {difference.after.name}: "
    blocks = [title + " · ".join(headline(difference)), "\n".join(lines)]
    return "\n\n".join(blocks + [textwrap.fill(note, 96) for note in notes(difference)])
