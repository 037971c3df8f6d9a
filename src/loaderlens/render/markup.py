"""The one place where text becomes HTML. Everything is escaped unless it is `Markup`."""

import re
from dataclasses import dataclass
from typing import Any

import jinja2
from markupsafe import Markup, escape

from loaderlens.model.text import text_twin
from loaderlens.render.theme import colour_class, stylesheet
from loaderlens.text import units
from loaderlens.text.grammar import counted

ROOT_CLASSES = "ll mathjax_ignore tex2jax_ignore"
"""The classes of a view's outermost element: the theme, and "a dollar sign is only text"."""

_CODE = re.compile(r"`([^`]+)`")


def with_code(text: str) -> Markup:
    """Escape text, and show what stands between backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(text))))


environment = jinja2.Environment(
    loader=jinja2.PackageLoader("loaderlens.render", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
environment.filters.update(
    with_code=with_code,
    colour_class=colour_class,
    counted=counted,
    seconds=units.duration,
    worker_label=units.worker_label,
)


def render(template: str, **context: Any) -> Markup:
    """Fill a template, named by its path from the `render` package."""
    return Markup(environment.get_template(template).render(context))


def framed(body: str) -> str:
    """Make finished HTML a cell's output: add the theme, and keep MathJax away."""
    return f'<style>{stylesheet()}</style><div class="{ROOT_CLASSES}">{body}</div>'


@dataclass(frozen=True, repr=False)
class Remark:
    """Plain text in which `backticks` mark code."""

    text: str

    @text_twin
    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return str(Markup('<p class="{}">{}</p>').format(ROOT_CLASSES, with_code(self.text)))
