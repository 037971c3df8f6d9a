"""One failure is explained alike wherever it is met, and says how far it reaches."""

import contextlib

import pandas as pd
import pytest
from torch.utils.data import DataLoader, Dataset, IterableDataset

import loaderlens as ll
from loaderlens.model.events import FailureRead
from tests.rules.support import needs_fork, only

pytestmark = needs_fork


class Rows(Dataset):
    def __init__(self):
        self.table = pd.DataFrame({"label": range(12)})

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return self.table["Label"][index]


class Depths(Dataset):
    def __init__(self, texts):
        self.texts, self.asked = texts, []

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        self.asked.append(index)
        return float(self.texts[index])


def watched(loader, **options):
    with contextlib.suppress(Exception), ll.watch(**options) as watch:
        list(loader)
    return watch


WAYS = {
    "trace": lambda: ll.trace(DataLoader(Rows(), 2)),
    "workers": lambda: ll.trace(DataLoader(Rows(), 2, num_workers=2)),
    "light": lambda: ll.trace(DataLoader(Rows(), 2), detail="light"),
    "diagnose": lambda: ll.diagnose(DataLoader(Rows(), 2)),
    "watch": lambda: watched(DataLoader(Rows(), 2, num_workers=1)),
    "inspect": lambda: ll.inspect(Rows(), 3),
    "scan": lambda: ll.scan(Rows(), num_workers=1),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_gives_the_cause_its_place_and_the_line(way):
    (finding,) = WAYS[way]().findings
    assert (finding.kind, finding.step) == ("getitem-error", "self.table")
    assert finding.where == (__file__, Rows.__getitem__.__code__.co_firstlineno + 1)
    assert finding.code.endswith("return self.table['label'][index]")


def test_a_trial_tells_one_from_all_and_leaves_the_dataset_alone():
    one, every = Depths(["x", *"1234567"]), Depths(["x"] * 8)
    for dataset, counts in ((one, (7, 0)), (every, (0, 7))):
        (read,) = ll.trace(DataLoader(dataset, 2)).recording.events_of(FailureRead)
        assert (read.trial.failing, read.trial.passed, read.trial.failed) == ((0,), *counts)
        assert dataset.asked == [0]


def test_a_watch_tries_nothing_and_claims_only_what_it_saw():
    watch = watched(DataLoader(Depths(["x"] * 8), 2))
    assert watch.traces[0].recording.events_of(FailureRead)[0].trial is None
    assert "all may fail" in watch.findings[0].message
    assert "2 other samples were" in watched(DataLoader(Depths("12x4"), 2)).findings[0].message


def test_a_collate_fn_is_tried_on_parts_of_the_batch():
    loader = DataLoader([1, 1, 1, 1, 1, 0, 1, 1], 4, collate_fn=lambda xs: [1 / x for x in xs])
    assert only(ll.trace(loader), "collate-error").indices == [5]


def test_the_verdict_shows_the_values_and_they_are_saved(tmp_path):
    trace = ll.trace(DataLoader(Depths(["1", "<b>7,5"]), 2, num_workers=1))
    trace.save(tmp_path / "run.llens")
    loaded = ll.load(tmp_path / "run.llens")
    assert loaded.findings == trace.findings
    reading = loaded._repr_html_().partition('data-test="reading"')[2]
    assert "&lt;b&gt;7,5" in reading and "<b>7,5" not in reading


def test_no_contents_are_kept_without_values():
    trace = ll.trace(DataLoader(Depths(["pri" + "vate"] * 2), 2), values=False)
    assert trace.recording.events_of(FailureRead)
    assert "private" not in repr(trace.recording.events) + repr(trace)


class Unopened(IterableDataset):
    def __iter__(self):
        lines = None
        return iter(lines)


def test_a_stream_that_fails_before_its_first_sample():
    assert only(ll.trace(DataLoader(Unopened())), "getitem-error").step == "lines"
