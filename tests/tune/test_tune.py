import multiprocessing
import subprocess
import sys
import time

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import loaderlens as ll


class Remote:
    def __init__(self, interrupt_at=None):
        self.fetched, self.interrupt_at = [], interrupt_at

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.fetched.append(index)
        if index == self.interrupt_at:
            raise KeyboardInterrupt
        time.sleep(0.03)
        return torch.rand(2)


class Stream(IterableDataset):
    def __iter__(self):
        return iter(range(8))


def test_the_result_can_be_pasted_and_nothing_of_the_users_moves():
    generator = torch.Generator().manual_seed(0)
    loader = DataLoader(Remote(), shuffle=True, generator=generator)
    states, children = (
        (generator.get_state(), torch.get_rng_state()),
        multiprocessing.active_children(),
    )
    result = ll.tune(loader)
    torch.testing.assert_close((generator.get_state(), torch.get_rng_state()), states)
    assert loader.dataset.fetched == []
    assert set(multiprocessing.active_children()) <= set(children)
    assert {0, 1, 2} <= set(result.table.num_workers)
    assert bool(result.findings) == (result.speedup > 1)
    assert len(result.plot().get_yticklabels()) == len(result.table)
    assert "(yours)" in repr(result) and "(yours)" in result._repr_html_()
    names = {}
    exec(result.code, names)
    assert len(list(DataLoader(Remote(), **names["settings"]))) == 4


def test_a_streams_workers_are_left_alone():
    assert ll.tune(DataLoader(Stream(), 2)).table.num_workers.tolist() == [0]


def test_an_interrupt_gives_a_result():
    result = ll.tune(DataLoader(Remote(interrupt_at=2)))
    assert (result.best["num_workers"], result.speedup) == (0, 1)
    assert "interrupted" in repr(result)


@pytest.mark.parametrize("arguments", [{"step_time": -1}, {"step_time": "1"}, {"max_seconds": 0}])
def test_bad_arguments_are_named(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        ll.tune(DataLoader(Remote()), **arguments)


def test_the_command_stops_the_script_at_its_first_batch(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "from torch.utils.data import DataLoader\n"
        "for batch in DataLoader(range(4), 2):\n"
        "    raise SystemExit(3)\n"
    )
    command = [sys.executable, "-m", "loaderlens", "tune", "--step-time", "0.5", str(script)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "(yours)" in done.stdout
