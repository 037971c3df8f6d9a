"""A tensor's memory is read in place, or not at all."""

import pytest
import torch

from loaderlens.values.arrays import tensor_memory, view

GRID = torch.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    "tensor",
    [GRID, GRID.T[1:, ::2], GRID[1, 1], GRID[:0], GRID > 5, -GRID.bfloat16(), GRID.expand(2, 3, 4)],
)
def test_a_view_has_the_tensors_values(tensor):
    assert view(tensor).tolist() == tensor.tolist()


def test_a_view_is_no_copy_and_leaves_the_tensor_resizable():
    tensor = torch.nn.Parameter(torch.zeros(3), requires_grad=False)
    numbers = view(tensor)
    tensor += 1
    assert (numbers.tolist(), numbers.flags.writeable) == ([1, 1, 1], False)
    assert len(tensor.resize_(1000)) == 1000


def test_values_that_are_not_in_memory_as_they_read_are_refused():
    shrunk, conjugate = torch.ones(1000), torch.tensor([1j, 2j]).conj()
    shrunk.untyped_storage().resize_(8)
    odd = (shrunk, conjugate, conjugate.imag, GRID.to_sparse(), GRID.to("meta"))
    assert [tensor_memory(tensor) is None for tensor in odd] == [True] * len(odd)
    assert view(torch.tensor([1j])) is None
