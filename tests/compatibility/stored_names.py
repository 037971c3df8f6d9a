"""What a msgspec type stores, in terms that do not depend on any Python name."""

import msgspec
from msgspec import inspect as types

REQUIRED = "required"


def stored_names(annotation, root):
    """For each JSON path, the forms that it accepts, and its default or `REQUIRED`."""
    found = {}
    _walk(types.type_info(annotation), root, found, {})
    return {path: sorted(forms) for path, forms in found.items() if forms}


def _walk(info, path, found, ancestors):
    forms = found.setdefault(path, set())
    match info:
        case types.UnionType():
            for member in info.types:
                _walk(member, path, found, ancestors)
        case types.StructType():
            _walk_struct(info, path, found, ancestors)
        case types.LiteralType():
            forms.update(map(_json, info.values))
        case types.EnumType():
            forms.update(_json(member.value) for member in info.cls)
        case types.TupleType():
            forms.add(f"array of {len(info.item_types)}")
            for number, item in enumerate(info.item_types):
                _walk(item, f"{path}[{number}]", found, ancestors)
        case types.CollectionType():
            forms.add("array")
            _walk(info.item_type, f"{path}[]", found, ancestors)
        case types.DictType():
            forms.add("mapping")
            _walk(info.value_type, f"{path}[]", found, ancestors)
        case _:
            forms.add(type(info).__name__.removesuffix("Type").lower())


def _walk_struct(info, path, found, ancestors):
    if info.cls in ancestors:
        found[path].add(f"as {ancestors[info.cls]}")
        return
    if info.tag is not None:
        path = f"{path}<{info.tag_field}={info.tag}>"
    found.setdefault(path, set()).add("array of fields" if info.array_like else "object")
    for field in info.fields:
        place = f"{path}.{field.encode_name}"
        _walk(field.type, place, found, ancestors | {info.cls: path})
        found[place].add(_default(field))


def _default(field):
    """A default is part of the format, since a value that equals it may be left out."""
    if field.required:
        return REQUIRED
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return "optional" if isinstance(value, msgspec.Struct) else f"default {_json(value)}"


def _json(value):
    return msgspec.json.encode(value).decode()
