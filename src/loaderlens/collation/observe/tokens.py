"""How a language model's labels stand to its token ids and its attention mask."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from loaderlens.collation.observe.matching import Array
from loaderlens.collation.observe.padding import (
    as_mask,
    before_trailing_run,
    may_be_ids,
    token_fields,
)
from loaderlens.model.collation import LabelRelation, TokenLabels

# Hugging Face's models take these by name.
_IDS, _MASK, _LABELS = "['input_ids']", "['attention_mask']", "['labels']"


def read_token_labels(batch: Any, values: bool) -> TokenLabels | None:
    """None unless the batch has token ids, with labels or a spoilt mask."""
    fields = token_fields(batch)
    ids_at = _named(fields, _IDS) or next((p for p, r in fields.items() if may_be_ids(r)), None)
    if ids_at is None:
        return None
    ids = fields.pop(ids_at)
    alike = {path: rows for path, rows in fields.items() if rows.shape == ids.shape}
    masks = (p for p, rows in alike.items() if as_mask(rows) is not None or (rows == 1).all())
    mask_at = _named(alike, _MASK) or next(masks, None)
    copies = (p for p, rows in alike.items() if rows.min() < 0 and _relation(ids, rows) == "copy")
    labels_at = _named(fields, _LABELS) or next(copies, None)
    conventional = ids_at.endswith(_IDS) and (labels_at or "").endswith(_LABELS)
    found = TokenLabels(ids_at, labels_at, mask_at, conventional=conventional)
    mask = None if mask_at is None else fields[mask_at]
    if mask is not None and (odd := _odd_in_mask(ids, mask)):
        return replace(found, odd_in_mask=odd)
    if labels_at is None:
        return None
    labels = fields[labels_at]
    found = replace(
        found,
        relation=_relation(ids, labels),
        rows=len(labels),
        empty_rows=int((labels < 0).all(axis=1).sum()),
    )
    if mask is None:
        return found
    found = _with_labels_on_padding(found, ids, labels, real=mask != 0)
    if found.relation == "copy":
        found = _with_lost(found, ids, labelled=labels >= 0, real=mask != 0)
    return found if values else replace(found, lost_id=None)


def _named(fields: dict[str, Array], key: str) -> str | None:
    return next((path for path in fields if path.endswith(key)), None)


def _relation(ids: Array, labels: Array) -> LabelRelation:
    kept = labels >= 0
    if not kept.any():
        return "none"
    if labels.shape != ids.shape:
        return "other"
    if (labels == ids)[kept].all():
        return "copy"
    # Rows that were shifted before they were padded end in a token that the ids lack.
    wrong = (labels[:, :-1] != ids[:, 1:]) & kept[:, :-1]
    mostly = kept.sum() >= 4 * len(ids) and wrong.sum(axis=1).max() <= 1
    return "next" if mostly and may_be_ids(labels[kept]) else "other"


def _odd_in_mask(ids: Array, mask: Array) -> int:
    """Packed rows number their documents, and Longformer marks tokens with 2. Neither is odd."""
    odd = (mask < 0) | (mask > 1)
    return int(odd.sum()) if ((mask < 0) | (mask == ids))[odd].all() else 0


def _with_labels_on_padding(
    found: TokenLabels, ids: Array, labels: Array, real: Array
) -> TokenLabels:
    if real.all():
        return found
    if labels.shape == ids.shape and not np.ptp(labels[~real]):
        # A label on a row's first pad alone teaches the model to stop.
        labelled = int((labels[~real] >= 0).sum())
        if found.relation != "other" or not may_be_ids(labels):
            return replace(found, on_padding=labelled if labelled > len(ids) else 0)
    # The targets of an encoder and decoder have lengths of their own.
    own = before_trailing_run(labels) if labels.min() >= 0 else None
    if own is not None and labels[~own][0] == ids[~real][0]:
        return replace(found, on_padding=int((~own).sum()), padded_apart=True)
    return found


def _with_lost(found: TokenLabels, ids: Array, labelled: Array, real: Array) -> TokenLabels:
    """Real tokens that end a labelled stretch, and are switched off for their id alone."""
    after_label = np.zeros_like(real)
    after_label[:, 1:] = labelled[:, :-1]
    ends = real & ~labelled & after_label
    prompt = real & (labelled.cumsum(axis=1) == 0)
    pad_known = not real.all()
    suspects = ids[~real] if pad_known else ids[ends]
    found = replace(found, pad_known=pad_known)
    if not len(suspects) or np.ptp(suspects):
        return found
    is_suspect = ids == suspects[0]
    if (is_suspect & labelled).any():
        return found
    # With no padding to name the id, it must not be a start token, or fill a picture's place.
    alone = np.array_equal(real & ~labelled & ~prompt, ends)
    if not pad_known and (not alone or 2 * is_suspect[:, 0].sum() > len(ids)):
        return found
    return replace(
        found,
        lost=int((ends & is_suspect).sum()),
        lost_id=str(suspects[0]),
        prompted=bool((prompt & ~is_suspect).any()),
    )
