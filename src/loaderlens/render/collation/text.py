"""A scene as plain text."""

import textwrap

from loaderlens.render.collation.batch_side import Row
from loaderlens.render.collation.scene import Scene

WIDTH = 96


def scene_text(scene: Scene) -> str:
    samples = [["", *_between([""] * len(scene.marks), scene.headings)]] * any(scene.headings)
    for line in scene.lines:
        values = _between(scene.marks, [cell.text for cell in line.cells]) if line.cells else []
        samples.append([line.name + " !" * line.odd, *values])
    batch = [[row.name, row.caption, _values(row)] for row in scene.rows]
    steps = [
        f"{number}. {told.names}: {told.first.before} → {told.first.after}; "
        f"{'FAILS: ' * bool(told.first.fault)}{told.first.text}"
        for number, told in enumerate(scene.told, start=1)
    ]
    error = [f"The error itself: {scene.error}"] * bool(scene.error)
    blocks = [
        [f"{scene.samples_title}  {scene.samples_caption}", *_table(samples, " ")],
        [f"{scene.batch_title}  {scene.batch_caption}", *_table(batch, "  ")],
        [
            textwrap.fill(line, WIDTH, subsequent_indent="   ")
            for line in steps + error + scene.notes
        ],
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
