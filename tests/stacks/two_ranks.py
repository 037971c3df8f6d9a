"""A torchrun job that runs each case under `watch`, in a folder named after the case."""

import json
import sys
from pathlib import Path

import torch.distributed as dist
import webdataset as wds
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader, DistributedSampler
from transformers import DataCollatorWithPadding, Trainer

import loaderlens as ll
from tests.stacks import parts

CASES = []


def case(function):
    CASES.append(function)
    return function


def drain(loader):
    return [parts.plain(batch) for batch in loader]


def prepared(loader, **options):
    configuration = DataLoaderConfiguration(**options)
    return Accelerator(cpu=True, dataloader_config=configuration).prepare(loader)


def by_node(dataset):
    return split_dataset_by_node(dataset, dist.get_rank(), dist.get_world_size())


def rows(count=48):
    return parts.table(count).with_format("torch")


@case
def stream_split_by_node():
    return drain(DataLoader(by_node(parts.stream()), 4, num_workers=2))


@case
def table_split_by_node():
    return drain(DataLoader(by_node(rows()), 4))


@case
def accelerate_pads():
    loader = prepared(DataLoader(rows(50), 4, shuffle=True))
    return drain(loader) + drain(loader)


@case
def accelerate_pads_a_stream():
    return drain(prepared(DataLoader(parts.stream(1, rows=50), 4), dispatch_batches=False))


@case
def accelerate_drops_last():
    return drain(prepared(DataLoader(rows(54), 4, drop_last=True)))


@case
def accelerate_resumes():
    return drain(skip_first_batches(prepared(DataLoader(rows(), 4)), 2))


@case
def accelerate_dispatches():
    return drain(prepared(DataLoader(parts.stream(), 4, num_workers=2)))


@case
def tars_split_by_node():
    urls = parts.write_shards(Path(f"tars-{dist.get_rank()}"))
    dataset = wds.WebDataset(urls, shardshuffle=False, nodesplitter=wds.split_by_node)
    return drain(DataLoader(dataset.decode().to_tuple("npy", "cls"), 4))


@case
def tars_resampled():
    urls = parts.write_shards(Path(f"tars-{dist.get_rank()}"))
    dataset = wds.WebDataset(
        urls, resampled=True, shardshuffle=False, nodesplitter=wds.split_by_node
    )
    drain(DataLoader(dataset.decode().to_tuple("npy", "cls").with_epoch(96), 4))


@case
def stream_not_split():
    return drain(DataLoader(parts.stream(), 4))


@case
def tars_not_split():
    shards = wds.SimpleShardList(parts.write_shards(Path(f"tars-{dist.get_rank()}")))
    stages = wds.tarfile_to_samples(), wds.decode(), wds.to_tuple("npy", "cls")
    return drain(DataLoader(wds.DataPipeline(shards, *stages), 4))


@case
def sampler_then_prepare():
    return drain(prepared(DataLoader(rows(), 4, sampler=DistributedSampler(rows()))))


@case
def table_split_then_prepare():
    return drain(prepared(DataLoader(by_node(rows()), 4)))


@case
def stream_split_then_dispatch():
    return drain(prepared(DataLoader(by_node(parts.stream()), 4)))


@case
def stream_split_then_shard():
    return drain(prepared(DataLoader(by_node(parts.stream()), 4), dispatch_batches=False))


@case
def seed_for_each_rank():
    shuffled = parts.stream(3).shuffle(seed=dist.get_rank(), buffer_size=8)
    return drain(DataLoader(by_node(shuffled), 4))


@case
def unequal_tars():
    urls = parts.write_shards(Path(f"unequal-{dist.get_rank()}"), [40, 8])
    dataset = wds.WebDataset(urls, shardshuffle=False, nodesplitter=wds.split_by_node)
    return drain(DataLoader(dataset.decode().to_tuple("npy", "cls"), 4))


@case
def two_shards_for_four_workers():
    return drain(DataLoader(by_node(parts.stream(2)), 4, num_workers=2))


@case
def trainer():
    built = Trainer(
        parts.classifier(),
        parts.training_arguments("trainer", num_train_epochs=2, ddp_backend="gloo"),
        data_collator=DataCollatorWithPadding(parts.tokenizer()),
        train_dataset=parts.tokenized(50),
    )
    return built.train().training_loss


def fit(*loaders):
    seen = []
    parts.lightning_trainer(max_epochs=2, devices=2, strategy="ddp").fit(
        parts.regressor(seen), *loaders
    )
    return seen


@case
def lightning():
    validation = DataLoader(parts.points(17, start=parts.ROWS), 4)
    return fit(DataLoader(parts.points(), 4, shuffle=True), validation)


@case
def lightning_stream():
    return fit(DataLoader(parts.PointStream(), 4))


def main():
    Accelerator(cpu=True)  # starts the process group
    results = {}
    for function in CASES:
        parts.seed_everything()
        expected = function()
        parts.seed_everything()
        with ll.watch(Path(sys.argv[1], function.__name__)):
            results[function.__name__] = function() == expected

    traced = ll.TracedDataLoader(parts.points(), 4, detail="light")
    fit(traced)
    traced.trace.save(Path(sys.argv[1], f"rebuilt-{dist.get_rank()}.llens"))
    Path(sys.argv[1], f"equal-{dist.get_rank()}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
