"""What is read of a loader and of the code that iterates it."""

import pytest
from torch.utils.data import BatchSampler, RandomSampler

from loaderlens.record.loop.lengths import Lengths
from loaderlens.record.loop.libraries import read_caller


@pytest.mark.parametrize("folder", ["site-packages", "dist-packages"])
def test_the_site_of_a_loop_is_in_the_users_code(folder):
    library = {"__name__": "trainer"}
    exec(compile("def fit(read): return read()", f"lib/{folder}/trainer.py", "exec"), library)
    assert library["fit"](read_caller).site.startswith("test_settings.py:")


def test_a_sampler_with_a_count_of_its_own_is_not_given_the_datasets():
    class Half(RandomSampler):
        @property
        def num_samples(self):
            return len(self.data_source) // 2

    def batches(sampler):
        return Lengths(None, BatchSampler(sampler, 4, False)).known()["expected_batches"]

    assert batches(RandomSampler(range(40))) == 10
    assert batches(RandomSampler(range(40), num_samples=9)) == 3
    assert batches(Half(range(40))) is None
