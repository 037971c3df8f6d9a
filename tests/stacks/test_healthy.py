"""Each library's usual loader: every fetch is seen, batches are equal, and no alarm is raised."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import loaderlens as ll
from tests.ranks.jobs import alarms
from tests.stacks import parts, vision
from tests.stacks.parts import ROWS, plain, seed_everything


def hugging_face(folder, **options):
    from transformers import DataCollatorWithPadding

    collator = DataCollatorWithPadding(parts.tokenizer())
    return DataLoader(parts.tokenized(), 4, shuffle=True, collate_fn=collator, **options)


def hugging_face_stream(folder, **options):
    from transformers import DataCollatorWithPadding

    dataset = parts.tokenized().to_iterable_dataset(num_shards=4)
    dataset = dataset.shuffle(seed=0, buffer_size=8, max_buffer_input_shards=1)
    return DataLoader(dataset, 4, collate_fn=DataCollatorWithPadding(parts.tokenizer()), **options)


def accelerate_shard(folder, **options):
    from accelerate import Accelerator

    return Accelerator(cpu=True).prepare(hugging_face(folder, **options))


def accelerate_dispatcher(folder, **options):
    from accelerate import Accelerator

    return Accelerator(cpu=True).prepare(DataLoader(parts.stream(), 4, **options))


def web_loader(folder, **options):
    import webdataset as wds

    dataset = wds.WebDataset(parts.write_shards(folder), shardshuffle=False)
    batches = dataset.decode().to_tuple("npy", "cls").batched(4)
    return wds.WebLoader(batches, batch_size=None, **options)


def web_loader_rebatched(folder, **options):
    return web_loader(folder, **options).unbatched().batched(16)


def stateful(folder, **options):
    from torchdata.stateful_dataloader import StatefulDataLoader

    return StatefulDataLoader(parts.points(), 4, shuffle=True, **options)


def graphs(folder, **options):
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader

    def ring(number):
        nodes = torch.arange(3 + number % 5)
        edges = torch.stack([nodes, nodes.roll(1)])
        return Data(x=torch.rand(len(nodes), 2), edge_index=edges, y=torch.tensor([number % 2]))

    return DataLoader([ring(number) for number in range(ROWS)], 4, shuffle=True, **options)


def monai_crops(folder, **options):
    from monai import data, transforms

    chain = transforms.Compose(
        [
            transforms.RandSpatialCropSamplesd("image", (4, 4), num_samples=2),
            transforms.RandGaussianNoised("image", prob=1),
        ]
    ).set_random_state(0)
    images = [{"image": np.random.rand(1, 8, 8).astype(np.float32)} for _ in range(ROWS)]
    return data.DataLoader(data.Dataset(images, chain), batch_size=4, **options)


def identity(batch):
    return batch


def tensor_dict(folder, **options):
    from tensordict import TensorDict

    dataset = TensorDict(x=torch.rand(ROWS, 2), meta={"id": torch.arange(ROWS)}, batch_size=[ROWS])
    return DataLoader(dataset, 4, collate_fn=identity, **options)


TOKENS = {"['input_ids']", "['attention_mask']", "['labels']"}
PAIR = {"[0]", "[1]"}
STACKS = {
    hugging_face: (ROWS, TOKENS),
    hugging_face_stream: (ROWS, TOKENS),
    accelerate_shard: (ROWS, TOKENS),
    accelerate_dispatcher: (ROWS, {"['id']", "['x']"}),
    web_loader: (ROWS // 4, PAIR),
    web_loader_rebatched: (ROWS // 4, PAIR),
    stateful: (ROWS, {"['x']"}),
    graphs: (ROWS, {".x", ".edge_index", ".y", ".batch", ".ptr"}),
    monai_crops: (ROWS, {"['image']"}),
    tensor_dict: (ROWS, {"['x']", "['meta']['id']"}),
    vision.torchvision_v1: (ROWS, PAIR),
    vision.torchvision_evaluation: (ROWS, PAIR),
    vision.torchvision_v2: (ROWS, PAIR),
    vision.torchvision_v2_mixup: (ROWS, PAIR),
    vision.torchvision_v2_detection: (ROWS, {"[0][0]", "[1][0]['boxes']"}),
    vision.timm_transform: (ROWS, PAIR),
    vision.timm_loader: (ROWS, PAIR),
    vision.albumentations_masks: (ROWS, PAIR),
    vision.h5py_lazy: (ROWS, PAIR),
    vision.scikit_image: (ROWS, {"['image']", "['mask']"}),
}
# Where `collate_fn` keeps samples whole, the collation names their fields, and not each row's.
FIELDS_OF_KEPT_SAMPLES = {vision.torchvision_v2_detection: {"[0]", "[1]['boxes']"}}
each_stack = pytest.mark.parametrize("build", STACKS, ids=lambda build: build.__name__)


def two_epochs(build, folder, **options):
    seed_everything()
    loader, batches = build(folder, **options), []
    for epoch in range(2):
        if build is hugging_face_stream:
            loader.dataset.set_epoch(epoch)
        batches += map(plain, loader)
    return batches, torch.get_rng_state().tolist()


@each_stack
@pytest.mark.parametrize("workers", [0, 2])
def test_watch_sees_every_fetch_and_changes_nothing(build, workers, tmp_path):
    expected = two_epochs(build, tmp_path, num_workers=workers)
    with ll.watch() as watched:
        assert two_epochs(build, tmp_path, num_workers=workers) == expected
    (trace,) = watched.traces
    samples, fields = STACKS[build]
    assert trace.complete
    assert trace.samples.groupby("epoch").delivered.sum().tolist() == [samples, samples]
    assert fields <= set(trace.fields.field)
    assert not alarms(trace), repr(trace)


@each_stack
def test_trace_takes_the_loader_that_the_library_hands_out(build, tmp_path):
    trace = ll.trace(build(tmp_path, num_workers=2))
    trace.check()
    assert trace.workers.samples.sum() == STACKS[build][0]
    fields = FIELDS_OF_KEPT_SAMPLES.get(build, STACKS[build][1])
    assert all(field in repr(trace.collation()) for field in fields)
    assert trace.recording.settings.dataset in trace.to_html()


@each_stack
@pytest.mark.parametrize("workers", [0, 2])
def test_diagnose_raises_no_alarm(build, workers, tmp_path):
    trace = ll.diagnose(build(tmp_path, num_workers=workers))
    assert trace.complete
    assert not alarms(trace), repr(trace)


@pytest.mark.parametrize("build", [hugging_face_stream, stateful, vision.h5py_lazy])
def test_spawned_workers_are_seen(build, tmp_path):
    trace = ll.trace(build(tmp_path, num_workers=1, multiprocessing_context="spawn"))
    trace.check()
    assert trace.workers.samples.tolist() == [ROWS]


@pytest.mark.parametrize("workers", [0, 2])
def test_trainer(workers, tmp_path):
    from transformers import DataCollatorWithPadding, Trainer

    def build():
        seed_everything()
        options = {"num_train_epochs": 2, "eval_strategy": "epoch"}
        return Trainer(
            parts.classifier(),
            parts.training_arguments(tmp_path, dataloader_num_workers=workers, **options),
            data_collator=DataCollatorWithPadding(parts.tokenizer()),
            train_dataset=parts.tokenized(),
            eval_dataset=parts.tokenized(10, start=ROWS),
        )

    loss = build().train().training_loss
    with ll.watch() as watched:
        assert build().train().training_loss == loss
    training, *evaluations = watched.traces
    assert training.samples.groupby("epoch").delivered.sum().tolist() == [ROWS, ROWS]
    assert sum(len(each.samples) for each in evaluations) == 20
    for trace in [*watched.traces, ll.trace(build().get_train_dataloader())]:
        trace.check()


@pytest.mark.parametrize("workers", [0, 2])
def test_lightning(workers):
    def fit():
        seed_everything()
        seen = []
        training = DataLoader(parts.points(), 4, shuffle=True, num_workers=workers)
        validation = DataLoader(parts.points(16, start=ROWS), 4, num_workers=workers)
        parts.lightning_trainer(max_epochs=2).fit(parts.regressor(seen), training, validation)
        return seen

    expected = fit()
    with ll.watch() as watched:
        assert fit() == expected
    validation, training = sorted(watched.traces, key=lambda trace: len(trace.samples))
    training.check()
    assert training.batches.groupby("epoch").size().tolist() == [12, 12]
    # The first pass is Lightning's sanity check.
    assert validation.batches.groupby("epoch").size().tolist() == [2, 4, 4]
    assert not alarms(validation)


def checkpoint(build, **options):
    loader = build(**options)
    iterator = iter(loader)
    for _ in range(3):
        next(iterator)
    return loader.state_dict(), [plain(batch) for batch in iterator]


def stateful_points(**options):
    return stateful(None, **options)


def stateful_stream(**options):
    from torchdata.stateful_dataloader import StatefulDataLoader

    return StatefulDataLoader(parts.stream(), 4, **options)


@pytest.mark.parametrize("build", [stateful_points, stateful_stream])
@pytest.mark.parametrize("workers", [0, 2])
def test_resuming_is_intact_under_watch(build, workers):
    with ll.watch() as watched:
        state, rest = checkpoint(build, num_workers=workers)
        loader = build(num_workers=workers)
        loader.load_state_dict(state)
        assert [plain(batch) for batch in loader] == rest
    assert [len(trace.batches) for trace in watched.traces] == [12, 9]
    for trace in watched.traces:
        trace.check()


@pytest.mark.parametrize("run", [ll.trace, ll.diagnose])
@pytest.mark.parametrize("build", [stateful_points, stateful_stream])
@pytest.mark.parametrize("workers", [0, 2])
def test_tracing_does_not_use_up_a_checkpoint(run, build, workers):
    state, rest = checkpoint(build, num_workers=workers)
    loader = build(num_workers=workers)
    loader.load_state_dict(state)
    trace = run(loader)
    assert (trace.batches.epoch == 0).sum() == 9
    assert not alarms(trace), repr(trace)
    assert [plain(batch) for batch in loader] == rest


def test_a_checkpoint_survives_inside_accelerates_wrapper():
    from accelerate import Accelerator, DataLoaderConfiguration

    def build():
        configuration = DataLoaderConfiguration(use_stateful_dataloader=True)
        return Accelerator(cpu=True, dataloader_config=configuration).prepare(
            DataLoader(parts.points(), 4)
        )

    state, rest = checkpoint(build)
    loader = build()
    loader.load_state_dict(state)
    assert len(ll.trace(loader).batches) == len(rest)
    assert [plain(batch) for batch in loader] == rest


def test_a_traced_loader_that_accelerate_rebuilds_says_to_use_watch():
    from accelerate import Accelerator

    loader = ll.TracedDataLoader(parts.points(), 4)
    assert len(list(Accelerator(cpu=True).prepare(loader))) == 12
    assert not loader.trace.complete
    assert "watch()" in repr(loader.trace)
