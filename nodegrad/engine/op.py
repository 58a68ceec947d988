"""What an op is: one record that every other part of nodegrad reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from nodegrad.engine.primitives import ARRAYS, FLOATS

Formula = Callable[..., Any]

TABLE: dict[str, Op] = {}
USERS_OPS: dict[str, Op] = {}  # the latest of each name


class Op:
    """A forward formula and its local derivatives, each a function of `(m, *inputs)`.

    partials: for each input a formula, or a number if the slope never changes.
    gradient: instead, for an op of any number of inputs, one formula for all its slopes.
    symbol:   what `Value._op` shows, if not the name.
    defaults: the names and default values of trailing inputs, such as `negative_slope`.
    kinks:    inputs at which the slope jumps, and so is a convention.
    flat:     a slope of 0 means "no part in the result", so nothing flows back, not even 0 × inf.
    total:    the forward formula never raises, so compiled code need not watch it.
    splits:   f(a, b, c) = f(a, f(b, c)), so the checker can merge inputs.
    source:   for a user's op, the functions as the user wrote them. `defined_at` says where.
    """

    def __init__(
        self,
        name: str,
        forward: Formula,
        *partials: Formula | float,
        gradient: Formula | None = None,
        symbol: str = "",
        defaults: dict[str, float] | None = None,
        kinks: Sequence[tuple[float, ...]] = (),
        flat: bool = False,
        total: bool = False,
        splits: bool = False,
        source: Sequence[Formula] = (),
        defined_at: tuple[str, int] | None = None,
    ) -> None:
        self.name = name
        self.forward = forward
        self.partials = partials
        self.gradient = gradient
        self.symbol = symbol or name
        self.defaults = defaults or {}
        self.kinks = kinks
        self.flat = flat
        self.total = total
        self.splits = splits
        self.source = source
        self.defined_at = defined_at
        # A node has room for two inputs. Those of a wide op are kept in tuples.
        self.wide = len(partials) not in (1, 2)
        self.linear = not self.wide and not any(map(callable, partials))
        self.left, self.right = (
            *(p if self.linear else _formula(p) for p in partials),
            None,
            None,
        )[:2]

    def value(self, operands: Sequence[float]) -> float:
        """The forward formula on floats. An error names the op and its operands."""
        try:
            result: float = self.forward(FLOATS, *operands)
        except (ArithmeticError, ValueError) as error:
            raise self.explain(error, operands) from None
        return result

    def slopes(self, m: Any, operands: Sequence[Any], wanted: Sequence[Any]) -> Sequence[Any]:
        """The local derivatives. Where `wanted` holds None, the slope may be left out as 0."""
        if self.gradient:
            slopes: Sequence[Any] = self.gradient(m, *operands)
            return slopes
        return [
            0.0 if want is None else slope if isinstance(slope, float) else slope(m, *operands)
            for slope, want in zip(self.partials, wanted, strict=True)
        ]

    def float_slopes(self, operands: Sequence[float], wanted: Sequence[Any]) -> Sequence[float]:
        """The slopes as floats: infinite at a pole and NaN where there is none."""
        try:
            return self.slopes(FLOATS, operands, wanted)
        except (ArithmeticError, ValueError) as error:
            if self.source and not isinstance(error, ArithmeticError):
                raise self.explain(error, operands, "the derivative of ") from error
        import numpy as np

        with np.errstate(all="ignore"):
            return [float(s) for s in self.slopes(ARRAYS, list(np.array(operands)), wanted)]

    def explain(self, error: Exception, operands: Sequence[float], what: str = "") -> Exception:
        """An error of the same type as `math` raised, saying which op failed and on what."""
        kinds = (ZeroDivisionError, OverflowError, ValueError, ArithmeticError)
        kind = next(kind for kind in kinds if isinstance(error, kind))
        return kind(f"{what}{self.describe(operands)}: {error}")

    def describe(self, operands: Sequence[float], spec: str = "") -> str:
        shown = ", ".join(format(x, spec) for x in operands[:4])
        return f"{self.name}({shown}{', …' if len(operands) > 4 else ''})"

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Lambdas cannot be pickled, so an op goes by its name, as a function does.
        if TABLE.get(self.name) is self or USERS_OPS.get(self.name) is self:
            return _by_name, (self.name, bool(self.source))
        return super().__reduce_ex__(protocol)


def _formula(partial: Formula | float) -> Formula:
    return partial if callable(partial) else lambda *_: partial


def _by_name(name: str, is_users: bool) -> Op:
    found = (USERS_OPS if is_users else TABLE).get(name)
    if found is None:
        raise LookupError(f"this graph uses the op {name!r}: call define_op for it before loading")
    return found


def op(name: str, forward: Formula, *partials: Formula | float, **details: Any) -> Op:
    """Make an op and enter it in the table."""
    TABLE[name] = Op(name, forward, *partials, **details)
    return TABLE[name]
