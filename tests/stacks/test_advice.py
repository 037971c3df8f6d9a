"""Advice that names another library's arguments, applied as printed against that library."""

import itertools
import re

import numpy as np
import pytest
import torch
import webdataset as wds
from torch.utils.data import DataLoader, Dataset

import loaderlens as ll
from loaderlens import examples
from loaderlens.rules.fetching import shards
from loaderlens.rules.fetching.ranks import advice as ranks
from tests.ranks.jobs import alarms, finding
from tests.stacks import parts

STAGES = "wds.tarfile_to_samples(), wds.decode(), wds.to_tuple('npy')"


def run(code, **names):
    names |= {"torch": torch, "wds": wds, "DataLoader": DataLoader}
    exec(code, names)
    return names


def quoted(advice, start):
    """The code in backticks that starts so."""
    return next(code for code in re.findall("`(.*?)`", advice) if code.startswith(start))


def seed_worker_for(loader):
    code = finding(ll.diagnose(loader), "repeated-random").code
    return run(code)["seed_worker"]


class Augmented(Dataset):
    def __init__(self, augment, **transforms):
        self.augment = augment
        vars(self).update(transforms)

    def __len__(self):
        return 32

    def __getitem__(self, index):
        return self.augment(self)


def two_epochs(loader):
    return torch.cat([*loader, *loader]).flatten(1)


@pytest.mark.parametrize("persistent", [False, True])
def test_albumentations_draws_anew_in_every_pipeline(persistent):
    import albumentations as A

    def augment(self):
        grey = np.full((8, 8, 3), 128, np.uint8)
        return np.stack([each(image=grey)["image"] for each in (self.weak, self.strong)])

    nested = A.Compose([A.OneOf([A.GaussNoise(p=1)], p=1)])
    dataset = Augmented(augment, weak=A.GaussNoise(p=1), strong=nested)
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=persistent)
    loader.worker_init_fn = seed_worker_for(DataLoader(dataset, 4, num_workers=2))
    assert len(two_epochs(loader).reshape(128, -1).unique(dim=0)) == 128
    assert not alarms(ll.diagnose(loader))


def test_albumentations_flips_apart_after_seeding():
    import albumentations as A

    def augment(self):
        return self.flips(image=np.arange(4, dtype=np.uint8).reshape(2, 2, 1))["image"].copy()

    flips = A.Compose([A.HorizontalFlip(), A.VerticalFlip()])
    loader = DataLoader(Augmented(augment, flips=flips), 4, num_workers=2)
    loader.worker_init_fn = seed_worker_for(loader)
    torch.manual_seed(0)
    assert len(two_epochs(loader).unique(dim=0)) == 4


@pytest.mark.parametrize("own_dataset", [False, True])
def test_monai_draws_anew(own_dataset):
    from monai import data, transforms

    noise = transforms.Compose([transforms.RandGaussianNoise(prob=1), np.asarray])
    blank = np.zeros((1, 2, 2), np.float32)
    dataset = data.Dataset([blank] * 32, noise)
    if own_dataset:
        dataset = Augmented(lambda self: self.noise(blank), noise=noise)
    loader = DataLoader(dataset, 4, num_workers=2)
    loader.worker_init_fn = seed_worker_for(loader)
    assert len(two_epochs(loader).unique(dim=0)) == 64


def test_a_trainer_groups_by_length(tmp_path):
    from transformers import DataCollatorWithPadding, Trainer

    def tokens(**options):
        trainer = Trainer(
            parts.classifier(),
            parts.training_arguments(tmp_path, **options),
            data_collator=DataCollatorWithPadding(parts.tokenizer()),
            train_dataset=parts.tokenized(800),
        )
        return sum(batch["input_ids"].numel() for batch in trainer.get_train_dataloader())

    advice = finding(examples.get("padding-waste").run(), "padding-waste").advice
    assert tokens(**eval(f"dict({quoted(advice, 'train_')})")) < 0.8 * tokens()


@pytest.mark.parametrize("per_token", [False, True])
def test_the_collator_that_is_named_pads_these_samples(per_token):
    import transformers

    def labelled(row):
        pairs = zip(row["input_ids"], row["attention_mask"], strict=True)
        return {"labels": [token if real else -100 for token, real in pairs]}

    def dataset(**options):
        rows = parts.tokenized(**options)
        return rows.map(labelled, remove_columns="label") if per_token else rows

    wide = dataset(padding="max_length", max_length=128).with_format("torch")
    advice = finding(ll.trace(DataLoader(wide, 16)), "padding-waste").advice
    collator = eval(
        f"transformers.{quoted(advice, 'DataCollator')}",
        {"transformers": transformers, "tokenizer": parts.tokenizer()},
    )
    assert not alarms(ll.trace(DataLoader(dataset(), 16, collate_fn=collator)))
    assert collator(list(dataset()))["input_ids"].shape[1] <= 21


def test_a_masked_language_model_gets_one_note_on_padding():
    from transformers import DataCollatorForLanguageModeling

    tokenizer = parts.tokenizer()
    tokenizer.mask_token = "[UNK]"
    dataset = parts.tokenized().remove_columns("label")
    trace = ll.trace(DataLoader(dataset, 16, collate_fn=DataCollatorForLanguageModeling(tokenizer)))
    assert [each.kind for each in trace.findings].count("padding-waste") == 1


def test_a_generated_collate_fn_gives_gpt2_the_loss_that_transformers_own_does():
    from transformers import DataCollatorForSeq2Seq, GPT2Config, GPT2LMHeadModel

    dataset = parts.tokenized().map(
        lambda row: {"labels": row["input_ids"]}, remove_columns="label"
    )
    (found,) = [
        each for each in ll.trace(DataLoader(dataset, 8)).findings if each.severity != "note"
    ]
    model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_embd=8, n_layer=1, n_head=1)).eval()
    ours, theirs = (
        model(**next(iter(DataLoader(dataset, 8, collate_fn=collate_fn)))).loss
        for collate_fn in (run(found.code)["collate_fn"], DataCollatorForSeq2Seq(parts.tokenizer()))
    )
    assert ours == theirs


def test_labels_switched_off_by_the_mask_keep_the_end_token():
    from transformers import DataCollatorForLanguageModeling

    collator = DataCollatorForLanguageModeling(parts.tokenizer("[END]"), mlm=False)
    dataset = parts.tokenized().remove_columns("label")
    advice = finding(ll.trace(DataLoader(dataset, 4, collate_fn=collator)), "lost-labels").advice

    def mended(samples):
        return run(quoted(advice, "batch["), batch=collator(samples))["batch"]

    assert not alarms(ll.trace(DataLoader(dataset, 4, collate_fn=mended)))


def first_epoch(dataset):
    return ll.trace(DataLoader(dataset, 4), max_batches=1).recording.epochs[0]


@pytest.mark.parametrize("advise", [ranks._split_stream, ranks._one_seed])
def test_a_hugging_face_stream_is_split_between_ranks(advise, monkeypatch):
    code, got = advise(first_epoch(parts.stream())).code, []
    for rank in range(2):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
        monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
        got.append([int(row["id"]) for row in run(code)["share_of_this_rank"](parts.stream())])
    assert all(got)
    assert sorted(itertools.chain(*got)) == list(range(parts.ROWS))


def on_each_rank(monkeypatch, dataset):
    got = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        got.append([int(row[0][0]) for row in DataLoader(dataset, None, num_workers=2)])
    return got


def tar_epoch(urls):
    return first_epoch(wds.WebDataset(urls, shardshuffle=False).decode().to_tuple("npy"))


@pytest.mark.parametrize("advise", [ranks._split_stream, ranks._one_seed])
def test_tar_shards_are_split_between_ranks_and_workers(advise, tmp_path, monkeypatch):
    urls = parts.write_shards(tmp_path)
    splitter = quoted(advise(tar_epoch(urls)).advice, "wds.split_by_node")
    code = f"wds.DataPipeline(wds.SimpleShardList(urls), {splitter}, wds.split_by_worker, {STAGES})"
    got = on_each_rank(monkeypatch, run(f"dataset = {code}", urls=urls)["dataset"])
    assert sorted(itertools.chain(*got)) == list(range(parts.ROWS))


def test_resampled_tar_shards_give_each_rank_one_length(tmp_path, monkeypatch):
    urls = parts.write_shards(tmp_path, (4, 8, 20))
    argument = quoted(ranks.for_imbalance(tar_epoch(urls)).advice, "resampled")
    code = f"dataset = wds.WebDataset(urls, shardshuffle=False, {argument}).with_epoch(10)"
    names = run(code, urls=urls)
    got = on_each_rank(monkeypatch, names["dataset"].decode().to_tuple("npy"))
    assert list(map(len, got)) == [20, 20]


def test_the_worker_splitter_ends_the_repeats(tmp_path):
    urls = parts.write_shards(tmp_path)
    unsplit = run(f"dataset = wds.DataPipeline(wds.SimpleShardList(urls), {STAGES})", urls=urls)
    trace = ll.trace(DataLoader(unsplit["dataset"], 4, num_workers=2))
    splitter = quoted(finding(trace, "duplicated-stream").advice, "wds.")
    code = f"dataset = wds.DataPipeline(wds.SimpleShardList(urls), {splitter}, {STAGES})"
    names = run(code, urls=urls)
    assert sum(len(x) for (x,) in DataLoader(names["dataset"], 4, num_workers=2)) == parts.ROWS


def test_a_generator_gets_its_shards_as_a_list():
    import datasets

    def read(shards):
        yield from ({"id": row} for shard in shards for row in range(shard, parts.ROWS, 4))

    advice, _ = shards._split_fix(first_epoch(parts.stream()).settings)
    arguments = {quoted(advice, "gen_"): {"shards": [0, 1, 2, 3]}}
    dataset = datasets.IterableDataset.from_generator(read, **arguments)
    got = torch.cat([batch["id"] for batch in DataLoader(dataset, 4, num_workers=2)])
    assert sorted(got.tolist()) == list(range(parts.ROWS))


def test_lightning_takes_the_arguments_that_are_named():
    import lightning

    loader = DataLoader(parts.points(), 4)
    with ll.watch() as watched:
        parts.lightning_trainer(max_epochs=1).fit(parts.regressor([]), loader)
    epoch = watched.traces[0].recording.epochs[0]

    def trainer(**options):
        return parts.lightning_trainer(max_epochs=1, **options)

    seen = []
    trainer(**{quoted(ranks.for_imbalance(epoch).advice, "limit"): 3}).fit(
        parts.regressor(seen), loader
    )
    assert len(seen) == 3
    argument = quoted(ranks.for_dividing_twice(epoch).advice, "use_")
    made = run(f"trainer = Trainer({argument})", Trainer=lightning.Trainer)["trainer"]
    assert not made._accelerator_connector.use_distributed_sampler


def test_accelerate_divides_the_whole_dataset_by_itself():
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    with ll.watch() as watched:
        list(accelerator.prepare(DataLoader(parts.points(), 4)))
    advice = ranks.for_dividing_twice(watched.traces[0].recording.epochs[0]).advice
    loader = run(
        f"loader = accelerator.{quoted(advice, 'prepare').replace('()', '(whole)')}",
        accelerator=accelerator,
        whole=DataLoader(parts.points(), 4),
    )["loader"]
    assert sum(len(accelerator.gather_for_metrics(batch["x"])) for batch in loader) == parts.ROWS
