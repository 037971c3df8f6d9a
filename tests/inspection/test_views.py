import pytest
import torch

import loaderlens as ll
from loaderlens.model.finding import Finding, Where
from loaderlens.render.steps.rows import all_rows
from tests.inspection.datasets import Calls, Chain, Flip, Photos, row


def test_the_html_and_its_twin_say_what_each_step_did():
    seen = ll.inspect(Photos(), 4)
    for view in (repr(seen), seen._repr_html_()):
        for words in ("Photos[4]", "flipped left to right", "float32 tensor [3, 24, 32]", "random"):
            assert words in view
    assert "data:image/png" in seen._repr_html_()


def test_users_text_stays_text():
    def fetch(self, index):
        record = {"<b>": "<script>\x1b[31m"}
        raise ValueError(record["<b>"])

    seen = ll.inspect(Calls(fetch))
    assert "<script>" not in seen._repr_html_()
    assert "&lt;script&gt;" in seen._repr_html_()
    assert "\x1b" not in repr(seen)


def test_a_finding_marks_the_step_at_its_line_and_no_other_of_that_name():
    def fetch(self, index):
        image = self.flip(torch.ones(3))
        mask = self.flip(torch.ones(3))
        return image, mask

    seen = ll.inspect(Calls(fetch, flip=Chain(Flip())))
    (inspected,) = seen.recording.inspections
    line = row(seen.steps, "mask")

    def marked(step):
        where = Where(line.file, line.line)
        finding = Finding("any", "warning", "Drawn apart", "", where=where, step=step)
        return [place for place, each in enumerate(all_rows(inspected, [finding])) if each.problem]

    assert marked("Flip") == [seen.steps.index[seen.steps.name == "Flip"][1]]
    assert marked(None) == [line.name]


def test_the_widget_steps_through_the_rows():
    seen = ll.inspect(Photos(), 4)
    explorer = seen.explore()
    _, controls, body = explorer.children
    explorer.step = int(row(seen.steps, "Flip").name) - 1
    controls.children[1].click()
    assert seen.steps.name[explorer.step] == "Flip"
    assert "p=1" in body.value
    with pytest.raises(IndexError, match="no step 99"):
        explorer.step = 99
