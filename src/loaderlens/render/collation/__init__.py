"""The picture of one batch's collation: samples on the left, the batch on the right."""

from loaderlens.render.collation.html import collation_html
from loaderlens.render.collation.picture import count_steps
from loaderlens.render.collation.text import collation_text

__all__ = ["collation_html", "collation_text", "count_steps"]
