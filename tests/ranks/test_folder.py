"""A recording folder: ranks joined, loaders matched, runs kept apart, damage reported."""

import json
import multiprocessing
import shutil

import pytest
from torch.utils.data import DataLoader, DistributedSampler

import loaderlens as ll
from loaderlens.record.session import pretend_rank
from tests.ranks.data import Rows, rank_findings

pytestmark = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"
)


def record(folder, script, world_size=2, ranks=None):
    """Run `script(rank, world_size)` for each rank in turn, in a process of its own."""

    def run(rank):
        with pretend_rank(rank, world_size), ll.watch(folder):
            script(rank, world_size)

    for rank in range(world_size) if ranks is None else ranks:
        process = multiprocessing.get_context("fork").Process(target=run, args=(rank,))
        process.start()
        process.join()
        assert process.exitcode == 0


def sharded(rank, world_size, length=48):
    return DataLoader(Rows(length), 4, sampler=DistributedSampler(range(length), world_size, rank))


def drain(loader):
    for _ in loader:
        pass


def train(rank, world_size, length=48):
    loader = sharded(rank, world_size, length)
    for epoch in range(3):
        loader.sampler.set_epoch(epoch)
        drain(loader)


def notes(trace):
    return " ".join(each.message for each in trace.findings if each.kind == "not-traced")


def counts(trace):
    return trace.workers.groupby("global_rank").samples.sum().to_dict()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    record(folder := tmp_path_factory.mktemp("job"), train)
    return folder


@pytest.fixture
def out(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "out")


def rank_folder(out, rank):
    (folder,) = out.glob(f"run-*/rank-{rank}-of-*")
    return folder


def test_ranks_are_joined_and_survive_a_save(out, tmp_path):
    trace = ll.load(out)
    trace.check()
    assert counts(trace) == {0: 72, 1: 72}
    trace.save(tmp_path / "job.llens")
    assert ll.load(tmp_path / "job.llens").samples.equals(trace.samples)


def test_a_loader_that_only_rank_0_has_does_not_shift_the_others(tmp_path):
    def script(rank, world_size):
        for _ in range(2):
            drain(sharded(rank, world_size))
            if rank == 0:
                drain(DataLoader(Rows(48), 4))

    record(tmp_path, script)
    traces = ll.load_all(tmp_path)
    assert [counts(trace) for trace in traces] == [{0: 24, 1: 24}, {0: 48}] * 2
    for trace in traces:
        trace.check()
    (note,) = [each for each in traces[1].findings if each.kind == "not-traced"]
    assert note.title == "What this trace covers"
    assert "Only rank 0 of 2" in note.message


def test_loaders_from_one_line_are_told_apart_by_their_size(tmp_path):
    def script(rank, world_size):
        for length in (16, 48)[rank:]:
            drain(sharded(rank, world_size, length))

    record(tmp_path, script)
    assert [counts(trace) for trace in ll.load_all(tmp_path)] == [{0: 8}, {0: 24, 1: 24}]


def test_ranks_may_iterate_from_different_lines(tmp_path):
    def script(rank, world_size):
        if rank == 0:
            drain(DataLoader(Rows(48), 4))
        else:
            list(DataLoader(Rows(48), 4))

    record(tmp_path, script)
    assert rank_findings(ll.load(tmp_path)) == {"rank-overlap": "warning"}


def test_a_peek_on_one_rank_does_not_shift_its_epochs(tmp_path):
    def script(rank, world_size):
        loader = sharded(rank, world_size)
        if rank == 0:
            next(iter(loader))
        for epoch in range(3):
            loader.sampler.set_epoch(epoch)
            drain(loader)

    record(tmp_path, script)
    trace = ll.load(tmp_path)
    assert counts(trace) == {0: 76, 1: 72}
    assert rank_findings(trace) == {}


def test_load_gives_the_busiest_loader_and_names_the_rest(tmp_path):
    with ll.watch(tmp_path):
        drain(DataLoader(range(8), 4))
        drain(DataLoader(Rows(48), 4))
    with pytest.warns(UserWarning, match=r"holds 2 loaders.*0: range at test_folder.py:\d+, 2 b"):
        trace = ll.load(tmp_path)
    assert len(trace.samples) == 48
    assert "holds 2 loaders" in notes(trace)
    assert len(ll.load(tmp_path, loader=0).samples) == 8
    with pytest.raises(IndexError, match="loaders 0 to 1"):
        ll.load(tmp_path, loader=2)
    with pytest.raises(TypeError, match="whole number"):
        ll.load(tmp_path, loader="train")


@pytest.mark.parametrize("world_size", [1, 2, 3])
def test_a_second_run_is_not_mixed_with_the_first(out, world_size):
    record(out, lambda rank, world_size: train(rank, world_size, 24), world_size)
    latest = ll.load(out)
    latest.check()
    assert counts(latest) == dict.fromkeys(range(world_size), 72 // world_size)
    assert "holds 2 runs" in notes(latest)
    assert counts(ll.load(out, run=1)) == {0: 72, 1: 72}
    with pytest.raises(IndexError, match="no run 3"):
        ll.load(out, run=3)


def test_a_new_launch_does_not_fill_the_place_of_an_earlier_missing_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_ERROR_FILE", "first/attempt_0/0/error.json")
    record(tmp_path, train, ranks=[0])
    monkeypatch.setenv("TORCHELASTIC_ERROR_FILE", "second/attempt_0/0/error.json")
    record(tmp_path, train, ranks=[1, 0])
    assert set(counts(ll.load(tmp_path, run=1))) == {0}
    assert set(counts(ll.load(tmp_path, run=2))) == {0, 1}


def test_each_of_two_nested_folders_gets_the_epochs(tmp_path):
    with ll.watch(tmp_path / "outer"), ll.watch(tmp_path / "inner"):
        train(0, 1)
    assert ll.load(tmp_path / "outer").samples.equals(ll.load(tmp_path / "inner").samples)


def test_an_open_block_can_be_read(tmp_path):
    with ll.watch(tmp_path):
        iterator = iter(sharded(0, 1))
        next(iterator)
        trace = ll.load(tmp_path)
    assert len(trace.batches) == 1
    assert not trace.complete
    assert "still running" in notes(trace)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def scramble(path):
    path.write_bytes(bytes(range(256)) * 4)


DAMAGE = {
    "the rank is missing": shutil.rmtree,
    "it has no end": lambda rank: (rank / "ended.json").unlink(),
    "its end is garbage": lambda rank: scramble(rank / "ended.json"),
    "its loader is missing": lambda rank: shutil.rmtree(rank / "loader-0"),
    "an epoch is missing": lambda rank: shutil.rmtree(rank / "loader-0/pass-0"),
    **{
        f"{name}: {harm.__name__}": lambda rank, name=name, harm=harm: harm(
            rank / "loader-0/pass-1" / name
        )
        for name in ("loop.events", "loop.deliveries", "main.fetches")
        for harm in (truncate, scramble)
    },
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_rank_is_reported_and_the_rest_opens(out, case):
    DAMAGE[case](rank_folder(out, 1))
    trace = ll.load(out)
    assert counts(trace)[0] == 72
    assert not trace.complete
    assert "rank 1" in notes(trace).lower()
    assert rank_findings(trace) == {}
    assert "rank 1" in trace.to_html().lower()


def test_max_bytes_is_honoured(out):
    with pytest.raises(ll.TraceFileError, match="larger `max_bytes`"):
        ll.load(out, max_bytes=1000)


def test_many_short_items_count_for_more_than_their_text(out):
    events = next(out.rglob("loop.events"))
    intact = events.read_bytes()
    events.write_bytes(intact + b"..." * 1_000_000)
    assert len(ll.load(out, max_bytes=100_000_000).samples)
    events.write_bytes(intact + b"[]," * 1_000_000)
    with pytest.raises(ll.TraceFileError, match="larger `max_bytes`"):
        ll.load(out, max_bytes=100_000_000)


def test_a_newer_folder_is_refused(out):
    (stamp,) = out.glob("run-*/format.json")
    stamp.write_text(json.dumps(json.loads(stamp.read_text()) | {"format_version": 99}))
    with pytest.raises(ll.TraceFileError, match="newer loaderlens"):
        ll.load(out)


def test_a_folder_with_no_recording_is_refused(tmp_path):
    with pytest.raises(ll.TraceFileError, match="holds no recording"):
        ll.load(tmp_path)


def fail_in_the_loop():
    iterator = iter(sharded(0, 1))
    next(iterator)
    raise ValueError("in the loop")


def test_a_forked_process_that_fails_still_closes_its_record(tmp_path):
    with ll.watch(tmp_path):
        process = multiprocessing.get_context("fork").Process(target=fail_in_the_loop)
        process.start()
        process.join()
    trace = ll.load(tmp_path)
    assert [(each.ending, each.delivered_batches) for each in trace.recording.epochs] == [
        ("break", 1)
    ]
    assert notes(trace) == ""
