import base64
import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

import loaderlens as ll
from tests.render.reading import parsed, texts


class Listed(Dataset):
    classes = ("cat", "<b>dog</b>")

    def __init__(self, samples):
        self.samples = samples

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index]


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def shown(samples, collate_fn=None, **options):
    return ll.trace(DataLoader(Listed(samples), len(samples), collate_fn=collate_fn)).show(
        **options
    )


def column(result, number):
    return texts(result._repr_html_(), f"[data-test=fields] td:nth-child({number})")


def pictures(result):
    sources = [img["src"].partition(",")[2] for img in parsed(result._repr_html_()).select("img")]
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each)))) for each in sources]


def unzipped(samples):
    return tuple(zip(*samples, strict=True))


@pytest.mark.parametrize(
    "convert",
    [
        lambda pixels: pixels,
        lambda pixels: pixels.permute(2, 0, 1) / 255,
        lambda pixels: (pixels.permute(2, 0, 1) / 255 - 0.5) / 0.2,
        lambda pixels: pixels.numpy().astype(float),
    ],
)
def test_an_image_looks_the_same_in_any_layout_and_its_range_is_true(convert):
    pixels = (noise(20, 30, 3) * 256).byte()
    result = shown([(convert(pixels), 0), (convert(pixels), 1)])
    assert result.exact
    assert np.abs(pictures(result)[0].astype(int) - pixels.numpy()).max() <= 1
    image = convert(pixels)
    assert column(result, 3)[0].startswith(f"{float(image.min()):.3g} to {float(image.max()):.3g}")
    assert texts(result._repr_html_(), ".ll-batch-note b") == ["0 cat", "1 <b>dog</b>"]


@pytest.mark.parametrize(
    ("shape", "reading", "panels"),
    [
        ((28, 28), "grey image", 1),
        ((1, 24, 24, 10), "grey volume, channels first, the middle slice along dimension 4", 1),
        ((8, 3, 16, 16), "colour clip, channels after frames", 4),
        ((3, 8, 16, 16), "colour clip, channels first", 4),
        ((2, 5000), "a line for each channel", 0),
        ((100,), "a line", 0),
        ((2, 2, 2, 2, 2), "not drawn", 0),
    ],
)
def test_the_shape_says_what_a_field_is(shape, reading, panels):
    result = shown([{"mask": noise(*shape)}] * 2)
    assert column(result, 4)[0].startswith(reading)
    assert len(pictures(result)) == 2 * panels


@pytest.mark.parametrize("extent", [(40, 60), (9, 40, 60)])
@pytest.mark.parametrize("convert", [lambda m: m, lambda m: m[None] / 255, lambda m: m.byte()])
def test_a_mask_tints_its_region_alone(convert, extent):
    mask = torch.zeros(extent, dtype=torch.int64)
    mask[..., 10:20, 30:50] = 7
    plain, tinted = pictures(shown([(convert(mask), noise(1, *extent))]))
    assert np.array_equal((plain != tinted).any(axis=2), mask.reshape(-1, 40, 60)[0].numpy() > 0)


def yolo(samples):
    rows = [[n, 1, 0.7, 0.5, 0.2, 0.5] for n in range(len(samples))]
    return torch.stack([image for image, _ in samples]), torch.tensor([*rows, rows[-1]])


@pytest.mark.parametrize(
    ("target", "collate_fn"),
    [
        ({"a": torch.tensor([[60.0, 10, 80, 30]]), "b": torch.tensor([1])}, unzipped),
        ([{"bbox": [60, 10, 20, 20], "category_id": 1, "id": 9}], unzipped),
        (torch.tensor([[60.0, 10, 80, 30, 1], [-1] * 5]), None),
        (0, yolo),
    ],
)
def test_a_box_lies_in_the_same_place_in_any_form(target, collate_fn):
    result = shown([(noise(3, 40, 100), target)] * 2, collate_fn)
    (box,) = parsed(result._repr_html_()).select_one("[data-test=card]").select(".ll-batch-box")
    assert box["style"] == "left:60.0%;top:25.0%;width:20.0%;height:50.0%"
    assert box.text == "1 <b>dog</b>"


WORDS = ["<pad>", "the", "cat", "sat", "<script>"]


@pytest.mark.parametrize("keys", [("input_ids", "attention_mask", "labels"), "abc"])
def test_tokens_are_decoded_and_marked(keys):
    rows = [1, 2, 4, 9, 0, 0, 0, 0], [1] * 4 + [0] * 4, [-100, 2, 3] + [-100] * 5
    result = shown([dict(zip(keys, map(torch.tensor, rows), strict=True))], tokenizer=WORDS)
    assert "the _cat_ _<script>_→sat <id 9?> ~<pad>~×4" in repr(result)
    assert not parsed(result._repr_html_()).select("script")


def test_tokens_that_spell_a_credential_stay_ids():
    vocabulary = ["hf_", "Zq81Zq81", "x"]
    assert "Zq81" not in repr(shown([torch.tensor([0, 1, 1, 1, 1, 2])], tokenizer=vocabulary))
    assert "Zq81" not in repr(shown([torch.tensor([0, 1, 2] + [1, 2] * 4)], tokenizer=vocabulary))


def test_rows_that_collate_fn_sorted_get_no_index():
    samples = [torch.arange(1, length) for length in (20, 30, 25)]
    assert "index 1" in repr(shown(samples, pad_sequence))
    assert "index" not in repr(shown(samples, lambda rows: pad_sequence(sorted(rows, key=len))))


def test_a_huge_batch_is_cut_and_keeps_its_odd_sample():
    rows = noise(3000, 3)
    rows[2500, 1], rows[2000, 0] = torch.nan, 9
    result = shown(list(rows))
    positions = texts(result._repr_html_(), "[data-test=rows] td:first-child")
    assert len(positions) == 16 and "2500" in positions
    assert "to 9," in column(result, 3)[0] and "16 of 3,000 samples" in repr(result)
    assert "non-finite" in [finding.kind for finding in result.findings]


@pytest.mark.parametrize(
    "sample",
    [
        None,
        "text",
        {},
        torch.empty(0),
        10**30,
        torch.ones(40).cfloat(),
        torch.ones(3, 9, 9).bfloat16(),
    ],
)
@pytest.mark.parametrize("batch_size", [None, 2])
def test_anything_can_be_shown(sample, batch_size):
    collate_fn = list if batch_size else None
    trace = ll.trace(DataLoader(Listed([(sample, 1)] * 2), batch_size, collate_fn=collate_fn))
    result = trace.show()
    assert ("2 samples" if batch_size else "1 sample") in repr(result)
    assert column(result, 1)[-1].endswith("[1]")


def test_a_loaded_trace_needs_its_loader_and_tells_of_a_change(tmp_path):
    loader = DataLoader(Listed([noise(3), noise(3)]), 2, num_workers=1)
    ll.trace(loader).save(tmp_path / "run.llens")
    loaded = ll.load(tmp_path / "run.llens")
    with pytest.raises(ValueError, match=r"t\.show\(\.\.\., loader=loader\)"):
        loaded.show()
    with pytest.raises(TypeError, match="decode"):
        loaded.show(loader=loader, tokenizer="gpt2")
    assert loaded.show(loader=loader).exact
    loader.dataset.samples[1] += 1
    assert "not as in the run" in repr(loaded.show(loader=loader))
