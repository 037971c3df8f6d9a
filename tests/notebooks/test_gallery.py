import pytest

from loaderlens import examples

NOTEBOOK = "questions/gallery.ipynb"
pytestmark = pytest.mark.notebook


def test_it_opens_on_a_broken_loader_beside_its_fix(run):
    assert run.value("faults(gallery.broken), faults(gallery.fixed)") == (["duplicated-stream"], [])


def test_the_catalogue_lists_every_kind(run):
    assert run.value("catalogue.kind.tolist()") == examples.kinds()
    assert all(kind in run.output("display(catalogue") for kind in examples.kinds())


def test_the_printed_source_runs_in_a_cell(run):
    run.execute(run.output(".source"))
    assert run.value("faults(ll.trace(broken())), faults(ll.trace(fixed()))") == (
        ["ragged-tensors"],
        [],
    )
