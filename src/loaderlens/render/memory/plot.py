"""Private memory over time, in matplotlib."""

import numpy as np
from matplotlib.axes import Axes

from loaderlens.analysis.memory import memory_columns
from loaderlens.model.memory import MEGABYTE
from loaderlens.model.recording import Recording
from loaderlens.render import theme
from loaderlens.text.units import worker_label

_MARKERS = "os^vDP*X"


def plot_memory(recording: Recording, global_rank: int, ax: Axes) -> None:
    """A line for each worker, broken between epochs."""
    columns = memory_columns(recording)
    here = columns["global_rank"] == global_rank
    for worker in np.unique(columns["worker"][here]).tolist():
        own = here & (columns["worker"] == worker)
        breaks = np.flatnonzero(np.diff(columns["epoch"][own])) + 1
        ax.plot(
            np.insert(columns["time"][own], breaks, np.nan),
            np.insert(columns["private_bytes"][own] / MEGABYTE, breaks, np.nan),
            color=theme.colour(max(worker, 0)),
            marker=_MARKERS[worker % len(_MARKERS)],
            markersize=4,
            label=worker_label(worker),
        )
    ax.set_title("Private memory of each process", loc="left")
    ax.set(xlabel="seconds (a line ends with its epoch)", ylabel="MB")
    ax.set_ylim(0, ax.get_ylim()[1] * 1.05)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), ncols=len(ax.lines) // 12 + 1)
