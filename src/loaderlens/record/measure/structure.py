"""Writes each sample's layout and fingerprint, through a stencil wherever one fits."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

from loaderlens.record.spool import format as fmt
from loaderlens.record.spool.writer import Interner, Layout
from loaderlens.values.structure.fast import FastWalker, Reading
from loaderlens.values.structure.walk import FieldHashes, walk

_MOST_STENCILS = 64

Structure = frozenset[int]
"""The ids of the skeletons that a batch's samples have."""


class _Known(NamedTuple):
    """A stencil, with the ids of the sample that it was cut from."""

    stencil: FastWalker
    skeleton: int
    layout: int
    structure: Structure


class StructureMeasurement:
    def __init__(self, ids: Interner) -> None:
        self._ids = ids
        self._by_skeleton: dict[int, _Known | None] = {}
        self._expected: _Known | None = None

    def describe(
        self,
        samples: Sequence[Any],
        record: memoryview,
        stacked: dict[str, Any] | None,
        fields: list[FieldHashes] | None,
    ) -> Structure:
        """`stacked` and `fields` are as for a `Reading`."""
        if self._expected is None:
            return self._scan(samples, record, fields)
        stencil, skeleton, layout, structure = self._expected
        reading = Reading(stacked, fields)
        try:
            fingerprints = stencil.fingerprints(samples, reading)
        except Exception:
            if fields:
                fields.clear()
            return self._scan(samples, record, fields)
        if reading.sizes:
            layouts = self._ids.layout_ids(zip(repeat(skeleton), *stencil.size_columns(reading)))
        else:
            layouts = [layout] * len(samples)
        _write(record, fingerprints, layouts)
        return structure

    def _scan(
        self, samples: Sequence[Any], record: memoryview, fields: list[FieldHashes] | None
    ) -> Structure:
        forms, fingerprints = walk(samples, fields)
        alike = forms.count(forms[0]) == len(forms)
        layouts = list(map(self._ids.layout_of, forms[:1] if alike else forms))
        _write(record, fingerprints, self._ids.layout_ids(layouts) * (len(forms) if alike else 1))
        structure = frozenset([layout[0] for layout in layouts])
        uniform = len(structure) == 1 and all(fingerprints)
        self._expected = self._known(samples[0], layouts[0]) if uniform else None
        return structure

    def _known(self, sample: Any, layout: Layout) -> _Known | None:
        skeleton = layout[0]
        if skeleton not in self._by_skeleton and len(self._by_skeleton) < _MOST_STENCILS:
            try:
                known = _Known(
                    FastWalker(sample), skeleton, self._ids.layout_id(layout), frozenset([skeleton])
                )
            except Exception:
                known = None
            self._by_skeleton[skeleton] = known
        return self._by_skeleton.get(skeleton)


def _write(record: memoryview, fingerprints: list[int], layouts: list[int]) -> None:
    """A stream's last batch, or a failed one, has fewer samples than its columns have cells."""
    write, column_bytes = fmt.cells(len(layouts)).pack_into, record[fmt.F_COUNT] * fmt.CELL_BYTES
    write(record, fmt.HEADER_BYTES + fmt.S_FINGERPRINT * column_bytes, *fingerprints)
    write(record, fmt.HEADER_BYTES + fmt.S_LAYOUT * column_bytes, *layouts)
