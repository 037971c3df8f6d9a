"""A shuffle that comes out the same in every epoch."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.analysis.epochs import by_rank, delivered_rows, stream_library
from loaderlens.analysis.rows import distinct
from loaderlens.model.epoch import Epoch
from loaderlens.model.tables import NO_INDEX
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.fetching.samplers import is_a
from loaderlens.text.grammar import counted, numbered

SAME_ORDER = Kind("same-order", Family.FETCHING, "warning", view="map", later_epoch=True)

_RANDOM_SAMPLERS = ("RandomSampler", "WeightedRandomSampler", "SubsetRandomSampler")
_LEAST_ODDS = math.log(10_000)
"""A few samples can be shuffled into the same order by luck. It must be rarer than this."""


@rule(SAME_ORDER)
def same_order(ctx: Context) -> Iterator[Finding]:
    for on_rank in by_rank(ctx.recording.epochs):
        epochs = [epoch for epoch in on_rank if epoch.delivered_batches and not epoch.resumed]
        if len(epochs) < 2 or not _may_shuffle(ctx, epochs[0]):
            continue
        order = _repeated_order(ctx, epochs)
        # An order that only rises was not shuffled, whatever the sampler's attributes suggest.
        if order is not None and (ctx.settings.stream or np.any(order[1:] < order[:-1])):
            yield _finding(ctx, epochs, order)
            return


def _may_shuffle(ctx: Context, epoch: Epoch) -> bool:
    settings = epoch.settings
    if settings.stream:
        shuffled = "shuffles" in ctx.analysis.snapshots.dataset_traits
        shuffled |= bool(epoch.traits.shuffle_buffer)
        # With no set_epoch, a fixed seed is as likely a way for workers to agree on a split.
        return shuffled and settings.dataset_has_set_epoch
    switches = [s.attributes["shuffle"] for s in settings.samplers if "shuffle" in s.attributes]
    return (
        settings.shuffle
        or any(switches)
        or any(is_a(sampler, *_RANDOM_SAMPLERS) for sampler in settings.samplers)
        or (not switches and any({"seed", "epoch"} & set(s.attributes) for s in settings.samplers))
    )


def _repeated_order(ctx: Context, epochs: list[Epoch]) -> NDArray[Any] | None:
    """The order that all epochs follow, as far as each got, if chance cannot explain that."""
    stream = epochs[0].settings.stream
    column = ctx.analysis.sample_keys.identity if stream else ctx.recording.samples.index
    longest = column[:0]
    odds = 0.0
    for epoch in epochs:
        order = column[delivered_rows(ctx.recording, epoch)]
        common = min(len(order), len(longest))
        if not np.array_equal(order[:common], longest[:common]):
            return None
        longest = order if len(order) > len(longest) else longest
        if odds < _LEAST_ODDS and common:
            choices, drawn = len(distinct(longest[:4096])), len(distinct(order[: min(common, 64)]))
            # The log of the number of ways in which so many draws could have come out.
            odds += math.lgamma(choices + 1) - math.lgamma(choices - drawn + 1)
    unknown = np.any(longest == (0 if stream else NO_INDEX))
    return longest if odds >= _LEAST_ODDS and not unknown else None


def _finding(ctx: Context, epochs: list[Epoch], order: NDArray[Any]) -> Finding:
    settings = epochs[0].settings
    settable = next((s for s in settings.samplers if s.has_set_epoch), None)
    if settings.stream:
        fact = f"the same {counted(len(order), 'sample')} in the same order"
        owner, name = "loader.dataset", settings.dataset
    else:
        start = ", ".join(map(str, order[:6].tolist())) + (", …" if len(order) > 6 else "")
        fact = f"the same {counted(len(order), 'index')} in the same order ({start})"
        name = (settable or settings.samplers[-1]).name if settings.samplers else "The sampler"
        owner = "sampler"
    epochs_set = {s.attributes.get("epoch") for e in epochs for s in e.settings.samplers} - {None}
    if settings.stream or (settable and len(epochs_set) < 2):
        stuck = f", and its epoch stayed {epochs_set.pop()}" if epochs_set else ""
        why = f"`{name}` gets a new order only when `set_epoch` is called{stuck}."
        advice = "Call `set_epoch` before each epoch."
        code = f"for epoch in range(epochs):\n    {owner}.set_epoch(epoch)  # your {name}\n"
        code += "    for batch in loader:\n        ..."
        if settings.stream and settings.persistent_workers and not stream_library(settings):
            advice += " Persistent workers will not see that call, so turn them off."
    else:
        why = f"`{name}` shuffles, but started from the same seed each time."
        advice = (
            "Seed once, before the first epoch. A `manual_seed` inside the epoch loop, or in the "
            "sampler's `__iter__`, starts the shuffle over."
        )
        code = ""
    driven = ctx.recording.about.driver == "trace"
    if driven and code:
        why += " loaderlens ran this loop and never calls it, so check that your own loop does."
    rank = next((s.attributes for s in settings.samplers if "num_replicas" in s.attributes), None)
    where = f" on rank {rank.get('rank')} of {rank['num_replicas']}" if rank else ""
    trains = any(epoch.caller.grad_enabled for epoch in epochs)
    which = numbered("epoch", [epoch.epoch for epoch in epochs])
    return ctx.finding(
        SAME_ORDER,
        severity="warning" if trains and not driven else "note",
        title="Every epoch has the same order",
        message=f"In {which}, the loop{where} got {fact}. {why}",
        advice=advice,
        code=code,
    )
