"""Splits made with torchvision, and loaders that Lightning, Trainer and Accelerate run."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset

import loaderlens as ll
from tests.splits.support import applied, between, diagnosed, rows, verdict

torchvision = pytest.importorskip("torchvision")
T, ImageFolder = torchvision.transforms, torchvision.datasets.ImageFolder
NORMALIZE = T.Normalize([0.5] * 3, [0.25] * 3)


def folder(root, classes=("ant", "bee", "fly"), seed=0):
    generator = np.random.default_rng(seed)
    for name in classes:
        (root / name).mkdir(parents=True)
        for number in range(4):
            pixels = generator.integers(0, 256, (24, 24, 3), dtype=np.uint8)
            T.ToPILImage()(pixels).save(root / name / f"{number}.png")
    return root


def augmented(*last):
    return T.Compose([T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.ToTensor(), *last])


def test_two_folders_over_one_root(tmp_path):
    noisy, plain = ImageFolder(folder(tmp_path), augmented()), ImageFolder(tmp_path, T.ToTensor())
    assert verdict(diagnosed(train=Subset(noisy, range(8)), val=Subset(plain, range(8, 12)))) == []
    (leak,) = between(diagnosed(train=Subset(noisy, range(8)), val=Subset(plain, range(7, 12))))
    assert leak.indices == [0] and "files" in leak.message


def test_copied_files(tmp_path):
    train = ImageFolder(folder(tmp_path / "a"), augmented())
    val = ImageFolder(folder(tmp_path / "b"), T.ToTensor())
    assert verdict(diagnosed(train=train, val=val)) == [("split-leak", "warning")]


@pytest.mark.parametrize("watches", [False, True])
@pytest.mark.parametrize("kind", ["random-eval", "split-mismatch", "class-mismatch"])
def test_the_printed_fix_works(kind, watches, tmp_path):
    train = ImageFolder(folder(tmp_path / "a"), augmented(NORMALIZE))
    if kind == "random-eval":
        train, val = Subset(train, range(8)), Subset(train, range(8, 12))
    elif kind == "split-mismatch":
        val = ImageFolder(folder(tmp_path / "b", seed=1), T.ToTensor())
    else:
        steps = T.Compose([T.ToTensor(), NORMALIZE])
        val = ImageFolder(folder(tmp_path / "b", ("ant", "fly"), seed=1), steps)
    train_loader, val_loader = DataLoader(train, 4, shuffle=True), DataLoader(val, 4)

    def run(train_loader, val_loader):
        if not watches:
            return ll.diagnose_splits(train=train_loader, val=val_loader)
        with ll.watch() as watched:
            for _ in range(2):
                list(train_loader), list(val_loader)
        return watched

    (found,) = between(run(train_loader, val_loader))
    assert (found.kind, found.severity) == (kind, "warning")
    applied(found, train_loader=train_loader, val_loader=val_loader)
    assert verdict(run(train_loader, val_loader)) == []
    assert val_loader.dataset[len(val) - 1][1] == 2


@pytest.mark.filterwarnings("ignore")
def test_lightning_names_its_loaders_and_its_sanity_check_passes(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 1)

        def training_step(self, batch, _):
            return self.layer(batch[0]).sum()

        validation_step = test_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    loaders = [DataLoader(TensorDataset(rows(16, n)), 4, shuffle=n == 0) for n in range(3)]
    trainer = lightning.Trainer(
        max_epochs=1, accelerator="cpu", logger=False, default_root_dir=tmp_path
    )
    with ll.watch(tmp_path / "out"):
        trainer.fit(Model(), *loaders[:2])
        trainer.test(Model(), loaders[2])
    traces = ll.load_all(tmp_path / "out")
    assert sorted(trace.name for trace in traces) == ["test", "train", "val"]
    for trace in traces:
        trace.check()


@pytest.mark.filterwarnings("ignore")
def test_trainer_and_accelerate_name_their_loaders(tmp_path):
    transformers = pytest.importorskip("transformers")

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": super().forward(x).sum()}

    data = [{"x": row, "labels": 0} for row in rows(40)]
    arguments = transformers.TrainingArguments(
        tmp_path, num_train_epochs=1, eval_strategy="epoch", use_cpu=True, report_to=[]
    )
    trainer = transformers.Trainer(
        Model(8, 1), arguments, train_dataset=data[:30], eval_dataset=data[20:]
    )
    test_loader = trainer.accelerator.prepare(DataLoader(rows(8, 1), 4))
    with ll.watch() as watched:
        trainer.train()
        list(test_loader)
    assert [trace.name for trace in watched.traces] == ["train", "val", "test"]
    assert verdict(watched) == [("split-leak", "warning")]
