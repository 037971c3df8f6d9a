import pytest

NOTEBOOK = "00_start_here.ipynb"
pytestmark = pytest.mark.notebook


def test_the_workers_take_turns_and_the_last_batch_is_short(run):
    assert run.says("30 samples do not divide by 4, so the last batch is short")
    assert run.value("t.batches.n_samples.tolist()") == [4] * 7 + [2]
    assert run.value("t.batches.worker.tolist()") == [0, 1] * 4
    assert run.value("faults(t)") == []


def test_the_trace_finds_the_picture_of_another_size(run):
    assert run.value("type(failed.error).__name__") == "RuntimeError"
    assert run.output("findings[0].indices").strip() == "['wide-square.png']"


def test_the_stream_comes_twice_until_it_is_shared_out(run):
    assert run.says("Sixty")
    assert "60 samples in 12 batches" in run.output("class DrawingStream(")
    assert run.value("fixed.workers.samples.tolist()") == [15, 15]
