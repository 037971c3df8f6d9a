"""Rewrites calls that this machine cannot make: removed ones, CUDA's, and a model's download."""

import re
from collections.abc import Callable
from typing import NamedTuple

import torch

from loaderlens.fixes.reproduce.source import STRING_OR_COMMENT


class _Rewrite(NamedTuple):
    """`name` is what an error about the old form would name."""

    pattern: str
    replacement: str
    name: str


_REMOVED = [
    _Rewrite(r"(?<![\w.])([\w.]+|iter\([\w.]+\))\.next\(\)", r"next(\1)", "next"),
    _Rewrite(r"\bxrange\(", "range(", "xrange"),
    _Rewrite(r"\.iteritems\(\)", ".items()", "iteritems"),
    _Rewrite(r"\.itervalues\(\)", ".values()", "itervalues"),
    _Rewrite(r"\bimport cPickle\b(?! as)", "import pickle as cPickle", "cPickle"),
    _Rewrite(r"\bimport cPickle as\b", "import pickle as", "cPickle"),
    *(
        _Rewrite(rf"\b(np|numpy)\.{name}\b", name, name)
        for name in ("float", "int", "object", "str")
    ),
    _Rewrite(r"\b(np|numpy)\.NaN\b", r"\1.nan", "NaN"),
    _Rewrite(r"\b(np|numpy)\.Inf\b", r"\1.inf", "Inf"),
    _Rewrite(r"\bcollections\.(Iterable|Mapping|Sequence)\b", r"collections.abc.\1", "Iterable"),
    _Rewrite(r"\.as_matrix\(\)", ".to_numpy()", "as_matrix"),
    _Rewrite(r"\.ix\[", ".iloc[", "ix"),
    _Rewrite(r"\bImage\.ANTIALIAS\b", "Image.LANCZOS", "ANTIALIAS"),
    _Rewrite(r"\btransforms\.Scale\(", "transforms.Resize(", "Scale"),
    _Rewrite(
        r"\btransforms\.RandomSizedCrop\(", "transforms.RandomResizedCrop(", "RandomSizedCrop"
    ),
    _Rewrite(r"\b(\w*loss)\.data\[0\]", r"\1.item()", "data"),
]
_CUDA = [
    _Rewrite(r"\.cuda\([^()]*\)", '.to("cpu")', ""),
    _Rewrite(r"""(["'])cuda(:\d)?\1(?! if )""", '"cpu"', ""),
    _Rewrite(r"\btorch\.cuda\.(\w+Tensor)\b", r"torch.\1", ""),
    _Rewrite(r"\btorch\.cuda\.(set_device|synchronize)\([^()]*\)", "None", ""),
]
_WEIGHTS = [
    _Rewrite(r"\bpretrained *= *True", "pretrained=False", ""),
    _Rewrite(r"""\bweights *= *([\w.]+_Weights\.\w+|["'][A-Z\d_]+["'])""", "weights=None", ""),
]


def modernized(
    code: str, blames: Callable[[str], bool], *, downloads: bool = False
) -> tuple[str, list[str]]:
    """The code, and the repairs. What the asker's error `blames` is left as it is."""
    repairs = []
    removed = [each for each in _REMOVED if not (blames(each.name) or f"def {each.name}(" in code)]
    for rewrites, reason in [
        (removed, "the old form has been removed"),
        ([] if torch.cuda.is_available() else _CUDA, "there is no GPU here"),
        ([] if downloads else _WEIGHTS, "nothing is downloaded"),
    ]:
        for rewrite in rewrites:
            code, changes = _applied(rewrite, code)
            repairs += [f"Wrote `{new}` for `{old}`: {reason}." for old, new in changes[:1]]
    return code, repairs


def with_underscores(code: str) -> tuple[str, list[str]]:
    """A forum shows ``__len__`` outside a code block as a bold ``len``."""
    if "def __" in code or not re.search(r"def (init|getitem) ?\(self", code):
        return code, []
    code = re.sub(r"(def |\)\.)(init|len|getitem|iter|next|call)(?= ?\()", r"\1__\2__", code)
    code = re.sub(r"""if name ?== ?(["'])main\1""", 'if __name__ == "__main__"', code)
    return code, ["Put back the underscores that Markdown took from names such as `__init__`."]


def _applied(rewrite: _Rewrite, code: str) -> tuple[str, list[tuple[str, str]]]:
    quoted = [match.span() for match in STRING_OR_COMMENT.finditer(code)]
    changes = []

    def replaced(match: re.Match[str]) -> str:
        if any(start < match.start() < end for start, end in quoted):
            return match[0]
        changes.append((match[0], match.expand(rewrite.replacement)))
        return changes[-1][1]

    return re.sub(rewrite.pattern, replaced, code), changes
