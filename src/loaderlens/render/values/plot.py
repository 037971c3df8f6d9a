"""Each field's values in matplotlib: bars for a few different ones, else the range by batch."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from loaderlens.analysis.batch_values import BatchValues, MeasuredField, class_names, named_field
from loaderlens.model.text import clip
from loaderlens.render import theme
from loaderlens.text.grammar import counted

MOST_FIELDS = 8
_MOST_NAMED_BARS = 24
_MOST_POINTS = 500
_GAP = 0.42
"""The share of each field's height that is left for its title and its ticks."""


def plot_values(values: BatchValues, fields: Sequence[MeasuredField], ax: Axes) -> None:
    """One field is drawn on `ax` itself, and several on panels within it."""
    drawn = fields[:MOST_FIELDS]
    panels = [ax]
    if len(drawn) > 1:
        ax.set_axis_off()
        step = 1 / len(drawn)
        bottoms = [1 - (place + 1 - _GAP * 0.6) * step for place in range(len(drawn))]
        panels = [ax.inset_axes((0, bottom, 1, step * (1 - _GAP))) for bottom in bottoms]
        if len(drawn) < len(fields):
            ax.set_title(f"The first {len(drawn)} of {len(fields)} fields", loc="right")
    named = named_field(values)
    for field, panel in zip(drawn, panels, strict=True):
        counts = field.statistics.counts
        labels = field.one_per_sample and not field.is_float
        if counts and (len(counts) <= _MOST_NAMED_BARS or (labels and _repeat(field))):
            _draw_counts(field, class_names(values.recording) if field is named else {}, panel)
        else:
            _draw_range(values, field, panel)
        panel.set_title(_title(values, field), loc="left", parse_math=False, fontsize="medium")
        panel.spines[["top", "right"]].set_visible(False)


def _repeat(field: MeasuredField) -> bool:
    return field.samples_in_epoch >= 4 * (field.statistics.distinct or 0)


def _title(values: BatchValues, field: MeasuredField) -> str:
    each = field.statistics
    parts = [f"{clip(field.path, 40) or 'batch'}  {', '.join(field.dtypes)}"]
    if each.count:
        parts.append(f"{each.minimum:.6g} to {each.maximum:.6g}")
        parts.append(f"mean {each.mean:.3g}, std {each.std:.3g}")
    if each.non_finite:
        parts.append(counted(each.non_finite, "non-finite value"))
    return " · ".join([*parts, values.measured_on(field)])


def _draw_counts(field: MeasuredField, names: dict[int, str], ax: Axes) -> None:
    totals = dict.fromkeys(names, 0) | dict(field.statistics.counts or ())
    numbers = sorted(totals)
    heights = [totals[number] for number in numbers]
    if len(numbers) <= _MOST_NAMED_BARS:
        ax.bar(range(len(numbers)), heights, color=theme.BLUE)
        room = max(80 // len(numbers), 3)
        ticks = [f"{n:g}\n{clip(names[int(n)], room)}" if names else f"{n:.6g}" for n in numbers]
        ax.set_xticks(range(len(numbers)), ticks, parse_math=False, usetex=False)
    else:
        ax.vlines(numbers, 0, heights, color=theme.BLUE)
        ax.set_ylim(bottom=0)
    ax.yaxis.set_major_locator(MaxNLocator(nbins=4, integer=True))
    ax.set_ylabel("count")
    ax.set_xlabel("" if names else "value")


def _draw_range(values: BatchValues, field: MeasuredField, ax: Axes) -> None:
    rows = field.batches.take(field.batches.count > 0)
    if not len(rows):
        return
    steps = np.cumsum(values.recording.fetches.delivered)[rows.fetch] - 1
    starts = np.arange(0, len(rows), -(-len(rows) // _MOST_POINTS))
    low, high = np.minimum.reduceat(rows.minimum, starts), np.maximum.reduceat(rows.maximum, starts)
    mean = np.add.reduceat(rows.mean * rows.count, starts) / np.add.reduceat(rows.count, starts)
    width = min(max(300 / len(starts), 1), 8)
    ax.vlines(steps[starts], low, high, color=theme.SKY, linewidth=width)
    ax.plot(steps[starts], mean, ".", color=theme.BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_ylabel("value")
    binned = f", of {starts[1]:,} batches" if len(starts) < len(rows) else ""
    ax.set_xlabel(f"batch, over all epochs (a bar is the range, and a dot the mean{binned})")
