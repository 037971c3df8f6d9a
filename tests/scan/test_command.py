import json
import subprocess
import sys

import pytest

from loaderlens.cli import main

SCRIPT = """
import sys
from pathlib import Path
from torch.utils.data import DataLoader

class Rows:
    def __init__(self, length=40, bad=()):
        self.length, self.bad = length, bad
    def __len__(self):
        return self.length
    def __getitem__(self, index):
        with open("fetched", "a") as log:
            log.write(f"{index}\\n")
        if index in self.bad:
            raise ValueError("unreadable")
        return index

if __name__ == "__main__":
    print("the script's own output")
    train = DataLoader(Rows(40, [int(word) for word in sys.argv[2:]]), 4)
    val = DataLoader(Rows(5), 4)
    try:
        for batch in train:
            Path("trained").touch()
    finally:
        Path("trained").touch()
"""


def command(folder, *words, launcher=()):
    (folder / "train.py").write_text(SCRIPT)
    line = [sys.executable, *launcher, "-m", "loaderlens", "scan", *words]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True)


def bad_indices(ran):
    loaders = json.loads(ran.stdout)["loaders"]
    return [[row["dataset_index"] for row in loader["bad"]] for loader in loaders]


def test_a_script_is_scanned_as_it_is_and_never_trains(tmp_path):
    ran = command(tmp_path, "--json", "--timeout", "60", "train.py", "--bad", "3", "31")
    assert (ran.returncode, bad_indices(ran)) == (1, [[3, 31], []])
    assert "the script's own output" in ran.stderr
    assert not (tmp_path / "trained").exists()


def test_a_sound_dataset_by_name_passes_though_its_file_has_no_main_guard(tmp_path):
    (tmp_path / "unguarded.py").write_text(SCRIPT.replace('__name__ == "__main__"', "True"))
    ran = command(tmp_path, "unguarded.py:Rows")
    assert ran.returncode == 0 and "40 samples scanned" in ran.stdout
    assert not (tmp_path / "trained").exists()


@pytest.mark.extended
def test_ranks_scan_a_share_each_and_print_one_result(tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    words = ["--json", "train.py", "--bad", "3", "31"]
    ran = command(tmp_path, *words, launcher=[*torchrun, "--nproc-per-node", "2"])
    assert (ran.returncode, bad_indices(ran)) == (1, [[3, 31], []])
    train = json.loads(ran.stdout)["loaders"][0]
    assert (train["ranks"], train["scanned"]) == (2, 40)
    fetched = (tmp_path / "fetched").read_text().split()
    assert [fetched.count(str(index)) for index in (10, 30)] == [1, 1]


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("gone.py", "no script"),
        ("gone.py:data", "no file"),
        ("plain.py:data", "has no `data`"),
        ("plain.py", "made no DataLoader"),
    ],
)
def test_nothing_to_scan_is_exit_code_2(tmp_path, monkeypatch, capfd, target, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.py").write_text("x = 1")
    assert main(["scan", target]) == 2
    assert said in capfd.readouterr().err
