"""Splits bytecode into statements, alike on every version of Python.

Cutting at each store or jump would not do: a conditional expression has jumps of its own, and since
Python 3.12 a comprehension's loop stands in the middle of its statement. So the stack is followed,
with each slot holding the instructions that made its value.
"""

import dis
from collections.abc import Iterator
from dis import Instruction

PLUMBING = {"EXTENDED_ARG", "SWAP", "COPY", "PUSH_NULL", "NOP", "NOT_TAKEN"}
"""Instructions that stand for nothing in the source."""
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_EXITS = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_VALUE", "RETURN_CONST", "RAISE_", "RERAISE")
_EMPTY: frozenset[int] = frozenset()

Stack = list[frozenset[int]]
"""For each slot, the offsets of instructions."""


def statements(steps: list[Instruction]) -> list[tuple[Instruction, list[Instruction]]]:
    """Each store, deletion or unused result of a call, and the instructions behind its operands."""
    # The compiler may repeat the end of a statement in each branch of a conditional expression.
    found: dict[object, tuple[Instruction, dict[object, Instruction]]] = {}
    for last, operands in _consumers(steps):
        _, merged = found.setdefault(_origin(last), (last, {}))
        for step in operands:
            merged.pop(_origin(step), None)
            merged[_origin(step)] = step
    return [(last, list(merged.values())) for last, merged in found.values()]


def _origin(step: Instruction) -> object:
    has_columns = step.positions is not None and step.positions.col_offset is not None
    return (step.opname, step.arg, step.positions) if has_columns else step.offset


def _consumers(steps: list[Instruction]) -> Iterator[tuple[Instruction, list[Instruction]]]:
    by_offset = {step.offset: step for step in steps if step.opname not in PLUMBING}
    at_target: dict[int, Stack] = {}
    stack: Stack = []
    previous = ""
    for step in steps:
        if (jumped := at_target.pop(step.offset, None)) is not None:
            joins = not previous.startswith(_EXITS) and len(jumped) == len(stack)
            stack = [a | b for a, b in zip(jumped, stack, strict=True)] if joins else jumped
        name, effect = step.opname, dis.stack_effect(step.opcode, step.arg, jump=False)
        taken = 1 if name == "STORE_FAST_LOAD_FAST" else max(-effect, 0)
        kept = stack[: max(len(stack) - taken, 0)]
        offsets = _EMPTY.union(*stack[len(kept) :])
        ends = name.startswith(("STORE_", "DELETE_"))
        if ends or name == "POP_TOP":
            operands = [by_offset[offset] for offset in sorted(offsets) if offset in by_offset]
            # `POP_TOP` also drops the left side of ``f() or g()``.
            ends = ends or (_is_call(operands) and not previous.startswith("POP_JUMP"))
        if step.opcode in _JUMPS and step.argval > step.offset:
            change = dis.stack_effect(step.opcode, step.arg, jump=True)
            there = stack[:change] if change < 0 else stack + [_EMPTY] * change
            at_target.setdefault(step.argval, there)
        if ends:
            yield step, operands
            stack = kept + [_EMPTY] * (taken + effect)
        elif name.startswith("POP_JUMP"):
            stack = kept
        elif name == "SWAP" and step.argval <= len(stack):
            stack = kept
            stack[-1], stack[-step.argval] = stack[-step.argval], stack[-1]
        elif name == "COPY" and step.argval <= len(stack):
            stack = [*kept, kept[-step.argval]]
        elif effect > 0:
            stack = kept + [frozenset({step.offset})] * effect
        else:
            stack = [*kept[:-1], offsets.union(*kept[-1:], {step.offset})] if kept else []
        previous = previous if name == "NOT_TAKEN" else name


def _is_call(steps: list[Instruction]) -> bool:
    """Whether a value is what a call returned, and not a loop's iterator over that."""
    makers = [step.opname for step in steps if step.opname.startswith(("CALL", "GET_ITER"))]
    return bool(makers) and makers[-1] != "GET_ITER"
