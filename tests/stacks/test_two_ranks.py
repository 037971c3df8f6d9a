"""The libraries on two real ranks. All cases share one job: `two_ranks.py`."""

import json
import subprocess
import sys

import pytest

import loaderlens as ll
from tests.ranks.jobs import alarms, environment, finding, free_port, torchrun


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    job = torchrun("-m", "tests.stacks.two_ranks", "out", cwd=folder)
    assert job.returncode == 0, job.stderr[-6000:]
    return folder / "out"


@pytest.mark.parametrize("rank", [0, 1])
def test_batches_equal_the_untraced_ones(out, rank):
    equal = json.loads((out / f"equal-{rank}.json").read_text())
    assert set(equal.values()) == {True}, equal


@pytest.mark.parametrize(
    ("case", "samples"),
    [
        ("stream_split_by_node", [24, 24]),
        ("table_split_by_node", [24, 24]),
        ("accelerate_pads", [56, 56]),
        ("accelerate_pads_a_stream", [28, 28]),
        ("accelerate_drops_last", [24, 24]),
        ("accelerate_resumes", [16, 16]),
        ("accelerate_dispatches", [48]),
        ("tars_split_by_node", [24, 24]),
        ("tars_resampled", [96, 96]),
        ("trainer", [56, 56]),
    ],
)
def test_a_healthy_job_raises_no_alarm(out, case, samples):
    trace = ll.load(out / case)
    trace.check()
    assert not alarms(trace)
    assert trace.workers.groupby("global_rank").samples.sum().tolist() == samples


def test_lightning_is_healthy_and_its_padding_is_a_note(out):
    validation, training = sorted(ll.load_all(out / "lightning"), key=lambda t: len(t.samples))
    training.check()
    assert training.samples.groupby("epoch").dataset_index.nunique().tolist() == [48, 48]
    assert not alarms(validation)
    assert finding(validation, "sampler-padding").severity == "note"


def test_accelerates_padding_is_a_note(out):
    assert "56" in finding(ll.load(out / "accelerate_pads"), "sampler-padding").message


@pytest.mark.parametrize(
    ("case", "kind", "said", "fix"),
    [
        ("stream_not_split", "rank-overlap", "same 48 samples", "split_dataset_by_node"),
        ("tars_not_split", "rank-overlap", "same 48 samples", "wds.split_by_node"),
        ("lightning_stream", "rank-overlap", "Lightning adds", "PointStream"),
        ("seed_for_each_rank", "rank-overlap", "seed of its own", "shuffle(seed=0)"),
        ("sampler_then_prepare", "rank-gap", "24 of the dataset's 48", "`DistributedSampler`"),
        ("table_split_then_prepare", "rank-gap", "24 of 48", "split_dataset_by_node"),
        ("stream_split_then_dispatch", "rank-gap", "50%", "split_dataset_by_node"),
        ("stream_split_then_shard", "rank-gap", "50%", "split_dataset_by_node"),
        ("unequal_tars", "rank-imbalance", "after 2 batches, while rank 0 had 10", "resampled"),
        ("two_shards_for_four_workers", "idle-workers", "1 shard for 2", "num_shards"),
    ],
)
def test_a_mistake_gets_its_finding(out, case, kind, said, fix):
    trace = ll.load(out / case)
    assert alarms(trace) == {kind}, repr(trace)
    assert said in finding(trace, kind).message
    assert fix in finding(trace, kind).fix


@pytest.mark.parametrize("rank", [0, 1])
def test_a_traced_loader_that_lightning_rebuilds_goes_on_recording(out, rank):
    trace = ll.load(out / f"rebuilt-{rank}.llens")
    assert trace.recording.about.detail == "light"
    assert trace.recording.settings.samplers[-1].name == "DistributedSampler"
    assert trace.batches.groupby("epoch").size().tolist() == [6, 6]


def test_run_follows_the_ranks_that_lightning_starts_itself(tmp_path):
    (tmp_path / "train.py").write_text(
        "from torch.utils.data import DataLoader\n"
        "from tests.stacks import parts\n"
        "trainer = parts.lightning_trainer(max_epochs=1, devices=2, strategy='ddp')\n"
        "trainer.fit(parts.regressor([]), DataLoader(parts.PointStream(), 4))\n"
    )
    job = subprocess.run(
        [sys.executable, "-m", "loaderlens", "run", "-o", "out", "train.py"],
        cwd=tmp_path,
        env=environment(MASTER_PORT=str(free_port())),
        capture_output=True,
        text=True,
    )
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("WARNING rank-overlap") == 1
    assert set(ll.load(tmp_path / "out").samples.global_rank) == {0, 1}
