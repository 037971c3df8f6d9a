"""A dataset in a file, made from the body of its `__getitem__`, so that a fix can be pasted in."""

import ast
import runpy
import textwrap
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image
from torch.utils.data import DataLoader

import loaderlens as ll
from tests.fixes.pasting import applied
from tests.rules.support import findings_of

SCRIPT = """\
import random
import numpy as np
import torch
from PIL import Image
from tests.rules.sample.scripts import photo, regions
{setup}

class Scenes(torch.utils.data.Dataset):
    def __init__(self):
{init}

    def __len__(self):
        return {length}

    def __getitem__(self, i):
{body}

dataset = Scenes()
"""


@cache
def _portrait():
    with get_sample_data("grace_hopper.jpg") as file:
        return Image.open(file).convert("RGB").reduce(3)


@cache
def photo(number, size=(48, 48)):
    left, top = 3 + number * 17 % 60, 3 + number * 29 % 90
    return _portrait().crop((left, top, left + 100, top + 100)).resize(size)


@cache
def regions(number, classes=(0, 7, 15), size=(48, 48)):
    """A mask for `photo(number)`, with its darker and lighter parts as classes."""
    grey = np.array(photo(number, size).convert("L"))
    edges = np.quantile(grey, np.linspace(0, 1, len(classes) + 1)[1:-1])
    return Image.fromarray(np.array(classes, np.uint8)[np.digitize(grey, edges)])


def write(folder, body, init="pass", setup="", length=8):
    body, init = (textwrap.indent(textwrap.dedent(t).strip(), " " * 8) for t in (body, init))
    script = Path(folder) / "script.py"
    setup = textwrap.dedent(setup)
    script.write_text(SCRIPT.format(body=body, init=init, setup=setup, length=length))
    return script


def dataset_of(script):
    return runpy.run_path(str(script), run_name="scenes")["dataset"]


def collate_lists(samples):
    return samples


def alarms_of(dataset, epochs=1, **options):
    trace = ll.diagnose(DataLoader(dataset, 4, **options), epochs=epochs)
    assert trace.recording.inspections, trace.recording.uninspected_because
    found = findings_of(trace)
    return [each for each in found if each.severity != "note" and each.kind != "straggler"]


def sample_alarms(script):
    """Short scripts divide numpy's bytes by 255, and do not mind the dtype."""
    return [each for each in alarms_of(dataset_of(script)) if each.kind != "float64"]


def with_fix(script, finding):
    """A copy in which the finding's code stands in place of the statement that it names."""
    text = script.read_text()
    assert finding.where.file == str(script)
    nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt)]
    (statement,) = [node for node in nodes if node.lineno == finding.where.line]
    lines = text.split("\n")
    code = textwrap.indent(finding.code, " " * statement.col_offset)
    lines[statement.lineno - 1 : statement.end_lineno] = [code]
    fixed = script.with_name("fixed.py")
    fixed.write_text("\n".join(lines))
    return fixed


def check_fault(script, kind, has_code=True):
    """It gives that one alarm, and none once its code has been pasted in."""
    found = sample_alarms(script)
    assert [each.kind for each in found] == [kind], [each.message for each in found]
    (finding,) = found
    assert bool(finding.code) == has_code, finding.fix
    if has_code and finding.proof == "rerun":  # `diagnose` has run this very text
        assert applied(script.read_text(), finding.diff) == with_fix(script, finding).read_text()
    elif has_code:
        assert sample_alarms(with_fix(script, finding)) == [], finding.code
    return finding
