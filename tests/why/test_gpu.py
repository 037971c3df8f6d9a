"""What only a GPU raises. These are skipped without one."""

import subprocess
import sys

import pytest
import torch

import loaderlens as ll
from tests.why.loops import PRELUDE, tensors, train
from tests.why.test_loops import applied, failure_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_GPU = PRELUDE + 'device = torch.device("cuda")\nmlp.cuda(), net.cuda()\n'


@pytest.mark.parametrize(
    ("script", "field", "says"),
    [
        (tensors("pictures") + "for (x,) in loader:\n    x.to(device)\n    net(x)", "[0]", "moved"),
        (tensors("X, y") + "for x, t in loader:\n    criterion(mlp(x.cuda()), t)", "[1]", "moved"),
        (tensors("pictures.double(), y") + train("net"), "[0]", "float64"),
        (tensors("X, y.float()") + train(), "[1]", "int64"),
        (tensors("X, F.one_hot(y)") + train(), "[1]", "one-hot"),
        (tensors("pictures, y") + "net.cpu()" + train("net"), None, "not the cause"),
    ],
)
def test_the_cause_is_named(script, field, says, tmp_path):
    (finding,) = ll.why(failure_of(ON_GPU + script, tmp_path / "train.py")).findings
    assert (finding.field, says in finding.title) == (field, True)
    if field is not None:
        exec(applied(ON_GPU + script, finding.code), {})


def test_an_assertion_sends_the_user_to_the_cpu(tmp_path):
    (tmp_path / "train.py").write_text(ON_GPU + tensors("X, y + 1") + train() + "    loss.item()")
    command = [sys.executable, "-m", "loaderlens", "run", str(tmp_path / "train.py")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "An assertion failed on the GPU" in done.stderr, done.stderr[-2000:]
