"""`Trace.stats`, `Trace.counts` and `Trace.plot.values`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from torch.optim.optimizer import _global_optimizer_post_hooks
from torch.utils.data import DataLoader, Subset, TensorDataset

import loaderlens as ll
from loaderlens.analysis.batch_values import class_names
from loaderlens.model.batch_values import ValueCounts
from loaderlens.record.measure import batch_values
from tests.rules.support import Table, load, needs_fork, watch_epochs


def pictures(count=40):
    images = torch.randn(count, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    return TensorDataset(images + torch.arange(3).view(3, 1, 1), torch.arange(count) % 3)


@needs_fork
@pytest.mark.parametrize("workers", [0, 2])
def test_statistics_are_those_of_the_whole_data_also_after_saving(workers, tmp_path):
    data = pictures()
    ll.trace(load(data, workers, batch_size=6)).save(tmp_path / "t")
    trace = ll.load(tmp_path / "t")
    stats = trace.stats.set_index("field")
    for path, tensor in zip(("[0]", "[1]"), data.tensors, strict=True):
        numbers = tensor.double().numpy()
        expected = [numbers.min(), numbers.max(), numbers.mean(), numbers.std(), 7]
        found = stats.loc[path, ["minimum", "maximum", "mean", "std", "batches"]].tolist()
        assert found == pytest.approx(expected)
    assert stats.dtype.tolist() == ["float32", "int64"]
    assert stats.distinct.fillna(-1).tolist() == [-1, 3]
    assert trace.counts("[1]").to_dict() == trace.counts(1).to_dict() == {0: 14, 1: 13, 2: 13}
    means = [channel.mean for channel in trace.analysis.batch_values.fields["[0]"].channels]
    assert means == pytest.approx(data.tensors[0].double().mean((0, 2, 3)).tolist())


@needs_fork
def test_batches_that_never_reached_the_loop_are_left_out():
    trace = ll.trace(load(range(100), 2), max_batches=2)
    assert trace.counts().index.tolist() == list(range(8))


def test_lists_that_collate_fn_keeps_are_pooled():
    data = [(torch.rand(3, 5 + n, 6), {"labels": torch.arange(n % 3)}) for n in range(9)]
    trace = ll.trace(DataLoader(data, 3, collate_fn=lambda b: tuple(zip(*b, strict=True))))
    assert trace.stats.field.tolist() == ["[0][*]", "[1][*]['labels']"]
    assert trace.counts("[1][*]['labels']").to_dict() == {0: 6, 1: 3}
    assert len(trace.analysis.batch_values.fields["[0][*]"].channels) == 3


def test_odd_numbers_do_not_stop_the_measurement():
    sample = {"nan": np.full(2, np.nan), "big": 2**62, "flag": True, "empty": torch.ones(0)}
    for batch_size in (2, None):
        trace = ll.trace(DataLoader([sample | {"text": "a"}] * 4, batch_size))
        assert "not-traced" not in [finding.kind for finding in trace.findings]
        assert trace.counts("flag").to_dict() == {1: 4}
        assert trace.stats.maximum.fillna(0).tolist() == [0, 2**62, 1, 0]
        plt.close(trace.plot.values().figure)


def test_a_field_of_many_values_is_not_counted_for_long():
    trace = ll.trace(DataLoader(torch.arange(1_000_000).view(-1, 1000), 2))
    assert len(trace.recording.table(ValueCounts)) <= 4096
    assert trace.stats.maximum.item() == 999_999
    with pytest.raises(ValueError, match="too many"):
        trace.counts()


def test_watch_measures_a_share_and_says_so_and_diagnose_measures_all(monkeypatch):
    monkeypatch.setattr(batch_values, "_SHARE_OF_TIME", 1e-9)
    loader = DataLoader(torch.arange(300) % 2)
    watched = watch_epochs(loader, 1)
    measured = watched.stats.batches.item()
    assert 30 < measured < 300
    assert watched.counts().name == f"count in {measured} of 300 batches"
    diagnosed = ll.diagnose(loader)
    assert diagnosed.stats.batches.item() == 600
    assert diagnosed.counts(epoch=1).tolist() == [150, 150]


@pytest.mark.parametrize("options", [{"values": False}, {"detail": "light"}])
def test_values_and_class_names_can_be_kept_out(options):
    trace = ll.trace(DataLoader(Table(lambda _, n: n % 2, classes=["a", "b"]), 4), **options)
    with pytest.warns(UserWarning, match=next(iter(options))):
        assert trace.stats.empty
    assert not trace.recording.epochs[0].traits.classes


def test_a_file_of_an_earlier_release_says_that_it_has_none():
    folder = Path(__file__).parents[1] / "compatibility"
    trace = ll.load(sorted(p for p in folder.rglob("*.*") if p.read_bytes()[:2] == b"PK")[0])
    for call in (trace.counts, trace.plot.values):
        with pytest.raises(ValueError, match=r"no statistics|light detail|values=False"):
            call()


def test_an_unknown_field_or_epoch_names_those_that_exist():
    trace = ll.trace(DataLoader(pictures(), 8))
    with pytest.raises(ValueError, match=r"'\[0\]' and '\[1\]'"):
        trace.counts("label")
    with pytest.raises(ValueError, match="has epoch 0"):
        trace.counts(1, epoch=3)


def test_class_names_are_read_through_a_subset_and_run_no_property():
    named = Table(lambda _, n: n % 2, class_to_idx={"$a$": 0, "b": 1})
    trace = ll.trace(DataLoader(Subset(named, range(8)), 4))
    assert class_names(trace.recording) == {0: "$a$", 1: "b"}
    ax = trace.plot.values()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0\n$a$", "1\nb"]
    plt.close(ax.figure)

    class Lazy(Table):
        classes = property(lambda self: pytest.fail("a property ran"))

    assert class_names(ll.trace(DataLoader(Lazy(lambda _, n: n), 4)).recording) == {}
    named.target_transform = abs
    assert class_names(ll.trace(DataLoader(named, 4)).recording) == {}


def test_optimizer_steps_are_put_down_to_the_loaders_that_feed_them():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    first, second, evaluation = (DataLoader(range(6)) for _ in range(3))
    with ll.watch() as watched:
        now_and_then = iter(evaluation)
        for step, _ in enumerate(zip(first, second, strict=False)):
            optimizer.step()
            if step % 2:
                next(now_and_then)
    steps = [trace.recording.epochs[0].optimizer_steps for trace in watched.traces]
    assert sorted(steps) == [0, 5, 6]
    assert not _global_optimizer_post_hooks
