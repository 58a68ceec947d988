"""Writing LLVM IR as text, with Python's operators.

Each pure instruction goes into the innermost loop that its operands vary in, and is written only
once there. That is all the optimising we need, so LLVM's own slow passes never run.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

from nodegrad.engine.primitives import Arithmetic

REAL, INT, BOOL, POINTER = "double", "i64", "i1", "ptr"


def type_name(kind: str, width: int) -> str:
    return kind if width == 1 else f"<{width} x {kind}>"


class Scope:
    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.lines: list[str] = []
        self.known: dict[str, Register] = {}


class Module:
    """Functions by their text, so that equal ones are compiled once."""

    def __init__(self) -> None:
        self.functions: dict[tuple[str, str], str] = {}
        self.declarations: dict[str, str] = {}

    def text(self) -> str:
        definitions = (
            f"define {head.format(name)} nounwind {{\n{body}\n}}"
            for (head, body), name in self.functions.items()
        )
        return "\n".join([*self.declarations.values(), *definitions])


class Function(Arithmetic):
    """A function being written. It is an `m` too, so optimizers' rules can run on it."""

    def __init__(self, module: Module, *kinds: str, width: int = 1) -> None:
        self.module = module
        self.top = self.scope = Scope(0)
        self.count = 0
        self.block = "entry"
        self.arguments = [self.fresh(kind, width, self.top) for kind in kinds]

    def fresh(self, kind: str, width: int, scope: Scope) -> Register:
        self.count += 1
        return Register(self, f"%r{self.count}", kind, width, scope)

    def finish(self, result: Register | None = None, name: str = "") -> str:
        """Enter the function in its module, and return its name."""
        returns = "void" if result is None else result.type
        head = f"{returns} @{{}}({', '.join(map(str, self.arguments))})"
        body = "\n".join(["entry:", *self.top.lines, f"ret {'void' if result is None else result}"])
        return self.module.functions.setdefault(
            (head, body), name or f"f{len(self.module.functions)}"
        )

    def pure(self, text: str, kind: str, width: int, *operands: Register) -> Register:
        scope = self.top
        for operand in operands:
            if operand.scope.depth > scope.depth:
                scope = operand.scope
        if text not in scope.known:
            scope.known[text] = self.fresh(kind, width, scope)
            scope.lines.append(f"{scope.known[text].name} = {text}")
        return scope.known[text]

    def here(self, text: str, kind: str, width: int = 1) -> Register:
        """An instruction that must stay where it is, such as a load."""
        result = self.fresh(kind, width, self.scope)
        self.scope.lines.append(f"{result.name} = {text}")
        return result

    def widen(self, x: Any, kind: str, width: int) -> Register:
        """A number or a register, as a register of this width."""
        if not isinstance(x, Register):
            literal = f"0x{struct.pack('>d', x).hex()}" if kind == REAL else str(int(x))
            name = literal if width == 1 else f"splat ({kind} {literal})"
            return Register(self, name, kind, width, self.top)
        if x.width == width:
            return x
        first = self.pure(
            f"insertelement {type_name(x.kind, width)} poison, {x}, i32 0", x.kind, width, x
        )
        return self.shuffle(first, first, [0] * width)

    def alike(self, *xs: Any, width: int = 1) -> list[Register]:
        kind = REAL
        for x in xs:
            if isinstance(x, Register):
                kind, width = x.kind, max(width, x.width)
        return [self.widen(x, kind, width) for x in xs]

    def shuffle(self, a: Register, b: Register, picks: Sequence[int]) -> Register:
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {k}' for k in picks)}>"
        return self.pure(f"shufflevector {a}, {b}, {mask}", a.kind, len(picks), a, b)

    def unzip(self, a: Register, b: Register) -> tuple[Register, Register]:
        """The even lanes of both vectors, and the odd ones."""
        return self.shuffle(a, b, range(0, 2 * a.width, 2)), self.shuffle(
            a, b, range(1, 2 * a.width, 2)
        )

    def vector(self, xs: Sequence[Register]) -> Register:
        if len(xs) == 1:
            return xs[0]
        result = Register(self, "poison", xs[0].kind, len(xs), self.top)
        for k, x in enumerate(xs):
            result = self.pure(f"insertelement {result}, {x}, i32 {k}", x.kind, len(xs), result, x)
        return result

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        if not isinstance(condition, Register):
            return a if condition else b
        a, b = self.alike(a, b, width=condition.width)
        return self.pure(f"select {condition}, {a}, {b}", a.kind, a.width, condition, a, b)

    def function(self, name: str, *xs: Any, declare: bool = True) -> Register:
        """Call a pure function whose operands and result are of one type."""
        operands = self.alike(*xs)
        first = operands[0]
        if name.startswith("llvm."):
            name += ".f64" if first.width == 1 else f".v{first.width}f64"
        if declare:
            types = ", ".join([first.type] * len(xs))
            self.module.declarations[name] = f"declare {first.type} @{name}({types}) nounwind"
        text = f"call {first.type} @{name}({', '.join(map(str, operands))})"
        return self.pure(text, first.kind, first.width, *operands)

    def libm(self, name: str, *xs: Any) -> Register:
        """The C library's function, a lane at a time."""
        operands = self.alike(*xs)
        lanes = zip(*(x.lanes() for x in operands), strict=True)
        return self.vector([self.function(name, *lane) for lane in lanes])

    def sqrt(self, x: Any) -> Register:
        return self.function("llvm.sqrt", x)

    def pow(self, x: Any, y: Any) -> Register:
        return self.libm("pow", x, y)

    def least(self, a: Any, b: Any) -> Any:
        return self.where(a > b, b, a)

    def call(self, name: str, *xs: Any) -> None:
        arguments = (x if isinstance(x, Register) else f"i64 {x}" for x in xs)
        self.scope.lines.append(f"call void @{name}({', '.join(map(str, arguments))})")

    def switch(self, index: Register, cases: Sequence[Callable[[], object]]) -> None:
        """Run case number `index`. A case hands nothing on, except through memory."""
        outer, label = self.scope, self.fresh(INT, 1, self.top).name[1:]
        jumps = " ".join(f"i64 {k}, label %{label}.{k}" for k in range(len(cases)))
        lines = [f"switch {index}, label %{label}.end [{jumps}]"]
        for k, case in enumerate(cases):
            self.scope = Scope(outer.depth + 1)
            case()
            lines += [f"{label}.{k}:", *self.scope.lines, f"br label %{label}.end"]
        outer.lines += [*lines, f"{label}.end:"]
        self.scope, self.block = outer, f"{label}.end"

    def loop(
        self,
        start: Any,
        stop: Any,
        step: int,
        body: Callable[..., Any],
        carried: Sequence[Register] = (),
        unless: Callable[..., Register] | None = None,
    ) -> list[Register]:
        """`for i in range(start, stop, step): carried = body(i, *carried)`. Returns i and carried.

        The loop also ends before any turn at which `unless(*carried)` holds.
        """
        outer, label, before = self.scope, f"loop{self.count}", self.block
        inner = self.scope = Scope(outer.depth + 1)
        initial = [self.widen(start, INT, 1), *carried]
        index, *state = current = [self.fresh(x.kind, x.width, inner) for x in initial]
        goes_on = index < stop
        if unless:
            goes_on = self.where(unless(*state), self.widen(0, BOOL, 1), goes_on)
        inner.lines += [f"br {goes_on}, label %{label}.body, label %{label}.end", f"{label}.body:"]
        self.block = f"{label}.body"
        results = body(index, *state)
        updated = [index + step, *(results if carried else ())]
        phis = [
            f"{x.name} = phi {x.type} [{first.name}, %{before}], [{then.name}, %{self.block}]"
            for x, first, then in zip(current, initial, updated, strict=True)
        ]
        jump = f"br label %{label}"
        outer.lines += [jump, f"{label}:", *phis, *inner.lines, jump, f"{label}.end:"]
        self.scope, self.block = outer, f"{label}.end"
        return [Register(self, x.name, x.kind, x.width, outer) for x in current]


def _binary(real: str, whole: str, reflected: bool = False, gives: str = "") -> Callable[..., Any]:
    def method(self: Register, other: Any) -> Register:
        a, b = self.code.alike(*((other, self) if reflected else (self, other)))
        text = f"{real if a.kind == REAL else whole} {a}, {b.name}"
        return self.code.pure(text, gives or a.kind, a.width, a, b)

    return method


class Register:
    """A value in the function being written: a number, a vector of them, or a pointer."""

    __slots__ = ("code", "kind", "name", "scope", "type", "width")

    def __init__(self, code: Function, name: str, kind: str, width: int, scope: Scope) -> None:
        self.code, self.name, self.kind, self.width, self.scope = code, name, kind, width, scope
        self.type = type_name(kind, width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", reflected=True)
    __floordiv__, __mod__ = _binary("", "sdiv"), _binary("", "srem")
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "lshr")
    __lt__ = _binary("fcmp olt", "icmp slt", gives=BOOL)
    __le__ = _binary("fcmp ole", "icmp sle", gives=BOOL)
    __gt__ = _binary("fcmp ogt", "icmp sgt", gives=BOOL)
    __ge__ = _binary("fcmp oge", "icmp sge", gives=BOOL)
    __eq__ = _binary("fcmp oeq", "icmp eq", gives=BOOL)
    __ne__ = _binary("fcmp une", "icmp ne", gives=BOOL)

    def __bool__(self) -> bool:
        raise TypeError("it branches on a number; choose with m.where")

    def __neg__(self) -> Register:
        return self.code.pure(f"fneg {self}", REAL, self.width, self)

    def __abs__(self) -> Register:
        return self.code.function("llvm.fabs", self)

    def cast(self, how: str, kind: str) -> Register:
        return self.code.pure(
            f"{how} {self} to {type_name(kind, self.width)}", kind, self.width, self
        )

    def lanes(self) -> list[Register]:
        if self.width == 1:
            return [self]
        return [
            self.code.pure(f"extractelement {self}, i32 {k}", self.kind, 1, self)
            for k in range(self.width)
        ]

    # For pointers. Offsets count elements.

    def at(self, offset: Any, kind: str = REAL) -> Register:
        offset = self.code.widen(offset, INT, 1)
        return self.code.pure(f"getelementptr {kind}, {self}, {offset}", POINTER, 1, self, offset)

    def load(self, offset: Any, width: int = 1, kind: str = REAL) -> Register:
        address = self.at(offset, kind)
        return self.code.here(f"load {type_name(kind, width)}, {address}, align 4", kind, width)

    def index(self, offset: Any) -> Register:
        """An entry of a table of 32-bit offsets."""
        return self.load(offset, kind="i32").cast("zext", INT)

    def store(self, offset: Any, x: Register) -> None:
        address = self.at(offset)
        self.code.scope.lines.append(f"store {x}, {address}, align 8")
