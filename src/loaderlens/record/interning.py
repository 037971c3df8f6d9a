"""Gives structures and labels the ids that a process's records refer to."""

from collections.abc import Iterable
from typing import Any

from loaderlens.collation.forms import Form, cut, split_sizes, to_skeleton
from loaderlens.model.labels import encode_label
from loaderlens.model.structure import Node
from loaderlens.record.spool_format import Interned

MAX_SKELETONS = 4096
_REMEMBERED = 1 << 16
"""Beyond this many entries a table starts afresh. The reader merges what is then stored twice."""

Layout = tuple[int, ...]
"""The id of a skeleton, and then its sizes."""


class Interner:
    """Ids of layouts and labels count from 1. While `has_news`, some are not yet on disk."""

    def __init__(self) -> None:
        self.has_news = False
        self._skeleton_ids: dict[Form, int] = {}
        self._layout_of: dict[Form, Layout] = {}
        self._layout_ids: dict[Layout, int] = {}
        self._label_ids: dict[str, int] = {}
        self._layouts = self._labels = 0
        self._new_skeletons: list[Node] = []
        self._new_layouts: list[Layout] = []
        self._new_labels: list[str] = []

    def layout_of(self, form: Form) -> Layout:
        known = self._layout_of.get(form)
        if known is not None:
            return known
        stripped, sizes = split_sizes(form)
        if stripped not in self._skeleton_ids:
            if len(self._skeleton_ids) >= MAX_SKELETONS and form[0].kind != "cut":
                return self.layout_of(cut(form[0].type_name, "size"))
            self._skeleton_ids[stripped] = len(self._skeleton_ids)
            self._new_skeletons.append(to_skeleton(stripped))
        layout = self._skeleton_ids[stripped], *sizes
        _remember(self._layout_of, form, layout)
        return layout

    def layout_ids(self, layouts: Iterable[Layout]) -> list[int]:
        known = self._layout_ids.get
        return [known(layout) or self.layout_id(layout) for layout in layouts]

    def layout_id(self, layout: Layout) -> int:
        known = self._layout_ids.get(layout)
        if known is None:
            self._new_layouts.append(layout)
            self.has_news = True
            known = self._layouts = self._layouts + 1
            _remember(self._layout_ids, layout, known)
        return known

    def label_id(self, value: Any) -> int:
        """The id of an index, a name or a field's path."""
        label = encode_label(value)
        known = self._label_ids.get(label)
        if known is None:
            self._new_labels.append(label)
            self.has_news = True
            known = self._labels = self._labels + 1
            _remember(self._label_ids, label, known)
        return known

    def take_news(self) -> Interned:
        news = Interned(self._new_skeletons, self._new_layouts, self._new_labels)
        self._new_skeletons, self._new_layouts, self._new_labels = [], [], []
        self.has_news = False
        return news


def _remember(table: dict[Any, Any], key: Any, value: Any) -> None:
    if len(table) >= _REMEMBERED:
        table.clear()
    table[key] = value
