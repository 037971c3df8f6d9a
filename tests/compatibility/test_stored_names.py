"""A stored name is never lost or changed. New tags, and new fields with defaults, may come."""

import json
from pathlib import Path

import pytest

from loaderlens.model.storage import _Details
from loaderlens.model.tables import Fact, Status
from loaderlens.record.spool.format import AnyMessage
from tests.compatibility.stored_names import REQUIRED, stored_names

RELEASED = json.loads((Path(__file__).parent / "formats/1/stored_names.json").read_text())


def present_names():
    return stored_names(_Details, "details") | stored_names(AnyMessage, "message")


def test_every_released_tag_field_value_and_default_is_still_read():
    present = present_names()
    lost = {
        path: missing
        for path, forms in RELEASED.items()
        if (missing := set(forms) - {REQUIRED} - set(present.get(path, ())))
    }
    assert lost == {}


def test_a_new_field_of_a_released_record_has_a_default():
    newly_required = [
        path
        for path, forms in present_names().items()
        if REQUIRED in forms
        and path.rpartition(".")[0] in RELEASED
        and REQUIRED not in RELEASED.get(path, ())
    ]
    assert newly_required == []


@pytest.mark.parametrize(
    ("codes", "released"),
    [
        (Status, "FETCHING COLLATING DONE FETCH_FAILED COLLATE_FAILED STREAM_ENDED NOT_RECORDED"),
        (Fact, "FINGERPRINT CHANGED NAN POSITIVE_INFINITY NEGATIVE_INFINITY"),
    ],
)
def test_the_numbers_in_the_tables_keep_their_meaning(codes, released):
    names = released.split()
    assert [codes[name] for name in names] == list(range(1, len(names) + 1))
