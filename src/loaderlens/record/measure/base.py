"""Looks at the values of a batch, and decides which batches get the costly checks."""

from array import array
from collections.abc import Callable, Sequence
from itertools import chain
from operator import add
from typing import Any

from torch.utils.data import default_collate, default_convert

from loaderlens.model.events import BatchDetailEvent, Gap, NonFiniteBatch
from loaderlens.model.tables import Fact
from loaderlens.model.text import safe_str
from loaderlens.record.measure.batch_detail import BatchDetailMeasurement
from loaderlens.record.measure.structure import Structure, StructureMeasurement
from loaderlens.record.options import FetchConfig
from loaderlens.record.spool import format as fmt
from loaderlens.record.spool.writer import CapReachedError, Spool
from loaderlens.values.non_finite import find_non_finite
from loaderlens.values.structure.walk import FieldHashes, signed, walk

FIRST_STUDIED = 8
MOST_STUDIED = 16
"""For each further reason to study a batch: a new structure, a size that does not fit, an error."""
RECHECKED = frozenset({0, 1, 2, *(16**power for power in range(1, 8))})
FIELD_PRINT_SAMPLES = {False: 2048, True: 65_536}  # by whether the dataset is a stream
FIELD_PRINT_FIELDS = range(2, 17)
FIELD_PRINT_EPOCHS = 4
_MOST_BATCH_EVENTS = 64
_FINGERPRINT = int(Fact.FINGERPRINT)

_Row = tuple[int, int, int, int]
"""Of .facts: sample, field, fact and value."""


class Inspector:
    """Full detail for one process in one pass. Sample rows are numbered as in the spool."""

    def __init__(self, spool: Spool, orders: FetchConfig, *, stream: bool, in_worker: bool) -> None:
        self._spool = spool
        self._facts = spool.cell_file(".facts")
        self._describer = StructureMeasurement(spool.ids)
        self._orders = orders
        self._in_worker = in_worker
        early = orders.epochs_before < FIELD_PRINT_EPOCHS
        self._field_prints_left = FIELD_PRINT_SAMPLES[stream] if early else 0
        self._first_studied = 1 if orders.epochs_before else FIRST_STUDIED
        self._studies_left = dict.fromkeys(("structure", "size", "error"), MOST_STUDIED)
        self._batch_events_left = _MOST_BATCH_EVENTS
        self._structures: set[Structure] = set()
        self._on_return: list[dict[str, int]] = []
        self._probe: BatchDetailMeasurement | None = None
        self._gaps: set[str] = set()

    def begin_recheck(self) -> Callable[[Any], None]:
        """What to call with each sample as it is returned. `describe` then looks for changes."""
        self._on_return = []
        return self._note_return

    def _note_return(self, sample: Any) -> None:
        fields: list[FieldHashes] = []
        try:
            walk([sample], fields)
        except Exception:  # this runs inside the user's fetch; `describe` will report it
            return
        self._on_return.append({field.path: field.hashes[0] for field in fields})

    def needs_samples_first(self, fetch: int) -> bool:
        """Whether this fetch has checks that must come before collation."""
        return fetch < self._first_studied or bool(self._on_return)

    def describe(
        self,
        samples: Sequence[Any],
        record: memoryview,
        row: int,
        stacked: dict[str, Any] | None = None,
    ) -> Structure:
        """Write each sample's layout and fingerprint. `row` is the number of the first."""
        if self._field_prints_left <= 0 and not self._on_return:
            return self._describer.describe(samples, record, stacked, None)
        fields: list[FieldHashes] = []
        structure = self._describer.describe(samples, record, stacked, fields)
        if len(self._on_return) == len(samples):
            self._write_changes(fields, row)
        self._on_return = []
        if self._field_prints_left > 0:
            self._field_prints_left -= len(samples)
            self._write_field_prints(fields, row)
        return structure

    def name(self, samples: Sequence[Any], names: memoryview) -> None:
        sample_id = self._orders.sample_id
        assert sample_id is not None
        for place, sample in enumerate(samples):
            try:
                label = self._spool.ids.label_id(sample_id(sample))
            except Exception as error:
                text = f": {safe_str(error, 200)}" if self._orders.values else ""
                self.gap(
                    "name",
                    f"`sample_id` raised {type(error).__name__}{text}. Some samples have no name.",
                    "It is called with one sample, as the dataset returned it.",
                )
            else:
                names[place] = label

    def study_if_due(
        self, fetch: int, samples: list[Any], structure: Structure, collate_fn: Any, batched: bool
    ) -> None:
        """Start a probe for the first batches, and for each new mix of structures."""
        novel = structure not in self._structures and self._may_study("structure")
        if novel:
            self._structures.add(structure)
        self._probe = None  # an interrupt may have left one
        if novel or fetch < self._first_studied:
            self._start_probe(samples, collate_fn, batched, late=False)

    def after_collation(
        self, fetch: int, samples: list[Any], collate_fn: Any, batched: bool, batch: Any, fits: bool
    ) -> None:
        """The batch `fits` if some part of it is as long as there were samples."""
        custom = collate_fn is not default_collate and collate_fn is not default_convert
        if not fits and custom and batched and self._probe is None and self._may_study("size"):
            self._start_probe(samples, collate_fn, batched, late=True)
        if self._probe is not None:
            self._finish_probe(fetch, batch, None)

    def after_error(
        self, fetch: int, samples: list[Any], collate_fn: Any, batched: bool, error: BaseException
    ) -> None:
        if self._probe is None and self._may_study("error"):
            self._start_probe(samples, collate_fn, batched, late=True)
        self._finish_probe(fetch, None, error)

    def find_non_finite(self, fetch: int, samples: list[Any], batch: Any, row: int) -> None:
        try:
            in_batch = find_non_finite(batch)
            in_samples = list(map(find_non_finite, samples)) if in_batch else []
        except Exception as error:
            self._lost("the search for NaN and infinity", error)
            return
        kinds = (Fact.NAN, Fact.POSITIVE_INFINITY, Fact.NEGATIVE_INFINITY)
        facts: list[_Row] = [
            (row + place, self._spool.ids.label_id(path), kind, count)
            for place, found in enumerate(in_samples)
            for path, *counts in found
            for kind, count in zip(kinds, counts, strict=True)
            if count
        ]
        if facts:
            self._write_facts(facts)
            return
        for found in in_batch[: self._batch_events_left]:
            self._batch_events_left -= 1
            self._spool.write(NonFiniteBatch(*found, fetch=fetch))

    def gap(self, key: str, message: str, advice: str = "") -> None:
        """Say once what could not be seen."""
        if key not in self._gaps:
            self._gaps.add(key)
            self._spool.write(Gap(message, advice))

    def _may_study(self, reason: str) -> bool:
        self._studies_left[reason] -= 1
        return self._studies_left[reason] >= 0

    def _start_probe(self, samples: list[Any], collate_fn: Any, batched: bool, late: bool) -> None:
        try:
            self._probe = BatchDetailMeasurement(
                list(samples),
                collate_fn,
                batched=batched,
                in_worker=self._in_worker,
                values=self._orders.values,
                late=late,
            )
        except Exception as error:
            self._lost("the study of a batch's values", error)

    def _finish_probe(self, fetch: int, batch: Any, error: BaseException | None) -> None:
        probe, self._probe = self._probe, None
        if probe is None:
            return
        try:
            self._spool.write(BatchDetailEvent(probe.finish(batch, error), fetch=fetch))
        except (CapReachedError, OSError):
            raise
        except Exception as own_error:
            self._lost("the study of a batch's values", own_error)

    def _lost(self, what: str, error: Exception) -> None:
        self.gap(what, f"loaderlens met a {type(error).__name__} of its own in {what}.")

    def _write_changes(self, fields: list[FieldHashes], row: int) -> None:
        changed: list[_Row] = [
            (row + position, self._spool.ids.label_id(field.path), Fact.CHANGED, 0)
            for field in fields
            for position, now in zip(field.positions, field.hashes, strict=True)
            if now and self._on_return[position].get(field.path) not in (0, now)
        ]
        self._write_facts(changed)

    def _write_field_prints(self, fields: list[FieldHashes], row: int) -> None:
        if len({field.path for field in fields}) not in FIELD_PRINT_FIELDS:
            return
        facts: list[_Row] = []
        for path, positions, hashes in fields:
            label = self._spool.ids.label_id(path)
            pairs = zip(positions, hashes, strict=True)
            facts += [(row + place, label, _FINGERPRINT, each) for place, each in pairs if each]
        self._write_facts(facts)

    def _write_facts(self, facts: list[_Row]) -> None:
        if facts:
            self._spool.flush()
            checks = signed([(sum(fact) + fmt.ROW_SALT) % (1 << 64) for fact in facts])
            cells = array("q", list(chain.from_iterable(map(add, facts, zip(checks)))))
            self._facts.append(len(cells))[:] = cells
