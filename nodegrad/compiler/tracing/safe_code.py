"""What code may do and call if it is to be compiled unasked. All that is not listed is in doubt.

Safe code computes from its arguments and from what it can see, and cannot tell a stand-in from a
number without the recording's noticing.
"""

from __future__ import annotations

import builtins
import dis
import functools
import itertools
import math
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np

from nodegrad.arrays.ufuncs import on_elements
from nodegrad.engine import Value
from nodegrad.engine.op_function import FUNCTIONS

# Instructions that compute, loop, call, build containers and assign to locals or items.
_INSTRUCTION = re.compile(
    r"LOAD_(?!BUILD_CLASS)|(STORE|DELETE)_(FAST|SUBSCR|SLICE)|(BI|U)NARY_|COMPARE_OP|CONTAINS_OP|"
    r"TO_BOOL|BUILD_|LIST_|SET_|MAP_ADD|DICT_|(PRE)?CALL|KW_NAMES|PUSH_NULL|POP_|JUMP|FOR_ITER|GET_|"
    r"END_|RETURN_|RESUME|YIELD_|SEND|CLEANUP_|COPY|SWAP|NOP|NOT_TAKEN|EXTENDED_ARG|MAKE_|UNPACK_|"
    r"FORMAT_|CONVERT_|RAISE_|RERAISE|BEFORE_WITH|WITH_EXCEPT_START"
)
_DOES = {
    "STORE_ATTR": "keeps state of its own in an attribute",
    "STORE_GLOBAL": "keeps state of its own in a global",
    "STORE_DEREF": "keeps state of its own in a closure",
    "IS_OP": "tests identity",
    "PUSH_EXC_INFO": "handles exceptions",
    "IMPORT_NAME": "imports a module",
}
_CALLS = {
    builtins: "abs all any bool callable dict divmod enumerate filter float int isinstance iter "
    "len list map max min next pow range reversed round slice sorted str sum super tuple zip",
    functools: "partial reduce",
    itertools: "accumulate chain combinations islice pairwise product repeat starmap zip_longest",
    math: " ".join(name for name in vars(math) if name[0] != "_"),
    operator: "add getitem itemgetter matmul mul neg pow sub truediv",
    np: "append arange array asarray atleast_1d atleast_2d clip column_stack concatenate convolve "
    "cumsum diag diff dot einsum expand_dims eye flip float64 full hstack inner linspace max mean "
    "min ndarray ndim ones ones_like outer polyval prod ravel repeat reshape roll shape size split "
    "squeeze stack std sum tensordot tile transpose var vstack where zeros zeros_like "
    "average interp median select sort trace tril triu",
    np.linalg: "cholesky det inv norm slogdet solve",
}
_SAFE_CALLS = {id(getattr(home, name)) for home, names in _CALLS.items() for name in names.split()}
_OURS: tuple[str, ...] = ("nodegrad.engine", "nodegrad.graph", "nodegrad.arrays")
_OURS += ("nodegrad.derivatives", "nodegrad.nn.losses")

# Of all that numbers, arrays and nodes have, only these mean the same while recording.
_SAFE_ATTRIBUTES = {
    *FUNCTIONS, "T", "__call__", "conjugate", "copy", "cumsum", "detach", "dot", "flat", "flatten",
    "item", "label", "max", "mean", "min", "ndim", "prod", "ravel", "repeat", "reshape", "shape",
    "size", "squeeze", "std", "sum", "swapaxes", "take", "tolist", "transpose", "var",
}  # fmt: skip
_TELLING = {name for kind in (np.ndarray, np.float64, int, Value) for name in dir(kind)}


def is_safe_to_call(thing: Any) -> bool:
    """For a function or a class that is not the user's."""
    if isinstance(thing, np.ufunc):
        is_known = getattr(np, thing.__name__, None) is thing or on_elements(thing) is not None
        return is_known and thing is not np.reciprocal  # which truncates whole numbers
    is_error = isinstance(thing, type) and issubclass(thing, Exception)
    module, name = str(getattr(thing, "__module__", "")), getattr(thing, "__name__", "")
    is_ours = module.startswith("nodegrad." if name in ("__call__", "parameters") else _OURS)
    return is_error or is_ours or id(thing) in _SAFE_CALLS


@dataclass
class Mentions:
    """The names in a function's code, and the first thing that it does which is not known safe."""

    globals: set[str] = field(default_factory=set)
    of_self: set[str] = field(default_factory=set)  # attributes that are read from `self` alone
    of_others: set[str] = field(default_factory=set)  # any other attribute, and any string
    telling: list[tuple[str, str]] = field(default_factory=list)  # with the global that has it
    may_call: set[str] = field(default_factory=set)  # all but what is only looked into
    assigns_items: bool = False
    doubt: str = ""


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    found = Mentions()
    for inner in _with_inner(code):
        found.of_others.update(x for x in inner.co_consts if isinstance(x, str))
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for before, step, after in zip(steps, steps[1:], [*steps[2:], steps[0]], strict=False):
            _note_names(found, before, step)
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD"):
                is_read = after.opname in ("LOAD_ATTR", "LOAD_METHOD") or _is_tested(inner, after)
                found.may_call.update([] if is_read else [step.argval])
            if not _is_safe(inner, before, step, after):
                found.doubt = found.doubt or _DOES.get(step.opname, f"uses Python's {step.opname}")
    return found


def _is_tested(code: CodeType, after: dis.Instruction) -> bool:
    """Whether what has just been loaded is the last argument of an `isinstance`."""
    ends_arguments = after.opname in ("PRECALL", "CALL") and after.arg == 2
    return ends_arguments and "isinstance" in code.co_names


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _note_names(found: Mentions, before: dis.Instruction, step: dis.Instruction) -> None:
    name, owner = step.argval, before.argval
    owner = owner[-1] if type(owner) is tuple and owner else owner  # Python 3.13 loads two at once
    found.assigns_items |= step.opname in ("STORE_SUBSCR", "STORE_SLICE")
    if step.opname.endswith("_GLOBAL"):
        found.globals.add(name)
    elif step.opcode in dis.hasname:
        is_of_self = owner == "self" and re.search("FAST|DEREF", before.opname)
        (found.of_self if is_of_self else found.of_others).add(name)
        is_telling = name.startswith("__") or (name in _TELLING and not is_of_self)
        if is_telling and name not in _SAFE_ATTRIBUTES:
            found.telling.append((owner if before.opname == "LOAD_GLOBAL" else "", name))


def _is_safe(code: CodeType, before: Any, step: dis.Instruction, after: dis.Instruction) -> bool:
    allowed: dict[str, bool] = {
        "STORE_ATTR": step.argval == "label",
        "STORE_DEREF": step.argval in code.co_cellvars,  # its own variable, which a lambda uses
        "IS_OP": before.opname == "LOAD_CONST" and before.argval is None,
        "PUSH_EXC_INFO": after.opname == "WITH_EXCEPT_START",
    }
    return allowed.get(step.opname, bool(_INSTRUCTION.match(step.opname)))
