"""A file that is missing, is none of the data, or cannot be read."""

# Saved paths may be another system's, and are only compared as text.
# ruff: noqa: PTH118, PTH119

import os
import re

from loaderlens.model.failure import Code, NamedPath
from loaderlens.rules.failures.causes.scene import Cause, Scene, value_of
from loaderlens.rules.loop.edits import wrapped

_READ_ERRORS = {
    *("OSError", "UnidentifiedImageError", "EOFError", "UnpicklingError", "BadZipFile"),
    *("JSONDecodeError", "UnicodeDecodeError", "ParserError", "EmptyDataError"),
    *("IsADirectoryError", "PermissionError", "LibsndfileError"),
}
_TESTS_A_PATH = re.compile(r"\b(exists|is_?file|is_?dir)\(")


def image_folder(scene: Scene) -> Cause | None:
    if scene.says("no classes"):
        return Cause(
            "The folder has no subfolders",
            "`ImageFolder` takes each subfolder of its root for a class: `root/cat/1.png`.",
            "Pass the folder above, or move the images into a subfolder for each class. For images "
            "without labels, one subfolder will do.",
        )
    if scene.says("no files"):
        return Cause(
            "A class folder holds no images",
            "`ImageFolder` takes every subfolder for a class, also a hidden one such as "
            "`.ipynb_checkpoints`, and reads only files with the extensions that it lists.",
            "Remove that folder, or check its files' extensions.",
        )
    return None


def bad_file(scene: Scene) -> Cause | None:
    path, frame = scene.around.file, scene.frame
    if frame and scene.operation == "raise" and not scene.in_library:
        test = (scene.around.guard or frame.code).statement
        if _TESTS_A_PATH.search(test) or scene.error == "FileNotFoundError":
            path = next((each for each in scene.reading.paths if each.found == "missing"), path)
            return about_path(scene, path, None) if path and path.found == "missing" else None
    if path is None:
        return None
    given = [each for each in scene.arguments if value_of(each).text == path.path]
    if scene.error in _READ_ERRORS or path.found == "missing" or (given and scene.in_library):
        is_misused = scene.error in ("TypeError", "AttributeError", "KeyError", "ImportError")
        return None if is_misused else about_path(scene, path, given[0].code if given else None)
    return None


def closed_file(scene: Scene) -> Cause | None:
    if not scene.says("closed"):
        return None
    return Cause(
        "The file was closed before it was read",
        "What a `with` block opens is closed at its end, and what was taken from it is only a "
        "handle to the data.",
        "Read the data inside the block, as with `[:]`, or open the file in `__getitem__`.",
    )


def about_path(
    scene: Scene, path: NamedPath, argument: Code | None, lead: str = "", step: str | None = None
) -> Cause:
    """`argument` marks the expression that gave the path."""
    name = os.path.basename(path.path.rstrip("/\\"))
    edits: tuple[Code, ...] = ()
    if path.found == "missing":
        title = f"`{name.strip()}` is not there"
        because, advice, edits = _missing(scene, path, argument)
    elif path.found == "folder" or name.startswith(".") or name in ("Thumbs.db", "desktop.ini"):
        what = "a folder" if path.found == "folder" else "a hidden file"
        title = f"`{name}` is {what}, and no sample"
        because = f"`{path.path}` is {what}. A listing of a folder has all that is in it."
        advice = "Keep only the names that end as your samples do, as `Path.glob('*.png')` does."
    else:
        title = f"`{name}` cannot be read"
        size = f"has {path.size:,} bytes" if path.size else "is empty"
        because = f"`{path.path}` exists and {size}."
        advice = "It is damaged, cut short or of another format. Replace it, or leave it out."
        if scene.extent == "all":
            advice = "Check that this reader, with these arguments, is for files of that format."
    return Cause(title, f"{lead} {because}".strip(), advice, edits, step=step, in_data=not edits)


def _missing(
    scene: Scene, path: NamedPath, argument: Code | None
) -> tuple[str, str, tuple[Code, ...]]:
    text = path.path
    edits: tuple[Code, ...]
    because = f"`{text if text.isprintable() else repr(text)}` does not exist"
    if not path.near:
        because += f": the last folder on its way that does is `{path.folder}`."
        if not os.path.dirname(text):  # noqa: PTH120
            advice = "A bare name is looked for in the working folder. Join it to its own."
        elif scene.extent == "some":
            advice = "Restore the file, or keep only the entries whose files exist."
        else:
            advice = "Compare the path with what that folder holds."
        return because, advice, ()
    near = path.near[0]
    because += f", but `{near}` does."
    # An edit holds for every sample, so it must not break those that load.
    editable = scene.extent != "some"
    name, near_name = os.path.basename(text), os.path.basename(near)
    (stem, suffix), (near_stem, near_suffix) = map(os.path.splitext, (name, near_name))
    if name.strip() == near_name != name:
        edits = (wrapped(argument, "{}.strip()"),) if argument and _is_text(scene, argument) else ()
        return because, "Strip the line ending or the spaces from the name.", edits
    if name == near_stem:
        is_text = argument and editable and _is_text(scene, argument)
        edits = (wrapped(argument, f'{{}} + "{near_suffix}"'),) if argument and is_text else ()
        return because, f"Add `{near_suffix}` to the name.", edits
    if stem == near_stem and suffix != near_suffix:
        edits = _respelt(scene, rf"{re.escape(suffix)}(?=['\"])", near_suffix) if editable else ()
        return because, f"This file ends in `{near_suffix}`, and not in `{suffix}`.", edits
    folders = scene.around.dataset.folders if scene.around.dataset else {}
    for attribute, folder in folders.items():
        if text == folder + near_name:
            edits = _respelt(scene, rf"(?<=self\.{attribute})\s*\+", ' + "/" +')
            return because, "Put a separator between the folder and the name.", edits
        if argument and editable and near.endswith(os.path.join(folder, text).lstrip("./")):
            template = f"{{module}}.path.join(self.{attribute}, {{}})"
            advice = f"Join the name to its folder, `self.{attribute}`."
            return because, advice, scene.using("os", argument, template)
    return because, "Make the path that the code builds agree with that one.", ()


def _is_text(scene: Scene, argument: Code) -> bool:
    """A `Path` has no `strip` and takes no ``+``."""
    values = [value_of(each) for each in scene.arguments if each.code == argument]
    origin = scene.origin(argument)
    values += [origin.value] if origin and origin.value else []
    return "os.path.join(" in argument.expression or any(each.sort == "text" for each in values)


def _respelt(scene: Scene, pattern: str, new: str) -> tuple[Code, ...]:
    """The one statement behind the path that has this text, with `new` in its place."""
    codes = [each.code for each in scene.around.assigned.values()]
    codes += [scene.frame.code] if scene.frame else []
    found = [(code, match) for code in codes for match in re.finditer(pattern, code.source)]
    if len(found) != 1:
        return ()
    code, match = found[0]
    return (Code(code.file, code.label, code.line, code.source, *match.span()).replaced(new),)
