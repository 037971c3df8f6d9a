"""An inspected fetch for a terminal."""

from collections.abc import Sequence

from loaderlens.model.finding import Finding
from loaderlens.model.steps import InspectedFetch
from loaderlens.model.text import clip, printable
from loaderlens.render.findings import findings_text
from loaderlens.render.steps import rows as wording
from loaderlens.render.steps.rows import Cell, Row

_MAX_LABEL = 64


def steps_text(fetch: InspectedFetch, findings: Sequence[Finding], note: str = "") -> str:
    rows = wording.few_rows(fetch, wording.all_rows(fetch, findings))
    top = [wording.title(fetch), *wording.headline(fetch, findings), note]
    table = [line for row in rows for line in _lines(row)]
    table += [
        ("      sample" if place == 0 else "", "", _cell_text(cell))
        for place, cell in enumerate(wording.field_cells(fetch))
    ]
    widths = [max((len(line[column]) for line in table), default=0) for column in (0, 1)]
    lines = [" · ".join(filter(None, top))]
    lines += [f"{a:{widths[0]}}  {b:>{widths[1]}}  {c}".rstrip() for a, b, c in table]
    lines += wording.caveats(fetch, len(rows))
    if fetch.error:
        lines.append(printable(f"{fetch.error.type_name}: {clip(fetch.error.message, 2000)}"))
    return "\n\n".join(filter(None, ["\n".join(lines), findings_text(findings)]))


def _lines(row: Row) -> list[tuple[str, str, str]]:
    label = clip(" ".join(row.label.split()), _MAX_LABEL)
    remarks = "".join(f" ({remark})" for remark in row.remarks)
    mark = "!" if row.problem else " "
    step = f"{row.line:>4}{mark} {'  ' * row.depth}{label}{remarks}"
    time = f"{row.time} {row.share:4.0%}" if row.time else ""
    values = [row.problem] if row.problem else []
    values += map(_cell_text, row.cells)
    if row.more_cells:
        values.append(f"and {row.more_cells} more")
    first, *others = values or [""]
    return [(step, time, first), *(("", "", other) for other in others)]


def _cell_text(cell: Cell) -> str:
    parts = [cell.name and f"{cell.name}:", cell.form, cell.contents and f" {cell.contents}"]
    remark = f"({cell.remark})" if cell.form and cell.remark else cell.remark
    return " ".join(filter(None, [*parts, remark]))
