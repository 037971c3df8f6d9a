"""Divides the user's `__iter__` between workers."""

from typing import Any

import libcst as cst
import libcst.matchers as m

from loaderlens.fixes.patch.methods import own, replaced, self_name, wrapped
from loaderlens.fixes.patch.sources import DoesNotApply

_OPENING = (
    "info = torch.utils.data.get_worker_info()",
    "worker, workers = (info.id, info.num_workers) if info else (0, 1)",
)
_SHARE = "itertools.islice({}, worker, None, workers)"
_WHOLE = "_whole_stream"


def sharded(function: cst.FunctionDef) -> list[cst.FunctionDef]:
    """In place where that is safe. Otherwise a new `__iter__` takes its share of the old one."""
    names = {each.value for each in own(function, cst.Name)}
    if "get_worker_info" in names or function.decorators:
        raise DoesNotApply
    source = None if names & {"info", "worker", "workers"} else _source_of_samples(function)
    if source is not None and isinstance(function.body, cst.IndentedBlock):
        return [_opened(replaced(function, {source: wrapped(source, _SHARE)}))]
    share = _SHARE.format(f"{self_name(function)}.{_WHOLE}()")
    body = cst.IndentedBlock([cst.parse_statement(f"return {share}")])
    whole = function.with_changes(name=cst.Name(_WHOLE), leading_lines=[cst.EmptyLine(False)])
    return [_opened(function.with_changes(body=body)), whole]


def _opened(function: cst.FunctionDef) -> cst.FunctionDef:
    body: list[Any] = list(function.body.body)
    start = int(function.get_docstring() is not None)
    body[start:start] = map(cst.parse_statement, _OPENING)
    return function.with_changes(body=function.body.with_changes(body=body))


def _source_of_samples(function: cst.FunctionDef) -> cst.BaseExpression | None:
    """The one iterable that has an item for each sample."""
    yields = list(own(function, cst.Yield))
    exits = yields or list(own(function, cst.Return))
    if len(exits) != 1:
        return None
    (only,) = exits
    loops = [each for each in own(function, cst.For | cst.While) if only in own(each, type(only))]
    source: cst.BaseExpression | None = None
    if not yields:
        source = only.value
    elif isinstance(only.value, cst.From):
        source = None if loops else only.value.item
    elif len(loops) == 1 and isinstance(loops[0], cst.For) and _is_independent(loops[0], function):
        source = loops[0].iter
    # A slice of `self` would call `__iter__` again.
    return None if source is None or m.matches(source, m.Name(self_name(function))) else source


def _is_independent(loop: cst.For, function: cst.FunctionDef) -> bool:
    """Whether a pass that is skipped leaves nothing undone for the later ones."""
    if any(own(loop.body, cst.Break | cst.Return | cst.AugAssign | cst.NamedExpr)):
        return False
    if not all(isinstance(each.value, cst.Yield) for each in own(loop.body, cst.Expr)):
        return False
    targets = [each.target for each in own(loop.body, cst.AssignTarget)]
    if any(m.findall(target, m.Attribute() | m.Subscript()) for target in targets):
        return False
    binders = own(function, cst.AssignTarget | cst.AnnAssign | cst.AsName)
    inside = set(own(loop, cst.CSTNode))
    outer = [getattr(each, "target", each) for each in binders if each not in inside]
    used = _names(loop.body)
    return bool(used & _names(loop.target)) and not any(used & _names(each) for each in outer)


def _names(node: cst.CSTNode) -> set[str]:
    return {cst.ensure_type(each, cst.Name).value for each in m.findall(node, m.Name())}
