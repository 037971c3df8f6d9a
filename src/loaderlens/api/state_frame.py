"""The table behind ``Trace.state``."""

import pandas as pd

from loaderlens.model.recording import Recording
from loaderlens.model.state import StateEntry
from loaderlens.model.state_changes import state_changes

_COLUMNS = {
    "epoch": "int64",
    "global_rank": "int64",
    "worker": "int64",
    "attribute": "string",
    "before": "string",
    "after": "string",
    "changed": "bool",
}


def state_frame(recording: Recording) -> pd.DataFrame:
    """One row for each attribute that changed or differs, in each process and epoch."""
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
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _summary(entry: StateEntry | None) -> str | None:
    return None if entry is None else entry.summary
