"""Real jobs, with torchrun and gloo."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import loaderlens as ll
from tests.ranks.jobs import alarms, environment, finding, free_port, torchrun, torchrun_command

SCRIPT = Path(__file__).with_name("train.py")
CASES = {
    "healthy": set(),
    "unsplit": {"rank-overlap"},
    "twice": {"rank-gap"},
    "seeds": {"rank-overlap", "rank-gap"},
    "unequal": {"rank-imbalance"},
}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    ended = torchrun("-m", "loaderlens", "run", "-o", "out", SCRIPT, *CASES, cwd=folder)
    assert ended.returncode == 0, ended.stderr
    return ended, dict(zip(CASES, ll.load_all(folder / "out"), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_each_case_gets_its_findings(job, case):
    trace = job[1][case]
    assert trace.complete
    assert set(trace.batches.global_rank) == {0, 1}
    assert alarms(trace) == CASES[case]


def test_the_healthy_job_is_padded_and_has_a_row_for_each_worker(job):
    trace = job[1]["healthy"]
    assert trace.workers.groupby("global_rank").samples.agg(list).tolist() == [[13, 12]] * 2
    assert finding(trace, "sampler-padding").severity == "note"


def test_the_verdict_is_printed_once_and_the_output_is_kept(job):
    ended = job[0]
    assert [ended.stdout.count(f"rank {rank} is done") for rank in (0, 1)] == [1, 1]
    assert "loaderlens" not in ended.stdout
    assert ended.stderr.count("loaderlens: the verdict") == 1
    assert ended.stderr.count("WARNING rank-imbalance") == 1


def test_a_job_can_be_opened_while_it_hangs_and_after_it_is_killed(tmp_path):
    command = torchrun_command("-m", "loaderlens", "run", "-o", "out", SCRIPT, "unequal", "hang")
    launcher = psutil.Popen(command, cwd=tmp_path, env=environment(), stderr=subprocess.DEVNULL)
    try:
        due = time.monotonic() + 120
        while not ((tmp_path / "waiting").exists() and alarms(ll.load(tmp_path / "out"))):
            assert launcher.poll() is None
            assert time.monotonic() < due
            time.sleep(0.2)
        hanging = ll.load(tmp_path / "out")
    finally:
        for process in [*launcher.children(recursive=True), launcher]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        launcher.wait()
    for trace in (hanging, ll.load(tmp_path / "out")):
        assert not trace.complete
        assert "rank 1 ran out after 2" in finding(trace, "rank-imbalance").message.lower()
        assert trace.batches.groupby("global_rank").size().tolist() == [3, 2]
        assert "ranks 0 and 1 is cut off" in repr(trace)


@pytest.mark.extended
def test_watch_with_a_folder_twice_in_one_folder(tmp_path):
    (tmp_path / "watched.py").write_text(
        "import sys, loaderlens\nfrom tests.ranks.train import main\n"
        "with loaderlens.watch('out'):\n    main(sys.argv[1])\n"
    )
    for case in ("unsplit", "healthy"):
        ended = torchrun("watched.py", case, cwd=tmp_path)
        assert ended.returncode == 0, ended.stderr
    ll.load(tmp_path / "out").check()
    assert alarms(ll.load(tmp_path / "out", run=1)) == {"rank-overlap"}


@pytest.mark.extended
def test_a_failing_rank_prints_the_verdict_without_an_output_folder(tmp_path):
    (tmp_path / "fails.py").write_text(
        "import torch.distributed as dist\nfrom tests.ranks.train import build\n"
        "dist.init_process_group('gloo')\n"
        "for batch in build('unequal', dist.get_rank()):\n    dist.all_reduce(batch.sum())\n"
    )
    ended = torchrun("-m", "loaderlens", "run", "fails.py", cwd=tmp_path)
    assert ended.returncode != 0
    assert ended.stderr.count("WARNING rank-imbalance") == 1


@pytest.mark.extended
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_run_follows_ranks_that_the_script_starts(tmp_path, method):
    (tmp_path / "starts.py").write_text(
        "import os, torch\nfrom tests.ranks.train import main\n"
        "def rank_main(rank):\n"
        "    os.environ.update(RANK=str(rank), WORLD_SIZE='2')\n    main('seeds')\n"
        "if __name__ == '__main__':\n"
        f"    torch.multiprocessing.start_processes(rank_main, nprocs=2, start_method={method!r})\n"
    )
    ended = subprocess.run(
        [sys.executable, "-m", "loaderlens", "run", "-o", "out", "starts.py"],
        cwd=tmp_path,
        env=environment(MASTER_PORT=str(free_port())),
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    assert ended.stderr.count("WARNING rank-gap") == 1
    assert ll.load(tmp_path / "out").complete
