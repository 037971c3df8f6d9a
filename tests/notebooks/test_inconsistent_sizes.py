import pytest

NOTEBOOK = "questions/4_inconsistent_sizes.ipynb"
pytestmark = pytest.mark.notebook


def test_the_files_are_as_described(run):
    assert run.says("128 recordings, each of 10 to 40 frames")
    lengths = run.value("[len(recordings[index][0]) for index in range(len(recordings))]")
    assert (len(lengths), min(lengths), max(lengths)) == (128, 10, 40)


def test_plain_torch_fails_in_two_wordings(run):
    in_worker, in_main = run.output("except RuntimeError").splitlines()
    assert "Trying to resize storage that is not resizable" in in_worker
    assert "stack expects each tensor to be equal size" in in_main


def test_the_trace_names_both_fields(run):
    found = run.value("[(f.kind, f.field) for f in broken.findings]")
    assert found == [("ragged-tensors", "[0]")]
    assert "`[1]`" in run.value("broken.findings[0].message")


def test_padding_and_concatenating_keep_every_frame(run):
    lengths = run.value("frame_counts[:4].tolist()")
    assert run.value("padded.batch[2].tolist()") == lengths
    assert run.value("list(padded.batch[1].shape)") == [4, max(lengths), 262]
    assert run.value("list(joined.batch[1].shape)") == [sum(lengths), 262]


@pytest.mark.parametrize(
    "settings",
    ["batch_size=1", "batch_size=64, collate_fn='pad'", "batch_size=64, collate_fn='concatenate'"],
)
def test_each_suggestion_for_the_playground_ends_the_error(run, settings):
    run.execute(f"play.set({settings})")
    assert run.value("play.error, faults(play.trace)") == (None, [])
    assert (64, 335) not in run.value("play.trace.fields.batch_shape.tolist()")


def test_indexing_frames_gives_the_expected_shapes(run):
    assert run.says("the batches are [64, 335] and [64, 262], but for a last one of 42")
    shapes = run.value("fixed.fields.batch_shape.tolist()")
    assert set(shapes[:-2]) == {(64, 335), (64, 262)}
    assert shapes[-2:] == [(42, 335), (42, 262)]
    assert run.value("change.fixed, faults(fixed)") == (["ragged-tensors"], [])
    assert run.value("change.samples.after") == run.value("int(frame_counts.sum())")


def test_the_three_ways_hold_the_same_frames(run):
    lengths = run.value("frame_counts[:64].tolist()")
    assert run.value("[list(inputs.shape) for inputs in first.values()]") == [
        [64, max(lengths), 335],
        [sum(lengths), 335],
        [64, 335],
    ]
    assert run.value("torch.equal(first['index frames'], first['concatenate'][:64])")
    assert run.value("torch.equal(first['pad'][first['pad'][..., 0] > 0], first['concatenate'])")
