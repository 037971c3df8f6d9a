import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.analysis.analysis import Analysis
from loaderlens.explorer.selection import Selection
from loaderlens.explorer.state import VIEWS, ExplorerState
from loaderlens.explorer.widget import Explorer, act
from loaderlens.render.page import page_html
from loaderlens.render.summary import summary_html
from tests.render import loaders
from tests.render.reading import texts
from tests.render.synthetic import synthetic


@pytest.fixture
def explorer():
    return ll.Trace(synthetic(epochs=2, ranks=2)).explore()


def test_a_sample_implies_its_batch_and_a_batch_its_worker(explorer):
    explorer.batch = 3
    assert explorer.selection == Selection(epoch=0, global_rank=0, batch=3, worker=1)
    explorer.select(sample=32 * 3 + 9, field="['f0']")
    assert explorer.selection == Selection(1, 1, batch=2, worker=0, sample=105, field="['f0']")
    explorer.worker = 1
    assert explorer.selection == Selection(1, 1, batch=1, worker=1, field="['f0']")


def test_the_batch_is_kept_across_epochs_and_ranks(explorer):
    explorer.select(batch=5)
    explorer.select(global_rank=1)
    explorer.select(epoch=1)
    assert explorer.selection == Selection(epoch=1, global_rank=1, batch=5, worker=1)


def test_the_selection_can_be_assigned_and_observed(explorer):
    seen = []
    explorer.observe(lambda change: seen.append(change.new.batch), "selection")
    explorer.selection = dataclasses.replace(explorer.selection, batch=3)
    explorer.selection = Selection(epoch=1, batch=6)
    assert explorer.selection == Selection(epoch=1, global_rank=0, batch=6, worker=0)
    assert seen == [3, 6]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"batch": 8}, "no batch 8: epoch 0 has batches 0 to 7"),
        ({"batch": -1}, "no batch -1"),
        ({"batch": "1"}, "whole number"),
        ({"epoch": 2}, "no epoch 2: this trace has epochs 0 to 1"),
        ({"global_rank": 2}, "no rank 2"),
        ({"worker": 2}, "no worker 2"),
        ({"sample": 128}, "row of t.samples"),
        ({"field": 0}, "named by its path"),
        ({"field": "['nope']"}, "no field"),
        ({"batch": 1, "worker": 0}, "do not go together"),
    ],
)
def test_a_bad_choice_is_refused_and_changes_nothing(explorer, choice, message):
    explorer.batch = 4
    with pytest.raises(ValueError, match=message):
        explorer.select(**choice)
    assert explorer.selection == Selection(epoch=0, global_rank=0, batch=4, worker=0)


def test_show_takes_a_finding_and_not_its_number(explorer):
    with pytest.raises(TypeError, match=r"such as t\.findings\[0\]; got 0"):
        explorer.show(0)


def test_show_me_selects_the_batch_field_and_sample(ragged):
    explorer = ragged.explore()
    explorer.select(batch=0)
    explorer.show(ragged.findings[0])
    assert (explorer.batch, explorer.field, explorer.view) == (3, "['image']", "collation")
    assert ragged.samples.dataset_index[explorer.sample] == 13


def test_show_me_goes_to_a_later_epoch_for_stale_workers():
    trace = ll.examples.get("stale-workers").run()
    explorer = trace.explore()
    explorer.show(trace.findings[0])
    assert explorer.view == "state"
    assert explorer.epoch > 0


def test_finding_a_sample_turns_to_it():
    state = ExplorerState(Analysis(synthetic(batches=1000)))
    state.find("3210")
    assert (state.selection.batch, state.selection.sample) == (802, 3210)
    assert texts(state.changed_parts()["detail"], "tbody b") == ["3210"]
    state.find("")
    assert state.status()["texts"]["page"] == "3,209–3,218 of 4,000 samples"


def test_a_step_redraws_only_the_open_view():
    state = ExplorerState(Analysis(synthetic()))
    state.changed_parts()
    act(state, {"batch_by": 1})
    assert list(state.changed_parts()) == ["detail"]


def awkward_recordings():
    def trace(loader, **options):
        return ll.trace(loader, **options).recording

    items = loaders.Items
    return {
        "never iterated": lambda: ll.TracedDataLoader(items([1])).trace.recording,
        "empty": lambda: trace(DataLoader(items([]))),
        "first sample raises": lambda: trace(DataLoader(items([OSError("\ud800")]))),
        "failed with work in flight": lambda: trace(loaders.ragged()),
        "cut short": lambda: trace(loaders.healthy(), max_batches=1, epochs=2),
        "light": lambda: trace(loaders.duplicated(), detail="light"),
        "unbatched": lambda: trace(DataLoader(items(["a", None, {}]), batch_size=None)),
        "keys for indices": lambda: trace(DataLoader(items({"a": 1}), sampler=["a", "a"])),
        "far indices": lambda: trace(DataLoader(items({2**62: 1, -9: 2}), sampler=[2**62, -9])),
        "not seen": lambda: synthetic(seen=False),
        "ranks": lambda: synthetic(epochs=2, ranks=2),
    }


SMALL = st.integers(-2, 3)
ACTIONS = st.one_of(
    st.dictionaries(
        st.sampled_from(["batch", "batch_by", "sample_by", "step", "step_by", "page_by"]),
        SMALL,
        min_size=1,
        max_size=1,
    ),
    st.builds(dict, view=st.sampled_from(list(VIEWS))),
    st.builds(dict, find=st.sampled_from(["", "1", "a", "none"])),
    st.builds(dict, zoom=st.sampled_from(["all", "batch", [0.4, 0.4], [-1, 2], [0.5, 1.5]])),
    st.builds(dict, click=st.dictionaries(st.sampled_from(["worker", "position"]), SMALL)),
)


@pytest.mark.parametrize("name", awkward_recordings())
def test_awkward_traces_survive_every_view_and_any_clicking(name):
    recording = awkward_recordings()[name]()
    for html in (summary_html(Analysis(recording)), page_html(Analysis(recording))):
        assert b'data-test="verdict"' in html.encode()
        assert "nan%" not in html
    assert repr(Explorer(Analysis(recording))).startswith("<Explorer: ")

    @settings(max_examples=15, derandomize=True, deadline=None, database=None)
    @given(st.lists(ACTIONS, min_size=6, max_size=10))
    def click_around(actions):
        state = ExplorerState(Analysis(recording))
        for action in actions:
            act(state, action)
            assert "nan%" not in str(state.changed_parts())
            status = state.status()
            if status["sample"] is not None:
                assert recording.samples.fetch[status["sample"]] == status["fetch"]
            assert all(0 <= cursor["left"] <= 1 for cursor in status["cursors"])

    if recording.epochs:
        click_around()
