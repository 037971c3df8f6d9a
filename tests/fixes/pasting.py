"""Runs a script, and applies a diff to it as a person would: by its printed lines alone."""

import linecache
import re
import runpy


def applied(text, diff):
    lines, done, result = [f"{line}\n" for line in text.splitlines()], 0, []
    for start, body in re.findall(r"(?m)^@@ -(\d+).*\n((?:[-+ ].*\n)*)", diff):
        result += lines[done : int(start) - 1]
        done = int(start) - 1
        for line in body.splitlines(keepends=True):
            if line[0] != "+":
                assert lines[done] == line[1:]
                done += 1
            if line[0] != "-":
                result.append(line[1:])
    return "".join(result + lines[done:])


def run_script(path, text):
    path.write_text(text, encoding="utf-8")
    linecache.checkcache(str(path))
    return runpy.run_path(str(path), run_name="script")
