import re
import shutil
import sys

import pytest

NOTEBOOK = "questions/5_dataset_in_the_loop.ipynb"
# Run All goes without a compiler, since the build is slow. One test below runs that cell with one.
ENVIRONMENT = {"CXX": "no-such-compiler"}
BUILD = "shutil.which"
pytestmark = pytest.mark.notebook


def build_with(run, compiler):
    return run.execute(f"os.environ['CXX'] = {compiler!r}\n{run.cell(BUILD).source}")


def log_lengths(run, trace, epoch):
    """Each process's, at the end of the epoch."""
    rows = run.value(f"{trace}.state[['epoch', 'attribute', 'worker', 'after']].values.tolist()")
    return {
        worker: int(re.match(r"list of (\d+)", after)[1])
        for *place, worker, after in rows
        if place == [epoch, "dataset.log"]
    }


def test_in_plain_torch_the_log_fills_only_without_workers(run):
    assert run.output("for workers in (0, 2)").splitlines() == [
        "num_workers=0: [10, 20, 30, 40]",
        "num_workers=2: [0, 0, 0, 0]",
    ]


def test_the_state_view_shows_each_workers_log(run):
    assert run.says("Each copy logged 20 entries")
    assert run.value("faults(broken), explorer.view") == (["worker-state-lost"], "state")
    assert log_lengths(run, "broken", epoch=0) == {-1: 0, 0: 20, 1: 20}


def test_the_playground_loses_the_log_only_with_workers(run):
    run.execute("play.set(num_workers=0)")
    assert "worker-state-lost" not in run.value("faults(play.trace)")
    run.execute("play.set(num_workers=2, epochs=2, persistent_workers=True)")
    assert log_lengths(run, "play.trace", epoch=1) == {-1: 0, 0: 40, 1: 40}


def test_current_names_the_files_in_hand(run):
    """The cell itself checks the names against the batch's contents."""
    lines = [line.split() for line in run.output("loader.current").splitlines()]
    assert [line[1] for line in lines] == ["0:", "1:", "0:", "1:"]
    assert len({name for line in lines for name in line[2:]}) == 40


def test_names_travel_with_the_samples(run):
    assert run.output('batch["file"]').split() == [f"{number}.bin" for number in range(40)]
    assert run.says("The same 40 samples arrive")
    assert run.value("[*change.samples, change.lost]") == [40, 40, []]
    assert run.value("change.fixed, faults(change.after)") == (["worker-state-lost"], [])


def test_a_flag_reaches_only_new_workers_and_marks_reach_all(run):
    assert run.says("45 files are read in the first epoch, and none in the second")
    assert run.says("They read all 45 files again")
    assert run.value("flag_reads, stale_reads, cached_reads") == ([45, 0], [45, 45], [45, 0])
    assert run.value("faults(stale), faults(cached)") == (["stale-workers"], [])


def test_a_flag_serves_zeros_for_the_files_that_drop_last_skipped(run):
    assert run.says("the first epoch skips 5 files")
    run.execute(
        "def empty_rows(dataset):\n"
        "    list(DataLoader(dataset, batch_size=10, shuffle=True, drop_last=True))\n"
        "    dataset.use_cache = True\n"
        "    return sum(not dataset[index].any() for index in range(45))"
    )
    assert run.value("empty_rows(FlagCache(files)), empty_rows(MarkedCache(files))") == (5, 0)


def test_without_a_working_compiler_the_cell_says_so(run):
    assert "There is no C++ compiler here" in run.output(BUILD)
    assert "could not be built and run here" in build_with(run, sys.executable)


@pytest.mark.extended
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("run", [None], indirect=True, ids=["default"])
def test_the_cpp_program_gives_the_table(run):
    printed = build_with(run, "c++")
    rows = [list(map(int, re.findall(r"\d+", line))) for line in printed.strip().splitlines()]
    assert len(rows) == 8, printed
    workers, member, logged, first, last = zip(*rows, strict=True)
    assert workers == (0, 0, 0, 0, 2, 2, 2, 2)
    assert set(member) == {0}
    assert logged[:4] == (10, 20, 30, 40)
    assert logged[4] > 10
    assert (first, last) == ((0, 10, 20, 30) * 2, (9, 19, 29, 39) * 2)
