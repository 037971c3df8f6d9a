"""How much of a batch is padding, and what padding did to the labels."""

from collections.abc import Iterator

import numpy as np

from loaderlens.analysis.rows import Rows, rows_of_fetches
from loaderlens.model.collation import Padding, Route
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.model.tables import Status
from loaderlens.rules.collation.shared import Scope, at, by_skeleton
from loaderlens.rules.phrases import field_name
from loaderlens.text.grammar import capital, counted, join
from loaderlens.text.units import percent

SMALLEST_SHARE = 0.2
_GROUPING = (
    "Put samples of similar length in one batch, with a `batch_sampler` that sorts by length "
    "(`group_by_length` in a Hugging Face `Trainer`)."
)


def find_padding_waste(recording: Recording) -> Iterator[Finding]:
    scope = Scope(recording)
    seen = _seen_in_values(scope)
    alike: dict[float, list[tuple[Route, Rows, int, int]]] = {}
    for route in scope.routes("padded"):
        rows, real, total = _measure(scope, route)
        share = 1 - real / total if total else 0
        # If the samples came padded, their shapes understate it; their values tell the truth.
        in_values = seen.get(route.target or "", [])
        if any(p.mask and p.total - p.real > _padded_in(scope, route, f) for f, p in in_values):
            continue
        seen.pop(route.target or "", None)
        if share >= SMALLEST_SHARE:
            alike.setdefault(round(share, 9), []).append((route, rows, real, total))
    for (route, rows, real, total), *others in alike.values():
        message = (
            f"`collate_fn` padded {field_name(route.source)} from {counted(real, 'value')} to "
            f"{total:,}, so {percent(1 - real / total)} of what your model computes on is padding."
        )
        if others:
            message += f" So it is with {join(f'`{other[0].source}`' for other in others)}."
        yield scope.finding(
            "padding-waste",
            "note",
            route.source,
            rows,
            title=f"{capital(percent(1 - real / total))} of the batch{at(route.target)} is padding",
            message=message,
            advice=_GROUPING,
        )
    for path, found_in in seen.items():
        yield from _waste_in_values(scope, path, found_in)


def _padded_in(scope: Scope, route: Route, fetch: int) -> int:
    routes = scope.sample_fields.details[fetch].routes
    return sum(other.total - other.real for other in routes if other.target == route.target)


def _measure(scope: Scope, route: Route) -> tuple[Rows, int, int]:
    """The samples, their elements and their batches' elements, from shapes, over all batches."""
    recording = scope.recording
    given = _elements(recording, recording.samples.layout, route.source or "")
    made = _elements(recording, recording.fetches.layout, route.target or "")
    real = np.bincount(recording.samples.fetch, given, minlength=len(made))
    usable = (recording.fetches.status == Status.DONE) & (real > 0) & (real <= made)
    rows = np.flatnonzero(usable[recording.samples.fetch] & (given > 0))
    return rows, int(real[usable].sum()), int(made[usable].sum())


def _elements(recording: Recording, layout_ids: np.ndarray, path: str) -> np.ndarray:
    """How many numbers each layout has at a path; 0 if it has no such field."""
    layouts = recording.layouts
    counts = np.zeros(len(layout_ids), dtype=np.int64)
    for tree, members in by_skeleton(layouts, layout_ids):
        slices = tree.size_slices()
        if path in slices:
            # A list of lists has its width at its items.
            inner = slices.get(path + "[*]") or slices.get(path + "[0]") or slices[path]
            where = slice(slices[path].start, inner.stop)
            counts[members] = layouts.shapes(layout_ids[members], where).prod(axis=1)
    return counts


def _seen_in_values(scope: Scope) -> dict[str, list[tuple[int, Padding]]]:
    seen: dict[str, list[tuple[int, Padding]]] = {}
    for fetch, detail in scope.sample_fields.details.items():
        for padding in detail.padding:
            seen.setdefault(padding.field, []).append((fetch, padding))
    return seen


def _waste_in_values(scope: Scope, path: str, seen: list[tuple[int, Padding]]) -> Iterator[Finding]:
    found = [padding for _, padding in seen]
    real, total = sum(p.real for p in found), sum(p.total for p in found)
    needed = sum(p.longest * (p.total // p.width) for p in found)
    if 1 - real / total < SMALLEST_SHARE:
        return
    value = f" (id {found[0].value})" if found[0].value else ""
    sign = f"`{found[0].mask}` masks them" if found[0].mask else "they end the rows in runs"
    message = (
        f"In the {counted(len(found), 'batch')} whose values were read, {total - real:,} of "
        f"{counted(total, 'token')}{at(path)} are padding{value}: {sign}."
    )
    advice = _GROUPING
    if needed < total:
        message += (
            f" Rows are up to {max(p.width for p in found):,} wide, wider than their batch needs. "
            f"Padding each batch to its own longest row would leave {percent(1 - real / needed)}."
        )
        advice = (
            "Tokenize without `padding`, and pad each batch in `collate_fn`: "
            "`DataCollatorWithPadding(tokenizer)` or `pad_sequence(rows, batch_first=True)`."
        )
    yield scope.finding(
        "padding-waste",
        "note",
        path,
        rows_of_fetches(scope.recording, [fetch for fetch, _ in seen]),
        title=f"{capital(percent(1 - real / total))} of the batch{at(path)} is padding",
        message=message,
        advice=advice,
    )


def find_lost_labels(recording: Recording) -> Iterator[Finding]:
    scope = Scope(recording)
    for path, seen in _seen_in_values(scope).items():
        losing = {fetch: padding for fetch, padding in seen if padding.lost_labels}
        if not losing:
            continue
        first = next(iter(losing.values()))
        lost = sum(padding.lost_labels for padding in losing.values())
        value = f" ({first.value})" if first.value else ""
        yield scope.finding(
            "lost-labels",
            "warning",
            path,
            rows_of_fetches(recording, list(losing)),
            title="Real tokens lost their labels",
            message=(
                f"`{first.labels}` is switched off wherever `{path}` equals the pad id{value}. In "
                f"the {counted(len(seen), 'batch')} whose values were read, that also hit "
                f"{counted(lost, 'token')} that `{first.mask}` marks as real. If the pad token is "
                "also the end token, the model never learns to stop."
            ),
            advice=(
                "Give the tokenizer a pad token of its own, or switch labels off by the mask: "
                f"`batch{first.labels} = batch{path}.masked_fill(batch{first.mask} == 0, -100)`."
            ),
        )
