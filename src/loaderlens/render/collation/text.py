"""The picture as plain text."""

import textwrap

from loaderlens.analysis.analysis import Analysis
from loaderlens.render.collation.batch_side import Row
from loaderlens.render.collation.picture import compose

WIDTH = 96


def collation_text(analysis: Analysis, fetch: int) -> str:
    picture = compose(analysis, fetch)
    headings = ["", *_between([""] * len(picture.marks), picture.headings)]
    samples = [headings] if any(picture.headings) else []
    for line in picture.lines:
        values = _between(picture.marks, [cell.text for cell in line.cells]) if line.cells else []
        samples.append([line.marked_name, *values])
    batch = [[row.name, row.caption, _values(row)] for row in picture.rows]
    steps = [
        f"{number}. {shown.names}: {shown.first.before} → {shown.first.after}; "
        f"{'FAILS: ' if shown.first.fault else ''}{shown.first.text}"
        for number, shown in enumerate(picture.steps, start=1)
    ]
    error = [f"The error itself: {picture.error}"] if picture.error else []
    words = steps + error + picture.notes
    blocks = [
        [f"{picture.samples_title}  {picture.samples_caption}", *_table(samples, " ")],
        [f"{picture.batch_title}  {picture.batch_caption}", *_table(batch, "  ")],
        [textwrap.fill(line, WIDTH, subsequent_indent="   ") for line in words],
    ]
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if block)


def _between(marks: list[str], texts: list[str]) -> list[str]:
    return [part for pair in zip(marks, [*texts, ""], strict=True) for part in pair]


def _values(row: Row) -> str:
    texts = [(cell.text or "image") if cell else "…" for cell in row.cells]
    return row.brackets[0] + (", " if row.brackets[0] else "  ").join(texts) + row.brackets[1]


def _table(rows: list[list[str]], gap: str) -> list[str]:
    count = max(map(len, rows), default=0)
    widths = [max(len(row[n]) for row in rows if n < len(row)) for n in range(count)]
    return [
        "  "
        + gap.join(text.ljust(width) for text, width in zip(row, widths, strict=False) if width)
        for row in rows
    ]
