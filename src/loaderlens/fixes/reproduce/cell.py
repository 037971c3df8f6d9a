"""The repairs for ``%%loaderlens``. A cell has the user's own files, so nothing is made up."""

import re
from collections.abc import Collection

from loaderlens.fixes.reproduce.imports import without_failing
from loaderlens.fixes.reproduce.indentation import indented
from loaderlens.fixes.reproduce.outdated import modernized, with_underscores
from loaderlens.fixes.reproduce.post import split
from loaderlens.fixes.reproduce.script import Script, added_imports
from loaderlens.fixes.reproduce.source import brief, compiles, globals_read, undefined
from loaderlens.fixes.reproduce.statements import SHELL
from loaderlens.fixes.reproduce.structure import added_loops

_MAGIC = re.compile(r"(?m)^([ \t]*)(%\w.*)$")
_HIDDEN = re.compile(r"pass  #magic (.*)")


def repaired_cell(code: str, defined: Collection[str]) -> tuple[str, Script]:
    """Imports to run first, as one line, and the cell. Its lines keep their numbers."""
    script, lines = Script(), code.split("\n")
    if code.lstrip().startswith("%%"):
        return "", Script(code)
    for number, line in enumerate(lines):
        if SHELL.match(line) and not compiles(code):
            lines[number] = f"{line[: len(line) - len(line.lstrip())]}pass"
            script.repairs.append(f"Left out the shell line {brief(line)}.")
    without_shell = Script("\n".join(lines), list(script.repairs))
    script.code = _MAGIC.sub(r"\1pass  #magic \2", "\n".join(lines))
    if not compiles(script.code):
        post = split(script.code)
        script.repairs += post.repairs
        script.apply(indented(post.statements, adopt_methods=True))
        # With a line that cannot be read, Python's own error says more than a run without it.
        if post.unreadable or not post.statements or not compiles(script.code):
            return "", without_shell
    script.apply(with_underscores(script.code))
    # A cell's model keeps its weights: the user chose to run this here.
    script.apply(modernized(script.code, blames=lambda _name: False, downloads=True))
    used = globals_read(script.code)
    thinned, lost, repairs = without_failing(script.code, keep={"*"})
    if not used & lost.keys() and "__future__" not in lost.values():
        script.apply((thinned, repairs))
    loops, repairs = added_loops(script.code, batch_size=4, only_unread=True)
    script.apply((script.code + loops, repairs))
    imports = added_imports(
        [each for each in undefined(script.code) if each not in defined], script
    )
    script.code = _HIDDEN.sub(r"\1", script.code)
    return "; ".join(line.strip() for line in imports), script
