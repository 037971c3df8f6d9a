import ast
import io
import sys
from pathlib import Path

import pytest
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.cli import main
from loaderlens.cli.verdict import shell_quoted
from loaderlens.model.text import printable

NASTY = "\x1b[2J\x07\r\x9b\u202e 日本 →"


def fail(self, index):
    raise ValueError(f"bad line: {NASTY}")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "ascii"])
def test_results_and_commands_print_safely_in_any_terminal(encoding, monkeypatch, tmp_path):
    dataset = type(f"Rows{NASTY}", (), {"__len__": lambda _: 2, "__getitem__": fail})()
    failed, healthy = ll.trace(DataLoader(dataset)), ll.trace(DataLoader(range(8), 4))
    failed.save(tmp_path / "run.llens")
    results = [failed, failed.findings, healthy, healthy.collation(), ll.compare(failed, healthy)]
    results.append(ll.inspect(dataset))
    stdout = io.TextIOWrapper(io.BytesIO(), encoding, newline="", write_through=True)
    monkeypatch.setattr(sys, "stdout", stdout)
    print(*results, printable(failed.to_markdown()))
    assert [main([command, str(tmp_path / "run.llens")]) for command in ("show", "check")] == [0, 1]
    text = stdout.buffer.getvalue().decode(encoding)
    assert not set(text + failed.to_markdown()) & set("\x1b\x07\r\x9b\u202e")
    assert r"bad line: \x1b[2J\x07\r" in text
    assert ("日本 →" if encoding == "utf-8" else r"\u65e5\u672c ->") in text


def test_the_text_of_every_result_is_marked_as_a_text_twin():
    unmarked = []
    for path in Path(ll.__file__).parent.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        for node in ast.parse(source).body if "_repr_html_" in source else ():
            body = node.body if isinstance(node, ast.ClassDef) else ()
            methods = {each.name: each for each in body if isinstance(each, ast.FunctionDef)}
            if {"_repr_html_", "__repr__"} <= methods.keys():
                marks = list(map(ast.unparse, methods["__repr__"].decorator_list))
                unmarked += [] if "text_twin" in marks else [node.name]
    assert unmarked == []


@pytest.mark.parametrize(
    ("platform", "path", "quoted"),
    [
        ("win32", r"C:\runs\out", r"C:\runs\out"),
        ("win32", r"C:\my runs\a&b", r'"C:\my runs\a&b"'),
        ("linux", "my runs", "'my runs'"),
    ],
)
def test_a_path_is_quoted_for_the_platforms_shell(platform, path, quoted, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", platform)
        assert shell_quoted(path) == quoted
