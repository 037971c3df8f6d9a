"""One sentence as a cell's output."""

from dataclasses import dataclass

from markupsafe import Markup

from loaderlens.render.markup import ROOT_CLASSES, with_code


@dataclass(frozen=True, repr=False)
class Remark:
    """Plain text in which `backticks` mark code."""

    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return str(Markup('<p class="{}">{}</p>').format(ROOT_CLASSES, with_code(self.text)))
