"""Write docs/findings.md from the examples: ``python -m scripts.make_findings_page``."""

import ast
from pathlib import Path

from loaderlens import examples
from loaderlens.rules.catalogue import KINDS

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"
INTRODUCTION = """\
<!-- Written by scripts/make_findings_page.py from the examples. Edit those. -->

# Findings

`t.findings` lists what is wrong with a loader, worst first. One cause gives one finding, with all
of its samples and batches. Its consequences keep their own kinds and rank below it.

| Severity | Meaning |
|---|---|
| error | The loader failed. |
| warning | It ran, and the data is very likely not what you meant. |
| note | Worth knowing, and may be intended. |

The severities below are the usual ones. Where the evidence also fits an innocent cause, a warning
becomes a note. [diagnose.md](diagnose.md) says what evidence the rules use, and what they miss.

Every kind below has a broken and a fixed loader that you can run:

```python
from loaderlens import examples

examples.kinds()
example = examples.get("duplicated-stream")
example.run()  # a trace of example.broken()
example.run(fixed=True)  # a trace of example.fixed()
print(example.source)  # the code below, with its imports
```

In a notebook, the gallery shows them side by side:

```python
gallery = ll.gallery("ragged-tensors")  # any of ll.examples.kinds()
gallery  # show it
```

Each choice in its menus runs the example's two loaders, and shows their findings, workers and
shapes above their comparison and an explorer. The global random generators are left as they were.

| Name | Meaning |
|---|---|
| `gallery.select(kind)` | Moves the menus, and returns when both loaders have run |
| `gallery.example` | The chosen example, with `source`, `broken()` and `fixed()` |
| `gallery.broken`, `gallery.fixed` | The two traces |
| `gallery.comparison`, `gallery.explorer` | Their comparison, and the explorer on show |
| `gallery.close()` | Removes the widget |
"""
WITHOUT_EXAMPLE = (
    "These kinds take a scan, a GPU, a full `/dev/shm` or a library, and have no example:"
)


def without_imports(source: str) -> str:
    imports = [n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
    return "\n".join(source.splitlines()[imports[-1].end_lineno :]).strip()


def section(kind: str) -> str:
    example = examples.get(kind)
    return (
        f"### {kind}\n\n**{example.title}** ({example.severity}). {example.what}\n\n"
        f"**Why.** {example.why}\n\n**Fix.** {example.remedy}\n\n"
        f"<details><summary>Broken and fixed</summary>\n\n"
        f"```python\n{without_imports(example.source)}\n```\n\n</details>\n"
    )


def page() -> str:
    bare = ", ".join(f"`{kind.name}`" for kind in KINDS.values() if not kind.example)
    parts = [INTRODUCTION, f"{WITHOUT_EXAMPLE}\n{bare}.\n"]
    for family, kinds in examples.families().items():
        rows = [
            f"| [{each.kind}](#{each.kind}) | {each.severity} | {each.title} |\n"
            for each in map(examples.get, kinds)
        ]
        parts.append(
            f"## {family}\n\n| Kind | Severity | In short |\n|---|---|---|\n{''.join(rows)}"
        )
        parts += map(section, kinds)
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
