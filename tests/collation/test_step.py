"""The words by which an error is recognised, against the errors of torch and numpy."""

import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import loaderlens as ll
from loaderlens.collation.step import CollateFault

ONE, TWO = torch.ones(1), torch.ones(2)
# By error text: samples, the function that raises it on them, and whether it takes a worker.
RAISES = {
    "stack expects each tensor": ([ONE, TWO], torch.stack, False),
    "resize storage": ([TWO, ONE], default_collate, True),
    "must have the same shape": ([np.ones(1), np.ones(2)], np.stack, False),
    "should be of equal size": ([[1], [1, 2]], default_collate, False),
    "expected sequence of length": ([[1], [1, 2]], torch.tensor, False),
    "inhomogeneous": ([[1], [1, 2]], np.array, False),
    "expected Tensor as element": ([ONE, np.ones(1)], torch.stack, False),
    "has no attribute 'numel'": ([ONE, np.ones(1)], default_collate, True),
    "can't be cast to the desired output type": ([ONE.long(), ONE], default_collate, True),
    "default_collate: batch must contain": ([1j], default_collate, False),
    "Batches of sparse": ([ONE.to_sparse()], default_collate, False),
    "Batches of nested": (
        [torch.nested.nested_tensor([ONE], layout=torch.jagged)],
        default_collate,
        False,
    ),
    "stride in the given numpy array is negative": ([np.ones(2)[::-1]], default_collate, False),
    "don't support automatic differentiation": (
        [ONE.clone().requires_grad_()],
        default_collate,
        True,
    ),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("fault", "text"), [(f, t) for f in CollateFault for t in f.error_texts])
def test_an_error_inside_a_custom_collate_fn_is_recognised(fault, text):
    samples, function, in_worker = RAISES[text]
    explanation = ll.explain(samples, lambda batch: function(batch), in_worker=in_worker)
    assert text in str(explanation.error)
    assert [step.fault for step in explanation.steps] == [fault]


def test_to_a_user_a_fault_is_its_string():
    (step,) = pickle.loads(pickle.dumps(ll.explain([ONE, TWO]).steps))
    assert step.fault == "ragged-tensors"
    assert "fault='ragged-tensors'" in repr(step)
