"""What the collation rules share: which samples were collated, and the fix as code."""

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from loaderlens.analysis.analysis import Analysis
from loaderlens.analysis.rows import Places, Rows, locate
from loaderlens.collation.batch import CollatedBatch, explain_batch, samples_of
from loaderlens.collation.default_leaves import CollateSettings
from loaderlens.collation.step import Step
from loaderlens.fixes.collate_fn import write_collate_fix
from loaderlens.model.collation import CollateFix, Route
from loaderlens.model.finding import Finding, Severity
from loaderlens.model.layouts import Layouts
from loaderlens.model.recording import Recording
from loaderlens.model.structure import Node, is_within
from loaderlens.model.tables import Status
from loaderlens.text.grammar import counted, join

MAX_FAILED_SAMPLES = 20_000
"""A loop that skips errors can fail in every batch; this many samples of such batches are read."""
_OFFER_OF_CODE = " Or leave the dataset as it is, and give the DataLoader this `collate_fn`:"
_MAX_EXAMPLES = 16
_MEMOS: "WeakKeyDictionary[Recording, dict[Any, Any]]" = WeakKeyDictionary()
"""What scopes have worked out. A scope itself cannot be kept here: it would keep its key alive."""


def at(path: str | None) -> str:
    """Where a value goes in the sample, to end a sentence of advice."""
    return f" at `{path}`" if path else ""


def by_skeleton(layouts: Layouts, layout_ids: NDArray[np.int32]) -> Iterator[tuple[Node, Rows]]:
    """Each skeleton among these layouts, and the places of the layouts that have it."""
    skeletons = layouts.skeletons_of(layout_ids)
    for skeleton in np.flatnonzero(np.bincount(skeletons + 1)[1:]).tolist():  # -1 is unrecorded
        yield layouts.skeletons[skeleton], np.flatnonzero(skeletons == skeleton)


class Scope:
    """One recording, as a rule about collation sees it. Cheap to make.

    Attributes
    ----------
    collates, converts, custom
        Exactly one holds: torch's `default_collate` makes batches, its `default_convert` passes
        single samples on (``batch_size=None``), or some other function is at work.
    """

    def __init__(self, recording: Recording) -> None:
        self.recording, self.sample_fields = recording, Analysis.of(recording).sample_fields
        self.settings = settings = recording.settings
        self.collates = settings.collator == "default_collate" and settings.batched
        self.converts = settings.collator == "default_convert" and not settings.batched
        self.custom = not self.collates and not self.converts
        name = settings.collate_fn or ""
        self.collate_name = name if name.isidentifier() else "collate_fn"
        self._memo = _MEMOS.setdefault(recording, {})

    @property
    def done(self) -> NDArray[np.bool_]:
        """For each sample, whether its batch was collated."""
        if "done" not in self._memo:
            finished = self.recording.fetches.status == Status.DONE
            self._memo["done"] = np.repeat(finished, self.recording.fetches.n_samples)
        return self._memo["done"]  # type: ignore[no-any-return]

    @property
    def failed_batches(self) -> dict[int, CollatedBatch]:
        """The batches whose collation raised, those that reached the loop first."""
        if "failed" not in self._memo:
            fetches = self.recording.fetches
            rows = np.flatnonzero(fetches.status == Status.COLLATE_FAILED)
            rows = rows[np.argsort(~fetches.failed[rows], kind="stable")]
            before = np.cumsum(fetches.n_samples[rows]) - fetches.n_samples[rows]
            rows = rows[before < MAX_FAILED_SAMPLES]
            self._memo["failed"] = {
                row: explain_batch(Analysis.of(self.recording), row) for row in rows.tolist()
            }
        return self._memo["failed"]  # type: ignore[no-any-return]

    @property
    def faults(self) -> dict[tuple[str, str], dict[int, Step]]:
        """For each kind and path, the failed step in each batch that has it."""
        if "faults" not in self._memo:
            found = self._memo["faults"] = {}
            for fetch, collated in self.failed_batches.items():
                for step in collated.steps:
                    if step.fault:
                        found.setdefault((step.fault, step.field or ""), {}).setdefault(fetch, step)
        return self._memo["faults"]  # type: ignore[no-any-return]

    def routes(self, *actions: str) -> list[Route]:
        """What a custom `collate_fn` was seen to do, once for each pair of fields."""
        seen = [route for detail in self.sample_fields.details.values() for route in detail.routes]
        pairs = {(r.source, r.target): r for r in reversed(seen) if r.action in actions}
        return list(reversed(pairs.values()))

    def leading(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each sample, the value of the first sample of its batch."""
        return values[self.recording.first_sample[self.recording.samples.fetch]]

    def rows_with(self, skeletons: Iterable[int]) -> Rows:
        """The collated samples that have one of these skeletons."""
        key = frozenset(skeletons)
        if key not in self._memo:
            self._memo[key] = np.flatnonzero(self.sample_fields.having(key) & self.done)
        return self._memo[key]  # type: ignore[no-any-return]

    def fetch_of(self, row: int) -> int:
        return int(self.recording.samples.fetch[row])

    def batch_node(self, fetch: int) -> Node | None:
        return self.recording.layouts.node(int(self.recording.fetches.layout[fetch]))

    def finding(
        self,
        kind: str,
        severity: Severity,
        path: str | None,
        rows: Rows,
        *,
        title: str,
        message: str,
        advice: str,
        with_collate_fix: bool = False,
        fetches: Iterable[int] = (),
    ) -> Finding:
        """With `with_collate_fix`, add a generated `collate_fn` if one takes care of the field."""
        fix = self._fix(path or "") if with_collate_fix and self.collates else None
        if fix:
            advice += _OFFER_OF_CODE
        return Finding(
            kind=kind,
            severity=severity,
            title=title,
            message=message,
            advice=advice,
            code=fix.code if fix else "",
            tried=_tried_text(fix) if fix else "",
            field=path or None,
            **self._places(rows, list(fetches)),
        )

    def _places(self, rows: Rows, fetches: list[int]) -> Places:
        # Many fields are often at fault in the very same million samples.
        key = ("places", id(rows), tuple(fetches))
        if key not in self._memo:
            self._memo[key] = rows, locate(self.recording, rows, fetches=fetches)
        return self._memo[key][1]  # type: ignore[no-any-return]

    def _fix(self, path: str) -> CollateFix | None:
        """One function for all findings: the one that was tried, if it mends all that is known."""
        if "remedy" not in self._memo:
            self._memo["remedy"] = self._choose_fix()
        fix: CollateFix | None = self._memo["remedy"]
        return fix if fix and any(is_within(path, field) for field in fix.fields) else None

    def _choose_fix(self) -> CollateFix | None:
        failed = list(self.failed_batches)[:_MAX_EXAMPLES]
        examples = list(self.sample_fields.fields.get("", {}).values())[: 4 * _MAX_EXAMPLES]
        examples += [
            node for fetch in failed for node in samples_of(self.recording, fetch).values()
        ]
        in_worker = bool((self.recording.fetches.worker >= 0).any())
        collate_settings = CollateSettings(
            in_worker, self.settings.default_dtype, self.sample_fields.registered
        )
        written = write_collate_fix(examples, collate_settings)
        if written is None:
            return None
        details = self.sample_fields.details
        same = {f: s.fix for f, s in details.items() if s.fix and s.fix.code == written.code}
        if same:
            return same[max(same, key=lambda f: (same[f].tried_on > 0, f in failed))]
        # The study of a failed batch keeps no code that failed its trial.
        return None if any(f in details and details[f].fix is None for f in failed) else written


def _tried_text(fix: CollateFix) -> str:
    if not fix.tried_on:
        return ""
    parts = [f"`{path}` {given}" if path else given for path, given in fix.gives.items()]
    return f"Tried on {counted(fix.tried_on, 'sample')} of this run, it gives {join(parts, 6)}."
