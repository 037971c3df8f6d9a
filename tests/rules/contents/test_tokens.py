"""A language model's labels, masks and padding."""

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import loaderlens as ll
from tests.rules.support import findings_of, only

END = 900
ROWS = [torch.tensor([*range(20 * n + 10, 20 * n + 20 + n % 5), END]) for n in range(16)]
PACKED = list(torch.cat(ROWS)[:192].view(8, 24))


def found(label, rows=ROWS, batch_size=4, pad=END, mask_pad=0):
    def collate(samples):
        ids = pad_sequence(samples, batch_first=True, padding_value=pad)
        mask = pad_sequence([torch.ones_like(row) for row in samples], True, mask_pad)
        return {"input_ids": ids, "attention_mask": mask, "labels": label(ids, mask)}

    trace = ll.trace(DataLoader(rows, batch_size, collate_fn=collate))
    return [(f.title, f.severity) for f in findings_of(trace) if f.kind == "lost-labels"]


def by_id(ids, mask):
    return ids.masked_fill(ids == END, -100)


def by_mask(ids, mask):
    return ids.masked_fill(mask != 1, -100)


def off(label, columns, rows=slice(None)):
    def switched_off(ids, mask):
        labels = label(ids, mask)
        labels[rows, columns] = -100
        return labels

    return switched_off


def shifted(ids, mask):
    return off(lambda *batch: by_mask(*batch).roll(-1, 1), -1)(ids, mask)


@pytest.mark.parametrize(
    ("label", "options", "title"),
    [
        (off(by_id, slice(3)), {}, "Real tokens lost their labels"),
        (by_id, {"rows": PACKED}, "Real tokens lost their labels"),
        (by_id, {"batch_size": 1}, "Real tokens lost their labels"),
        (lambda ids, _: ids, {"pad": 0}, "Padding has labels"),
        (lambda ids, _: ids[:, 2:].flip(0), {"pad": 0}, "Padding has labels"),
        (off(by_mask, slice(None), 1), {}, "Some rows have no label"),
        (lambda ids, _: torch.full_like(ids, -100), {}, "Some rows have no label"),
        (shifted, {}, "The labels are already shifted"),
        (by_mask, {"pad": 2, "mask_pad": 2}, "The attention mask is not 0 and 1"),
    ],
)
def test_each_fault_is_one_warning(label, options, title):
    assert found(label, **options) == [(title, "warning")]


def masked_model(ids, mask):
    labels = torch.full_like(ids, -100)
    labels[1:, 4] = ids[1:, 4]
    ids[1:, 4] = 3
    return labels


def with_pictures(ids, mask):
    ids[:, 3:6] = 7
    return ids.masked_fill(ids == 7, -100)


@pytest.mark.parametrize(
    ("label", "options"),
    [
        pytest.param(by_mask, {}, id="the fix"),
        pytest.param(by_mask, {"rows": PACKED}, id="the fix, packed"),
        pytest.param(off(by_mask, slice(3)), {}, id="a prompt"),
        pytest.param(off(by_mask, slice(4, 7)), {"batch_size": 1}, id="a second turn"),
        pytest.param(by_id, {"pad": END, "rows": [row[:-1] for row in ROWS]}, id="no end token"),
        pytest.param(
            by_id,
            {"rows": [row.roll(1).repeat(2) for row in ROWS], "batch_size": 1},
            id="start tokens",
        ),
        pytest.param(with_pictures, {"batch_size": 1}, id="pictures"),
        pytest.param(masked_model, {}, id="masked model"),
        pytest.param(lambda ids, mask: by_mask(ids % 5, mask), {}, id="tags"),
        pytest.param(lambda ids, _: ids[:, 0] % 2, {}, id="classes"),
        pytest.param(lambda ids, _: ids, {"rows": PACKED}, id="no padding"),
    ],
)
def test_usual_labels_are_quiet(label, options):
    assert found(label, **options) == []


def test_a_pair_of_ids_and_next_ids_is_quiet():
    trace = ll.trace(DataLoader([(row[:-1], row[1:]) for row in PACKED], 4))
    assert "lost-labels" not in [finding.kind for finding in findings_of(trace)]


@pytest.mark.parametrize("longest", [30, 32])
def test_the_share_of_padding_is_that_of_the_whole_epoch(longest):
    masks = [(torch.arange(32) < n).long() for n in [longest] * 16 + [4] * 64]
    samples = [{"ids": (torch.arange(32) + 9 + n) * m, "mask": m} for n, m in enumerate(masks)]
    title = only(ll.trace(DataLoader(samples, 2)), "padding-waste").title
    assert f"{1 - torch.stack(masks).float().mean():.0%}" in title


def test_minus_infinity_from_collate_fn_is_a_mask_only_beside_what_it_masks():
    def severity(rows, collate_fn):
        return only(ll.trace(DataLoader(rows, 2, collate_fn=collate_fn)), "non-finite").severity

    power = list(torch.arange(40.0).view(10, 4))
    assert severity(power, lambda rows: torch.stack(rows).log()) == "warning"
    assert severity(power, lambda rows: (torch.stack(rows).log(), torch.ones(2))) == "warning"
    assert severity(power, lambda rows: (torch.stack(rows), torch.eye(4).log())) == "note"
