"""One odd sample in many is left out, in the user's own ``DataLoader(...)``."""

import pytest
import torch

import loaderlens as ll
from loaderlens.model.edits import LeaveOut, UseCollateFn
from tests.fixes.pasting import applied, run_script
from tests.rules.support import only

SCRIPT = """\
import torch
from torch.utils.data import DataLoader
import loaderlens as ll

episodes = [(torch.full((2 if n in {odd} else 5, 3), float(n)), n % 2) for n in range(24)]
loader = DataLoader(episodes, batch_size=8{more})
trace = ll.diagnose(loader)
"""


@pytest.mark.parametrize("more", ["", ", shuffle=True, num_workers=1"])
def test_just_the_odd_sample_is_left_out(more, tmp_path):
    torch.manual_seed(0)
    text = SCRIPT.format(odd=[11], more=more)
    before = run_script(tmp_path / "train.py", text)["trace"]
    finding = only(before, "ragged-tensors")
    assert (finding.edit, finding.proof) == (LeaveOut((11,)), "rerun"), finding.evidence
    assert "only index 11 left out" in finding.evidence
    assert isinstance(finding.alternative, UseCollateFn)

    fixed = run_script(tmp_path / "fixed.py", applied(text, finding.diff))
    got = [int(episode[0, 0]) for episodes, _ in fixed["loader"] for episode in episodes]
    assert sorted(got) == [n for n in range(24) if n != 11]
    change = ll.compare(before, fixed["trace"])
    assert (change.left_out, change.fixed, change.unconfirmed) == (["ragged-tensors"], [], [])
    assert "1 error avoided by leaving samples out" in repr(change)


@pytest.mark.parametrize(
    ("odd", "more"),
    [([3, 20], ""), ([3], ", sampler=torch.utils.data.SequentialSampler(episodes)")],
)
def test_the_batch_is_padded_where_leaving_out_would_not_work(odd, more, tmp_path):
    trace = run_script(tmp_path / "train.py", SCRIPT.format(odd=odd, more=more))["trace"]
    finding = only(trace, "ragged-tensors")
    assert isinstance(finding.edit, UseCollateFn) and finding.proof == "rerun"
