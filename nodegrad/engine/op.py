"""What an op is: one record that every other part of nodegrad reads."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from nodegrad.engine.primitives import ARRAYS, FLOATS, Formula, Math

TABLE: dict[str, Op] = {}
USERS_OPS: dict[str, Op] = {}  # the latest of each name

# The rule for 0 × ∞. On the flat side of an op such as ReLU, an input has no part in the result,
# so nothing flows back to it, not even from an infinite gradient. Its partial is then this very
# object, which `is` tells from any other zero. Every other 0 × ∞ has no value, and gives NaN.
FLAT = float(0)


class Op:
    """A forward formula and its partial derivatives, each a function of `(m, *inputs)`.

    rules:        for each input the formula of its partial, or a number if that never changes
    gradient:     instead, for an op of any number of inputs, one formula for all its partials
    symbol:       what `Value._op` shows, if not the name
    defaults:     the names and default values of trailing inputs, such as `negative_slope`
    kinks:        points at which a partial jumps, and so is a convention
    flat:         wherever a partial is 0, it is `FLAT`
    never_raises: the forward formula is defined everywhere, so compiled code need not watch it
    associative:  f(a, b, c) = f(a, f(b, c)), so the checker can merge inputs
    written:      the partials as a textbook writes them, with ; between. The inputs are x, y and z
                  and the result is r. With many inputs, x is any one, and y its partner in a `dot`.
    source:       for a user's op, the functions as the user wrote them; `defined_at` says where
    """

    def __init__(
        self,
        name: str,
        forward: Formula,
        *rules: Formula | float,
        gradient: Formula | None = None,
        symbol: str = "",
        defaults: dict[str, float] | None = None,
        kinks: Sequence[tuple[float, ...]] = (),
        flat: bool = False,
        never_raises: bool = False,
        associative: bool = False,
        written: str = "",
        source: Sequence[Callable[..., Any]] = (),
        defined_at: tuple[str, int] | None = None,
    ) -> None:
        self.name, self.symbol = name, symbol or name
        self.forward, self.rules, self.gradient = forward, rules, gradient
        self.defaults, self.kinks = defaults or {}, kinks
        self.flat, self.never_raises, self.associative = flat, never_raises, associative
        self.written, self.source, self.defined_at = written, source, defined_at
        self.serial = os.urandom(16)  # tells this definition from another of the same name
        # A node has room for two inputs. Any more are kept in tuples.
        self.variadic = len(rules) not in (1, 2)
        # For fast_paths.py, which takes an op whose rules are all numbers or all formulas.
        formulas = sum(map(callable, rules))
        self.linear = not formulas and not flat
        plain = formulas == len(rules) and (not flat or formulas == 1)
        self.irregular = self.variadic or not (self.linear or plain)
        self.left_rule: Any = rules[0] if rules else None
        self.right_rule: Any = rules[-1] if rules else None

    def value(self, operands: Sequence[float]) -> float:
        """The forward formula on floats. An error names the op and its operands."""
        try:
            result: float = self.forward(FLOATS, *operands)
        except (ArithmeticError, ValueError) as error:
            kinds = (ZeroDivisionError, OverflowError, ValueError, ArithmeticError)
            kind = next(kind for kind in kinds if isinstance(error, kind))
            raise kind(f"{self.describe(operands)}: {error}") from None
        return result

    def partials(self, m: Math, operands: Sequence[Any], wanted: Sequence[Any]) -> Sequence[Any]:
        """The derivative by each input. Where `wanted` holds None, it may be left out as 0."""
        if self.gradient:
            found: Sequence[Any] = self.gradient(m, *operands)
        else:
            found = [
                0.0 if want is None else rule(m, *operands) if callable(rule) else rule
                for rule, want in zip(self.rules, wanted, strict=True)
            ]
        return [FLAT if type(p) is float and p == 0 else p for p in found] if self.flat else found

    def float_partials(self, operands: Sequence[float], wanted: Sequence[Any]) -> Sequence[float]:
        """The partials as floats: infinite at a pole, and NaN where there is none."""
        try:
            return self.partials(FLOATS, operands, wanted)
        except (ArithmeticError, ValueError):
            import numpy as np

            with np.errstate(all="ignore"):
                return [float(p) for p in self.partials(ARRAYS, list(np.array(operands)), wanted)]

    def describe(self, operands: Sequence[float], spec: str = "") -> str:
        shown = ", ".join(format(x, spec) for x in operands[:4])
        return f"{self.name}({shown}{', …' if len(operands) > 4 else ''})"

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __reduce__(self) -> Any:
        # Lambdas cannot be pickled, so an op goes by its name, as a function does. A user's op
        # whose name has been taken over can only go with its code.
        if TABLE.get(self.name) is self or USERS_OPS.get(self.name) is self:
            return _by_name, (self.name, bool(self.source))
        state = {key: getattr(self, key) for key in ("name", "forward", "source", "defined_at")}
        return object.__new__, (Op,), state | {"partials": self.rules}

    def __setstate__(self, state: dict[str, Any]) -> None:
        details = {key: state[key] for key in ("source", "defined_at")}
        Op.__init__(self, state["name"], state["forward"], *state["partials"], **details)

    def __deepcopy__(self, memo: Any) -> Op:
        return self


def _by_name(name: str, is_users: bool) -> Op:
    found = (USERS_OPS if is_users else TABLE).get(name)
    if found is None:
        raise LookupError(f"this graph uses the op {name!r}: call define_op for it before loading")
    return found


def op(name: str, forward: Formula, *rules: Formula | float, **details: Any) -> Op:
    """Make an op and enter it in the table."""
    TABLE[name] = Op(name, forward, *rules, **details)
    return TABLE[name]
