"""The picture, its text twin and its plot."""

import re

import pytest
import torch
from matplotlib.figure import Figure
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.analysis.analysis import Analysis
from loaderlens.render.collation import collation_html, collation_text
from loaderlens.render.collation.picture import count_steps

FEATURES = [([i + 0.0, i + 0.1, i + 0.2], float(i % 2)) for i in range(4)]
GREY_AT_20 = [(torch.rand(1 if i == 20 else 3, 8, 8), i) for i in range(32)]
LARGE = {
    "50 keys": [{f"feature_{k}": torch.rand(3) for k in range(50)}] * 8,
    "512 tokens": [{"input_ids": list(range(512)), "label": 1}] * 1024,
    "long names": [{"a very long name " * 9 + str(k): "text " * 99 for k in range(3)}] * 8,
    "ragged": [(torch.ones(n, 335), torch.ones(n, 262)) for n in range(41, 105)],
    "grey": GREY_AT_20,
}


def analysis_of(samples, collate_fn=None, **options):
    loader = DataLoader(samples, batch_size=len(samples), collate_fn=collate_fn)
    return Analysis(ll.trace(loader, **options).recording)


def test_the_text_twin_shows_the_transposition():
    assert collation_text(analysis_of(FEATURES), 0).split("\n\n")[:2] == [
        "4 samples  each a tuple of 2\n"
        "             [0][0] [0][1] [0][2]    [1]\n"
        "  index 0 ([ 0.0    0.1    0.2    ], 0.0 )\n"
        "  index 1 ([ 1.0    1.1    1.2    ], 1.0 )\n"
        "  index 2 ([ 2.0    2.1    2.2    ], 0.0 )\n"
        "  index 3 ([ 3.0    3.1    3.2    ], 1.0 )",
        "1 batch  list of 2\n"
        "  [0][0]  float64 [4]  0.0  1.0  2.0  3.0\n"
        "  [0][1]  float64 [4]  0.1  1.1  2.1  3.1\n"
        "  [0][2]  float64 [4]  0.2  1.2  2.2  3.2\n"
        "  [1]     float64 [4]  0.0  1.0  0.0  1.0",
    ]


PICTURES = {
    "transposed": (FEATURES[:2], None),
    "failed": ([{"x": torch.ones(n), "name": "a"} for n in (2, 2, 3)], None),
    "padded": ([torch.tensor([7]), torch.tensor([1, 2, 3])], lambda b: pad_sequence(b, True)),
}


@pytest.mark.parametrize(("samples", "collate_fn"), PICTURES.values(), ids=PICTURES)
def test_the_html(samples, collate_fn, snapshot):
    html = collation_html(analysis_of(samples, collate_fn), 0)
    assert re.sub(r"RuntimeError: [^<]*", "torch's own words", html) == snapshot


def test_stepping_reveals_the_batch_row_by_row():
    analysis = analysis_of(FEATURES)
    looks = [
        re.findall(r"llc-as-(\w+)", collation_html(analysis, 0, step=step))
        for step in range(count_steps(analysis, 0))
    ]
    assert looks == [["unborn"] * 3 + ["ghost"], ["ghost"] * 4, ["tensor"] * 4]


def test_an_odd_sample_is_shown_wherever_it_is():
    text = collation_text(analysis_of(GREY_AT_20), 0)
    assert re.search(r"index 20 ! \( \[1, 8, 8\] +20 ", text)
    assert "… 16 more" in text
    assert "stack expects each tensor" in text


def test_the_selected_sample_and_field_are_brought_into_view():
    analysis = analysis_of(LARGE["50 keys"] * 4)
    html = collation_html(analysis, 0, selected_position=30, selected_field="['feature_44']")
    assert re.search(
        r'llc-chosen" data-position="30" data-hue="\d" data-field="\S+feature_44', html
    )


def test_a_sample_without_boxes_is_drawn():
    samples = [(torch.ones(2), torch.ones(boxes, 4)) for boxes in (0, 1)]
    assert "index 0 ( 1.0 1.0 [0, 4] )" in repr(ll.explain(samples, list))


def batch_row(samples, collate_fn=None):
    """The values in the first row of the batch's side, as the text twin has them."""
    text = collation_text(analysis_of(samples, collate_fn), 0)
    return text.split("\n\n")[1].splitlines()[1].split("  ", 3)[3]


@pytest.mark.parametrize(
    ("samples", "collate_fn", "row"),
    [
        ([torch.tensor([1, 2, 3]), torch.tensor([4, 5, 6])], None, "1 2 3  4 5 6"),
        ([torch.tensor([1, 2]), torch.tensor([1.5, 2.5])], None, "1.0 2.0  1.5 2.5"),
        ([[1, 2], [3, 4]], torch.tensor, "1 2  3 4"),
        ([torch.tensor([1]), torch.tensor([1, 2])], lambda s: pad_sequence(s, True), "1 0  1 2"),
        ([torch.arange(30), torch.arange(30) + 1], None, "0…  1…"),
    ],
)
def test_short_rows_are_shown_whole(samples, collate_fn, row):
    assert batch_row(samples, collate_fn) == row


def test_a_row_is_cut_only_as_far_as_it_must_be():
    assert batch_row(["a", "b", "a_long_name.jpg", "c"]) == "['a', 'b', 'a_long_name.jpg', 'c']"
    assert batch_row([f"a_long_name_{i}.jpg" for i in range(4)]).startswith("['a…me_0.jpg', ")


def test_a_cut_drops_whole_numbers():
    samples = [torch.tensor([1000, 2000, 3000]) + i for i in range(5)]
    assert batch_row(samples, torch.cat).startswith("1000…  1001…")


def test_a_field_of_unknown_origin_shows_that_it_goes_on():
    samples = [torch.arange(30) + i for i in range(7)]
    row = batch_row(samples, lambda samples: torch.stack(samples) * 3 + 1)
    assert row == "1…  4…  7…  10…  13…  …"


@pytest.mark.parametrize("left", [False, True])
def test_padding_is_hatched_on_its_own_side(left):
    def pad(samples):
        sides = [(0, 4 - len(sample))[:: -1 if left else 1] for sample in samples]
        return torch.stack(list(map(torch.nn.functional.pad, samples, sides)))

    explanation = ll.explain([torch.tensor([7]), torch.tensor([1, 2, 3, 4])], pad)
    assert ('llc-pad-left"' in explanation._repr_html_()) == left
    patches = explanation.plot(Figure().subplots()).patches
    place = next(n for n, patch in enumerate(patches) if patch.get_hatch())
    box, hatching = patches[place - 1], patches[place]
    assert hatching.get_width() == pytest.approx(0.75 * box.get_width())
    assert (hatching.get_x() == box.get_x()) == left


def test_users_text_stays_text():
    html = ll.explain([{"<b>k</b>": "<script>$x$"}, {"<i>": 1}])._repr_html_()
    assert not re.search("<script|<b>k|<i>", html)
    assert "&lt;script&gt;" in html


def test_light_detail_shows_the_batch_and_says_what_is_missing():
    text = collation_text(analysis_of(FEATURES, detail="light"), 0)
    assert "[0][2]  float64 [4]" in text
    assert 'detail="light"' in text


def test_a_fetch_that_never_reached_collation_says_so():
    class Broken(list):
        def __getitem__(self, index):
            return 1 / (1 - index)

    assert "never collated" in collation_text(analysis_of(Broken([0, 0, 0])), 0)


@pytest.mark.parametrize(
    ("samples", "collate_fn", "words"),
    [
        ([{"price": r"$\bad{$"}], None, r"'$\\bad{$'"),
        (GREY_AT_20, None, "index 20 !"),
        ([torch.ones(2), torch.ones(5)], pad_sequence, "batch  float32 [5, 2] · padded"),
    ],
)
def test_the_plot_holds_the_same_words_inside_its_axes(samples, collate_fn, words):
    figure = Figure(figsize=(11, 5))
    ax = figure.subplots()
    assert ll.explain(samples, collate_fn).plot(ax) is ax
    figure.draw_without_rendering()
    assert words in [text.get_text() for text in ax.texts]
    assert max(text.get_window_extent().x1 for text in ax.texts) <= ax.bbox.x1
