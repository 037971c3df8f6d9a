import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import loaderlens as ll
from tests.render.reading import parsed, texts


def sorted_loader(length=120, batch_size=10):
    dataset = TensorDataset(torch.arange(float(length)), torch.arange(length) * 3 // length)
    dataset.classes = ["cat", "<i>dog</i>", "owl"]
    return DataLoader(dataset, batch_size)


def test_show_me_opens_the_counts_and_the_selected_batch():
    trace = ll.diagnose(sorted_loader())
    explorer = trace.explore()
    explorer.show(next(each for each in trace.findings if each.kind == "sorted-labels"))
    assert explorer.view == "values"
    explorer.batch = 5
    html = explorer._detail
    assert texts(html, "[data-test=in-batch]") == ["Batch 5: 50 to 59", "Batch 5: all 1"]
    rows = ["0 cat 40 0", "1 <i>dog</i> 40 10", "2 owl 40 0"]
    assert texts(html, "[data-test=labels] tbody tr") == rows
    assert [mark["data-fetch"] for mark in parsed(html).select(".ll-picked")] == ["5", "5"]
    page = parsed(trace.to_html())
    assert page.select('a[href="#values"]')
    assert "measured on all 12 batches" in page.select_one("#values").text


@pytest.mark.parametrize("option", [{"values": False}, {"detail": "light"}])
def test_it_says_why_it_is_empty(option):
    explorer = ll.trace(sorted_loader(), **option).explore()
    explorer.view = "values"
    assert next(iter(option)) in explorer._detail
    assert not parsed(explorer._detail).select("[data-field]")


def test_many_batches_are_binned():
    explorer = ll.trace(sorted_loader(600, 1)).explore()
    explorer.view = "values"
    assert len(parsed(explorer._detail).select(".ll-track i")) == 2 * 120
