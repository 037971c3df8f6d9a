"""What an exception's frames held, as plain data."""

import textwrap
from typing import Literal

from msgspec import Struct

from loaderlens.model.finding import Where
from loaderlens.model.value_summary import ValueSummary

Operation = Literal[
    "name", "attribute", "subscript", "call", "operator", "unpack", "iterate", "raise", "other"
]


class Code(Struct, frozen=True, omit_defaults=True):
    """A statement of the user's, or the header of a block, with one expression marked in it.

    Attributes
    ----------
    label
        The file as the user knows it: ``train.py``, or ``In[3]`` for a cell.
    line, source
        Its first line, and its whole lines as they are in the file. Empty if the file is gone.
    start, end
        Where the marked expression lies in `source`.
    was
        The lines as they are in the file, once a rule has changed `source`.
    """

    file: str
    label: str
    line: int
    source: str = ""
    start: int = 0
    end: int = 0
    was: str = ""

    @property
    def expression(self) -> str:
        return self.source[self.start : self.end]

    @property
    def statement(self) -> str:
        return textwrap.dedent(self.source).strip()

    @property
    def where(self) -> Where:
        """The line on which the marked expression starts."""
        return Where(self.file, self.line + self.source.count("\n", 0, self.start))

    @property
    def place(self) -> str:
        return f"{self.label}, line {self.where.line}"

    def replaced(self, expression: str) -> "Code":
        """The same lines, with `expression` in place of the marked one."""
        source = self.source[: self.start] + expression + self.source[self.end :]
        return self.rewritten(source, self.start + len(expression))

    def rewritten(self, source: str, end: int | None = None) -> "Code":
        """Other lines in the place of these."""
        end = self.end if end is None else end
        was = self.was or self.source
        return Code(self.file, self.label, self.line, source, self.start, end, was)


class Operand(Struct, frozen=True, omit_defaults=True):
    """A direct part of the failing expression. `value` is None where only running it would tell.

    The ``subject`` is what was subscripted, unpacked, iterated or asked for an attribute or
    method. The ``callee`` is what was called. An operator's two sides are ``argument``s.
    """

    role: Literal["subject", "index", "callee", "argument"]
    code: Code
    value: ValueSummary | None = None
    keyword: str = ""


class UserFrame(Struct, frozen=True, omit_defaults=True):
    """One frame of the user's own code. `code` marks the expression that was running.

    Attributes
    ----------
    function, owner
        Such as ``__getitem__``, and the class of its `self`.
    name
        The name, attribute or method that the expression asked for.
    reads
        Each name, attribute and plain subscript of the statement, by its source.
    parameters
        The function's parameters, as they were when it failed.
    """

    code: Code
    function: str
    owner: str = ""
    operation: Operation = "other"
    name: str = ""
    operands: tuple[Operand, ...] = ()
    reads: dict[str, ValueSummary] = {}
    parameters: dict[str, ValueSummary] = {}

    def operand(self, role: str) -> Operand | None:
        return next((operand for operand in self.operands if operand.role == role), None)


class Call(Struct, frozen=True, omit_defaults=True):
    """A module, transform or library function that was running.

    Attributes
    ----------
    sort
        A ``transform`` is any callable object that is no `nn.Module`. torchvision's are mostly
        modules.
    library
        The Python module that defines it, as ``torch.nn.functional``. Empty for the user's own.
    bases
        The names of its class and base classes.
    held_as
        How the call around it holds it: ``conv1``, ``transforms[1]``.
    arguments
        By parameter name, in order, without `self`.
    settings, weights
        Its simple public attributes, such as `in_channels` or `mean`; its own parameters and
        buffers, without their values.
    """

    name: str
    sort: Literal["module", "transform", "function"]
    library: str = ""
    bases: tuple[str, ...] = ()
    held_as: str = ""
    arguments: dict[str, ValueSummary] = {}
    settings: dict[str, ValueSummary] = {}
    weights: dict[str, ValueSummary] = {}

    @property
    def input(self) -> ValueSummary | None:
        return next(iter(self.arguments.values()), None)


class NamedPath(Struct, frozen=True, omit_defaults=True):
    """A path that the error or the failing line named, and what was there.

    Attributes
    ----------
    size
        In bytes, for a file.
    folder
        For a missing path: the deepest folder above it that exists, made absolute.
    near
        For a missing path: existing ones that differ little from it, best first.
    """

    path: str
    found: Literal["file", "folder", "missing"]
    size: int | None = None
    folder: str = ""
    near: tuple[str, ...] = ()


class FailureReading(Struct, frozen=True, omit_defaults=True):
    """An exception with the values at the place where it was raised.

    Attributes
    ----------
    message
        Empty with ``values=False``, since it may quote a sample.
    frames, calls
        Outermost first. A call is listed if it is a module or transform, the library function
        that the user's last line called, or one of `torch.nn.functional`.
    raised_in_library
        Whether Python code of a library was running beneath the user's last frame.
    similar_names
        For a name, attribute or key that does not exist: those like it that do.
    """

    type_name: str
    message: str = ""
    frames: tuple[UserFrame, ...] = ()
    calls: tuple[Call, ...] = ()
    raised_in_library: bool = False
    paths: tuple[NamedPath, ...] = ()
    similar_names: tuple[str, ...] = ()

    @property
    def frame(self) -> UserFrame | None:
        """The user's innermost frame."""
        return self.frames[-1] if self.frames else None

    @property
    def call(self) -> Call | None:
        """The innermost module or transform of a library; failing that, its function."""
        theirs = [call for call in self.calls if call.library and self.raised_in_library]
        objects = [call for call in theirs if call.sort != "function"]
        return (objects or theirs)[-1] if theirs else None
