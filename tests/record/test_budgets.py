"""What epochs that are open together share: the cap, and the process's descriptors."""

import zipfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.record.spool.descriptors import MOST_DESCRIPTORS


def test_many_open_iterators_are_all_recorded_with_few_descriptors():
    before = psutil.Process().num_fds()
    with ll.watch(max_bytes=32 << 20) as watched:
        iterators = [iter(DataLoader(range(12), 4)) for _ in range(60)]
        for _ in range(3):
            assert len([next(each) for each in iterators]) == 60
        assert psutil.Process().num_fds() <= before + MOST_DESCRIPTORS
    assert [t.samples.dataset_index.tolist() for t in watched.traces] == [list(range(12))] * 60


def test_the_last_of_many_open_iterators_has_room_in_its_workers():
    with ll.watch(max_bytes=16 << 20) as watched:
        idle = [iter(DataLoader(range(4))) for _ in range(30)]
        list(DataLoader(range(8000), 500, num_workers=2))
        del idle
    assert (len(watched.traces[-1].samples), watched.traces[-1].complete) == (8000, True)


def test_threads_share_the_cap():
    with ll.watch(max_bytes=32 << 20) as watched, ThreadPoolExecutor(12) as pool:
        list(pool.map(list, [iter(DataLoader(range(600), 50)) for _ in range(24)]))
    assert [(len(t.samples), t.complete) for t in watched.traces] == [(600, True)] * 24


def test_epochs_that_are_open_together_stay_under_the_cap(tmp_path):
    with ll.watch(tmp_path, max_bytes=2 << 20) as watched:
        loaders = [DataLoader(range(20_000), 500) for _ in range(6)]
        assert len(list(zip(*loaders, strict=True))) == 40
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()) < 2 << 20
    assert not any(trace.complete for trace in watched.traces)


@pytest.mark.parametrize("member", ["labels.jsonl", "details.json"])
def test_many_short_items_count_against_the_limit_on_loading(tmp_path, member):
    ll.trace(DataLoader(range(4))).save(tmp_path / "small")
    with zipfile.ZipFile(tmp_path / "small") as old, zipfile.ZipFile(tmp_path / "big", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name == member == "labels.jsonl":
                data += b'\n"a"' * 200_000
            elif name == member:
                data = data.replace(b'"tables":[', b'"tables":[' + b'"ab",' * 200_000)
            new.writestr(name, data)
    with pytest.raises(ll.TraceFileError, match="max_bytes"):
        ll.load(tmp_path / "big", max_bytes=10 << 20)
