"""What holds for every notebook as it is stored."""

import importlib
import re
from pathlib import Path

import nbformat
import pytest

from tests.notebooks.harness import NOTEBOOKS, REPOSITORY, all_notebooks, read_notebook

NAMES = [path.relative_to(NOTEBOOKS).as_posix() for path in all_notebooks()]
# By tests/workshop and tests/ranks.
RUN_ELSEWHERE = ("workshop/", "training_job.ipynb")
each_notebook = pytest.mark.parametrize("name", NAMES)


def sources(name, cell_type):
    return "\n".join(c.source for c in read_notebook(name).cells if c.cell_type == cell_type)


@each_notebook
def test_it_is_valid_and_has_no_output(name):
    notebook = read_notebook(name)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    assert "widgets" not in notebook.metadata
    for cell in notebook.cells:
        assert not cell.get("outputs")
        assert cell.get("execution_count") is None


@each_notebook
def test_it_downloads_and_installs_nothing(name):
    assert not re.findall(r"https?://|download=True|[%!](?:pip|conda) ", sources(name, "code"))


@each_notebook
def test_its_links_lead_to_files_that_are_installed_with_it(name):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", sources(name, "markdown"))
    for target in ((NOTEBOOKS / name).parent.joinpath(link).resolve() for link in links):
        assert target.exists()
        assert target.is_relative_to(NOTEBOOKS.resolve())


def test_each_notebook_has_a_module_that_runs_it():
    modules = [f"tests.notebooks.{path.stem}" for path in Path(__file__).parent.glob("test_*.py")]
    run = {getattr(importlib.import_module(module), "NOTEBOOK", None) for module in modules}
    assert {name for name in NAMES if not name.startswith(RUN_ELSEWHERE)} == run - {None}


def test_the_manual_lists_each_notebook():
    manual = (REPOSITORY / "docs" / "notebooks.md").read_text(encoding="utf-8")
    assert [n for n in NAMES if not n.startswith("workshop/") and n not in manual] == []
