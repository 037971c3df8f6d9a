"""Which loaders a `watch` block sees."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from torch.utils.data import DataLoader, Dataset

import loaderlens as ll
from tests.record import datasets as d


def sizes(watched):
    return [trace.workers.groupby("epoch").samples.sum().tolist() for trace in watched.traces]


def test_one_trace_a_loader_in_order_of_first_use_and_each_pass_an_epoch():
    train, validate = DataLoader(range(6), 2), DataLoader(range(3), 2, num_workers=1)
    with ll.watch() as watched:
        for _ in range(2):
            list(validate)
            list(train)
    list(train)
    assert sizes(watched) == [[3, 3], [6, 6]]


def test_loaders_that_are_made_and_dropped_stay_apart():
    with ll.watch() as watched:
        for length in range(1, 6):
            list(DataLoader(range(length)))
    assert sizes(watched) == [[1], [2], [3], [4], [5]]


def test_two_iterators_at_once():
    loader = DataLoader(range(4), 2)
    with ll.watch() as watched:
        assert len(list(zip(loader, loader, strict=True))) == 2
    assert sizes(watched) == [[4, 4]]


def test_an_iterator_that_is_never_used_is_no_epoch():
    loader = DataLoader(range(4))
    with ll.watch() as watched:
        iter(loader)
        list(loader)
    assert sizes(watched) == [[4]]


def test_a_loader_inside_a_fetch_is_part_of_that_fetch():
    with ll.watch() as watched:
        list(DataLoader(d.Nested(), 2))
    assert sizes(watched) == [[4]]


def test_an_inner_block_sees_only_its_own_and_the_outer_sees_all():
    with ll.watch() as outer:
        list(DataLoader(range(1)))
        with ll.watch() as inner:
            list(DataLoader(range(2)))
        traced = ll.TracedDataLoader(range(3))
        list(traced)
        ll.trace(DataLoader(range(4)))
    assert (sizes(inner), sizes(outer)) == ([[2]], [[1], [2], [3]])
    assert len(traced.trace.samples) == 3


def test_threads_keep_their_loaders_apart():
    together = threading.Barrier(4)

    def job(length):
        with ll.watch() as watched:
            together.wait()
            for _ in DataLoader(range(length * 5), length):
                together.wait()
        return sizes(watched)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, [1, 2, 3, 4])) == [[[5]], [[10]], [[15]], [[20]]]


def test_a_thread_started_in_the_block_is_seen_and_an_older_one_is_not():
    with ThreadPoolExecutor(1) as older:
        older.submit(int).result()
        with ll.watch() as watched, ThreadPoolExecutor(1) as newer:
            older.submit(list, DataLoader(range(2))).result()
            newer.submit(list, DataLoader(range(3))).result()
    assert sizes(watched) == [[3]]


def test_an_error_is_raised_as_usual_and_the_trace_survives():
    with pytest.raises(KeyError, match="secret key"), ll.watch() as watched:
        list(DataLoader(d.Faulty("error"), 3))
    assert isinstance(watched.traces[0].error, KeyError)
    assert sizes(watched) == [[3]]


def test_an_error_of_the_loop_is_not_blamed_on_the_loader():
    with pytest.raises(ZeroDivisionError), ll.watch() as watched:
        for _ in DataLoader(range(4)):
            _ = 1 / 0
    assert (watched.traces[0].error, watched.traces[0].complete) == (None, False)


def test_a_block_with_no_loader_says_so():
    with ll.watch() as watched:
        pass
    assert watched.traces == []
    assert "no loader" in repr(watched)


def test_a_loader_is_not_taken_for_a_folder():
    with pytest.raises(TypeError, match="Iterate the loader inside the block"):
        ll.watch(DataLoader(range(2)))


def test_many_passes_can_be_open_together():
    with ll.watch() as watched:
        list(zip(*[DataLoader(range(50), 5) for _ in range(40)], strict=True))
    assert sizes(watched) == [[50]] * 40


def test_tracing_a_traced_loader_adds_to_its_own_trace_too():
    loader = ll.TracedDataLoader(range(4), 2)
    assert len(ll.trace(loader).samples) == len(loader.trace.samples) == 4


class Waits(Dataset):
    def __len__(self):
        return 60

    def __getitem__(self, index):
        time.sleep(0.001)
        return index


def test_threads_that_share_one_iterator_get_every_batch():
    loader = ll.TracedDataLoader(Waits(), batch_sampler=[[n, n + 1] for n in range(0, 60, 2)])
    batches = iter(loader)
    with ThreadPoolExecutor(3) as pool:
        got = list(pool.map(lambda _: next(batches).tolist(), range(30)))
    assert sorted(index for batch in got for index in batch) == list(range(60))
    assert loader.trace.samples.groupby("batch").dataset_index.agg(list).tolist() == sorted(got)


def test_a_block_may_end_while_another_thread_is_in_a_fetch():
    entered, ended = threading.Event(), threading.Event()

    class Held(Waits):
        def __getitem__(self, index):
            if index == 5:
                entered.set()
                ended.wait()
            return index

    with ThreadPoolExecutor(1) as pool:
        with ll.watch() as watched:
            total = pool.submit(lambda: sum(map(len, DataLoader(Held(), 4))))
            entered.wait()
        ended.set()
        assert total.result() == 60
    assert watched.traces[0].samples.dataset_index.tolist() == list(range(6))
