"""Recordings built from numbers: exact times, and sizes that would be slow to trace."""

import numpy as np

from loaderlens.model.epoch import Epoch
from loaderlens.model.layouts import Layouts
from loaderlens.model.recording import Recording
from loaderlens.model.settings import About, LoaderSettings
from loaderlens.model.structure import Node
from loaderlens.model.tables import NO_INDEX, UNKNOWN_WORKER, Facts, Fetches, Samples, Status


def synthetic(batches=8, batch_size=4, workers=2, fields=1, epochs=1, ranks=1, seen=True):
    """Batch n is fetched from second n to n + 0.5, and collated until n + 0.75.

    The loop asks for it at n + 0.25 and has it at n + 0.75. The clock of rank r is 100 r ahead.
    """
    passes = [(epoch, rank) for epoch in range(epochs) for rank in range(ranks)]
    starts = [epoch * batches + 100.0 * rank for epoch, rank in passes]
    batch = np.tile(np.arange(batches), len(passes))
    start = np.repeat(starts, batches) + batch
    made = start if seen else start * np.nan
    per_fetch = batch_size if seen else 0
    fetches = Fetches.build(
        len(batch),
        epoch=np.repeat([epoch for epoch, _ in passes], batches),
        global_rank=np.repeat([rank for _, rank in passes], batches),
        worker=batch % workers if seen else UNKNOWN_WORKER,
        batch=batch,
        task=batch,
        status=Status.DONE if seen else Status.NOT_RECORDED,
        delivered=True,
        failed=False,
        n_samples=per_fetch,
        layout=1,
        bulk=False,
        rechecked=False,
        start=made,
        fetch_end=made + 0.5,
        collate_start=made + 0.5,
        collate_end=made + 0.75,
        wait_start=start + 0.25,
        wait_end=start + 0.75,
    )
    settings = LoaderSettings(
        batch_size=batch_size, num_workers=workers, collator="default_collate"
    )
    length = batches * batch_size
    return Recording(
        About("user", "full", True, False, {"torch": "2.13.0"}),
        tuple(
            Epoch(
                epoch,
                rank,
                ranks,
                settings,
                at,
                at + batches,
                "exhausted",
                batches,
                length,
                seen=seen,
            )
            for (epoch, rank), at in zip(passes, starts, strict=True)
        ),
        fetches,
        _samples(fetches, per_fetch),
        Facts.build(0),
        _layouts(fields, batch_size),
        labels=(),
        events=(),
    )


def _samples(fetches, per_fetch):
    fetch = np.repeat(np.arange(len(fetches)), per_fetch)
    position = np.tile(np.arange(per_fetch), len(fetches))
    index = fetches.batch[fetch] * per_fetch + position
    duration = 0.5 / max(per_fetch, 1)
    return Samples.build(
        len(fetch),
        **{
            name: getattr(fetches, name)[fetch]
            for name in ("epoch", "global_rank", "worker", "batch")
        },
        delivered=True,
        fetch=fetch,
        position=position,
        index=index,
        index_label=-1,
        source_index=NO_INDEX,
        returned=True,
        fingerprint=(index.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15),
        name=-1,
        layout=0,
        start=fetches.start[fetch] + position * duration,
        duration=duration,
    )


def _layouts(fields, batch_size):
    """Layout 0 is a sample's, a dict of tensors of shape [3], and layout 1 is a batch's."""
    steps = tuple(f"['f{number}']" for number in range(fields))

    def skeleton(dimensions):
        leaves = (Node("tensor", "Tensor", "float32", (0,) * dimensions),) * fields
        return Node("mapping", "dict", traits=("mutable",), steps=steps, children=leaves)

    sizes = np.array([3] * fields + [batch_size, 3] * fields)
    return Layouts((skeleton(1), skeleton(2)), np.array([0, 1], dtype=np.int32), sizes)
