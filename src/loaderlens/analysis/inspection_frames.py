"""The tables of steps: of one inspected fetch, and summed over several."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from loaderlens.analysis.inspections import leaves, shown_steps, step_name
from loaderlens.model.steps import InspectedFetch, Step

_STEP_COLUMNS = {
    "depth": "int64",
    "name": "string",
    "file": "string",
    "line": "Int64",
    "source": "string",
    "type": "string",
    "dtype": "string",
    "value_shape": "object",
    "minimum": "float64",
    "maximum": "float64",
    "duration": "float64",
    "random": "bool",
}
_TOTAL_COLUMNS = {
    "name": "string",
    "file": "string",
    "line": "Int64",
    "calls": "int64",
    "duration": "float64",
    "share": "float64",
}


def steps_frame(fetch: InspectedFetch) -> pd.DataFrame:
    rows = []
    for number in shown_steps(fetch):
        step = fetch.steps[number]
        own = {"source": step.source or None, "duration": step.duration, "random": step.random}
        depth = len(fetch.ancestors(number))
        rows.append({"depth": depth, **_place(step), **own, **_result(fetch, step)})
    return _frame(rows, _STEP_COLUMNS)


def step_totals_frame(fetches: Sequence[InspectedFetch]) -> pd.DataFrame:
    """Steps of one name and line are one row, in the order in which they first ran."""
    totals: dict[tuple[Any, ...], dict[str, Any]] = {}
    shown = set()
    for fetch in fetches:
        shown |= {_key(fetch.steps[number]) for number in shown_steps(fetch)}
        for step in fetch.steps:
            row = totals.setdefault(_key(step), {**_place(step), "calls": 0, "duration": 0.0})
            row["calls"] += step.passes
            row["duration"] += step.duration or 0
    whole = sum(fetch.duration or 0 for fetch in fetches)
    rows = [
        {**row, "share": row["duration"] / whole} if whole else {**row, "duration": None}
        for key, row in totals.items()
        if key in shown
    ]
    return _frame(rows, _TOTAL_COLUMNS)


def _key(step: Step) -> tuple[Any, ...]:
    # What a line changes, and so its name, may differ from one sample to the next.
    return step.file, step.line, None if step.kind == "line" else step.name


def _place(step: Step) -> dict[str, Any]:
    return {"name": step_name(step), "file": step.file or None, "line": step.line or None}


def _result(fetch: InspectedFetch, step: Step) -> dict[str, Any]:
    """The type of the first output; and the rest of the first array or image among them."""
    if not step.outputs:
        return {"value_shape": None}
    first = fetch.values[next(iter(step.outputs.values()))].summary
    given = set(leaves(fetch, step.inputs).values())
    new_first = sorted(leaves(fetch, step.outputs).values(), key=given.__contains__)
    within = [fetch.values[number].summary for number in new_first]
    measured = next((each for each in within if each.shape is not None or each.size), first)
    return {
        "type": first.type_name,
        "dtype": measured.dtype or measured.mode or None,
        "value_shape": measured.size[::-1] if measured.size else measured.shape,
        "minimum": measured.minimum,
        "maximum": measured.maximum,
    }


def _frame(rows: list[dict[str, Any]], columns: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.Series([row.get(name) for row in rows], dtype=dtype)
            for name, dtype in columns.items()
        }
    )
