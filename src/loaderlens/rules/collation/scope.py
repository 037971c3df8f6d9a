"""What the collation rules share: which samples were collated, and the fix as code."""

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from loaderlens.collation.census import census_of
from loaderlens.collation.leaf_steps import Rules
from loaderlens.collation.naming import is_within
from loaderlens.collation.remedy import write_remedy
from loaderlens.collation.step import Step
from loaderlens.collation.story import Story, samples_of, tell
from loaderlens.model.collation import Remedy, Route
from loaderlens.model.columns import Status
from loaderlens.model.finding import Finding, Severity
from loaderlens.model.layouts import Layouts
from loaderlens.model.recording import Recording
from loaderlens.model.structure import Node
from loaderlens.model.wording import counted, join
from loaderlens.rules.places import Places, Rows, locate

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
        self.recording, self.census = recording, census_of(recording)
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
    def failed_stories(self) -> dict[int, Story]:
        """The batches whose collation raised, those that reached the loop first."""
        if "failed" not in self._memo:
            fetches = self.recording.fetches
            rows = np.flatnonzero(fetches.status == Status.COLLATE_FAILED)
            rows = rows[np.argsort(~fetches.failed[rows], kind="stable")]
            before = np.cumsum(fetches.n_samples[rows]) - fetches.n_samples[rows]
            rows = rows[before < MAX_FAILED_SAMPLES]
            self._memo["failed"] = {row: tell(self.recording, row) for row in rows.tolist()}
        return self._memo["failed"]  # type: ignore[no-any-return]

    @property
    def faults(self) -> dict[tuple[str, str], dict[int, Step]]:
        """For each kind and path, the failed step in each batch that has it."""
        if "faults" not in self._memo:
            found = self._memo["faults"] = {}
            for fetch, story in self.failed_stories.items():
                for step in story.steps:
                    if step.fault:
                        found.setdefault((step.fault, step.field or ""), {}).setdefault(fetch, step)
        return self._memo["faults"]  # type: ignore[no-any-return]

    def routes(self, *actions: str) -> list[Route]:
        """What a custom `collate_fn` was seen to do, once for each pair of fields."""
        seen = [route for study in self.census.studies.values() for route in study.routes]
        pairs = {(r.source, r.target): r for r in reversed(seen) if r.action in actions}
        return list(reversed(pairs.values()))

    def leading(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each sample, the value of the first sample of its batch."""
        return values[self.recording.first_sample[self.recording.samples.fetch]]

    def rows_with(self, skeletons: Iterable[int]) -> Rows:
        """The collated samples that have one of these skeletons."""
        key = frozenset(skeletons)
        if key not in self._memo:
            self._memo[key] = np.flatnonzero(self.census.having(key) & self.done)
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
        mend: bool = False,
        fetches: Iterable[int] = (),
    ) -> Finding:
        """With `mend`, add a generated `collate_fn` if one takes care of the field."""
        remedy = self._remedy(path or "") if mend and self.collates else None
        if remedy:
            advice += _OFFER_OF_CODE
        return Finding(
            kind=kind,
            severity=severity,
            title=title,
            message=message,
            advice=advice,
            code=remedy.code if remedy else "",
            tried=_tried_text(remedy) if remedy else "",
            field=path or None,
            **self._places(rows, list(fetches)),
        )

    def _places(self, rows: Rows, fetches: list[int]) -> Places:
        # Many fields are often at fault in the very same million samples.
        key = ("places", id(rows), tuple(fetches))
        if key not in self._memo:
            self._memo[key] = rows, locate(self.recording, rows, fetches=fetches)
        return self._memo[key][1]  # type: ignore[no-any-return]

    def _remedy(self, path: str) -> Remedy | None:
        """One function for all findings: the one that was tried, if it mends all that is known."""
        if "remedy" not in self._memo:
            self._memo["remedy"] = self._choose_remedy()
        remedy: Remedy | None = self._memo["remedy"]
        return remedy if remedy and any(is_within(path, field) for field in remedy.fields) else None

    def _choose_remedy(self) -> Remedy | None:
        failed = list(self.failed_stories)[:_MAX_EXAMPLES]
        examples = list(self.census.fields.get("", {}).values())[: 4 * _MAX_EXAMPLES]
        examples += [
            node for fetch in failed for node in samples_of(self.recording, fetch).values()
        ]
        in_worker = bool((self.recording.fetches.worker >= 0).any())
        rules = Rules(in_worker, self.settings.default_dtype, self.census.registered)
        written = write_remedy(examples, rules)
        if written is None:
            return None
        studies = self.census.studies
        same = {
            f: s.remedy for f, s in studies.items() if s.remedy and s.remedy.code == written.code
        }
        if same:
            return same[max(same, key=lambda f: (same[f].tried_on > 0, f in failed))]
        # The study of a failed batch keeps no code that failed its trial.
        return None if any(f in studies and studies[f].remedy is None for f in failed) else written


def _tried_text(remedy: Remedy) -> str:
    if not remedy.tried_on:
        return ""
    parts = [f"`{path}` {given}" if path else given for path, given in remedy.gives.items()]
    return f"Tried on {counted(remedy.tried_on, 'sample')} of this run, it gives {join(parts, 6)}."
