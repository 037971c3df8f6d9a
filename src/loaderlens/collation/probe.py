"""Studies one batch while its values are at hand."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch.utils.data import default_collate, default_convert

from loaderlens.collation import glimpse
from loaderlens.collation.inference import Inference
from loaderlens.collation.leaf_steps import Rules
from loaderlens.collation.live import MISSING, gather_columns, items, kind_of, view
from loaderlens.collation.remedy import write_remedy
from loaderlens.collation.scan import describe
from loaderlens.collation.token_padding import find_padding
from loaderlens.collation.trial import try_remedy
from loaderlens.model.collation import BatchStudy, ChangedValue, Remedy
from loaderlens.model.structure import EVERY, Node

# torch documents this map but does not export it. Reached so, its module is free to move.
default_collate_fn_map: dict[Any, Any] = default_collate.__globals__.get(
    "default_collate_fn_map", {}
)

MAX_FIELDS = 96
MAX_VALUES = 4096
"""Samples times fields that are followed through a custom `collate_fn`."""
MAX_CHANGES = 4
MAX_COMPARED = 1 << 18
TRIAL_BYTES = 1 << 20
TRIAL_BYTES_AFTER_FAILURE = 1 << 25


class Probe:
    """Made just before `collate_fn` runs, and finished just after. It never calls `collate_fn`.

    A batch that proves interesting only afterwards gets a `late` probe: `samples` is then the
    list as it was handed over, but `collate_fn` may have changed the samples themselves.
    """

    def __init__(
        self,
        samples: list[Any],
        collate_fn: Callable[..., Any],
        *,
        batched: bool,
        in_worker: bool,
        values: bool,
        late: bool = False,
    ) -> None:
        self._samples = list(samples)
        self._collate_fn, self._batched = collate_fn, batched
        self._in_worker, self._values = in_worker, values
        self._limits: list[str] = []
        self._inference: Inference | None = None
        self._owners: list[int] | None = None
        with np.errstate(all="ignore"):
            self._previews = [
                glimpse.preview(position, sample, with_thumbnail=True)
                for position, sample in enumerate(self._samples[: glimpse.MAX_ROWS * values])
            ]
            if collate_fn not in (default_collate, default_convert) and self._samples:
                self._inference = self._prepare_inference()
        if late and self._inference:
            self._limits.append("The samples were read after `collate_fn`, which may change them.")

    def finish(self, batch: Any, error: BaseException | None) -> BatchStudy:
        study = BatchStudy()
        with np.errstate(all="ignore"):
            if self._collate_fn is default_collate and self._batched and self._samples:
                study = self._study_default(batch, failed=error is not None)
            elif error is not None:
                self._preview_odd([describe(sample) for sample in self._samples])
            elif self._inference:
                study = self._study_custom(self._inference, batch)
            if error is None:
                cells = glimpse.batch_cells(batch, len(self._samples)) if self._values else {}
                study = replace(
                    study, cells=cells, padding=tuple(find_padding(batch, self._values))
                )
        return replace(study, previews=tuple(self._previews), limits=tuple(self._limits))

    def _prepare_inference(self) -> Inference | None:
        samples = self._samples
        if self._batched and all(map(_is_list_of_mappings, samples)):
            # Several crops of one image, say: each is a row of the batch in its own right.
            self._owners = [position for position, crops in enumerate(samples) for _ in crops]
            samples = [crop for crops in samples for crop in crops]
        if len(samples) > MAX_VALUES // 2:
            self._limits.append(
                f"Values are followed for up to {MAX_VALUES // 2:,} samples a batch."
            )
            return None
        limit = min(MAX_FIELDS, MAX_VALUES // len(samples))
        columns, complete = gather_columns(samples, limit)
        if not complete:
            self._limits.append(f"Only the first {len(columns) - 1} fields were followed.")
        return Inference(columns, complete=complete, values=self._values)

    def _study_custom(self, inference: Inference, batch: Any) -> BatchStudy:
        routes, order = inference.explain(batch)
        if self._owners is not None:
            found = any(route.source is not None and route.action != "unknown" for route in routes)
            order = tuple(self._owners[row] for row in order or range(inference.count))
            order = order if found and order != tuple(range(len(self._samples))) else None
            routes = [
                r if r.source is None else replace(r, source=EVERY + r.source) for r in routes
            ]
        return BatchStudy(routes=tuple(routes), order=order)

    def _study_default(self, batch: Any, failed: bool) -> BatchStudy:
        columns, _ = gather_columns(self._samples, MAX_FIELDS)
        mixed = {path: column for path, column in columns.items() if _is_mixed(column)}
        # Samples that collated, and agree in every type, are all like the first.
        nodes = [describe(s) for s in (self._samples if failed or mixed else self._samples[:1])]
        if len(nodes) > 1:
            self._preview_odd(nodes)
        registered = _registered_types(columns)
        dtype = str(torch.get_default_dtype()).removeprefix("torch.")
        remedy = write_remedy(nodes, Rules(self._in_worker, dtype, frozenset(registered)))
        changed = () if failed or not mixed else tuple(self._changes(mixed, batch))[:MAX_CHANGES]
        return BatchStudy(
            registered=registered, changed=changed, remedy=self._tried(remedy, failed)
        )

    def _tried(self, remedy: Remedy | None, failed: bool) -> Remedy | None:
        # A trial would call the user's own entries in the map a second time.
        if remedy is None or ("default_collate(" in remedy.code and _user_entries()):
            return remedy
        budget = TRIAL_BYTES_AFTER_FAILURE if failed else TRIAL_BYTES
        return try_remedy(remedy, self._samples, budget)

    def _preview_odd(self, nodes: list[Node]) -> None:
        """The picture shows the odd samples wherever they are in the batch."""
        usual = Counter(nodes).most_common(1)[0][0] if nodes else None
        odd = [p for p, node in enumerate(nodes) if node != usual and p >= glimpse.MAX_ROWS]
        for position in odd[: glimpse.MAX_ROWS // 2 * self._values]:
            sample = self._samples[position]
            self._previews.append(glimpse.preview(position, sample, with_thumbnail=True))

    def _changes(self, mixed: dict[str, list[Any]], batch: Any) -> Iterator[ChangedValue]:
        """In each field of mixed dtypes, the value that the batch has changed the most."""
        results, _ = gather_columns([batch], 4 * MAX_FIELDS)
        for path, column in mixed.items():
            rows = view(results[path][0]) if path in results else None
            if rows is None or not rows.ndim or len(rows) != len(column):
                continue
            worst, change = 0.0, None
            for position, value in enumerate(column):
                given = np.array(value) if kind_of(value) == "scalar" else view(value)
                if given is None or given.dtype == rows.dtype or given.size != rows[position].size:
                    continue
                share = MAX_COMPARED // len(column) + 1
                before, after = given.flat[:share], rows[position, ...].flat[:share]
                if before.dtype.kind not in "biuf" or not before.size:
                    continue
                gaps = np.nan_to_num(np.abs(before.astype(float) - after.astype(float)))
                place = int(gaps.argmax())
                if gaps[place] > worst:
                    pair = [
                        str(side[place].item()) if self._values else None
                        for side in (before, after)
                    ]
                    worst, change = gaps[place], ChangedValue(path, position, *pair)
            if change:
                yield change


def _is_list_of_mappings(sample: Any) -> bool:
    return type(sample) is list and 0 < len(sample) <= 256 and _alike_mappings(sample)


def _alike_mappings(values: list[Any]) -> bool:
    return all(type(value) is dict and value.keys() == values[0].keys() for value in values)


def _is_mixed(column: list[Any]) -> bool:
    if len(set(map(type, column))) > 1:
        return True
    if type(column[0]) in (torch.Tensor, np.ndarray):
        return len({value.dtype for value in column}) > 1
    if type(column[0]) is list and column[0]:
        # A list of ints in one sample and of floats in another; rare enough to judge by the ends.
        return len({(type(v[0]), type(v[-1])) for v in column if v}) > 1
    return False


def _user_entries() -> bool:
    return any(not _is_torchs(key, function) for key, function in default_collate_fn_map.items())


def _is_torchs(key: Any, function: Any) -> bool:
    stock = (torch.Tensor, np.ndarray, np.bool_, np.number, np.object_, float, int, str, bytes)
    known = all(cls in stock for cls in (key if isinstance(key, tuple) else (key,)))
    return known and getattr(function, "__module__", "") == default_collate.__module__


def _registered_types(columns: dict[str, list[Any]]) -> tuple[str, ...]:
    """The samples' types that torch's look-up leads to a function of the user's."""
    if not _user_entries():
        return ()
    values = [value for column in columns.values() for value in column if value is not MISSING]
    values += [items(v)[0] for v in values if kind_of(v) == "sequence" and len(v)]
    names = set()
    for cls in set(map(type, values)):
        keys = [cls] if cls in default_collate_fn_map else list(default_collate_fn_map)
        key = next((key for key in keys if issubclass(cls, key)), None)
        if key is not None and not _is_torchs(key, default_collate_fn_map[key]):
            names.add(cls.__name__)
    return tuple(sorted(names))
