"""The workshop's templates. They hold no script, so they work while the kernel is busy or gone."""

from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from pygments import highlight  # type: ignore[import-untyped,unused-ignore]
from pygments.formatters import HtmlFormatter  # type: ignore[import-untyped,unused-ignore]
from pygments.lexers import PythonLexer  # type: ignore[import-untyped,unused-ignore]

from loaderlens.render.markup import environment, framed

_FOLDER = Path(__file__).parent / "templates"
_STYLE = (_FOLDER / "workshop.css").read_text(encoding="utf-8")
_templates = environment.overlay(loader=jinja2.FileSystemLoader(_FOLDER))


def show(template: str, **context: Any) -> str:
    """Fill a template, as a cell's output."""
    body = _templates.get_template(template).render(context)
    return f"<style>{_STYLE}</style>{framed(body)}"


def coloured(code: str) -> Markup:
    """Python as escaped HTML, in the colours of the notebook's editor."""
    formatter = HtmlFormatter(nowrap=True, classprefix="ll-py-")
    return Markup(highlight(code, PythonLexer(), formatter).rstrip())
