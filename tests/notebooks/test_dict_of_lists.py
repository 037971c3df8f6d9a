import pytest

NOTEBOOK = "questions/3_dict_of_lists.ipynb"
ROWS = [{"imagefile": "cat.png", "label": "0"}, {"imagefile": "dog.png", "label": "1"}]
pytestmark = pytest.mark.notebook


def test_plain_torch_wraps_each_value_in_a_list(run):
    printed = run.output('print("dataset:"')
    assert str(ROWS[0]) in printed
    assert "{'imagefile': ['cat.png'], 'label': ['0']}" in printed


def test_the_trace_finds_no_fault_and_explains_the_lists(run):
    assert run.says("Nothing is broken")
    notes = run.value("[(f.kind, f.severity) for f in wrapped.findings]")
    assert notes == [("strings-gathered", "note")] * 2
    assert run.value("pair.batch") == {"imagefile": ["cat.png", "dog.png"], "label": ["0", "1"]}


def test_the_playground_starts_where_the_question_does(run):
    assert run.value("play.settings['batch_size']") == 1
    run.execute("play.set(batch_size=None)")
    assert run.value("play.comparison.fixed") == ["strings-gathered"]
    run.execute("play.set(num_workers=2)")
    assert run.value("faults(play.trace)") == ["duplicated-stream"]


def test_batching_can_be_turned_off(run):
    assert run.output("print(*DataLoader").splitlines() == [str(row) for row in ROWS]
    assert all(str(row) in run.output("collate_fn=list") for row in ROWS)
    assert run.says("The same 2 rows arrive in the same order")
    assert run.value("[*change.samples, change.lost, change.same_order]") == [2, 2, [], True]
    assert run.value("change.fixed") == ["strings-gathered"]


def test_a_converted_label_becomes_a_tensor(run):
    assert run.value("str(typed.batch['label'])") == "tensor([0, 1])"


def test_torch_has_no_dataloader2(run):
    assert run.output("DataLoader2").strip() == "False"
