import pytest

NOTEBOOK = "questions/2_what_to_return.ipynb"
pytestmark = pytest.mark.notebook


def test_plain_torch_gives_three_float64_tensors_and_the_loop_fails(run):
    assert run.says("`X` is a list of 3 tensors with 8 numbers each")
    assert run.output('print("X:"').count("dtype=torch.float64") == 4
    assert run.value("[change.shapes[f'[0][{n}]'].before for n in range(3)]") == [(8,)] * 3
    assert "'list' object has no attribute 'to'" in run.output("--raises AttributeError")
    assert run.value("faults(ll_traces[0])") == ["float64", "list-transposed", "loop-error"]


def test_lists_are_transposed_and_tensors_are_stacked(run):
    assert run.value("[part.tolist() for part in as_lists.batch]") == [[1, 4], [2, 5], [3, 6]]
    assert run.value("as_tensors.batch.tolist()") == [[1, 2, 3], [4, 5, 6]]


def test_the_playground_offers_a_fix_that_works(run):
    assert run.says("The list has 3 tensors of 3 numbers")
    run.execute("play.set(batch_size=3)")
    first = "play.trace.fields.query('batch == 0').batch_shape.tolist()"
    assert run.value(first) == [(3,)] * 4
    run.execute("play.set(collate_fn='suggested fix')")
    assert run.value(first) == [(3, 3), (3,)]
    assert run.value("faults(play.trace)") == []


def test_both_fixes_give_float32_rows(run):
    assert run.says("The same 80 samples now arrive as `X` of shape [8, 3] and `y` of shape [8]")
    assert run.value("[*change.samples, change.lost]") == [80, 80, []]
    assert sorted(run.value("change.fixed")) == ["float64", "list-transposed"]
    for trace in ("fixed", "collated"):
        fields = run.value(f"set(zip({trace}.fields.dtype, {trace}.fields.batch_shape))")
        assert fields == {("float32", (8, 3)), ("float32", (8,))}


def test_the_loss_refuses_the_unsqueezed_prediction(run):
    assert run.says("The prediction is [8, 1]")
    refusal = run.output("except ValueError")
    assert "target size (torch.Size([8]))" in refusal
    assert "input size (torch.Size([8, 1]))" in refusal


def test_the_network_learns(run):
    losses = run.value("losses")
    assert losses[-1] < losses[0] / 10
    assert run.value("right") >= 78
