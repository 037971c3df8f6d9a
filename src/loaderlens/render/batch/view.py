"""A batch as HTML and as text: the verdict, a line for each field, and then the samples."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from loaderlens.model.finding import Finding
from loaderlens.render.batch.contents import Card, FieldLine
from loaderlens.render.batch.tokens import Piece
from loaderlens.render.findings import findings_html, findings_text
from loaderlens.render.markup import render

_WIDTH = 96
_PLAIN_STATES = {"masked": "~{}~", "learned": "_{}_"}
_MEANINGS = {
    "learned": "has a label, which stands below it if it differs",
    "plain": "has no label, so it adds nothing to the loss",
    "masked": "masked out",
}


@dataclass
class BatchView:
    """`exact` is None if nothing was replayed. `indices` are by position."""

    title: str
    exact: bool | None = None
    verdict: str = ""
    remarks: list[str] = field(default_factory=list)
    error: str = ""
    lines: Sequence[FieldLine] = ()
    cards: Sequence[Card] = ()
    is_table: bool = False
    has_token_labels: bool = False
    indices: dict[int, str] = field(default_factory=dict)
    footnotes: list[str] = field(default_factory=list)

    @property
    def token_legend(self) -> dict[str, str]:
        states = {p.state for card in self.cards for _, pieces in card.texts for p in pieces}
        if not self.has_token_labels:
            states.discard("plain")
        return {state: meaning for state, meaning in _MEANINGS.items() if state in states}


def batch_html(view: BatchView, findings: Sequence[Finding]) -> Markup:
    return render(
        "batch/batch.html",
        view=view,
        findings=findings_html(findings, unfolded=1),
        has_faults=any(finding.severity != "note" for finding in findings),
    )


def batch_text(view: BatchView, findings: Sequence[Finding]) -> str:
    head = [" · ".join(filter(None, [view.title, view.verdict])), *view.remarks]
    legend = [
        f"{_PLAIN_STATES.get(state, '{}').format('token')}: {meaning.replace('below', 'after')}"
        for state, meaning in view.token_legend.items()
    ]
    if view.is_table and view.cards:
        names = ["position", "index", *(name for name, _ in view.cards[0].cells), ""]
        samples = _aligned([names, *(_row(view, card) for card in view.cards)])
    else:
        samples = "\n".join(_card_text(view, card) for card in view.cards)
    blocks = [
        "\n".join(textwrap.fill(line, _WIDTH) for line in head),
        view.error,
        findings_text(findings),
        _aligned(view.lines),
        samples,
        "\n".join(textwrap.fill(line, _WIDTH) for line in [*legend, *view.footnotes]),
    ]
    return "\n\n".join(filter(None, blocks))


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _row(view: BatchView, card: Card) -> list[str]:
    cells = (" ".join(texts).replace("\n", "↵") for _, texts in card.cells)
    marks = " ".join(f"! {mark}" for mark in card.marks)
    return [str(card.position), view.indices.get(card.position, ""), *cells, marks]


def _card_text(view: BatchView, card: Card) -> str:
    parts = [f"index {view.indices[card.position]}"] if view.indices else []
    for panel in card.panels:
        boxes = [tag.text or "?" for tag in panel.tags if tag.width]
        parts.append(panel.caption + (f" with boxes ({', '.join(boxes)})" if boxes else ""))
    parts += [signal.caption for signal in card.signals]
    parts += [f"{name} {' '.join(texts)}" for name, texts in card.cells]
    parts += [f"! {mark}" for mark in card.marks]
    lines = [f"{card.position:>4}  {' · '.join(parts)}"]
    for name, pieces in card.texts:
        text = " ".join([name, *map(_piece_text, pieces)])
        lines.append(textwrap.indent(textwrap.fill(text, _WIDTH - 6), " " * 6))
    return "\n".join(lines)


def _piece_text(piece: Piece) -> str:
    text = _PLAIN_STATES.get(piece.state, "{}").format(piece.text)
    if piece.label:
        text += f"→{piece.label}"
    return f"{text}×{piece.repeats}" if piece.repeats > 1 else text
