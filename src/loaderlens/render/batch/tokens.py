"""Which fields are token ids, with their labels and mask, and each token as text."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from loaderlens.model.credentials import without_remembered, without_secrets
from loaderlens.model.text import clip, without_controls
from loaderlens.values.batch_fields import BatchField

IGNORED = -100
"""The label that torch's losses pass over by default."""
_HEAD, _TAIL = 96, 32
_LONGEST_ROW_OF_A_TABLE = 16
_MOST_TAGS = 100

Decode = Callable[[list[int]], str]


class Piece(NamedTuple):
    """`state` is "masked", "learned", "plain", or "gap" for tokens that are left out."""

    text: str
    state: str
    label: str = ""
    repeats: int = 1
    tip: str = ""


def decoder(tokenizer: Any) -> Decode | None:
    if tokenizer is None:
        return None
    if callable(getattr(tokenizer, "decode", None)) and not isinstance(tokenizer, bytes):
        if hasattr(tokenizer, "id_to_token"):  # `tokenizers` drops special tokens by default
            return lambda ids: tokenizer.decode(ids, skip_special_tokens=False)
        return lambda ids: str(tokenizer.decode(ids))
    if isinstance(tokenizer, list | tuple):
        tokenizer = dict(enumerate(tokenizer))
    if not isinstance(tokenizer, Mapping):
        raise TypeError(
            "tokenizer must have `decode(ids)`, or be a vocabulary: a list of tokens, or a dict "
            f"between tokens and ids; got {type(tokenizer).__name__}."
        )
    words = dict(pair[::-1] if isinstance(pair[0], str) else pair for pair in tokenizer.items())
    return lambda ids: "".join(str(words[number]) for number in ids)


@dataclass
class Tokens:
    """`masked_value` is what `mask` holds at padding."""

    ids: BatchField
    labels: BatchField | None = None
    mask: BatchField | None = None
    masked_value: int = 0

    @property
    def labels_are_tokens(self) -> bool:
        """As a language model's are. Tags are far fewer than the vocabulary."""
        largest = (self.labels.statistics.maximum or 0) if self.labels else 0
        return largest >= min(_MOST_TAGS, (self.ids.statistics.maximum or 0) / 4)

    def pieces(self, position: int, decode: Decode | None) -> list[Piece]:
        ids = self.ids.rows[position].tolist()
        nothing = [None] * len(ids)
        labels = self.labels.rows[position].tolist() if self.labels else nothing
        masked = (self.mask.rows[position] == self.masked_value).tolist() if self.mask else nothing
        runs: list[tuple[int, Any, Any, int]] = []
        for token, same in groupby(zip(ids, labels, masked, strict=True)):
            repeats = len(list(same))
            runs += [(*token, repeats)] if repeats > 3 else [(*token, 1)] * repeats
        gap = runs[_HEAD:-_TAIL]
        if gap:
            runs = runs[:_HEAD] + runs[-_TAIL:]
        spelled = [run[0] for run in runs for _ in range(min(run[3], _TAIL))]
        if decode and _spells_credential(spelled, decode):
            decode = None
        pieces = [self._piece(*run, decode) for run in runs]
        if gap:
            pieces.insert(_HEAD, Piece(f"… {sum(run[3] for run in gap):,} more …", "gap"))
        return pieces

    def _piece(
        self, number: int, label: int | None, masked: bool, repeats: int, decode: Decode | None
    ) -> Piece:
        shown = ""
        is_learned = label not in (None, IGNORED)
        if label is not None and is_learned:
            if not self.labels_are_tokens:
                shown = str(label)
            elif label != number or masked:
                shown = _word(label, decode)
        state = "masked" if masked else "learned" if is_learned else "plain"
        tip = f"id {number}" + ("" if label is None else f", label {label}")
        return Piece(_word(number, decode), state, shown, repeats, tip)


def _word(number: int, decode: Decode | None) -> str:
    if decode is None or number < 0:
        return str(number)
    try:
        text = decode([number])
    except Exception:  # each tokenizer has its own error for an id that it lacks
        text = ""
    text = without_controls(text.replace("\n", "↵").replace("\t", "⇥"))
    return clip(text.strip() or "␣", 40) if text else f"<id {number}?>"


def _spells_credential(ids: list[int], decode: Decode) -> bool:
    """One that is cut into tokens is known only when they are joined."""
    texts = ["".join(_word(number, decode) for number in ids)]
    with suppress(Exception):
        texts.append(decode([number for number in ids if number >= 0]))
    return any(without_secrets(without_remembered(text)) != text for text in texts)


def find_tokens(fields: Sequence[BatchField], *, has_tokenizer: bool) -> list[Tokens]:
    """Hugging Face's keys decide where they are used, and else the shapes and values."""
    vectors = [f for f in fields if f.is_numeric and all(len(shape) == 1 for shape in f.shapes)]
    left = [f for f in vectors if not f.has_key("token_type_ids", "position_ids")]
    order = sorted(
        left, key=lambda f: (not f.has_key("input_ids"), f.statistics.minimum == IGNORED)
    )
    found: list[Tokens] = []
    for ids in order:
        if ids not in left or ids.is_float or _is_binary(ids) or ids.arrays[0].dtype == np.int16:
            continue
        alike = [each for each in left if each is not ids and each.shapes == ids.shapes]
        tokens = Tokens(ids)
        for each in sorted(alike, key=lambda each: not each.has_key("attention_mask")):
            if tokens.mask is None and (value := _masked_value(each, ids)) is not None:
                tokens.mask, tokens.masked_value = each, value
        rest = [each for each in alike if each is not tokens.mask and not each.is_float]
        tokens.labels = next((each for each in rest if _are_labels(each, ids)), None)
        lengths = {shape[0] for shape in ids.shapes}
        is_sequence = len(lengths) > 1 or max(lengths) > _LONGEST_ROW_OF_A_TABLE
        is_known = has_tokenizer or ids.has_key("input_ids") or tokens.mask or tokens.labels
        if is_sequence or (is_known and max(lengths) > 1) or (found and ids.has_key("labels")):
            found.append(tokens)
            left = [each for each in left if each not in (ids, tokens.mask, tokens.labels)]
    return found


def _is_binary(each: BatchField) -> bool:
    counts = each.statistics.counts
    return counts is not None and all(value in (0, 1) for value, _ in counts)


def _masked_value(mask: BatchField, ids: BatchField) -> int | None:
    """Hugging Face marks padding with 0, and torch with True: it is where all ids are one id."""
    if mask.has_key("attention_mask", "decoder_attention_mask"):
        return 0
    if not _is_binary(mask) or mask.has_key("labels"):
        return None
    numbers, flags = np.concatenate(list(ids.rows)), np.concatenate(list(mask.rows))
    return next((value for value in (0, 1) if len(np.unique(numbers[flags == value])) == 1), None)


def _are_labels(each: BatchField, ids: BatchField) -> bool:
    if each.has_key("labels") or each.statistics.minimum == IGNORED:
        return True
    first, label = ids.rows[0], each.rows[0]
    return np.array_equal(first, label) or np.array_equal(first[1:], label[:-1])
