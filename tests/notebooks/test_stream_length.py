import pytest

NOTEBOOK = "questions/1_stream_length.ipynb"
pytestmark = pytest.mark.notebook


def test_plain_torch_gives_twenty_batches_and_fifteen_warnings(run):
    assert run.says("I get 20 batches and 15 warnings")
    assert sorted(run.value("arrived")) == sorted([0, 1, 2, 3, 4] * 4)
    assert run.value("['reported to be 5' in str(w.message) for w in caught]") == [True] * 15


def test_the_trace_shows_four_copies(run):
    assert run.says("4 × 5 samples, of which only 5 are distinct")
    assert run.value("broken.workers.samples.tolist()") == [5, 5, 5, 5]
    assert run.value("faults(broken)") == ["duplicated-stream", "length-mismatch"]


def test_the_playground_shows_the_fault_from_two_workers_at_any_batch_size(run):
    assert run.says("It takes two workers or more, and no batch size mends it")
    run.execute("play.set(batch_size=5)")
    assert "duplicated-stream" in run.value("faults(play.trace)")
    run.execute("play.set(num_workers=1)")
    assert run.value("faults(play.trace)") == []


def test_a_larger_batch_hides_the_fault_from_torch(run):
    assert run.says("At `batch_size=5`, 4 workers make 4 batches, and torch does not warn")
    printed = run.execute(
        "wide = DataLoader(Numbers(), batch_size=5, num_workers=4)\n"
        "len(wide)\n"
        "with warnings.catch_warnings(record=True) as more:\n"
        "    warnings.filterwarnings('always', 'Length of')\n"
        "    print(sum(1 for batch in wide), len(more))"
    )
    assert printed.split() == ["4", "0"]


def test_reporting_twenty_mends_nothing(run):
    assert run.says("every sample still comes four times")
    assert run.value("faults(silenced), len(silenced.samples)") == (["duplicated-stream"], 20)


def test_both_fixes_deliver_each_sample_once(run):
    assert run.says("From 20 samples to 5: the 15 repeats are gone, and nothing is lost")
    assert run.value("[*change.samples, *change.repeats, change.lost]") == [20, 5, 15, 0, []]
    assert run.says("2, 1, 1 and 1 samples")
    for trace in ("fixed", "shrunk"):
        assert run.value(f"{trace}.workers.samples.tolist()") == [2, 1, 1, 1]
        assert run.value(f"faults({trace})") == []
    assert run.value("ll.compare(fixed, shrunk).lost") == []


def test_the_length_of_a_split_stream_is_an_estimate(run):
    assert run.says("At `batch_size=2` it says 3, and the split stream gives 4 batches")
    run.execute("pairs = DataLoader(SplitNumbers(), batch_size=2, num_workers=4)")
    assert run.value("[len(ll.trace(pairs).batches), len(pairs)]") == [4, 3]


def test_a_note_says_when_a_cells_class_was_carried(run):
    assert run.says("adds a note if it had to")
    assert run.value("[f.kind for f in broken.findings].count('unpicklable-spawn')") == 0
    carried = run.value("[f.severity for f in fixed.findings if f.kind == 'unpicklable-spawn']")
    assert carried == ([] if run.start_method == "fork" else ["note"])
