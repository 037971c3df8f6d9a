"""Writes a standalone `collate_fn` that mends every field of a batch at once."""

import ast
import textwrap
from collections.abc import Iterable, Sequence

from loaderlens.collation.default_leaves import CollateSettings, array_fault, common_dtype
from loaderlens.model.collation import CollateFix
from loaderlens.model.structure import (
    VARIES,
    Node,
    NodeColumn,
    channel_dim,
    distinct_nodes,
    holds_values,
    is_record,
    item_columns,
    key_columns,
    length_of,
    number_dtype,
    plain_items,
    varying_dims,
)
from loaderlens.text.structures import type_family

MAX_CODE = 4000
_MAX_SPELLED_OUT = 4
_IMPORTS = {
    "np.": "import numpy as np",
    "torch.": "import torch",
    "pad_sequence(": "from torch.nn.utils.rnn import pad_sequence",
    "default_collate(": "from torch.utils.data import default_collate",
}


def write_collate_fix(samples: Sequence[Node], settings: CollateSettings) -> CollateFix | None:
    """None if nothing needs mending, or if the mending is not mechanical."""
    if not samples or any(node.kind in ("none", "cut") for node in samples):
        return None
    writer = _Writer(settings)
    body = writer.paired("", dict(enumerate(distinct_nodes(samples))))
    if body == _each("s") and samples[0].kind != "tensor":
        return None  # handing the samples back mends nothing
    if body is None or not writer.writable or len(body) > MAX_CODE:
        return None
    imports = "\n".join(line for use, line in _IMPORTS.items() if use in body)
    function = "def collate_fn(samples):\n" + textwrap.indent(f"return {body}", "    ")
    return CollateFix(f"{imports}\n\n{function}".lstrip(), tuple(writer.fields))


def cast_dtype(nodes: Iterable[Node], default_dtype: str) -> str | None:
    """The one dtype to ask for: torch's default in place of a float64 that nobody chose."""
    numbers = [item for node in nodes for item in plain_items(node) or [node]]
    chosen = all(node.kind == "tensor" for node in numbers)
    names = [number_dtype(node) for node in numbers if node.kind != "sequence"]
    if not chosen or len(set(names)) > 1:
        names = [default_dtype if name == "float64" else name for name in names]
    if all(node.kind == "scalar" for node in numbers):
        names = ["int64" if name == "uint64" else name for name in names]
    return common_dtype(names or ["int64"])


def rectangle(node: Node) -> tuple[int, ...] | None:
    """The shape of a value that can become one dense tensor."""
    if node.kind == "sequence":
        if length_of(node) == VARIES or (node.children and not plain_items(node)):
            return None
        inner = set(map(rectangle, node.children)) or {()}
        shape = inner.pop()
        return None if inner or shape is None else (length_of(node), *shape)
    dense = not {"sparse", "nested"} & set(node.traits)
    return (node.shape or ()) if dense and number_dtype(node) else None


def _each(expression: str) -> str:
    return f"[{expression} for s in samples]"


def _by_default(path: str) -> str:
    return f"default_collate({_each('s' + path)})"


def _block(opening: str, lines: list[str], closing: str) -> str:
    return f"{opening}\n" + textwrap.indent(",\n".join(lines), "    ") + f",\n{closing}"


class _Writer:
    """Each method returns an expression over `samples`, or None for a field that is sound."""

    def __init__(self, settings: CollateSettings) -> None:
        self.settings = settings
        self.fields: list[str] = []  # those that were mended
        self.lengths: dict[str, str] = {}  # for each padded field, the code for its lengths
        self.writable = True  # false once a key turns up that code cannot spell

    def paired(self, path: str, column: NodeColumn) -> str | None:
        """For a place that has no room for a field of lengths beside it."""
        code = self.field(path, column)
        if code and path in self.lengths:
            return _block("(", [code, self.lengths[path]], ")")
        return code

    def field(self, path: str, column: NodeColumn) -> str | None:
        nodes = list(column.values())
        first, families = nodes[0], {type_family(node) for node in nodes}
        if first.type_name in self.settings.registered or families in ({"text"}, {"cut"}):
            return None
        if families == {"mapping"} or (len(families) == 1 and "dataclass" in first.traits):
            return self.by_key(path, column)
        same_length = families == {"sequence"} and len(set(map(length_of, nodes))) == 1
        if same_length and is_record(first, path):
            return self.by_position(path, column)
        if same_length and not holds_values(first, path):
            inner = _Writer(self.settings)
            if not any(inner.field(path + s, c) for s, c in item_columns(column, path).items()):
                return None
        code = self.leaf(path, nodes)
        if code:
            self.fields.append(path)
        return code

    def by_key(self, path: str, column: NodeColumn) -> str | None:
        first = next(iter(column.values()))
        # Keys by the code that collates them, in which `[key]` stands for their own step.
        groups: dict[str, list[str]] = {}
        lines: dict[str, str] = {}
        columns = key_columns(column)
        own_keys = {self.key(step, first) for step in columns}
        for step, found in columns.items():
            key, inner = self.key(step, first), path + step
            if len(found) == len(column):
                code = self.field(inner, found) or _by_default(inner)
            else:
                code = _each(f"s{path}.get({key})")
                self.fields.append(inner)
            lines[key] = code
            groups.setdefault(code.replace(f"s{inner}", f"s{path}[key]"), []).append(key)
            lengths_key = repr(key.strip("'") + "_lengths")
            if inner in self.lengths and lengths_key not in own_keys:
                lines[lengths_key] = self.lengths[inner]
        sound = _by_default(path + "[key]")
        spelled_out = _block("{", [f"{key}: {code}" for key, code in lines.items()], "}")
        if first.kind != "mapping":
            self.fields.append(path)
            return spelled_out
        if set(groups) <= {sound}:
            return None
        # Many keys that are treated alike become one comprehension over all the others.
        common = max(groups, key=lambda code: len(groups[code]))
        if "truncated" in first.traits:
            common = sound  # for the keys that are not on record
        elif len(groups[common]) <= _MAX_SPELLED_OUT or "\n" in common:
            return spelled_out
        special = [key for code, keys in groups.items() if code != common for key in keys]
        rest = f"key: {common}\nfor key in samples[0]{path}"
        rest += f"\nif key not in [{', '.join(special)}]" if special else ""
        rest = "{\n" + textwrap.indent(rest, "    ") + "\n}"
        own = [f"{key}: {code}" for key, code in lines.items() if key not in groups.get(common, ())]
        return _block("{", [*own, f"**{rest}"], "}") if own else rest

    def key(self, step: str, parent: Node) -> str:
        if parent.kind != "mapping" and step[1:].isidentifier():
            return repr(step[1:])
        try:
            ast.literal_eval(step[1:-1])
        except (ValueError, SyntaxError, TypeError):
            self.writable = False
        return step[1:-1]

    def by_position(self, path: str, column: NodeColumn) -> str | None:
        named = next(iter(column.values())).kind == "namedtuple"
        write = self.paired if named else self.field
        codes = {
            path + s: write(path + s, found) for s, found in item_columns(column, path).items()
        }
        if not any(codes.values()):
            return None
        lines = [code or _by_default(inner) for inner, code in codes.items()]
        if named:
            return _block(f"type(samples[0]{path})(", lines, ")")
        lines += [self.lengths[inner] for inner in codes if inner in self.lengths]
        return _block("(", lines, ")")

    def leaf(self, path: str, nodes: list[Node]) -> str | None:
        value = f"s{path}"
        if all("image" in node.traits for node in nodes):
            item = f'torch.from_numpy(np.array({value}.convert("RGB"))).permute(2, 0, 1) / 255'
            one_size = len({(node.shape or ())[:2] for node in nodes}) == 1
            return f"torch.stack({_each(item)})" if one_size else _each(item)
        shapes = [shape for shape in map(rectangle, nodes) if shape is not None]
        dtype = cast_dtype(nodes, self.settings.default_dtype)
        if len(shapes) < len(nodes) or dtype is None or len({node.device for node in nodes}) > 1:
            arrays = all(node.kind == "array" for node in nodes)
            return _each(f"{value}.tolist()" if arrays else value)
        kinds: set[str] = {node.kind for node in nodes}
        dims = varying_dims(shapes)
        cast = {number_dtype(node) for node in nodes} != {dtype}
        detach = self.settings.in_worker and any("requires_grad" in node.traits for node in nodes)
        refused = any(array_fault(node) for node in nodes)
        if dims == [] and len(kinds) == 1 and not (cast or detach or refused):
            return None
        if dims == [] and kinds <= {"scalar", "sequence"}:
            item = f"int({value})" if any(node.dtype == "uint64" for node in nodes) else value
            return f"torch.tensor({_each(item)}, dtype=torch.{dtype})"
        item = value
        if refused and kinds == {"array"}:
            item = f'torch.from_numpy({value}.astype("{dtype}"))'
        elif refused:
            copied = f'{value}.astype("{dtype}") if isinstance({value}, np.ndarray) else {value}'
            item = f"torch.as_tensor({copied}, dtype=torch.{dtype})"
        elif cast or kinds != {"tensor"}:
            item = f"torch.as_tensor({value}, dtype=torch.{dtype})"
        return self.joined(path, f"{item}.detach()" if detach else item, shapes, kinds)

    def joined(self, path: str, item: str, shapes: list[tuple[int, ...]], kinds: set[str]) -> str:
        """Stack, pad or list the tensors that the code `item` makes of each sample."""
        dims, channels = varying_dims(shapes), channel_dim(shapes)
        if channels is not None:
            item += "[:3].expand(3, -1, -1)" if channels == 0 else "[..., :3].expand(-1, -1, 3)"
        if dims == [] or channels is not None:
            return f"torch.stack({_each(item)})"
        if dims is None and len({tuple(n for n in shape if n != 1) for shape in shapes}) == 1:
            plainest = min(shapes, key=len)
            return f"torch.stack({_each(f'{item}.reshape({list(plainest)})')})"
        if dims is None or len(dims) > 1:
            return _each(item)
        dim = dims[0]
        size = f"np.shape(s{path})[{dim}]" if "sequence" in kinds else f"s{path}.shape[{dim}]"
        self.lengths[path] = f"torch.tensor({_each(size if dim else f'len(s{path})')})"
        if dim == 0:
            return f"pad_sequence({_each(item)}, batch_first=True)"
        moved = _each(f"{item}.movedim({dim}, 0)")
        return f"pad_sequence({moved}, batch_first=True).movedim(1, {dim + 1})"
