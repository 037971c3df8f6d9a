"""The steps, predicted from structures alone, against what torch really does."""

from collections import Counter, OrderedDict, UserDict, defaultdict, deque, namedtuple
from contextlib import nullcontext
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, default_collate, default_convert
from torch.utils.data._utils.collate import default_collate_fn_map

import loaderlens as ll
from loaderlens.collation.default import collate_steps, convert_steps
from loaderlens.collation.default_leaves import CollateSettings
from loaderlens.fixes.collate_fn import write_collate_fix
from loaderlens.record.torch_hooks import posing_as_worker
from loaderlens.values.structure.walk import describe
from tests.collation.support import loud, pasted

Pair = namedtuple("Pair", "left right")
Triple = namedtuple("Triple", "left right extra")
SEEDED = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SHAPES = st.sampled_from([(), (1,), (2,), (3,), (2, 2), (3, 2), (0, 2)])
DTYPES = st.sampled_from(["bool", "uint8", "int64", "float16", "float32", "float64"])
ARRAYS = st.builds(np.ones, SHAPES, DTYPES)
LEAVES = st.one_of(
    ARRAYS.map(torch.from_numpy),
    ARRAYS,
    st.sampled_from([1, 2.5, True, "a", b"b", np.float32(1), np.int16(2), np.float64(3)]),
    st.sampled_from([[1, 2], [1, 2, 3], [0.5, 1.5], ["a", "b"], [[1, 2], [3, 4]], []]),
    st.sampled_from([None, Path("a"), np.arange(2.0)[::-1], np.array(["a"])]),
    st.just(torch.ones(2, requires_grad=True)),
)
TREES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner, min_size=1, max_size=3),
        st.lists(inner, min_size=1, max_size=3).map(tuple),
        st.builds(Pair, inner, inner),
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1),
    ),
    max_leaves=6,
)


def variation(draw, value):
    """The same sample, but now and then with another leaf, or without a key."""
    if isinstance(value, dict):
        return {k: variation(draw, v) for k, v in value.items() if draw(st.integers(0, 15)) < 15}
    if isinstance(value, Pair):
        return Pair(*(variation(draw, item) for item in value))
    if isinstance(value, list | tuple) and draw(st.integers(0, 9)) < 9:
        return type(value)(variation(draw, item) for item in value)
    return draw(LEAVES) if draw(st.integers(0, 5)) == 5 else value


@st.composite
def batches(draw):
    model = draw(TREES)
    return [variation(draw, model) for _ in range(draw(st.integers(1, 3)))]


def really(function, samples, in_worker=False):
    with posing_as_worker(samples) if in_worker else nullcontext():
        try:
            return describe(function(samples))
        except Exception:
            return None


def outcomes(steps):
    """Leaves in full; of a container, what it is and how long."""
    return {s.field: s.after.split(" ")[:3] if s.opens else s.after for s in steps}


@settings(SEEDED, max_examples=500)
@given(batches(), st.booleans())
def test_collate_steps_foretell_torch(samples, in_worker):
    nodes = dict(enumerate(map(describe, samples)))
    foretold = collate_steps(nodes, CollateSettings(in_worker))
    faults = {step.fault for step in foretold if step.fault}
    batch = really(default_collate, samples, in_worker)
    if batch is None:
        assert faults
    elif faults:
        # torch iterates or indexes whatever it meets, so a few mixtures of types get through.
        assert "mixed-types" in faults
        assert not any(
            step.fault for step in collate_steps(nodes, CollateSettings(in_worker), batch)
        )
    else:
        assert outcomes(foretold) == outcomes(
            collate_steps(nodes, CollateSettings(in_worker), batch)
        )


@settings(SEEDED, max_examples=150)
@given(TREES)
def test_convert_steps_foretell_torch(sample):
    foretold = convert_steps(describe(sample))
    batch = really(default_convert, sample)
    assert (batch is None) == any(step.fault for step in foretold)
    if batch is not None:
        assert outcomes(foretold) == outcomes(convert_steps(describe(sample), batch))


@settings(SEEDED, max_examples=300)
@given(batches(), st.booleans())
def test_every_generated_fix_runs(samples, in_worker):
    fix = write_collate_fix(list(map(describe, samples)), CollateSettings(in_worker))
    if fix:
        with posing_as_worker(samples) if in_worker else nullcontext():
            assert pasted(fix.code)(samples) is not None


@settings(SEEDED, max_examples=120)
@given(batches(), st.booleans())
def test_any_batch_is_shown_and_its_fix_earns_no_warning(samples, in_worker):
    explanation = ll.explain(samples, in_worker=in_worker)
    errors = [finding for finding in explanation.findings if finding.severity == "error"]
    assert bool(errors) == (explanation.error is not None)
    assert "ll-collation" in explanation._repr_html_()
    assert explanation.steps[0].text.split(";")[0][:20] in " ".join(repr(explanation).split())
    assert "ll-collation" in ll.explain(samples, list)._repr_html_()
    for code in {finding.code for finding in explanation.findings} - {""}:
        fixed = ll.explain(samples, pasted(code), in_worker=in_worker)
        assert loud(fixed.findings) == []
        assert "ll-collation" in fixed._repr_html_()


@pytest.mark.parametrize("order", [list, reversed])
def test_a_fix_keeps_a_key_that_is_named_like_its_lengths(order):
    samples = [dict(order([("ids_lengths", 7), ("ids", torch.ones(n))])) for n in (2, 3)]
    (finding,) = ll.explain(samples).findings
    assert pasted(finding.code)(samples)["ids_lengths"].tolist() == [7, 7]


def test_a_size_that_varies_within_a_long_list_has_no_number():
    samples = [{"boxes": [torch.ones(1 + n % 2, width) for n in range(40)]} for width in (4, 5)]
    assert ll.explain(samples).steps[-1].before == "float32 [?, 4–5]"


class Tagged(torch.Tensor):
    pass


ONE = torch.ones(2)


@pytest.mark.parametrize(
    ("samples", "field", "action", "after", "words"),
    [
        ([ONE, ONE.as_subclass(Tagged)], None, "stacked", "Tagged float32 [2, 2]", "dimension 0"),
        ([np.ma.array([1.0], mask=[1])], None, "stacked", "float64 [1, 1]", "mask is lost"),
        ([1, 2.5], None, "converted", "float32 [2]", "starts with int"),
        ([2.5, 1], None, "converted", "float64 [2]", "starts with float"),
        ([True, 2], None, "converted", "int64 [2]", "bool and int"),
        ([{"a": "x"}] * 2, "['a']", "gathered", "list of 2 strings", "in a list"),
        ([("x", 1)] * 2, "[0]", "gathered", "tuple of 2 strings", "in a tuple"),
        (["a", 1, None], None, "gathered", "list of 3", "unchecked"),
        ([deque([1, 2, 3])] * 2, None, "transposed", "deque of 3 tensors", "2 × 3 becomes 3 × 2"),
        ([range(3)] * 2, None, "transposed", "list of 3 tensors", "comes back as a list"),
        ([Pair(1, 2)] * 2, None, "by-position", "Pair", "stays a `Pair`"),
        ([Pair(1, 2), Triple(1, 2, 3)], ".extra", "dropped", "nothing", "silently"),
        ([OrderedDict(a=1)] * 2, None, "by-key", "OrderedDict of 1 key", "key by key"),
        ([UserDict(a=1)] * 2, None, "by-key", "UserDict of 1 key", "key by key"),
        ([MappingProxyType({"a": 1})], None, "by-key", "mappingproxy of 1 key", "key by key"),
        ([{"a": 1}, defaultdict(int)], "['a']", "filled", "a default", "defaultdict"),
        ([Counter(a=1), Counter(a=2)], None, "by-key", "Counter of 1 key", "values are wrong"),
        ([{}, {"a": 1}], None, "by-key", "dict of 0 keys", "no keys"),
    ],
)
def test_what_torch_does_quietly_is_put_into_words(samples, field, action, after, words):
    step = next(step for step in ll.explain(samples).steps if step.field == field)
    assert (step.action, step.after) == (action, after)
    assert words in step.text


@pytest.mark.parametrize(
    ("samples", "kind"),
    [
        ([Decimal(1)], "unsupported-type"),
        ([1j], "unsupported-type"),
        ([{1}], "unsupported-type"),
        ([np.uint64(1)], "unsupported-type"),
        ([np.datetime64("2020")], "unsupported-type"),
        ([np.zeros(2, "datetime64[s]")], "unsupported-type"),
        ([np.zeros(2, np.dtype("f4").newbyteorder())], "unsupported-type"),
        ([np.array([None])], "unsupported-type"),
        ([ONE.to_sparse()], "unsupported-type"),
        ([ONE, ONE.to_sparse()], "unsupported-type"),
        ([Triple(1, 2, 3), Pair(1, 2)], "ragged-lists"),
        ([1, "a"], "mixed-types"),
        ([{"a": 1}, None], "none-value"),
        ([2**63], "collate-error"),
    ],
)
def test_what_torch_refuses_is_named(samples, kind):
    explanation = ll.explain(samples)
    assert [finding.kind for finding in explanation.findings] == [kind]
    assert type(explanation.error).__name__ in explanation.findings[0].message


WORKER_DIFFERS = [
    [torch.tensor([1], dtype=torch.uint8), torch.tensor([300])],
    [torch.ones(1, dtype=torch.float16), torch.tensor([1e6])],
    [torch.tensor([1]), torch.tensor([0.5])],
    [torch.ones(3), torch.ones(2)],
    [torch.ones(1), 1],
]


@pytest.mark.parametrize("samples", WORKER_DIFFERS)
def test_in_worker_is_what_a_real_worker_does(samples):
    explanation = ll.explain(samples, in_worker=True)
    recorded = ll.trace(DataLoader(samples, batch_size=2, num_workers=1)).collation(0)
    assert explanation.steps == recorded.steps
    assert str(explanation.error) == str(recorded.error)
    assert torch.utils.data.get_worker_info() is None


def test_a_worker_turns_300_into_44():
    explanation = ll.explain(WORKER_DIFFERS[0], in_worker=True)
    assert explanation.batch.tolist() == [[1], [44]]
    assert "300 became 44 at index 1" in explanation.findings[0].message
    assert ll.explain(WORKER_DIFFERS[0]).batch.tolist() == [[1], [300]]


def test_a_registered_type_is_no_fault_and_its_function_runs_once(monkeypatch):
    calls = []

    def keep(batch, *, collate_fn_map):
        calls.append(batch)
        return list(batch)

    monkeypatch.setitem(default_collate_fn_map, type(None), keep)
    explanation = ll.explain([{"a": None, "b": 0.5}] * 2)
    assert [step.action for step in explanation.steps] == ["by-key", "registered", "converted"]
    assert loud(explanation.findings) == [("float64", "['b']")]
    assert len(calls) == 1
