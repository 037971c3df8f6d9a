"""Easy mistakes with each library, in one process: the finding, and a fix in its own terms."""

import numpy as np
import pytest
import torch
import webdataset as wds
from torch.utils.data import DataLoader

import loaderlens as ll
from tests.ranks.jobs import alarms, finding
from tests.stacks import parts


def watch_two_epochs(loader, before_epoch=lambda epoch: None):
    with ll.watch() as watched:
        for epoch in range(2):
            before_epoch(epoch)
            for _ in loader:
                pass
    return watched.traces[0]


def test_one_shard_for_two_workers():
    trace = ll.trace(DataLoader(parts.stream(shards=1), 4, num_workers=2))
    assert alarms(trace) == {"idle-workers"}
    assert finding(trace, "idle-workers").workers == [1]
    assert "num_shards" in finding(trace, "idle-workers").fix


def test_one_tar_file_for_two_workers(tmp_path):
    dataset = wds.WebDataset(parts.write_shards(tmp_path, [48]), shardshuffle=False)
    trace = ll.trace(DataLoader(dataset.decode().to_tuple("npy"), 4, num_workers=2))
    assert alarms(trace) == {"getitem-error", "idle-workers"}
    assert "1 shard for 2 workers" in finding(trace, "idle-workers").message


def test_a_shuffled_stream_without_set_epoch():
    dataset = parts.stream().shuffle(seed=0, buffer_size=8)
    trace = watch_two_epochs(DataLoader(dataset, 4))
    assert alarms(trace) == {"same-order"}
    assert "dataset.set_epoch" in finding(trace, "same-order").fix
    assert not alarms(watch_two_epochs(DataLoader(dataset, 4), dataset.set_epoch))


def test_drop_last_on_a_stream():
    trace = ll.trace(DataLoader(parts.stream(2, rows=44), 4, num_workers=2, drop_last=True))
    assert alarms(trace) == {"drop-last-per-worker"}
    assert trace.workers.samples.sum() == 40


def test_a_pipeline_without_a_worker_splitter(tmp_path):
    def traced(*splitter):
        shards = wds.SimpleShardList(parts.write_shards(tmp_path))
        stages = wds.tarfile_to_samples(), wds.decode(), wds.to_tuple("npy", "cls")
        return ll.trace(DataLoader(wds.DataPipeline(shards, *splitter, *stages), 4, num_workers=2))

    assert alarms(traced()) == {"duplicated-stream"}
    assert "wds.split_by_worker" in finding(traced(), "duplicated-stream").fix
    assert not alarms(traced(wds.split_by_worker))


def test_with_epoch_counts_in_each_worker(tmp_path):
    def traced(workers):
        dataset = wds.WebDataset(parts.write_shards(tmp_path), resampled=True, shardshuffle=False)
        dataset = dataset.decode().to_tuple("npy", "cls").with_epoch(48)
        return ll.trace(DataLoader(dataset, 4, num_workers=workers))

    trace = traced(2)
    assert not alarms(trace)
    assert "96" in finding(trace, "length-mismatch").message
    assert "with_epoch(24)" in finding(trace, "length-mismatch").fix
    assert "length-mismatch" not in {each.kind for each in traced(0).findings}


def test_batched_under_the_default_batch_size(tmp_path):
    dataset = wds.WebDataset(parts.write_shards(tmp_path), shardshuffle=False)
    trace = ll.trace(wds.WebLoader(dataset.decode().to_tuple("npy", "cls").batched(4)))
    assert alarms(trace) == {"double-batching"}
    assert "batch_size=None" in finding(trace, "double-batching").fix


@pytest.mark.parametrize("workers", [0, 2])
def test_resuming_a_stream_with_a_shuffle_buffer(workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def build():
        dataset = parts.stream().shuffle(seed=0, buffer_size=8, max_buffer_input_shards=1)
        return StatefulDataLoader(dataset, 4, num_workers=workers)

    first, second = build(), build()
    iterator = iter(first)
    seen = [next(iterator)["id"] for _ in range(3)]
    second.load_state_dict(first.state_dict())
    with ll.watch() as watched:
        seen += [batch["id"] for batch in second]
    assert len(torch.cat(seen).unique()) < parts.ROWS
    assert alarms(watched.traces[0]) == {"lost-samples"}
    assert "buffer of 8" in finding(watched.traces[0], "lost-samples").message


def test_padding_to_max_length():
    dataset = parts.tokenized(padding="max_length", max_length=128).with_format("torch")
    trace = ll.trace(DataLoader(dataset, 16))
    assert not alarms(trace)
    share = 1 - torch.stack(list(dataset["attention_mask"])).float().mean().item()
    assert f"{share:.0%}" in finding(trace, "padding-waste").title
    assert "DataCollatorWithPadding" in finding(trace, "padding-waste").fix


def test_a_pad_token_that_is_the_end_token():
    from transformers import DataCollatorForLanguageModeling

    def traced(pad_token):
        collator = DataCollatorForLanguageModeling(parts.tokenizer(pad_token), mlm=False)
        dataset = parts.tokenized().remove_columns("label")
        return ll.trace(DataLoader(dataset, 4, collate_fn=collator))

    assert alarms(traced("[END]")) == {"lost-labels"}
    assert "pad token" in finding(traced("[END]"), "lost-labels").fix
    assert not alarms(traced("[PAD]"))


def test_a_list_column_without_torch_format():
    trace = ll.trace(DataLoader(parts.table(), 4))
    assert finding(trace, "list-transposed").field == "['x']"
    assert 'with_format("torch")' in finding(trace, "list-transposed").fix
    assert not alarms(ll.trace(DataLoader(parts.table().with_format("torch"), 4)))


def do_nothing(worker):
    pass


@pytest.mark.parametrize("own_init", [False, True])
def test_monai_transforms_that_no_one_seeds(own_init):
    from monai import data, transforms

    noise = transforms.Compose([transforms.RandGaussianNoised("image", prob=1)])
    images = [{"image": np.full((1, 4, 4), row, np.float32)} for row in range(16)]
    dataset = data.Dataset(images, noise)
    if own_init:
        loader = data.DataLoader(dataset, batch_size=4, num_workers=2, worker_init_fn=do_nothing)
    else:
        loader = DataLoader(dataset, 4, num_workers=2)
    trace = watch_two_epochs(loader)
    assert alarms(trace) == {"repeated-random"}
    assert "monai.data" in finding(trace, "repeated-random").fix


def test_graph_attributes_that_are_offset_by_name():
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader

    def graph(row):
        return Data(
            x=torch.rand(3, 2),
            edge_index=torch.tensor([[0, 1], [1, 2]]),
            pairs=torch.tensor([[0, row % 3]]),
            class_index=torch.tensor([1]),
        )

    trace = ll.trace(DataLoader([graph(row) for row in range(8)], 4))
    assert not alarms(trace)
    message = finding(trace, "graph-offsets").message
    assert "was added to `.class_index`." in message
    assert "whole numbers in `.pairs`." in message
