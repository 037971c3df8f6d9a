"""What `save`, `to_html` and `load` do with the paths and limits that they are given."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from torch.utils.data import DataLoader

import loaderlens as ll

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs pipes and permission bits")


@pytest.fixture(scope="module")
def trace():
    return ll.trace(DataLoader(range(8), 4))


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(trace, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reading = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reading, True)
    # While one writer has it open, the reader waits for more.
    with os.fdopen(reading, "rb") as reader, ThreadPoolExecutor() as pool, pipe.open("wb"):
        received = pool.submit(reader.read)
        trace.save(pipe)
    assert pipe.is_fifo()
    (tmp_path / "copy.llens").write_bytes(received.result())
    assert ll.load(tmp_path / "copy.llens").samples.equals(trace.samples)


@posix_only
@pytest.mark.parametrize("write", [ll.Trace.save, ll.Trace.to_html])
def test_a_private_file_stays_private_when_it_is_written_again(trace, tmp_path, write):
    path = tmp_path / "private"
    path.touch(0o600)
    write(trace, path)
    assert path.stat().st_size > 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["folder", "run.llens"])
def test_none_lifts_the_limit_of_load_and_a_bad_limit_is_not_blamed_on_the_file(tmp_path, name):
    with ll.watch(tmp_path / "folder") as watched:
        list(DataLoader(range(8), 4))
    watched.traces[0].save(tmp_path / "run.llens")
    assert len(ll.load(tmp_path / name, max_bytes=None).samples) == 8
    assert len(ll.load(tmp_path / name, max_bytes=8e9).samples) == 8
    with pytest.raises(TypeError, match="max_bytes must be a number of bytes"):
        ll.load(tmp_path / name, max_bytes="8G")


def test_asking_for_an_epoch_whose_files_are_lost_says_so(tmp_path):
    loader = DataLoader(range(8), 4)
    with ll.watch(tmp_path):
        for _ in range(2):
            list(loader)
    shutil.rmtree(next(tmp_path.rglob("pass-0")))
    trace = ll.load(tmp_path)
    assert trace.collation(epoch=1).error is None
    with pytest.raises(IndexError, match="Epoch 0 is missing"):
        trace.collation()
