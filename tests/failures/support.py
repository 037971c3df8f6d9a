"""Runs a failing script as its author would, and applies the fix that is printed."""

import re
import textwrap
from typing import NamedTuple

import loaderlens as ll
from tests.fixes.pasting import applied

PRELUDE = """\
import json, os
from pathlib import Path
import numpy as np, pandas as pd, torch
from PIL import Image
from torch.utils.data import *
"""
CLASS = """\
class Data(Dataset):
    def __init__(self):
{init}
    def __len__(self):
        return {length}
    def __getitem__(self, i):
{get}
loader = DataLoader(Data(), 4)
"""


class Case(NamedTuple):
    """`fixed`: the finding has a changed line, with which the loader runs."""

    script: str
    says: str
    fixed: bool = False
    kind: str = "getitem-error"


def dataset(init, get, length=8, before=""):
    init, get = (textwrap.indent(text or "pass", " " * 8) for text in (init, get))
    return f"{before}\n" + CLASS.format(init=init, get=get, length=length)


def write_files(folder):
    import numpy as np
    from PIL import Image

    for name, mode in (("rgb", "RGB"), ("grey", "L"), ("mixed", "RGB"), ("cut", "RGB")):
        (folder / "data" / name).mkdir(parents=True)
        for number in range(8):
            pixels = np.random.default_rng(number).integers(0, 256, (12, 12, 3), np.uint8)
            image = Image.fromarray(pixels).convert(
                "RGBA" if (name, number) == ("mixed", 5) else mode
            )
            image.save(folder / "data" / name / f"{number}.png")
    cut = folder / "data" / "cut" / "6.png"
    cut.write_bytes(cut.read_bytes()[:200])
    (folder / "names.txt").write_text("".join(f"{number}.png\n" for number in range(8)))
    (folder / "semi.csv").write_text("id;label\n" + "".join(f"{n};{n % 2}\n" for n in range(8)))
    rows = "".join(f"{n},{n}.png,{n % 2},{'ab'[n % 2]},{n / 2}\n" for n in range(8))
    (folder / "table.csv").write_text("id,file,label,kind,x\n" + rows)


def run(script, path):
    path.write_text(script, encoding="utf-8")
    namespace = {"__name__": "__main__"}
    exec(compile(script, str(path), "exec"), namespace)
    return namespace


def result_of(script, path):
    """The script's own frame is on the stack while its loader runs, as a user's is."""
    try:
        return run(script + "\nimport loaderlens\nresult = loaderlens.trace(loader)", path)[
            "result"
        ]
    except Exception as error:
        return ll.why(error)


def check(case, folder, prelude=PRELUDE):
    script = prelude + case.script
    result = result_of(script, folder / "train.py")
    print(result)
    finding = result.findings[0]
    assert "not-traced" not in [each.kind for each in result.findings]
    assert (finding.kind, finding.severity) == (case.kind, "error")
    assert re.search(case.says, f"{finding.title}. {finding.message} {finding.fix}", re.S)
    assert not ("every sample fails" in finding.message and "Mend that sample" in finding.advice)
    assert finding.where is None or finding.where.file == str(folder / "train.py")
    assert finding.code.startswith("# train.py") == case.fixed
    if case.fixed:
        text = applied((folder / "train.py").read_text("utf-8"), finding.diff)
        assert list(run(text.partition("\nimport loaderlens")[0], folder / "fixed.py")["loader"])
