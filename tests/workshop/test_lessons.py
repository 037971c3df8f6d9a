"""Runs each workshop notebook once in a real kernel, and then tries answers in that kernel."""

import html
import re

import pytest

from tests.notebooks.harness import read_notebook, run_notebook, start_methods
from tests.workshop import prose
from tests.workshop.answers import (
    ALSO_RIGHT,
    LESSONS,
    SOLUTIONS,
    SOLUTIONS_NOTEBOOK,
    STUBS,
    WRONG,
    cells_calling,
    changed,
)

pytestmark = pytest.mark.notebook

DEFAULT_METHOD = start_methods()[0].values[0]


@pytest.mark.parametrize("method", start_methods())
@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson(path, method):
    with run_notebook(path, method) as run:
        assert not run.stderr
        questions_have_one_right_choice(run, path)
        getattr(prose, path.stem.partition("_")[2])(run)
        for name, stub in cells_calling("check", path).items():
            assert_fails(run.output(f'check("{name}"'), STUBS[name])
            if method == DEFAULT_METHOD:
                if name.startswith("mystery"):
                    diagnose_finds_what_the_solution_names(run, name, stub)
                only_right_answers_pass(run, name)


@pytest.mark.parametrize("method", start_methods())
def test_every_solution_passes(method):
    with run_notebook(SOLUTIONS_NOTEBOOK, method) as run:
        assert not run.stderr
        for name in SOLUTIONS:
            assert_passes(run.output(f'check("{name}"'))
        prose.solutions(run)


def questions_have_one_right_choice(run, path):
    for name in cells_calling("ask", path):
        [output] = run.cell(f'ask("{name}")').outputs
        right = re.findall(r"<summary>(.*)</summary>\s*<p><b>✓", output.data["text/html"])
        assert [html.unescape(re.sub("</?code>", "", each)) for each in right] == [
            prose.ANSWERS[name]
        ]


def only_right_answers_pass(run, name):
    for old, new, fault in WRONG[name]:
        assert_fails(run.execute(changed(name, old, new)), fault)
    # The solution works when it is pasted into the lesson, with the lesson's own imports.
    assert_passes(run.execute(SOLUTIONS[name]))
    for old, new in ALSO_RIGHT.get(name, []):
        assert_passes(run.execute("import numpy as np\n" + changed(name, old, new)))


def diagnose_finds_what_the_solution_names(run, name, stub):
    cells = read_notebook(SOLUTIONS_NOTEBOOK).cells
    [explanation] = [cell.source for cell in cells if f"### {name}" in cell.source]
    named = re.findall(r"\(`([\w-]+)`\)", explanation)
    run.execute(stub)
    assert named
    assert set(named) <= set(prose.diagnosed_kinds(run))


def assert_fails(report, fault):
    assert report.startswith("Not yet"), report
    assert fault in report, report


def assert_passes(report):
    assert report.startswith("Solved"), report
