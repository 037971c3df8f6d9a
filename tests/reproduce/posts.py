"""Reads the files of posts."""

import re
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    verdict: str
    kind: str
    text: str


def read_cases(name):
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    parts = re.split(r"(?m)^===== (\S+) (\S+) (\S+)\n", text)[1:]
    return {parts[n]: Case(*parts[n + 1 : n + 4]) for n in range(0, len(parts), 4)}


POSTS = read_cases("posts.txt")
