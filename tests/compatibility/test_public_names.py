"""A program written for a release keeps working. New names and optional parameters may come."""

import json
from pathlib import Path

import pytest

import loaderlens as ll
from tests.compatibility import public_names as public

RELEASED = json.loads((Path(__file__).parent / "public_names.json").read_text())


@pytest.fixture(scope="module")
def objects():
    made = public.public_objects()
    yield made
    for name in ("explorer", "playground(dataset)", "playground()", "gallery()"):
        made[name].close()


def accepts_every_call(present, released):
    def by_position(parameters):
        return [each for each in parameters if "POSITIONAL" in each.split()[1]]

    return (
        set(released) <= set(present)
        and by_position(present)[: len(by_position(released))] == by_position(released)
        and not any(each.endswith(public.NO_DEFAULT) for each in set(present) - set(released))
    )


@pytest.mark.parametrize("owner", RELEASED["names"])
def test_released_names_and_signatures_remain(objects, owner):
    for name, released in RELEASED["names"][owner].items():
        assert public.has_member(objects[owner], name), name
        if released is not None:
            present = public.parameters(getattr(objects[owner], name))
            assert accepts_every_call(present, released), (name, present, released)


@pytest.mark.parametrize("module", RELEASED["exported"])
def test_a_star_import_gives_the_released_names(objects, module):
    assert set(RELEASED["exported"][module]) <= set(objects[module].__all__)


def test_released_kinds_keep_their_examples():
    assert set(RELEASED["kinds"]) <= set(ll.examples.kinds())


def test_released_commands_and_flags_remain():
    present = public.command_line()
    for name, facts in RELEASED["command line"].items():
        assert set(facts) <= set(present.get(name, ())), name
    commands = {name.removesuffix(" -h") for name in RELEASED["command line"]}
    for name in present.keys() - RELEASED["command line"].keys():
        if " ".join(name.split()[:2]) in commands:
            assert "optional" in present[name], name
