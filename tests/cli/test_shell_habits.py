"""The command among launchers, pipes and paths."""

import errno
import os
import signal
from pathlib import Path

import pytest
from jupyterlab.labapp import LabApp
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.cli import main
from loaderlens.cli.parser import JUPYTERLAB_FLAGS, parse
from tests.cli.test_run import run

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX system")


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trace = ll.trace(DataLoader([0.5, 1.5], 2), max_batches=1)
    trace.save("floats.llens")
    ll.trace(DataLoader([0.5, None], 2)).save("broken.llens")
    return trace


@pytest.mark.parametrize("rank", [["--local_rank=1"], ["--local-rank=1"], ["--local_rank", "1"]])
@pytest.mark.parametrize("target", [["train.py"], ["-m", "train"]])
def test_a_launchers_local_rank_goes_to_the_script(rank, target):
    arguments = parse([*rank, "run", "-o", "out", *target, "--lr", "1"])
    assert (arguments.output, arguments.passed_on) == ("out", [*target, *rank, "--lr", "1"])


@pytest.mark.parametrize(
    ("words", "folder", "passed_on"),
    [
        ("--no-browser myclass", "myclass", "--no-browser"),
        ("--port 9000 myclass --no-browser", "myclass", "--port 9000 --no-browser"),
        ("--port=9000 --copy-only myclass", "myclass", "--port=9000"),
        ("--port 9000", "loaderlens-notebooks", "--port 9000"),
    ],
)
def test_lab_finds_its_folder_among_jupyters_options(words, folder, passed_on):
    arguments = parse(["lab", *words.split()])
    assert (arguments.folder, arguments.passed_on) == (folder, passed_on.split())


def test_each_flag_of_jupyterlab_is_known():
    assert set(LabApp.flags) <= {flag.lstrip("-") for flag in JUPYTERLAB_FLAGS}


@posix_only
@pytest.mark.parametrize(
    "words",
    ["run -o {} floats.llens", "show {}", "report floats.llens -o {}", "lab --copy-only {}"],
)
def test_a_home_folder_that_does_not_exist(words, saved, capsys):
    assert main(words.format("~no-such-user/x").split()) == 2
    assert "home folder ~no-such-user" in capsys.readouterr().err


@posix_only
@pytest.mark.parametrize(
    ("words", "code"),
    [("show broken.llens", 0), ("report broken.llens", 0), ("check broken.llens", 1)],
)
def test_a_reader_that_leaves_early_changes_no_exit_code(words, code, saved, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", pipe)
        assert main(words.split()) == code


def test_a_failed_save_names_the_users_file(saved, monkeypatch):
    def refuse(draft, target):
        raise OSError(errno.EACCES, "Permission denied", str(draft), None, str(target))

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(PermissionError, match=r"mine\.llens") as caught:
        saved.save("mine.llens")
    assert ".part" not in str(caught.value)


@posix_only
def test_an_interrupted_script_ends_by_its_signal_after_the_verdict(tmp_path):
    script = """
        from torch.utils.data import DataLoader

        for batch in DataLoader(range(8), 2):
            raise KeyboardInterrupt
    """
    ended = run(tmp_path, script, "-o", "out")
    assert ended.returncode == -signal.SIGINT
    assert "the verdict" in ended.stderr
