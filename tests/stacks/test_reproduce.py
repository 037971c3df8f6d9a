"""Posts whose stand-ins need torchvision, OpenCV or h5py."""

import pytest

import loaderlens as ll
from loaderlens.fixes.reproduce.errors import known_errors
from tests.reproduce.posts import read_cases

POSTS = read_cases("vision_posts.txt")


@pytest.mark.parametrize("name", POSTS)
def test_a_post_gets_its_verdict_and_its_cause(name):
    result, case = ll.reproduce(POSTS[name].text), POSTS[name]
    faults = [each.kind for each in result.findings if each.severity != "note"]
    assert (result.verdict, faults[:1]) == (case.verdict, [] if case.kind == "-" else [case.kind])


@pytest.mark.parametrize(
    "name", [n for n, each in known_errors().items() if "transforms." in each.code]
)
def test_a_transforms_error_is_raised_by_its_smallest_loader(name):
    assert ll.reproduce(known_errors()[name].example).verdict == "explained"
