"""What the tables say about loaders whose answers are known."""

import time

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset

import loaderlens as ll
from loaderlens.record.measure.base import Measurement
from tests.record import datasets as d


def test_an_unsplit_stream_gives_each_worker_all_of_it():
    trace = ll.trace(DataLoader(d.UnsplitStream(), num_workers=4))
    assert len(trace.samples) == 20
    assert trace.samples.sample_id.nunique() == 5
    assert trace.samples.dataset_index.isna().all()
    assert trace.workers[["worker", "samples", "distinct", "repeats"]].values.tolist() == [
        [0, 5, 5, 0],
        [1, 5, 5, 5],
        [2, 5, 5, 5],
        [3, 5, 5, 5],
    ]
    assert (trace.complete, trace.error, trace.recording.epochs[0].dataset_length) == (
        True,
        None,
        5,
    )


def test_tables_have_the_promised_columns_and_none_hides_an_attribute():
    trace = ll.trace(DataLoader(d.Signed(), 5), epochs=2)
    promised = {
        "samples": "worker batch position dataset_index sample_id start duration delivered",
        "batches": "batch worker n_samples fetch_time collate_time wait_time failed",
        "fields": "batch field type dtype batch_shape",
        "workers": "worker fetched samples distinct batches busy_time",
        "state": "worker attribute before after",
    }
    empty = ll.trace(DataLoader([]))
    for name, columns in promised.items():
        for table in (getattr(trace, name), getattr(empty, name)):
            assert {"epoch", "global_rank", *columns.split()} <= set(table.columns)
            assert not [column for column in table.columns if hasattr(pd.DataFrame, column)]
    assert trace.batches[["epoch", "batch", "n_samples"]].values.tolist() == [
        [epoch, batch, size] for epoch in (0, 1) for batch, size in enumerate((5, 5, 2))
    ]
    assert trace.samples.position.tolist() == [0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 0, 1] * 2
    assert trace.workers.worker.tolist() == [-1, -1]


@pytest.mark.parametrize("detail", ["full", "light"])
@pytest.mark.parametrize(
    ("samples", "leaves"),
    [
        ([torch.zeros(3)] * 2, [(None, "Tensor", "float32", (2, 3))]),
        (
            [([0.0, 1.0], 1)] * 2,
            [
                ("[0][0]", "Tensor", "float64", (2,)),
                ("[0][1]", "Tensor", "float64", (2,)),
                ("[1]", "Tensor", "int64", (2,)),
            ],
        ),
        (
            [d.Pairs()[0], d.Pairs()[1]],
            [(".features", "Tensor", "float32", (2, 2, 3)), (".name", "tuple", "str", (2,))],
        ),
        ([{"a": {"ids": list(range(512))}}] * 2, [("['a']['ids'][*]", "Tensor", "int64", (2,))]),
    ],
)
def test_fields_name_each_leaf_of_the_batch(samples, leaves, detail):
    fields = ll.trace(DataLoader(samples, 2), detail=detail).fields
    assert list(fields[["field", "type", "dtype", "batch_shape"]].itertuples(False, None)) == leaves


def slow_collate(samples):
    time.sleep(0.05)
    return samples


@pytest.mark.parametrize("workers", [0, 1])
def test_time_is_put_where_it_was_spent(workers):
    trace = ll.trace(
        DataLoader(d.Signed(4, slow=3), 2, num_workers=workers, collate_fn=slow_collate)
    )
    samples, batches = trace.samples, trace.batches
    assert samples.duration[3] >= 0.3
    assert samples.start.is_monotonic_increasing
    assert batches.fetch_time[1] >= samples.duration[2:].sum()
    assert (batches.collate_time >= 0.05).all()
    assert (batches.wait_time > 0).all()
    assert trace.workers.busy_time[0] >= 0.4


class Naps(d.Signed):
    def __getitem__(self, index):
        time.sleep(0.02 * (index % 3 == 1))
        return index


class Slow(Measurement):
    def wants_samples(self, fetch):
        return fetch.number < 3

    def on_sample(self, fetch, sample):
        time.sleep(0.05)


@pytest.mark.parametrize("detail", ["full", "light"])
def test_each_sample_has_its_own_time_and_none_of_the_recorders(detail, declare):
    declare(Slow)
    trace = ll.trace(DataLoader(Naps(15), 3), detail=detail)
    samples, fetches = trace.samples, trace.recording.fetches
    assert (samples.duration[1::3] >= 0.02).all()
    between = (samples.start.shift(-1) - samples.start - samples.duration)[samples.position < 2]
    rechecked = np.repeat(fetches.rechecked, 2)
    assert rechecked.sum() == (6 if detail == "full" else 0)
    assert (between[rechecked] >= 0.05).all()
    assert np.allclose(between[~rechecked], 0, atol=1e-6)


def test_a_bulk_read_has_no_time_for_each_sample():
    trace = ll.trace(DataLoader(d.Bulk(), 4))
    assert trace.samples.duration.isna().all()
    assert trace.samples.sample_id.notna().all()
    assert trace.batches.fetch_time.notna().all()


def test_a_subset_keeps_times_and_gives_both_indices():
    samples = ll.trace(DataLoader(Subset(Subset(d.Signed(), [9, 8, 0]), [2, 0]), 2)).samples
    assert samples[["dataset_index", "source_index"]].values.tolist() == [[0, 0], [1, 9]]
    assert samples.duration.notna().all()


class Echo:
    def __getitem__(self, index):
        return 0


@pytest.mark.parametrize(
    "indices", [["a", "b"], [(1, 2), (3, "x")], [[0, 1], [2]], [-1, 3], [2**70, 1], [0.5, None]]
)
def test_an_index_of_any_kind_is_kept(indices):
    trace = ll.trace(DataLoader(Echo(), 2, sampler=indices))
    assert trace.samples.dataset_index.tolist() == indices


def test_indices_from_numpy_tensors_and_generators_are_numbers():
    batches = [np.array([2, 1]), torch.tensor([0, 3]), (index for index in (5, 4))]
    trace = ll.trace(DataLoader(range(6), batch_sampler=batches))
    assert trace.samples.dataset_index.tolist() == [2, 1, 0, 3, 5, 4]


def test_prefetched_and_dropped_samples_are_fetched_but_not_delivered():
    loader = ll.TracedDataLoader(d.Signed(40), 2, num_workers=2)
    for _ in loader:
        while len(loader.trace.samples) < 10:
            time.sleep(0.05)
        break
    samples = loader.trace.samples
    assert (len(samples), samples.delivered.sum(), samples.batch.notna().sum()) == (10, 2, 2)
    assert not loader.trace.complete

    trace = ll.trace(DataLoader(d.UnsplitStream(), 2, num_workers=2, drop_last=True))
    assert trace.workers[["fetched", "samples"]].values.tolist() == [[5, 4], [5, 4]]
    assert trace.samples.sample_id.notna().all()


def test_idle_workers_have_a_row():
    workers = ll.trace(DataLoader(range(2), 2, num_workers=3)).workers
    assert workers[["worker", "samples", "batches"]].values.tolist() == [
        [0, 2, 1],
        [1, 0, 0],
        [2, 0, 0],
    ]


def test_light_detail_has_no_fingerprints_and_guesses_no_distinct_count():
    trace = ll.trace(DataLoader(d.UnsplitStream(), 2), detail="light")
    assert trace.samples.sample_id.isna().all()
    assert trace.workers.distinct.isna().all()
    assert trace.samples.duration.notna().all()


def test_sample_id_names_samples_and_its_errors_cost_only_the_name():
    trace = ll.trace(DataLoader(range(4), 2), sample_id=lambda number: 6 // number % 2)
    assert trace.samples.sample_id.tolist() == [None, 0, 1, 0]
    assert trace.error is None
    assert any("ZeroDivisionError" in f.message for f in trace.findings if f.kind == "not-traced")


@pytest.mark.parametrize("workers", [0, 2])
def test_current_is_the_batch_in_hand(workers):
    loader = ll.TracedDataLoader(
        d.Signed(), 5, shuffle=True, num_workers=workers, sample_id=lambda s: f"#{s['index']}"
    )
    assert loader.current.empty
    held = []
    for _ in range(2):
        for batch in loader:
            held.append(loader.current)
            assert held[-1].dataset_index.tolist() == batch["index"].tolist()
    pd.testing.assert_frame_equal(pd.concat(held, ignore_index=True), loader.trace.samples)
    assert loader.current.empty


def test_a_trace_follows_the_loop():
    loader = ll.TracedDataLoader(range(6), 2)
    trace = loader.trace
    assert "has not been iterated" in trace.findings[0].message
    assert [(len(trace.batches), trace.complete) for _ in loader] == [
        (1, False),
        (2, False),
        (3, True),
    ]


def test_limits_give_an_incomplete_trace():
    trace = ll.trace(DataLoader(d.Signed(), 2), epochs=2, max_batches=3)
    assert (trace.batches.batch.tolist(), trace.complete) == ([0, 1, 2] * 2, False)
    with pytest.raises(AssertionError, match="stopped at `max_batches`"):
        trace.check()
    trace.check(allow_incomplete=True)


def test_check_lists_every_warning_unless_ignored():
    trace = ll.trace(DataLoader([([0.0, float(n)], 1.0) for n in range(4)], 2))
    with pytest.raises(AssertionError, match=r"(?s)list-transposed at \[0\].*float64 at \[1\]"):
        trace.check()
    trace.check(ignore=["list-transposed", "float64"])
    with pytest.raises(TypeError, match="ignore must list kinds of finding"):
        trace.check(True)


def test_collation_says_why_there_is_no_such_batch():
    loader = ll.TracedDataLoader(range(4))
    with pytest.raises(IndexError, match="has not been iterated yet"):
        loader.trace.collation()
    list(loader)
    with pytest.raises(TypeError, match="global_rank must be a whole number, not '0'"):
        loader.trace.collation(global_rank="0")


def test_a_long_run_shows_a_progress_bar(monkeypatch, capsys):
    ll.trace(DataLoader(range(4)))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("loaderlens.run.progress.SHOWN_AFTER", 0)
    ll.trace(DataLoader(range(4)), epochs=2)
    assert capsys.readouterr().err == "", "a log file would get every update"
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    ll.trace(DataLoader(range(4)), epochs=2)
    assert "1/8" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("thing", "advice"),
    [
        (TensorDataset(torch.zeros(2)), r"a dataset \(TensorDataset\).*DataLoader\(dataset"),
        (d.UnsplitStream(), r"a dataset \(UnsplitStream\)"),
        (iter(DataLoader(range(2))), r"Pass the loader itself"),
        ([1, 2], r"a list.*explain\(samples\)"),
        (DataLoader, "the class DataLoader"),
        (None, "Pass a torch DataLoader"),
    ],
)
def test_something_else_than_a_loader_is_told_what_to_pass(thing, advice):
    with pytest.raises(TypeError, match=advice):
        ll.trace(thing)


@pytest.mark.parametrize(
    "option",
    [
        {"epochs": 0},
        {"epochs": 1.5},
        {"max_batches": -1},
        {"max_seconds": "9"},
        {"max_seconds": float("nan")},
        {"detail": "all"},
        {"sample_id": "path"},
        {"values": "no"},
        {"max_bytes": 5},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(option))} must be"):
        ll.trace(DataLoader(range(2)), **option)


def test_a_batch_that_is_not_there_is_refused_with_the_range():
    trace = ll.trace(DataLoader(range(6), 2))
    with pytest.raises(IndexError, match="has batches 0 to 2"):
        trace.collation(3)
    with pytest.raises(IndexError, match="has epochs 0 to 0"):
        trace.collation(epoch=1)


def test_editing_a_table_leaves_the_recording_alone():
    trace = ll.trace(DataLoader(range(4), 2))
    table = trace.samples
    table.loc[0, ["worker", "batch", "dataset_index"]] = 7
    samples = trace.recording.samples
    assert (samples.worker[0], samples.batch[0], samples.index[0]) == (-1, 0, 0)
