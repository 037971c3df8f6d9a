"""What the user's fetching code does to its attributes, read from bytecode without running it.

Two snapshots show that a number changed. Only the code tells a counter (``self.n += 1``) from a
scratch value (``self.last = index``), or a generator that is seeded for each sample from one that
is not.
"""

import dis
import sys
import types
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from loaderlens.model.caching import cached
from loaderlens.record.state.statements import PLUMBING, statements
from loaderlens.values.frames.evaluate import is_library_file

_ENTRY_POINTS = {"__getitem__", "__getitems__", "__iter__", "__next__", "__call__", "forward"}
_LONGEST_CODE = 20_000
_LOADS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "LOAD_GLOBAL", "LOAD_DEREF"}
_ITEM_STORES = {"STORE_SUBSCR", "STORE_SLICE"}
_EMPTYING = {"pop", "popleft", "popitem", "clear", "fill", "fill_", "zero_", "copy_"}
_GROWING = {"append", "extend", "insert", "update", "remove", "sort", "reverse", "copyto"}
_SEEDING = {"set_state", "setstate", "set_rng_state", "set_random_state"}
SHUFFLING = frozenset({"shuffle", "permutation", "permuted", "randperm"})


@dataclass
class CodeFacts:
    """Attributes and globals by their bare name, whichever object they belong to.

    `seeds` and `writes` say whether the code seeds any generator, or changes anything in place.
    `reads_seed` says whether it reads the `seed` of a local variable, as in ``info.seed``.
    """

    added_to: set[str] = field(default_factory=set)
    reset: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)
    global_names: set[str] = field(default_factory=set)
    calls: set[tuple[str, str]] = field(default_factory=set)  # a name, and an attribute of it
    seeds: bool = False
    writes: bool = False
    reads_seed: bool = False

    def add(self, other: "CodeFacts") -> None:
        for name, found in vars(other).items():
            vars(self)[name] |= found

    def methods_of(self, name: str) -> set[str]:
        return {method for owner, method in self.calls if owner == name}


@cached
def is_library(module_name: str | None) -> bool:
    """Whether a module is part of Python or of an installed package, and so not the user's."""
    package = str(module_name).partition(".")[0]
    if package in ("__main__", "__mp_main__", "loaderlens"):
        return False
    module = sys.modules.get(str(module_name))
    path = str(vars(module).get("__file__")) if isinstance(module, types.ModuleType) else ""
    return (
        is_library_file(path) or package in sys.stdlib_module_names or package in ("torch", "numpy")
    )


@cached
def _own_methods(cls: type) -> dict[str, list[types.FunctionType]]:
    methods: dict[str, list[types.FunctionType]] = {}
    for base in cls.__mro__:
        if not is_library(base.__module__):
            for name, member in vars(base).items():
                if function := _function_behind(member):
                    methods.setdefault(name, []).append(function)
    return methods


@cached
def has_library_base(cls: type) -> bool:
    """Whether a library's code may be at work in a class. torch's dataset bases have none."""
    empty = ("builtins", "typing", "abc", "collections.abc", "torch.utils.data.dataset")
    return any(base.__module__ not in empty and is_library(base.__module__) for base in cls.__mro__)


def fetching_methods(cls: type, called: set[str]) -> list[types.FunctionType]:
    """The user's methods of a class that fetching can reach, given the names `called` so far."""
    methods = dict(_own_methods(cls))
    waiting = sorted((_ENTRY_POINTS | called) & methods.keys()) if methods else []
    if has_library_base(cls) and not _ENTRY_POINTS & methods.keys():
        # The base class calls the user's methods, under names that are not known here.
        waiting = [name for name in methods if not name.startswith(("__", "set_"))]
    reached: list[types.FunctionType] = []
    while waiting:
        for function in methods.pop(waiting.pop(), ()):
            reached.append(function)
            waiting += sorted(read_code(function.__code__).used & methods.keys())
    return reached


def _function_behind(member: Any) -> types.FunctionType | None:
    """The function inside a property, a static or class method, or a few decorators."""
    for _ in range(8):
        cls = type(member)
        if cls in (staticmethod, classmethod):
            member = member.__func__
        elif cls is property:
            member = member.fget
        elif cls is types.FunctionType or cls.__module__ == "functools":
            held = getattr(member, "__dict__", {})
            inner = held.get("__wrapped__", None if cls is types.FunctionType else held.get("func"))
            if inner is None:
                break
            member = inner
    return member if type(member) is types.FunctionType else None


@cached
def read_code(code: types.CodeType) -> CodeFacts:
    """The facts of one function, and of those defined inside it. Do not change the result."""
    facts = CodeFacts()
    if len(code.co_code) > _LONGEST_CODE:
        return facts
    steps = list(dis.get_instructions(code))
    for previous, step in pairwise(step for step in steps if step.opname not in PLUMBING):
        if step.opname in _LOADS:
            _note_load(facts, step, previous)
        elif step.opname == "BINARY_OP" and step.argrepr.endswith("="):
            facts.writes = True
    for last, operands in statements(steps):
        _note_statement(facts, last, operands)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            facts.add(read_code(constant))
        elif isinstance(constant, tuple) and ("out" in constant or "inplace" in constant):
            facts.writes = True
    return facts


def _note_load(facts: CodeFacts, step: dis.Instruction, previous: dis.Instruction) -> None:
    name: str = step.argval
    facts.used.add(name)
    local = previous.opname.startswith("LOAD_FAST") and previous.argval != "self"
    # dis notes in `argrepr` that a method is loaded for a call.
    facts.reads_seed |= local and (step.opname, step.argrepr) == ("LOAD_ATTR", "seed")
    if step.opname == "LOAD_GLOBAL":
        facts.global_names.add(name)
    elif step.opname != "LOAD_DEREF" and previous.opname in _LOADS:
        facts.calls.add((previous.argval, name))
        if name in _EMPTYING:
            facts.reset.add(previous.argval)
    in_place = name.endswith("_") and not name.endswith("__")
    facts.writes |= in_place or name in _EMPTYING or name in _GROWING


def _note_statement(facts: CodeFacts, last: dis.Instruction, steps: list[dis.Instruction]) -> None:
    loaded = [step.argval for step in steps if step.opname in _LOADS]
    operators = [step.argrepr for step in steps if step.opname == "BINARY_OP"]
    augmented = bool(steps) and steps[-1].opname == "BINARY_OP" and operators[-1].endswith("=")
    adds = augmented and operators[-1] in ("+=", "-=")
    if last.opname in ("STORE_ATTR", "STORE_GLOBAL"):
        if adds or ("+" in operators and last.argval in loaded):
            facts.added_to.add(last.argval)
        elif not augmented:
            facts.reset.add(last.argval)
            facts.seeds |= last.argval == "state"  # numpy's bit_generator.state = ...
    elif last.opname in _ITEM_STORES:
        facts.writes = True
        if adds:
            facts.added_to.update(_subject(steps))
        elif not augmented and (whole := _wholly_assigned(steps)):
            facts.reset.add(whole)
        elif "+" in operators:
            facts.added_to.update(name for name in loaded if loaded.count(name) > 1)
    elif last.opname == "DELETE_SUBSCR":
        facts.writes = True
        facts.reset.update(_subject(steps))
    elif last.opname == "POP_TOP":
        # Called for its effect: random.seed(n), torch.manual_seed(n), seed_everything(n).
        called = _subject(steps)
        facts.seeds |= any("seed" in name or name in _SEEDING for name in called)


def _wholly_assigned(steps: list[dis.Instruction]) -> str | None:
    """The name in ``name[:] = ...``."""
    for place, step in enumerate(reversed(steps)):
        if step.opname in _LOADS:
            return str(step.argval) if place else None
        everything = step.opname == "LOAD_CONST" and step.argval in (None, ..., slice(None))
        if not everything and step.opname != "BUILD_SLICE":
            break
    return None


def _subject(steps: list[dis.Instruction]) -> list[str]:
    """The end of a statement's first dotted name, if any: ``counts`` in ``self.x.counts[k]``."""
    names: list[str] = []
    for step in steps:
        if step.opname in _LOADS and (not names or step.opname in ("LOAD_ATTR", "LOAD_METHOD")):
            names.append(step.argval)
        elif names:
            break
    return names[-1:]
