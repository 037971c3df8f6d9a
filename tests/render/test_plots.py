import dataclasses

import matplotlib.pyplot as plt
import pytest
from msgspec.structs import replace
from torch.utils.data import DataLoader

import loaderlens as ll
from tests.render import loaders
from tests.render.synthetic import synthetic

PLOTS = ["workers", "shapes", "timeline", "collation"]


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_draws_on_the_given_axes_and_keeps_dollars_as_text(name):
    # As a formula, this key would make drawing raise.
    trace = ll.trace(DataLoader(loaders.Items([{r"$\oops{$": 1}] * 4), batch_size=2))
    figure, ax = plt.subplots()
    assert getattr(trace.plot, name)(ax=ax) is ax
    figure.canvas.draw()
    labels = [text.get_text() for text in (*ax.texts, *ax.get_yticklabels())]
    assert any(("oops{$" if name in ("shapes", "collation") else "main") in t for t in labels)
    assert plt.get_fignums() == [figure.number]


def test_the_bars_are_as_long_as_the_counts(duplicated):
    ax = duplicated.plot.workers()
    assert [[bar.get_width() for bar in bars] for bars in ax.containers] == [
        [5, 0, 0, 0],
        [0, 5, 5, 5],
    ]
    assert "20 delivered · 5 distinct" in ax.get_title("left")


def test_the_timeline_draws_each_span_at_its_time():
    ax = ll.Trace(synthetic(batches=2, batch_size=1)).plot.timeline()
    spans = {
        marks.get_label(): {tuple(path.vertices[:2, 0].round(6)) for path in marks.get_paths()}
        for marks in ax.collections
    }
    assert spans["fetch"] == {(0, 0.5), (1, 1.5)}
    assert spans["collate"] == {(0.5, 0.75), (1.5, 1.75)}
    assert spans["waiting"] == {(0.25, 0.75), (1.25, 1.75)}


def test_the_failed_batch_is_drawn_at_its_number(ragged):
    (failed,) = [
        marks for marks in ragged.plot.shapes().collections if marks.get_label() == "failed"
    ]
    assert failed.get_paths()[0].vertices[:4, 0].mean() == pytest.approx(3)


def test_what_does_not_exist_is_refused_with_what_does(healthy):
    with pytest.raises(ValueError, match="no epoch 3: this trace has epochs 0 to 0"):
        healthy.plot.workers(epoch=3)
    with pytest.raises(IndexError, match="no batch 8: epoch 0 has batches 0 to 7"):
        healthy.plot.collation(batch=8)
    assert plt.get_fignums() == []
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        healthy.plot.timeline(ax=plt.subplots(2)[1])
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        ll.explain([1, 2]).plot(ax=plt.subplots(2)[1])
    with pytest.raises(TypeError, match="Pass an Axes as `ax=`"):
        healthy.plot.workers(plt.gca())
    with pytest.raises(TypeError, match=r"Choose a picture: t\.plot\.workers"):
        healthy.plot()


@pytest.mark.parametrize("name", PLOTS[:3])
def test_a_title_names_the_epoch_and_rank_if_there_are_several(name, healthy):
    several = getattr(ll.Trace(synthetic(epochs=2, ranks=2)).plot, name)(1, global_rank=1)
    assert " · epoch 1, rank 1" in several.get_title("left")
    assert "epoch" not in getattr(healthy.plot, name)().get_title("left")


def test_a_rank_is_drawn_in_the_epoch_in_which_it_failed(ragged):
    recording = synthetic(epochs=2, ranks=2)
    *before, third, fourth = recording.epochs
    failed = [replace(epoch, error=ragged.recording.error) for epoch in (third, fourth)]
    plot = ll.Trace(dataclasses.replace(recording, epochs=(*before, *failed))).plot
    assert "epoch 1, rank 1" in plot.workers(global_rank=1).get_title("left")


def test_a_negative_epoch_counts_from_the_end_as_in_collation():
    trace = ll.Trace(synthetic(epochs=3))
    assert "epoch 2" in trace.plot.workers(epoch=-1).get_title("left")
    with pytest.raises(ValueError, match="no epoch -4"):
        trace.plot.workers(epoch=-4)
