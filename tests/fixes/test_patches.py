"""Edits as diffs of real files, and their proofs."""

import random
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.fixes.patch.arguments import with_argument
from loaderlens.fixes.patch.methods import with_method
from loaderlens.fixes.patch.sharding import sharded
from loaderlens.model.edits import Definition, Place, SetArgument
from loaderlens.model.events import FixTried
from loaderlens.run.proof import rerun
from tests.fixes.pasting import applied, run_script
from tests.rules.support import needs_fork, only

HEAD = """\
import random
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset
import loaderlens as ll

"""
PRICES = """\
class Prices(Dataset):
    calls = 0

    def __len__(self):
        return 8

    def __getitem__(self, i):
        Prices.calls += 1
        url = "postgres://ann:hunter2secret@db/shop"
        return torch.tensor([i, len(url)]), i / 8  # the price

loader = DataLoader(Prices(), 4)
"""


@pytest.fixture
def script(tmp_path):
    return lambda text: run_script(tmp_path / "train.py", HEAD + textwrap.dedent(text))


def test_a_proof_leaves_everything_as_it_was_and_is_saved(script, tmp_path):
    names = script(PRICES)
    code, text = names["Prices"].__getitem__.__code__, (tmp_path / "train.py").read_text()
    torch.manual_seed(0)
    ll.trace(names["loader"], epochs=2)
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].tolist()
    torch.manual_seed(0)
    with ll.watch() as watched:
        trace = ll.diagnose(names["loader"])
    finding = only(trace, "float64")
    assert finding.proof == "rerun"
    assert "torch.tensor(i / 8, dtype=torch.float32)  # the price" in finding.diff
    assert finding.patched.lstrip().startswith("def __getitem__")
    assert names["Prices"].calls == 32 and names["Prices"].__getitem__.__code__ is code
    assert (tmp_path / "train.py").read_text() == text
    assert torch.equal(torch.get_rng_state(), states[0])
    assert (random.getstate(), np.random.get_state()[1].tolist()) == states[1:]
    assert len(watched.traces) <= 1

    for shown in (repr(trace), trace.to_markdown(), trace._repr_html_()):
        assert "dtype=torch.float32)  # the price" in shown and "Proved." in shown
        assert "hunter2secret" not in shown + finding.patched

    trace.save(tmp_path / "t.llens")
    (tmp_path / "train.py").unlink()
    loaded = only(ll.load(tmp_path / "t.llens"), "float64")
    assert (loaded.proof, loaded.diff) == ("rerun", "")


def test_source_that_is_not_what_ran_gives_no_diff(script, tmp_path):
    loader = script(PRICES)["loader"]
    (tmp_path / "train.py").write_text(HEAD + PRICES.replace("i / 8", "i * 8"))
    finding = only(ll.diagnose(loader), "float64")
    assert (finding.diff, finding.proof) == ("", "rerun")  # that of the collate_fn
    assert finding.edit.code == finding.code


def test_a_trace_alone_proves_nothing_and_a_healthy_loader_is_not_run_again(script, monkeypatch):
    finding = only(ll.trace(script(PRICES)["loader"]), "float64")
    assert finding.diff and finding.proof is None
    monkeypatch.setattr(rerun, "run_apart", None)
    trace = ll.diagnose(DataLoader(torch.arange(9.0), 4))
    assert only(trace, "singleton-batch") and not trace.recording.events_of(FixTried)


def test_a_run_that_is_cut_short_proves_it_on_samples(script):
    assert only(ll.diagnose(script(PRICES)["loader"], max_batches=1), "float64").proof == "samples"


def test_a_fix_that_fails_is_withdrawn(script):
    names = script("""
        class Rows(Dataset):
            def __init__(self):
                self.rows = torch.arange(1.0, 25.0).reshape(8, 3)
            def __len__(self):
                return 8
            def __getitem__(self, i):
                row = self.rows[i]
                self.rows[i].div_(4)
                return row
        """)
    finding = only(ll.diagnose(DataLoader(names["Rows"](), 4)), "dataset-mutated")
    assert (finding.edit, finding.diff, finding.code, finding.proof) == (None, "", "", None)
    assert finding.evidence and finding.advice


def test_a_failed_line_gives_way_to_the_collate_fn(script):
    names = script("""
        class Bulk(Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, i):
                return i / 8
            def __getitems__(self, indices):
                return [i / 8 for i in indices]
        loader = DataLoader(Bulk(), 4)
        trace = ll.diagnose(loader)
        """)
    finding = only(names["trace"], "float64")
    assert finding.proof == "rerun" and "collate_fn=collate_fn" in finding.diff


def test_the_fix_of_an_error_fetches_the_failed_samples_again(script):
    names = script("""
        class Table(Dataset):
            rows = [{"price": n, "size": 2 * n} for n in range(8)]
            def __len__(self):
                return 8
            def __getitem__(self, i):
                return self.rows[i]["Price"]
        """)
    finding = only(ll.diagnose(DataLoader(names["Table"](), 4)), "getitem-error")
    assert finding.proof == "rerun" and "+        return self.rows[i]['price']" in finding.diff


@needs_fork
def test_a_stream_that_keeps_state_is_divided_as_a_whole(script):
    text = """
        class Base(IterableDataset):
            def __iter__(self):
                return iter(range(12))
        class Totals(Base):
            def __iter__(self):
                total = 0
                for number in super().__iter__():
                    total += number + 1
                    yield torch.tensor([total, number])
        """
    dataset = script(text)["Totals"]()
    loader = DataLoader(dataset, 3, num_workers=2, multiprocessing_context="fork")
    finding = only(ll.diagnose(loader, epochs=1), "duplicated-stream")
    assert finding.proof == "rerun"
    assert "+    def _whole_stream" in finding.diff


@needs_fork
def test_a_stream_that_each_worker_shuffles_is_not_divided_by_position(script):
    names = script("""
        class Cards(IterableDataset):
            def __iter__(self):
                yield from (torch.tensor([n, 2 * n]) for n in random.sample(range(24), 24))
        """)
    loader = DataLoader(names["Cards"](), 3, num_workers=2, multiprocessing_context="fork")
    finding = only(ll.trace(loader), "duplicated-stream")
    assert (finding.edit, finding.code) == (None, "")


@pytest.mark.parametrize(
    ("body", "in_place"),
    [
        ("return iter(self.rows)", True),
        ("yield from self.rows", True),
        ("for row in self.rows:\n    x = 2 * row\n    yield x", True),
        ("rows = iter(self.rows)\nfor _ in range(6):\n    yield next(rows)", False),
        ("for row in self.rows:\n    for n in range(row):\n        yield row, n", False),
        ("for row in self.rows:\n    if row == 3:\n        break\n    yield row", False),
        ("last = 0\nfor row in self.rows:\n    yield last\n    last = row", False),
        ("for info in self.rows:\n    yield info", False),
    ],
)
def test_the_shares_of_any_stream_add_up(body, in_place, monkeypatch):
    text = "class S:\n    rows = range(7)\n    def __iter__(self):\n"
    text += textwrap.indent(body, " " * 8) + "\n"
    new = with_method(text, Definition("", "S.__iter__", 3, 0), sharded)
    assert ("_whole_stream" not in new) == in_place
    before, after, shares = {}, {}, []
    exec(text, before)
    exec(f"import itertools, torch\n{new}", after)
    for worker in range(3):
        info = type("Info", (), {"id": worker, "num_workers": 3})
        monkeypatch.setattr(torch.utils.data, "get_worker_info", lambda info=info: info)
        shares += after["S"]()
    assert sorted(shares) == sorted(before["S"]())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("DataLoader(d, 4, False)", "DataLoader(d, 4, True)"),
        ("DataLoader(d, shuffle=mode == 'x')", "DataLoader(d, shuffle=True)"),
        ("DataLoader(\n  d,  # é\n)", "DataLoader(\n  d,  # é\n  shuffle=True,\n)"),
        ("DataLoader(d,\n           4)", "DataLoader(d,\n           4,\n           shuffle=True)"),
    ],
)
def test_an_argument_follows_the_layout_of_the_call(old, new):
    place = Place(Definition("", "<module>", 1, 0), 1, 4)
    assert with_argument(f"x = {old}\n", place, SetArgument("shuffle", "True")) == f"x = {new}\n"


TWO_LOADERS = """
def make(dataset):
    return DataLoader(dataset, 16, drop_last=True)
train = DataLoader(range(64), 16, drop_last=True)
{}
trace = ll.trace(val)
"""


@pytest.mark.parametrize(
    ("lines", "has_diff"),
    [
        ("val = DataLoader(range(9), 16, drop_last=True)", True),
        ("val = make(range(9))", True),
        ("test = make(range(99))\nval = make(range(9))", False),
        ("val = DataLoader(range(9), **dict(batch_size=16, drop_last=True))", False),
    ],
)
def test_only_the_call_that_built_this_loader_alone_is_changed(script, tmp_path, lines, has_diff):
    finding = only(script(TWO_LOADERS.format(lines))["trace"], "empty-loader")
    assert bool(finding.diff) == has_diff
    if has_diff:
        text = applied((tmp_path / "train.py").read_text(), finding.diff)
        names = run_script(tmp_path / "fixed.py", text)
        assert names["train"].drop_last and len(names["val"]) == 1


SPAWNING = """
from loaderlens.run import apart
apart.sys = type("OtherPlatform", (), {"platform": "darwin"})

class Hours(IterableDataset):
    def __iter__(self):
        for hour in range(12):
            yield torch.tensor([hour, 2 * hour])

if __name__ == "__main__":
    loader = DataLoader(Hours(), 3, num_workers=2, multiprocessing_context="spawn")
    print(ll.diagnose(loader, epochs=1, max_seconds=None).findings[0].proof)
"""


@pytest.mark.extended
def test_a_proof_where_nothing_can_be_forked(tmp_path):
    (tmp_path / "train.py").write_text(HEAD + SPAWNING)
    run = subprocess.run([sys.executable, tmp_path / "train.py"], capture_output=True, text=True)
    assert run.stdout.split() == ["rerun"], run.stderr
