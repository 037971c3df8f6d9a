"""From text to text: nothing here runs a post."""

import ast
import html
import random
import re
from pathlib import Path

import pytest

import loaderlens as ll
from loaderlens.fixes.reproduce.cell import repaired_cell
from loaderlens.fixes.reproduce.errors import Raised, likeness
from loaderlens.fixes.reproduce.post import read_post
from loaderlens.fixes.reproduce.script import script_of
from loaderlens.fixes.reproduce.source import undefined
from tests.reproduce.posts import POSTS

EXAMPLES = sorted((Path(ll.__file__).parent / "examples" / "loaders").glob("[a-z]*.py"))
PROSE = ["Hi all, here is my code:", "Any idea (or a link)?", "Output: none", "Thanks", "EDIT:"]


def script(text, **fill):
    return script_of(read_post(text), fill)


def definitions(code):
    nodes = ast.parse(code).body
    return {n.name: ast.dump(n) for n in nodes if isinstance(n, ast.ClassDef | ast.FunctionDef)}


def without_docstring(file):
    tree = ast.parse(file.read_text(encoding="utf-8"))
    del tree.body[0]
    return ast.unparse(tree)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace("    ", "\t"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: re.sub(r"'(.*?)'", r"‘\1’", text),
        lambda text: re.sub(r"(?m)^", "> ", text),
        lambda text: text.replace("\n", "  \n"),
        lambda text: html.escape(text),
        lambda text: f"<p>Hello</p><pre><code>{html.escape(text)}</code></pre>",
        lambda text: f"{text}\n2 Answers\n\nloader = None\n",
    ],
)
def test_a_post_reads_the_same_however_it_was_saved(saved):
    text = POSTS["method-only"].text + "\nKeyError: 'label'\n"
    assert ast.dump(script(saved(text)).tree) == ast.dump(script(text).tree)
    assert [each.type_name for each in read_post(saved(text)).errors] == ["KeyError"]


def test_examples_survive_prose_and_the_loss_of_their_imports():
    chance = random.Random(0)
    for file in chance.sample(EXAMPLES, 25):
        code = without_docstring(file)
        damaged = re.sub(r"(?m)^(import (torch|numpy as np)|from torch.utils.data .*)\n", "", code)
        damaged = re.sub(r"(?m)^(?=def )", lambda _: f"{chance.choice(PROSE)}\n\n", damaged)
        repaired = script(f"{PROSE[0]}\n\n{damaged}\n\n{PROSE[1]}")
        if "Cut the loop over epochs to two." not in repaired.repairs:
            assert definitions(repaired.code) == definitions(code), file.name
        assert not {"torch", "np", "DataLoader", "Dataset"} & {*undefined(repaired.code)}


def test_stripped_indentation_is_restored_or_called_ambiguous():
    exact = 0
    for file in random.Random(1).sample(EXAMPLES, 25):
        code = without_docstring(file)
        repaired = script(re.sub(r"(?m)^ +", "", code))
        is_exact = definitions(repaired.code) == definitions(script(code).code)
        assert is_exact or any("ambiguous" in each for each in repaired.repairs), file.name
        exact += is_exact
    assert exact >= 18


def test_a_repair_is_not_made_where_it_is_the_askers_fault():
    code = "batch = iter(DataLoader(np.ones(4))).next()\n"
    assert ".next()" in script(f"{code}AttributeError: 'X' object has no attribute 'next'").code
    assert "import numpy" not in script(f"{code}NameError: name 'np' is not defined").code
    assert "import numpy as np" in script(code).code


@pytest.mark.parametrize(
    "line",
    [
        "!pip install thing",
        "pip install thing",
        "%pip install thing",
        "$ wget thing/data.zip",
        "os.system('thing')",
        "subprocess.run(['thing'])",
        "urllib.request.urlretrieve(url, 'thing')",
        "model = torch.hub.load('thing', 'net')",
    ],
)
def test_commands_and_downloads_are_left_out(line):
    assert "thing" not in ast.unparse(script(f"{line}\nloader = DataLoader([1, 2])").tree)


def test_what_cannot_be_guessed_is_a_blank():
    text = POSTS["unknown-helper"].text
    assert script(text).blanks == {"read_volume": ""}
    assert "read_volume" in script(text).missing[0]
    assert not script(text, read_volume="torch.tensor").missing


def test_a_library_that_is_not_installed_is_named():
    (line,) = script("import no_such_library as n\nloader = DataLoader(n.rows())").missing
    assert "`no_such_library` is not installed" in line


@pytest.mark.parametrize(
    ("posted", "ours", "how"),
    [
        ("KeyError: 'a'", "KeyError: 'b'", "none"),
        ("KeyError: 3", "IndexError: 3", "none"),
        ("TypeError: wanted float32", "TypeError: wanted float64", "none"),
        ("ValueError: size 3 is bad", "ValueError: size 4 is bad", "numbers"),
        (
            "RuntimeError: inconsistent tensor sizes",
            "RuntimeError: stack expects each tensor to be equal size",
            "exact",
        ),
    ],
)
def test_errors_are_told_apart(posted, ours, how):
    assert likeness(Raised(*posted.split(": ")), Raised(*ours.split(": "))) == how


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("x" * 1_000_001, ValueError, "1 MB"),
        ("x = 1\n" * 6000, ValueError, "5,000 lines"),
        ("", ValueError, "no Python code"),
        ("Why is it slow? Thanks", ValueError, "no Python code"),
        (b"x = 1", TypeError, "bytes"),
    ],
    ids=range(5),
)
def test_text_with_nothing_to_use_is_refused(text, error, words):
    with pytest.raises(error, match=words):
        ll.reproduce(text)


def test_a_cell_keeps_its_line_numbers_and_the_notebooks_names():
    cell = "!pip install x\n\ndef f():\nreturn np.ones(3), F.relu\n\n%time f()\n"
    cell += "loader = DataLoader(f())"
    imports, repaired = repaired_cell(cell, defined={"F"})
    assert imports == "import numpy as np; from torch.utils.data import DataLoader"
    lines = repaired.code.split("\n")
    assert (lines[0], lines[3], lines[5]) == ("pass", "    return np.ones(3), F.relu", "%time f()")
    assert "for batch in loader:" in lines
