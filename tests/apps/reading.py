import html
import re

import ipywidgets

from tests.render.reading import texts


def markup(widget):
    """The HTML that a playground has on show, less its styles and its explorer."""
    if isinstance(widget, ipywidgets.HTML):
        return "" if widget.value.startswith("<style>") else widget.value
    return "".join(map(markup, getattr(widget, "children", ())))


def shown(widget):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup(widget))).split())


def parts(widget, name):
    """The text of each part that the templates mark with this ``data-test``."""
    return texts(markup(widget), f"[data-test={name}]")
