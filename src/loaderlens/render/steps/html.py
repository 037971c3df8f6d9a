"""An inspected fetch as HTML: the whole table, and one step close up."""

from collections.abc import Sequence

from markupsafe import Markup

from loaderlens.analysis.inspections import leaves
from loaderlens.model.finding import Finding
from loaderlens.model.steps import InspectedFetch, Parameter
from loaderlens.model.text import clip
from loaderlens.render.findings import findings_html
from loaderlens.render.markup import render
from loaderlens.render.steps import rows as wording
from loaderlens.render.steps.rows import MAX_FIELDS, Row


def steps_html(fetch: InspectedFetch, findings: Sequence[Finding], note: str = "") -> Markup:
    """The verdict, the steps and the sample. `note` says where the fetch came from."""
    rows = wording.few_rows(fetch, wording.all_rows(fetch, findings))
    return heading_html(fetch, findings, note) + table_html(fetch, rows)


def heading_html(fetch: InspectedFetch, findings: Sequence[Finding], note: str = "") -> Markup:
    return render(
        "steps/heading.html",
        title=wording.title(fetch),
        headline=list(filter(None, [*wording.headline(fetch, findings), note])),
        findings=findings_html(findings),
        error=fetch.error,
        message=clip(fetch.error.message, 2000) if fetch.error else "",
    )


def table_html(fetch: InspectedFetch, rows: list[Row], selected: int | None = None) -> Markup:
    """`selected` is a place in the fetch's steps."""
    fields = wording.field_cells(fetch)
    return render(
        "steps/table.html",
        rows=rows,
        selected=selected,
        fields=fields,
        more_fields=len(fetch.fields) - len(fields),
        caveats=wording.caveats(fetch, len(rows)),
    )


def close_up_html(fetch: InspectedFetch, row: Row) -> Markup:
    """All that went into one step, beside all that came out."""
    step = fetch.steps[row.number]
    return render(
        "steps/close_up.html",
        row=row,
        parameters=", ".join(f"{k}={_parameter(v)}" for k, v in step.parameters.items()),
        inputs=wording.cells_of(fetch, leaves(fetch, step.inputs))[:MAX_FIELDS],
        outputs=wording.cells_of(fetch, leaves(fetch, step.outputs))[:MAX_FIELDS],
    )


def _parameter(value: Parameter) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_parameter, value))})"
    return f"{value:.4g}" if isinstance(value, float) else repr(value)
