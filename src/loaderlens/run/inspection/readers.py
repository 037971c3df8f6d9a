"""Pictures that compiled code reads within a line, where no trace event shows them."""

import ast
import sys
from collections import ChainMap
from contextlib import suppress
from types import FrameType
from typing import Any

from loaderlens.values.frames.evaluate import UNKNOWN, evaluate


def pictures_read_within(source: str, frame: FrameType) -> dict[str, Any]:
    """Reads again each file that the statement reads with OpenCV and hands straight on."""
    imread = getattr(sys.modules.get("cv2"), "imread", None)
    found: dict[str, Any] = {}
    if imread is None or imread.__name__ not in source:
        return found
    names = ChainMap(frame.f_locals, frame.f_globals, frame.f_builtins)
    with suppress(Exception):  # a block's header does not parse, and the line's errors are its own
        nodes = list(ast.walk(ast.parse(source)))
        handed_on = [each for node in nodes if isinstance(node, ast.Call) for each in node.args]
        for call in handed_on:
            if isinstance(call, ast.Call) and evaluate(call.func, names) is imread:
                given = [evaluate(each, names) for each in call.args]
                named = {str(each.arg): evaluate(each.value, names) for each in call.keywords}
                is_known = all(each is not UNKNOWN for each in (*given, *named.values()))
                if is_known and (picture := imread(*given, **named)) is not None:
                    found[ast.unparse(call)] = picture
    return found
