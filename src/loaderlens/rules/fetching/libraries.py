"""Mistakes that only one library makes easy. The evidence is in `Epoch.traits`."""

from collections.abc import Iterator

from loaderlens.analysis.epochs import comes_from, returned_rows
from loaderlens.model.events import BatchDetailEvent, Failure
from loaderlens.model.structure import Node
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.fetching.lost import LOST_SAMPLES
from loaderlens.rules.fetching.streams import IDLE_WORKERS, LENGTH_MISMATCH
from loaderlens.text.grammar import counted, join
from loaderlens.text.units import worker_names

GRAPH_OFFSETS = Kind("graph-offsets", Family.COLLATION, "note", example=False)

_NODE_NUMBERS = ("edge_index", "edge_label_index", "face", "batch")
"""PyG's own attributes that hold node numbers."""


@rule(LOST_SAMPLES)
def buffer_lost_on_resume(ctx: Context) -> Iterator[Finding]:
    """A checkpoint of a Hugging Face stream holds its place in the source, but not its buffer."""
    resumed = (each for each in ctx.recording.epochs if each.resumed and each.delivered_batches)
    epoch = next((each for each in resumed if (each.traits.shuffle_buffer or 0) > 1), None)
    if epoch is None:
        return
    size, workers = epoch.traits.shuffle_buffer, epoch.settings.num_workers
    yield ctx.finding(
        LOST_SAMPLES,
        title="Resuming loses the shuffle buffer",
        message=f"Epoch {epoch.epoch} went on from a checkpoint, and the stream has a shuffle "
        f"buffer of {size:,}{f' in each of {workers} workers' if workers > 1 else ''}. The "
        "checkpoint does not hold the buffer, so the samples that were waiting in it are skipped, "
        "and others may come twice. This trace has no way to count them.",
        advice="Save checkpoints between epochs, or shuffle the data once on disk and stream it "
        "without `shuffle()`. On a stream far longer than the buffer, the loss may not matter.",
    )


@rule(IDLE_WORKERS)
def too_few_tar_shards(ctx: Context) -> Iterator[Finding]:
    """WebDataset raises in a worker that gets no shard, which looks like a fault in the data."""
    recording = ctx.recording
    for epoch in recording.epochs:
        shards, workers = epoch.traits.shards, epoch.settings.num_workers
        from_tars = "webdataset.pipeline.DataPipeline" in epoch.settings.dataset_classes
        if not (from_tars and shards and epoch.error) or epoch.traits.resamples:
            continue
        busy = set(recording.samples.worker[returned_rows(recording, epoch)].tolist())
        failed = {
            failure.worker
            for failure in recording.events_of(Failure)
            if (failure.epoch, failure.global_rank) == (epoch.epoch, epoch.global_rank)
        }
        each_rank = shards // epoch.world_size
        idle = sorted(worker for worker in failed - busy if worker >= each_rank)
        if idle:
            ranks = f" on each of {epoch.world_size} ranks" if epoch.world_size > 1 else ""
            # With fewer shards than ranks, no number of workers will do.
            or_fewer = f", or use `num_workers={each_rank}`" if each_rank else ""
            yield ctx.finding(
                IDLE_WORKERS,
                title="There are fewer shards than workers",
                message=f"The dataset has {counted(shards, 'shard')} for "
                f"{counted(workers, 'worker')}{ranks}, "
                f"and {worker_names(idle)} failed before yielding anything. WebDataset never "
                "divides a shard, and raises in a worker that gets none.",
                advice=f"Write at least {workers * epoch.world_size} tar shards{or_fewer}. "
                "`empty_check=False` only silences the error.",
                workers=idle,
            )
            return


@rule(LENGTH_MISMATCH)
def epoch_length_per_worker(ctx: Context) -> Iterator[Finding]:
    for epoch in ctx.recording.epochs:
        length, workers = epoch.traits.worker_epoch, epoch.settings.num_workers
        # With a `__len__` to go by, `streams.length_mismatch` speaks.
        if length and workers > 1 and epoch.whole and epoch.dataset_length is None:
            yielded = len(returned_rows(ctx.recording, epoch))
            if yielded > length:
                yield ctx.finding(
                    LENGTH_MISMATCH,
                    severity="note",
                    title="`with_epoch` counts in each worker",
                    message=f"The dataset has `with_epoch({length})`, and the epoch had "
                    f"{counted(yielded, 'sample')}: each of the {workers} workers counts for "
                    "itself.",
                    advice=f"For {length:,} in all, pass "
                    f"`with_epoch({max(length // workers, 1)})`, or call `with_epoch` on the "
                    "`WebLoader`, where it counts batches.",
                )
                return


@rule(GRAPH_OFFSETS)
def graph_offsets(ctx: Context) -> Iterator[Finding]:
    """PyG decides by an attribute's name whether it holds node numbers."""
    if not comes_from("torch_geometric", ctx.settings.loader_classes):
        return
    studied = next(
        (each for each in ctx.recording.events_of(BatchDetailEvent) if each.detail.routes), None
    )
    if studied is None:
        return
    batch = ctx.recording.layouts.node(int(ctx.recording.fetches.layout[studied.fetch]))
    leaves = dict(batch.leaves()) if batch is not None else {}
    own = [
        (route.action, field)
        for route in studied.detail.routes
        if (field := route.target or "") in leaves
        and not field.rstrip("']").endswith(_NODE_NUMBERS)
    ]
    offset = [f"`{field}`" for action, field in own if action == "offset"]
    kept = [f"`{f}`" for action, f in own if action == "concatenated" and _pairs(leaves[f])]
    said = []
    if offset:
        said.append(f"The count of earlier graphs' nodes was added to {join(offset)}.")
    if kept:
        said.append(f"Nothing was added to the pairs of whole numbers in {join(kept)}.")
    if said:
        yield ctx.finding(
            GRAPH_OFFSETS,
            title="PyG renumbers attributes by their names",
            message=f"{' '.join(said)} PyG takes an attribute for node numbers if its name has "
            "`index`.",
            advice="Put `index` in the names of attributes that hold node numbers and in no "
            "others, or override `Data.__inc__`.",
        )


def _pairs(leaf: Node) -> bool:
    return leaf.dtype == "int64" and len(leaf.shape or ()) == 2 and 2 in (leaf.shape or ())
