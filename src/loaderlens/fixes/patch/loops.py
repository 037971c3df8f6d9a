"""Adds a call of `set_epoch` to the user's loop over epochs."""

import ast

from loaderlens.fixes.patch.sources import DoesNotApply, lines_of
from loaderlens.model.edits import CallSetEpoch
from loaderlens.values.frames.source import Source
from loaderlens.values.frames.user_code import iterated


def with_set_epoch(text: str, line: int, edit: CallSetEpoch) -> str:
    """Before the loop over batches, if just one loop lies around it, and that counts."""
    source = Source("", text, "")
    loops = [node for node in ast.walk(source.tree) if isinstance(node, ast.For)]
    inner = next((loop for loop in loops if loop.lineno == line), None)
    if inner is None:
        raise DoesNotApply
    kinds = ast.For | ast.While | ast.FunctionDef
    around = [node for node in source.ancestors(inner) if isinstance(node, kinds)][1:3]
    match around, iterated(inner):
        case [ast.For(ast.Name(epoch), ast.Call(ast.Name("range"))), *rest], ast.Name(loader):
            if all(isinstance(node, ast.FunctionDef) for node in rest):
                lines = lines_of(text)
                indent = lines[line - 1][: inner.col_offset]
                lines.insert(line - 1, f"{indent}{loader}.{edit.attribute}.set_epoch({epoch})\n")
                return "".join(lines)
    raise DoesNotApply
