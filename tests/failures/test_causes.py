"""Each failure gets its cause named, and each printed line makes its loader run."""

import pytest

from tests.failures.cases import CASES
from tests.failures.support import check


@pytest.mark.parametrize("name", CASES)
def test_the_cause_is_named_and_its_fix_works(name, folder):
    check(CASES[name], folder)
