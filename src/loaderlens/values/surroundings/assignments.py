"""Where the names on a failing line got their values."""

import ast
import types
from collections.abc import Iterator
from typing import Any

from loaderlens.model.surroundings import Assignment
from loaderlens.values.frames.evaluate import UNKNOWN
from loaderlens.values.frames.paths import look_at, named_paths
from loaderlens.values.frames.source import Source, own_parts
from loaderlens.values.frames.stack import Frame
from loaderlens.values.summary import is_a, summarize
from loaderlens.values.surroundings.classes import folders_of, user_methods

_MAX_NAMES = 12
_SCOPES = (ast.FunctionDef, ast.Module)


def guard_of(frame: Frame) -> ast.expr | None:
    """The test of the ``if`` around a ``raise``."""
    if frame.node is None or not isinstance(frame.source.statement_of(frame.node), ast.Raise):
        return None
    parent = frame.source.parent(frame.source.statement_of(frame.node))
    return parent.test if isinstance(parent, ast.If) else None


def assignments(frame: Frame, *, values: bool) -> dict[str, Assignment]:
    if frame.node is None:
        return {}
    statement = frame.source.statement_of(frame.node)
    scope = next(each for each in frame.source.ancestors(statement) if isinstance(each, _SCOPES))
    earlier = {
        name: (frame.source, node)
        for name, node in _assigned_in(frame.source, scope)
        if node.lineno < statement.lineno
    }
    for method, source, function in user_methods(type(frame.owner)):
        if method == "__init__" != frame.function:
            of_self = {n: (source, node) for n, node in _assigned_in(source, function) if "." in n}
            earlier = of_self | earlier
    guard = guard_of(frame)
    waiting = [read for part in [*own_parts(statement), guard] if part for read in _reads(part)]
    found: dict[str, Assignment] = {}
    while waiting and len(found) < _MAX_NAMES:
        read = waiting.pop(0)
        name = ast.unparse(read)
        if name in earlier and name not in found:
            source, node = earlier[name]
            is_here = scope in source.ancestors(node)
            found[name] = _assignment(frame, read, source, node, is_here=is_here, values=values)
            waiting += _reads(node.value) if is_here else []
    return found


def _reads(node: ast.AST) -> list[ast.expr]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute)]


def _assigned_in(source: Source, scope: ast.AST) -> Iterator[tuple[str, ast.Assign]]:
    nodes = [node for node in ast.walk(scope) if isinstance(node, ast.Assign)]
    for node in sorted(nodes, key=lambda node: node.lineno):
        if next(each for each in source.ancestors(node) if isinstance(each, _SCOPES)) is scope:
            for target in node.targets:
                if isinstance(target, ast.Name | ast.Attribute):
                    yield ast.unparse(target), node


def _assignment(
    frame: Frame, read: ast.expr, source: Source, node: ast.Assign, *, is_here: bool, values: bool
) -> Assignment:
    value, call = frame.value_of(read), node.value
    around_failure = set(frame.source.ancestors(frame.node)) if frame.node else set()
    tests = [
        each.test
        for each in source.ancestors(node)
        if isinstance(each, ast.If) and each not in around_failure
    ]
    called, path, argument = "", None, None
    if isinstance(call, ast.Call):
        called = _qualified(frame, call.func)
        for each in call.args[:1] if is_here and values else ():
            for named in named_paths([(ast.unparse(each), frame.value_of(each))]):
                path = look_at(named.path, folders_of(frame.owner).values())
                argument = source.code(each)
    name = ast.unparse(read)
    return Assignment(
        code=source.code(call),
        value=None if value is UNKNOWN else summarize(value, values=values, name=name, depth=0),
        called=called,
        path=path,
        argument=argument,
        condition=source.code(tests[0]) if tests else None,
    )


def _qualified(frame: Frame, callee: ast.expr) -> str:
    """``PIL.Image.open`` for ``Image.open``, whatever name the module was imported under."""
    if not isinstance(callee, ast.Attribute):
        return ""
    module: Any = frame.value_of(callee.value)
    return f"{vars(module)['__name__']}.{callee.attr}" if is_a(module, types.ModuleType) else ""
