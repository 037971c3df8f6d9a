"""Puts a rule's changed statement in the place of the one that was recorded."""

import ast
import difflib
import textwrap

from loaderlens.fixes.patch.sources import DoesNotApply, lines_of
from loaderlens.model.credentials import without_remembered, without_secrets
from loaderlens.model.edits import Replacement


def with_replacement(text: str, change: Replacement) -> str:
    lines, first = lines_of(text), change.line - 1
    last = first + change.old.count("\n") + 1
    block = "".join(lines[first:last])
    indent = block[: len(block) - len(block.lstrip(" \t"))]
    # A lambda is recorded with the file's indentation, and a statement without.
    for margin in (indent, ""):
        real = textwrap.dedent(block) if margin else block
        starts = [_only_place(change.old, each) for each in _as_recorded(real)]
        if (start := max(starts)) >= 0:
            end = start + len(change.old)
            new = real[:start] + _with_own_text(change, real[start:end]) + real[end:]
            if not change.new:
                new = "pass\n" if _is_alone(text, change.line) else ""
            return "".join([*lines[:first], textwrap.indent(new, margin), *lines[last:]])
    raise DoesNotApply


def _as_recorded(text: str) -> list[str]:
    """Stars keep a credential's length, so places agree in all of these."""
    return [text, without_secrets(text), without_remembered(without_secrets(text))]


def _only_place(old: str, text: str) -> int:
    rest = text.strip().removeprefix(old).lstrip()
    is_whole = not rest or rest.startswith("#") or old.startswith("lambda")
    return text.find(old) if old and is_whole and text.count(old) == 1 else -1


def _with_own_text(change: Replacement, real: str) -> str:
    """The new text, with what the file holds wherever the record has stars."""
    if real == change.old:
        return change.new
    matcher = difflib.SequenceMatcher(None, change.old, change.new, autojunk=False)
    return "".join(
        real[start:end] if tag == "equal" else change.new[new_start:new_end]
        for tag, start, end, new_start, new_end in matcher.get_opcodes()
    )


def _is_alone(text: str, line: int) -> bool:
    blocks = [value for node in ast.walk(ast.parse(text)) for _, value in ast.iter_fields(node)]
    alone = [block[0] for block in blocks if isinstance(block, list) and len(block) == 1]
    return any(isinstance(node, ast.stmt) and node.lineno == line for node in alone)
