import matplotlib.pyplot as plt
import pytest
from torch.utils.data import DataLoader

import loaderlens as ll
from tests.views import loaders

PLOTS = ["workers", "shapes", "timeline", "collation"]


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_draws_on_the_given_axes_and_keeps_dollars_as_text(name):
    # As a formula, this key would make drawing raise.
    trace = ll.trace(DataLoader(loaders.Items([{r"$\oops{$": 1}] * 4), batch_size=2))
    figure, ax = plt.subplots()
    assert getattr(trace.plot, name)(ax=ax) is ax
    figure.canvas.draw()
    assert ax.patches or ax.collections
    assert plt.get_fignums() == [figure.number]


def test_the_bars_are_as_long_as_the_counts(duplicated):
    ax = duplicated.plot.workers()
    assert [[bar.get_width() for bar in bars] for bars in ax.containers] == [
        [5, 0, 0, 0],
        [0, 5, 5, 5],
    ]
    assert "20 delivered · 5 distinct" in ax.get_title("left")


def test_the_failed_batch_is_drawn_at_its_number(ragged):
    (failed,) = [
        marks for marks in ragged.plot.shapes().collections if marks.get_label() == "failed"
    ]
    assert failed.get_paths()[0].vertices[:4, 0].mean() == pytest.approx(3)


def test_what_does_not_exist_is_refused_with_what_does(healthy):
    with pytest.raises(ValueError, match="no epoch 3; it has 0"):
        healthy.plot.workers(epoch=3)
    with pytest.raises(IndexError, match="no batch 8: epoch 0 has batches 0 to 7"):
        healthy.plot.collation(batch=8)
    assert plt.get_fignums() == []
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        healthy.plot.timeline(ax=plt.subplots(2)[1])
