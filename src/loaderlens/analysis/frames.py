"""The public tables of a trace, as pandas DataFrames. What is not known is missing."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from loaderlens.analysis.state import state_changes
from loaderlens.analysis.workers import COUNT_COLUMNS, count_workers
from loaderlens.model.labels import decode_label
from loaderlens.model.recording import Recording
from loaderlens.model.state import StateEntry
from loaderlens.model.structure import VARIES, Node
from loaderlens.model.tables import NO_INDEX, UNKNOWN_WORKER, Samples, Status

_HEX_DIGITS = 16
_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
"""With it a table can share the recording's columns, since no edit of the table reaches them."""
_STATE_COLUMNS = {
    "epoch": "int64",
    "global_rank": "int64",
    "worker": "int64",
    "attribute": "string",
    "before": "string",
    "after": "string",
    "changed": "bool",
}


def users_copy(frame: pd.DataFrame) -> pd.DataFrame:
    """A table whose edits reach neither `frame` nor the recording beneath it."""
    return frame.copy(deep=not _COPY_ON_WRITE)


def samples_frame(samples: Samples, labels: Sequence[str], named: bool) -> pd.DataFrame:
    columns = {
        "epoch": samples.epoch,
        "global_rank": samples.global_rank,
        "worker": samples.worker,
        "batch": _nullable(samples.batch, -1),
        "position": samples.position,
        "dataset_index": _dataset_indices(samples, labels),
        "sample_id": _decoded(samples.name, labels) if named else _hex(samples.fingerprint),
        "start": samples.start,
        "duration": samples.duration,
        "delivered": samples.delivered,
    }
    if (samples.source_index != NO_INDEX).any():
        columns["source_index"] = _nullable(samples.source_index, NO_INDEX)
    return pd.DataFrame(columns, copy=not _COPY_ON_WRITE)


def batches_frame(recording: Recording) -> pd.DataFrame:
    fetches = recording.fetches.take(recording.fetches.batch >= 0)
    seen = fetches.status != Status.NOT_RECORDED
    return pd.DataFrame(
        {
            "epoch": fetches.epoch,
            "global_rank": fetches.global_rank,
            "batch": fetches.batch,
            "worker": _nullable_if_needed(fetches.worker, UNKNOWN_WORKER),
            "n_samples": _nullable_if_needed(np.where(seen, fetches.n_samples, -1), -1),
            "fetch_time": fetches.fetch_end - fetches.start,
            "collate_time": fetches.collate_end - fetches.collate_start,
            "wait_time": fetches.wait_end - fetches.wait_start,
            "failed": fetches.failed,
        }
    )


def fields_frame(recording: Recording) -> pd.DataFrame:
    """Each distinct layout is described once, and its rows are repeated for each of its batches."""
    fetches = recording.fetches.take(recording.fetches.delivered & (recording.fetches.layout >= 0))
    layouts, which = np.unique(fetches.layout, return_inverse=True)
    leaves = [list(_leaf_rows(recording.layouts.node(int(layout)))) for layout in layouts]
    lengths = np.array([len(rows) for rows in leaves], dtype=np.int64)
    counts = lengths[which]
    batch_row = np.repeat(np.arange(len(fetches)), counts)
    within = np.arange(len(batch_row)) - (np.cumsum(counts) - counts)[batch_row]
    leaf_row = (np.cumsum(lengths) - lengths)[which][batch_row] + within
    names = ["field", "type", "dtype", "batch_shape"]
    described = pd.DataFrame([row for rows in leaves for row in rows], columns=names, dtype=object)
    frame = described.take(leaf_row).reset_index(drop=True)
    for place, name in enumerate(("epoch", "global_rank", "batch")):
        frame.insert(place, name, getattr(fetches, name)[batch_row])
    return frame


def workers_frame(recording: Recording) -> pd.DataFrame:
    columns: dict[str, Any] = count_workers(recording).columns()
    for name in COUNT_COLUMNS:
        columns[name] = _nullable_if_needed(columns[name], -1)
    return pd.DataFrame(columns)


def state_frame(recording: Recording) -> pd.DataFrame:
    rows = [
        (
            row.epoch,
            row.global_rank,
            row.worker,
            row.attribute,
            _summary(row.before),
            _summary(row.after),
            row.after is not None and (row.before is None or row.after.differs_from(row.before)),
        )
        for row in state_changes(recording)
    ]
    return pd.DataFrame(rows, columns=list(_STATE_COLUMNS)).astype(_STATE_COLUMNS)


def _summary(entry: StateEntry | None) -> str | None:
    return None if entry is None else entry.summary


def _leaf_rows(batch: Node | None) -> Iterator[tuple[Any, ...]]:
    for path, leaf in batch.leaves() if batch is not None else ():
        sizes = [None if size == VARIES else size for size in leaf.shape or ()]
        shape = None if leaf.shape is None else tuple(sizes)
        yield path or None, leaf.type_name, leaf.element_type, shape


def _nullable(column: NDArray[Any], missing: int) -> Any:
    return pd.arrays.IntegerArray(column, column == missing, copy=not _COPY_ON_WRITE)


def _nullable_if_needed(column: NDArray[Any], missing: int) -> Any:
    return _nullable(column, missing) if (column == missing).any() else column


def _dataset_indices(samples: Samples, labels: Sequence[str]) -> Any:
    if not (samples.index_label >= 0).any():
        return _nullable(samples.index, NO_INDEX)
    indices = _decoded(samples.index_label, labels)
    numbered = samples.index != NO_INDEX
    indices[numbered] = samples.index[numbered].tolist()
    return indices


def _decoded(numbers: NDArray[np.int32], labels: Sequence[str]) -> Any:
    used, which = np.unique(numbers, return_inverse=True)
    decoded = np.empty(len(used), dtype=object)
    for place, number in enumerate(used.tolist()):
        decoded[place] = None if number < 0 else decode_label(labels[number])
    return pd.Series(decoded[which], dtype=object)


def _hex(fingerprints: NDArray[np.uint64]) -> Any:
    """Fingerprints as text, built without a Python object for each."""
    digits = fingerprints.astype(">u8").tobytes().hex().encode()
    offsets = np.arange(len(fingerprints) + 1, dtype=np.int64) * _HEX_DIGITS
    known = np.packbits(fingerprints != 0, bitorder="little")
    buffers = [pa.py_buffer(known), pa.py_buffer(offsets), pa.py_buffer(digits)]
    texts = pa.Array.from_buffers(pa.large_string(), len(fingerprints), buffers)
    return pd.array(texts, dtype=pd.StringDtype("pyarrow"))
