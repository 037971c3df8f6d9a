"""Small data, a tokenizer and a model, all made locally."""

import io
import random
import tarfile
from collections.abc import Mapping

import numpy as np
import torch
from torch.utils.data import IterableDataset

ROWS = 48
WORDS = [f"w{number}" for number in range(60)]


def seed_everything():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def plain(value):
    """A batch of any library as types and lists, to compare with `==`."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return type(value).__name__, str(value.dtype), value.tolist()
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        return type(value).__name__, {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def tokenizer(pad_token="[PAD]"):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    vocabulary = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "[END]", *WORDS])}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.post_processor = processors.TemplateProcessing("$A [END]", None, [("[END]", 2)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token=pad_token, unk_token="[UNK]", eos_token="[END]"
    )


def texts(rows=ROWS):
    draw = random.Random(1)
    return [" ".join(draw.choices(WORDS, k=draw.randint(4, 20))) for _ in range(rows)]


def tokenized(rows=ROWS, start=0, **options):
    from datasets import Dataset

    encoded = tokenizer()(texts(start + rows)[start:], **options)
    return Dataset.from_dict({**encoded, "label": [row % 2 for row in range(rows)]})


def table(rows=ROWS):
    from datasets import Dataset

    columns = {"id": list(range(rows)), "x": [[row, row + 0.5, -row] for row in range(rows)]}
    return Dataset.from_dict(columns)


def stream(shards=4, rows=ROWS):
    return table(rows).to_iterable_dataset(num_shards=shards).with_format("torch")


def classifier():
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    return BertForSequenceClassification(BertConfig(vocab_size=64, num_hidden_layers=1, **sizes))


def training_arguments(folder, **options):
    from transformers import TrainingArguments

    return TrainingArguments(
        str(folder),
        per_device_train_batch_size=4,
        per_device_eval_batch_size=4,
        use_cpu=True,
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
        dataloader_pin_memory=False,
        **options,
    )


def write_shards(folder, sizes=(12, 12, 12, 12)):
    paths, key = [], 0
    folder.mkdir(exist_ok=True)
    for number, size in enumerate(sizes):
        paths.append(str(folder / f"shard-{number}.tar"))
        with tarfile.open(paths[-1], "w") as archive:
            for _ in range(size):
                array = io.BytesIO()
                np.save(array, np.array([key, key / 2], dtype=np.float32))
                for suffix, data in (("npy", array.getvalue()), ("cls", b"%d" % (key % 3))):
                    member = tarfile.TarInfo(f"{key:04d}.{suffix}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
                key += 1
    return paths


def points(rows=ROWS, start=0):
    return [{"x": torch.tensor([row, row / 2])} for row in range(start, start + rows)]


class PointStream(IterableDataset):
    def __iter__(self):
        yield from points()


def regressor(seen):
    """A LightningModule that appends each training batch to `seen`."""
    import lightning

    class Regressor(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, batch):
            seen.append(plain(batch))
            return self.layer(batch["x"]).mean()

        def validation_step(self, batch):
            self.layer(batch["x"])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1e-4)

    return Regressor()


def lightning_trainer(**options):
    import lightning

    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return lightning.Trainer(accelerator="cpu", **dict.fromkeys(quiet, False), **options)
