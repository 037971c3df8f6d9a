"""Posts whose stand-ins need torchvision, OpenCV or h5py."""

import pytest

import loaderlens as ll
from tests.reproduce.posts import read_cases

POSTS = read_cases("vision_posts.txt")


@pytest.mark.parametrize("name", POSTS)
def test_a_post_gets_its_verdict_and_its_cause(name):
    result, case = ll.reproduce(POSTS[name].text), POSTS[name]
    faults = [each.kind for each in result.findings if each.severity != "note"]
    assert (result.verdict, faults[:1]) == (case.verdict, [] if case.kind == "-" else [case.kind])
