"""`loaderlens show`, `report` and `check`."""

import json

import pytest
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.cli import main
from tests.ranks.data import Rows


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ll.watch("out") as watched:
        list(DataLoader([0.5, 1.5], 2))
        list(DataLoader(Rows(12), 4))
    watched.traces[0].save("floats.llens")
    watched.traces[1].save("healthy.llens")
    ll.trace(DataLoader(Rows(12), 4), max_batches=1).save("short.llens")
    (tmp_path / "notes.txt").write_text("no trace")


def test_show_prints_each_loader(capsys):
    assert main(["show", "out"]) == 0
    text = capsys.readouterr().out
    assert text.index("Loader 0: list") < text.index("float64") < text.index("Loader 1: Rows")
    assert main(["show", "out", "--loader", "1"]) == 0
    assert capsys.readouterr().out == f"{ll.load('out', loader=1)!r}\n"


def test_show_as_json(capsys):
    assert main(["show", "out", "--json"]) == 0
    shown = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert shown["complete"] is True
    assert [(f["loader"], f["kind"], f["severity"]) for f in shown["findings"]] == [
        (0, "float64", "warning")
    ]
    assert [(each["samples"], each["batches"]) for each in shown["loaders"]] == [(2, 1), (12, 3)]
    assert shown["loaders"][1]["workers"][0]["distinct"] == 12


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("healthy.llens", 0, "No warning or error"),
        ("floats.llens", 1, "warning float64"),
        ("floats.llens --ignore same-order,float64", 0, "No warning or error"),
        ("out", 1, "Loader 0"),
        ("out --loader 1", 0, "No warning or error"),
        ("short.llens", 1, "--allow-incomplete"),
        ("short.llens --allow-incomplete", 0, "No warning or error"),
    ],
)
def test_check(capsys, arguments, code, said):
    assert main(["check", *arguments.split()]) == code
    assert said in capsys.readouterr().out


def test_report_writes_a_page_for_each_loader(tmp_path):
    assert main(["report", "out"]) == 0
    assert "Rows" in (tmp_path / "out.html").read_text()
    assert "float64" in (tmp_path / "out-loader-0.html").read_text()
    assert main(["report", "floats.llens", "-o", "page.html"]) == 0
    assert (tmp_path / "page.html").read_text().lower().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("show missing", "There is no trace"),
        ("check notes.txt", "not a loaderlens trace"),
        ("check .", "holds no recording"),
        ("show out --loader 5", "loaders 0 to 1"),
        ("show out --run 5", "no run 5"),
        ("show healthy.llens --run 1", "no runs to choose from"),
        ("show out --max-bytes 1K", "--max-bytes"),
        ("report healthy.llens -o healthy.llens", "would replace the trace"),
        ("report healthy.llens -o nowhere/page.html", "make the folder"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(capsys, arguments, said):
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


def test_json_does_not_give_0_for_samples_that_were_not_seen(capsys):
    loader = DataLoader(Rows(12), 4, num_workers=1, persistent_workers=True)
    list(loader)
    ll.trace(loader).save("unseen.llens")
    assert main(["show", "unseen.llens", "--json"]) == 0
    (shown,) = json.loads(capsys.readouterr().out)["loaders"]
    assert (shown["samples"], shown["batches"]) == (None, 3)


def test_check_warns_of_a_kind_that_does_not_exist(capsys):
    assert main(["check", "floats.llens", "--ignore", "flaot64,"]) == 1
    (warning,) = capsys.readouterr().err.splitlines()
    assert "'flaot64'" in warning
    assert "'float64'" in warning
