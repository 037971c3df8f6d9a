"""Real tokens lose their labels.

A language model trains well, but never learns to stop.

The collator switches labels off wherever it finds the pad id. If the end token serves as the pad
token, that also hits every real end token.

Switch labels off by the attention mask, or give the tokenizer a pad token of its own.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

END = PAD = 2


def sentences() -> Any:
    lengths = [9, 11, 8, 10, 12, 9, 10, 8]
    return [
        {"input_ids": torch.tensor([*range(20 * row + 10, 20 * row + 10 + length), END])}
        for row, length in enumerate(lengths)
    ]


def label_by_id(samples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    rows = [sample["input_ids"] for sample in samples]
    ids = pad_sequence(rows, batch_first=True, padding_value=PAD)
    mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(ids == PAD, -100)}


def label_by_mask(samples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    batch = label_by_id(samples)
    batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return batch


def broken() -> DataLoader:
    return DataLoader(sentences(), batch_size=4, collate_fn=label_by_id)


def fixed() -> DataLoader:
    return DataLoader(sentences(), batch_size=4, collate_fn=label_by_mask)
