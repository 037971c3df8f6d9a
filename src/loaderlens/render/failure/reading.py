"""The failing lines on one side, and what they and the library's call held on the other."""

import textwrap
from typing import NamedTuple

from markupsafe import Markup

from loaderlens.model.failure import Call, Code, FailureReading, NamedPath, UserFrame
from loaderlens.model.text import clip
from loaderlens.model.value_summary import ValueSummary
from loaderlens.render.markup import render

_MAX_FRAMES = 4
_MAX_ROWS = 10


class Row(NamedTuple):
    name: str
    form: str
    contents: str = ""


class Block(NamedTuple):
    """`code` is the source before, in and after the marked expression."""

    heading: str
    code: tuple[str, str, str]
    rows: list[Row]


def reading_html(reading: FailureReading) -> Markup:
    """A fragment, outermost frame first."""
    return render("failure/reading.html", blocks=_blocks(reading))


def reading_text(reading: FailureReading) -> str:
    parts = []
    for block in _blocks(reading):
        lines = [block.heading, *_underlined(block.code), *table_lines(block.rows, "    ")]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def table_lines(rows: list[Row] | list[tuple[str, ...]], indent: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]


def value_row(name: str, value: ValueSummary) -> Row:
    inside = ", ".join(child.form for child in list(value.children.values())[:4])
    contents = value.contents or (inside if value.sort == "sequence" else "")
    return Row(name, value.form, clip(contents, 120))


def split_code(code: Code) -> tuple[str, str, str]:
    """Without the statement's indentation."""
    indent = code.source[: len(code.source) - len(code.source.lstrip())]
    parts = code.source[: code.start], code.expression, code.source[code.end :]
    before, marked, after = (part.replace("\n" + indent, "\n") for part in parts)
    return (before.lstrip(), marked, after) if marked else (code.statement, "", "")


def _underlined(code: tuple[str, str, str]) -> list[str]:
    before, marked, after = code
    lines = "".join(code).expandtabs(1).splitlines()
    if marked and (before or after) and "\n" not in marked:
        column = len(before.rpartition("\n")[2])
        lines.insert(before.count("\n") + 1, " " * column + "^" * len(marked))
    return textwrap.indent("\n".join(lines), "  ").splitlines()


def _blocks(reading: FailureReading) -> list[Block]:
    blocks = [_frame_block(frame) for frame in reading.frames[-_MAX_FRAMES:]]
    if reading.call is not None:
        blocks.append(_call_block(reading.call, reading))
    if reading.paths:
        blocks.append(Block("Files named there", ("", "", ""), [*map(_path_row, reading.paths)]))
    return blocks


def _frame_block(frame: UserFrame) -> Block:
    function = ".".join(filter(None, [frame.owner, frame.function]))
    heading = frame.code.place + ("" if function == "<module>" else f", in {function}")
    values = frame.reads if frame.code.source else frame.parameters
    rows = [value_row(name, value) for name, value in values.items()]
    return Block(heading, split_code(frame.code), rows[:_MAX_ROWS])


def _call_block(call: Call, reading: FailureReading) -> Block:
    around = reading.calls[: reading.calls.index(call)]
    held = f", which is part {call.held_as} of {around[-1].name}" if call.held_as and around else ""
    settings = [
        f"{name}={setting_text(value)}"
        for name, value in call.settings.items()
        if name != "training" and value.sort != "none"
    ]
    given = {name: value for name, value in call.arguments.items() if value.sort != "none"}
    rows = [value_row(name, value) for name, value in (given | call.weights).items()]
    shown = ", ".join([*settings[:4], "…"] if len(settings) > 4 else settings)
    code = "" if call.sort == "function" else f"{call.name}({shown})"
    return Block(f"Raised in {call.name}{held}", (code, "", ""), rows[:_MAX_ROWS])


def setting_text(value: ValueSummary) -> str:
    if value.sort == "sequence":
        return f"({', '.join(child.contents for child in value.children.values())})"
    return value.form if value.sort == "tensor" else value.contents


def _path_row(path: NamedPath) -> Row:
    if path.found != "missing":
        return Row(path.path, path.found, "" if path.size is None else f"{path.size:,} bytes")
    detail = (
        f"but {path.near[0]} exists" if path.near else f"the last folder there is {path.folder}"
    )
    return Row(path.path, "missing", detail)
